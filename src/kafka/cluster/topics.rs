//! Finds the topics that the user named, or says why not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use regex::Regex;

use super::Cluster;
use crate::kafka::protocol::responses::ResourceConfigs;
use crate::kafka::protocol::{Connection, error_name, fetch, string};
use crate::model::error::{Result, failed, usage};
use crate::model::{Millis, Seconds, TopicPartition, text};

/// When a topic's oldest records are deleted. `None` is no limit.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub time: Option<Seconds>,
    /// For each partition.
    pub bytes: Option<f64>,
}

impl Cluster {
    /// Loads these topics into the topology. Each must exist, and we must be allowed to describe
    /// it.
    pub fn require_topics(&mut self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| check_name(name))?;
        self.refresh(Some(names))?;
        for name in names {
            let code = self.topic_error(name);
            match ResponseError::try_from_code(code) {
                None => {}
                Some(ResponseError::UnknownTopicOrPartition) => {
                    return Err(usage!(
                        "topic '{name}' does not exist; {}",
                        self.suggest_topics(name)?
                    ));
                }
                Some(ResponseError::TopicAuthorizationFailed) => {
                    let why = acl_message("Read", "topic", name);
                    return Err(failed!("{why} (Kafka responds so for a missing topic too)"));
                }
                Some(_) => return Err(failed!("topic '{name}': {}", error_name(code))),
            }
        }
        Ok(())
    }

    /// Loads a topic into the topology if it exists.
    pub fn has_topic(&mut self, name: &str) -> Result<bool> {
        check_name(name)?;
        self.refresh(Some(&[name.to_owned()]))?;
        let code = self.topic_error(name);
        match ResponseError::try_from_code(code) {
            None => Ok(true),
            Some(ResponseError::UnknownTopicOrPartition) => Ok(false),
            Some(ResponseError::TopicAuthorizationFailed) => {
                Err(failed!("{}", acl_message("Write", "topic", name)))
            }
            Some(_) => Err(failed!("topic '{name}': {}", error_name(code))),
        }
    }

    /// A topic's error code in the last Metadata response. One that was left out counts as unknown.
    fn topic_error(&self, name: &str) -> i16 {
        let unknown = ResponseError::UnknownTopicOrPartition.code();
        self.topology.topics.get(name).map_or(unknown, |topic| topic.error)
    }

    /// Loads every topic that we may describe, and names those that are not Kafka's own.
    pub fn all_topics(&mut self) -> Result<Vec<String>> {
        self.refresh(None)?;
        let topics = self.topology.topics.iter().filter(|(_, t)| t.error == 0 && !t.internal);
        Ok(topics.map(|(name, _)| name.clone()).collect())
    }

    /// The topics whose whole name matches, as in Kafka's tools.
    pub fn matching_topics(&mut self, pattern: &str) -> Result<Vec<String>> {
        let whole = whole_name("--include", pattern)?;
        let topics: Vec<_> =
            self.all_topics()?.into_iter().filter(|name| whole.is_match(name)).collect();
        if topics.is_empty() {
            return Err(usage!(
                "--include matches the whole name of no topic; {}",
                self.suggest_topics(pattern)?
            ));
        }
        Ok(topics)
    }

    /// Why the topology lacks this topic's partitions, if it does.
    pub fn why_missing(&self, name: &str) -> Option<String> {
        let code = self.topic_error(name);
        Some(match ResponseError::try_from_code(code)? {
            ResponseError::UnknownTopicOrPartition => "the cluster has no such topic".into(),
            ResponseError::TopicAuthorizationFailed => acl_message("Describe", "topic", name),
            _ => format!("the cluster responded with {} for its topic", error_name(code)),
        })
    }

    /// Those topics of these partitions that we may describe but not read. It fetches at the
    /// given offsets, so the ends of the logs cost no bytes.
    pub fn unreadable(&mut self, ends: &[(TopicPartition, i64)]) -> Result<BTreeSet<String>> {
        let mut by_leader: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, offset) in ends.chunk_by(|a, b| a.0.topic == b.0.topic).map(|topic| &topic[0]) {
            let position = fetch::Position { id, offset: *offset, leader_epoch: -1 };
            if let Some(leader) = self.topology.leader(id) {
                by_leader.entry(leader).or_default().push(position);
            }
        }
        let denied_topics = async |connection: &mut Connection, from: &Vec<fetch::Position<'_>>| {
            let options = fetch::Options::new(1, fetch::Replica::Leader, Duration::ZERO);
            let (_, response) = connection.fetch(from.iter().copied(), options).await?;
            let denied = ResponseError::TopicAuthorizationFailed.code();
            let parts = response.partitions.iter().filter(|part| part.error == denied);
            Ok(parts.map(|part| part.topic.to_owned()).collect::<Vec<_>>())
        };
        let responses = self.request_each(by_leader, denied_topics)?;
        Ok(responses.into_iter().flat_map(|(_, topics)| topics.unwrap_or_default()).collect())
    }

    /// Those of these topics whose `cleanup.policy` compacts them, as far as we may see it.
    pub fn compacted(&mut self, names: BTreeSet<String>) -> BTreeSet<String> {
        let policies = self.topic_setting("cleanup.policy", names).into_iter();
        policies.filter(|(_, policy)| policy.contains("compact")).map(|(name, _)| name).collect()
    }

    /// That of each of these topics whose `cleanup.policy` deletes, as far as we may see it.
    pub fn retention(&mut self, mut names: BTreeSet<String>) -> BTreeMap<String, Retention> {
        let policies = self.topic_setting("cleanup.policy", names.clone());
        names.retain(|name| policies.get(name).is_some_and(|policy| policy.contains("delete")));
        let [times, sizes] =
            ["retention.ms", "retention.bytes"].map(|key| self.topic_setting(key, names.clone()));
        let of_topic = |name: String| {
            let [ms, bytes] = [&times, &sizes]
                .map(|values| values.get(&name)?.parse::<f64>().ok().filter(|&limit| limit > 0.0));
            (name, Retention { time: ms.map(|ms| Millis(ms).seconds()), bytes })
        };
        names.into_iter().map(of_topic).collect()
    }

    /// Each topic's value of `key`, where we may see it. Each is asked for once, since a broker logs
    /// every refusal.
    pub fn topic_setting(
        &mut self,
        key: &'static str,
        names: BTreeSet<String>,
    ) -> BTreeMap<String, String> {
        const TOPIC: i8 = 2;
        let resource = |name: &String| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(string(name))
                .with_configuration_keys(Some(vec![string(key)]))
        };
        let known = self.topic_settings.entry(key).or_default();
        let new: Vec<_> = names.iter().filter(|name| !known.contains_key(*name)).collect();
        if !new.is_empty() {
            let resources = new.iter().copied().map(resource).collect();
            let request = DescribeConfigsRequest::default().with_resources(resources);
            let configs =
                self.request_any(async |connection| match connection.offers::<ResourceConfigs>() {
                    true => Ok(connection.call::<ResourceConfigs>(&request).await?.0),
                    false => Ok(BTreeMap::new()),
                });
            let Ok(configs) = configs else { return BTreeMap::new() };
            let value = |name: &String| {
                (name.clone(), configs.get(name).and_then(|all| all.get(key)).cloned())
            };
            self.topic_settings.entry(key).or_default().extend(new.into_iter().map(value));
        }
        let known = &self.topic_settings[key];
        names
            .into_iter()
            .filter_map(|name| known[&name].clone().map(|value| (name, value)))
            .collect()
    }

    fn suggest_topics(&mut self, missing: &str) -> Result<String> {
        let names = self.all_topics()?;
        Ok(match text::nearest(missing, names.iter().map(String::as_str)) {
            Some(near) => format!("did you mean '{near}'?"),
            None if names.is_empty() => "the cluster shows no topics".into(),
            None => format!("the cluster has {}", text::list(names)),
        })
    }
}

/// A pattern that matches whole names, as in Kafka's tools.
pub fn whole_name(flag: &str, pattern: &str) -> Result<Regex> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).map_err(|e| {
        usage!(
            "{flag} is no regular expression: {}",
            e.to_string().lines().last().unwrap_or_default()
        )
    })
}

fn check_name(name: &str) -> Result<()> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=TopicPartition::MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(legal)
        && name != "."
        && name != ".."
    {
        return Ok(());
    }
    Err(usage!(
        "'{name}' is not a topic name; a name has 1 to 249 letters, digits, '.', '_' or '-'"
    ))
}

/// Names a missing ACL and the command that grants it.
pub fn acl_message(operation: &str, resource: &str, name: &str) -> String {
    format!(
        "not authorized to {operation} {resource} '{name}'; grant it with `kafka-acls \
         --bootstrap-server BROKER --add --allow-principal User:NAME --operation {operation} \
         --{resource}{}`",
        if resource == "cluster" { String::new() } else { format!(" {}", text::shell_word(name)) }
    )
}
