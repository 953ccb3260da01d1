//! Finds the topics that the user named, or says why not.

use kafka_protocol::ResponseError;

use super::Cluster;
use crate::error::{Result, failed, usage};
use crate::protocol::error_name;
use crate::text;

impl Cluster {
    /// Loads these topics into the topology. Each must exist and be ours to describe.
    pub fn require_topics(&mut self, names: &[String]) -> Result<()> {
        if let Some(bad) = names.iter().find(|name| !is_topic_name(name)) {
            return Err(usage!(
                "'{bad}' is not a topic name; a name has 1 to 249 letters, digits, '.', '_' or '-'"
            ));
        }
        self.refresh(Some(names))?;
        for name in names {
            let code = self.topology.topics.get(name).map_or(3, |topic| topic.error);
            match ResponseError::try_from_code(code) {
                None => {}
                Some(ResponseError::UnknownTopicOrPartition) => {
                    return Err(usage!("topic '{name}' does not exist; {}", self.others(name)?));
                }
                Some(ResponseError::TopicAuthorizationFailed) => {
                    let why = denied("Read", "topic", name);
                    return Err(failed!("{why} (Kafka answers so for a missing topic too)"));
                }
                Some(_) => return Err(failed!("topic '{name}': {}", error_name(code))),
            }
        }
        Ok(())
    }

    /// Loads every topic that we may describe, and names those that are not Kafka's own.
    pub fn all_topics(&mut self) -> Result<Vec<String>> {
        self.refresh(None)?;
        let topics = self.topology.topics.iter().filter(|(_, t)| t.error == 0 && !t.internal);
        Ok(topics.map(|(name, _)| name.clone()).collect())
    }

    fn others(&mut self, missing: &str) -> Result<String> {
        let names = self.all_topics()?;
        Ok(match text::nearest(missing, names.iter().map(String::as_str)) {
            Some(near) => format!("did you mean '{near}'?"),
            None if names.is_empty() => "the cluster shows no topics".into(),
            None => format!("the cluster has {}", text::list(names)),
        })
    }
}

fn is_topic_name(name: &str) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=249).contains(&name.len()) && name.chars().all(legal) && name != "." && name != ".."
}

/// Names a missing ACL and the command that grants it.
pub fn denied(operation: &str, resource: &str, name: &str) -> String {
    format!(
        "not authorized to {operation} {resource} '{name}'; grant it with `kafka-acls \
         --bootstrap-server BROKER --add --allow-principal User:NAME --operation {operation} \
         --{resource} {}`",
        text::shell_word(name)
    )
}
