//! Tells a group that only fetchscope has used from an application's.
//!
//! Our members and our commits carry a mark. Whatever lacks it is an application's.

use regex::Regex;

use super::Group;
use crate::kafka::protocol::responses::GroupKind;
use crate::model::TopicPartition;

/// The client id alone tells nothing, since it may come from the application's own properties.
const MEMBER_SUFFIX: &str = ".fetchscope";

/// What shows that a group is an application's.
#[derive(Debug, PartialEq)]
pub enum ForeignUse<'a> {
    /// With its client id.
    Member(&'a str),
    Commit(&'a TopicPartition),
    /// We make only classic consumer groups.
    Kind(GroupKind),
}

impl Group {
    /// The client id with which we join a group.
    pub fn own_client_id(client_id: &str) -> String {
        format!("{client_id}{MEMBER_SUFFIX}")
    }

    /// The metadata of our commits. It holds the offset, since a client may carry metadata over to
    /// its own next commit.
    pub fn own_commit_metadata(offset: i64) -> String {
        format!("fetchscope {offset}")
    }

    /// `None` if nothing but fetchscope has used it, as far as it still shows.
    pub fn foreign_use(&self) -> Option<ForeignUse<'_>> {
        let member = self.members.iter().find(|member| !member.client_id.ends_with(MEMBER_SUFFIX));
        let commits = self.committed.iter().filter(|&(id, &offset)| {
            self.commit_metadata.get(id) != Some(&Self::own_commit_metadata(offset))
        });
        let commit = commits.map(|(id, _)| id).chain(self.commit_errors.keys()).next();
        member
            .map(|member| ForeignUse::Member(&member.client_id))
            .or(commit.map(ForeignUse::Commit))
            .or((self.kind != GroupKind::Classic).then_some(ForeignUse::Kind(self.kind)))
    }

    /// Whether it has offsets in `topic`, or a member that has it or asks for it.
    pub fn reads(&self, topic: &str) -> bool {
        let share_partitions = self.share_lag.iter().flat_map(|lags| lags.keys());
        let mut partitions = self
            .committed
            .keys()
            .chain(self.commit_errors.keys())
            .chain(self.assigned())
            .chain(share_partitions);
        // One that we cannot read may match.
        let matches = |pattern: &String| {
            Regex::new(&format!("^(?:{pattern})$")).map_or(true, |whole| whole.is_match(topic))
        };
        partitions.any(|id| id.topic == topic)
            || self.subscribed.contains(topic)
            || self.patterns.iter().any(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::super::Member;
    use super::*;

    #[test]
    fn a_group_is_ours_only_if_every_member_and_commit_has_our_mark() {
        let id = TopicPartition::new("t", 0);
        let member = |client_id| Member { client_id, ..Member::default() };
        let ours = Group {
            members: vec![member(Group::own_client_id("shop"))],
            committed: [(id.clone(), 7)].into(),
            commit_metadata: [(id.clone(), Group::own_commit_metadata(7))].into(),
            ..Group::default()
        };
        assert_eq!([Group::default().foreign_use(), ours.foreign_use()], [None, None]);

        let mut joined = ours.clone();
        joined.members.push(member("fetchscope".into()));
        assert_eq!(joined.foreign_use(), Some(ForeignUse::Member("fetchscope")));
        let moved_on = Group { committed: [(id.clone(), 8)].into(), ..ours };
        assert_eq!(moved_on.foreign_use(), Some(ForeignUse::Commit(&id)));
        let workers = Group { kind: GroupKind::Workers, ..Group::default() };
        assert_eq!(workers.foreign_use(), Some(ForeignUse::Kind(GroupKind::Workers)));
    }

    #[test]
    fn a_pattern_reads_the_topics_whose_whole_name_it_matches() {
        let group = Group { patterns: ["orders-.*".into()].into(), ..Group::default() };
        assert!(group.reads("orders-eu") && !group.reads("old-orders-eu"));
    }
}
