//! Offsets as Spark writes them: `{"topic":{"0":23,"1":-2}}`, alone or in a checkpoint's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Start;
use crate::kafka::files;
use crate::model::TopicPartition;
use crate::model::error::{Result, usage};

type ByTopic = BTreeMap<String, BTreeMap<i32, i64>>;

const FORM: &str =
    r#"write {"topic":{"0":23,"1":-2}}, where -2 is the earliest offset and -1 the latest"#;

/// Reads offsets from the flag's own text, or from the file or checkpoint that it names. With
/// `topic`, only that topic's offsets are kept.
pub fn load(
    flag: &str,
    given: &str,
    topic: Option<&String>,
) -> Result<BTreeMap<TopicPartition, Start>> {
    let is_inline = given.trim_start().starts_with(['{', '[']);
    let text = if is_inline {
        given.into()
    } else {
        files::text(&newest(given.as_ref()), files::MAX_SETTINGS_BYTES)?
    };
    let mut offsets = parse(&text).map_err(|why| usage!("{flag}: {why}"))?;
    offsets.retain(|id, _| topic.is_none_or(|topic| id.topic == *topic));
    if offsets.is_empty() {
        return Err(usage!("{flag} has no offsets for the topic in --topic"));
    }
    Ok(offsets)
}

/// Spark writes a file for each batch into a checkpoint's `offsets` directory.
fn newest(path: &Path) -> PathBuf {
    let entries = [path.join("offsets"), path.into()]
        .into_iter()
        .flat_map(|directory| directory.read_dir().into_iter().flatten().flatten());
    let batches = entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse::<u64>().ok()?, entry.path())));
    batches.max().map_or(path.into(), |(_, file)| file)
}

fn parse(text: &str) -> Result<BTreeMap<TopicPartition, Start>, String> {
    let text = text.trim_start_matches(['\0', ' ', '\n', '\r', '\t']).trim_end();
    // A checkpoint has a version, its metadata, and a line for each source, of Kafka or not.
    let sources: Vec<ByTopic> =
        match text.split_once('\n').filter(|(first, _)| first.starts_with('v')) {
            Some((_, lines)) => {
                lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
            }
            None => vec![serde_json::from_str(text).map_err(|e| {
                format!("it breaks the form at line {} column {}; {FORM}", e.line(), e.column())
            })?],
        };
    let mut starts = BTreeMap::new();
    for (topic, offsets) in sources.into_iter().flatten() {
        for (partition, offset) in offsets {
            let id = TopicPartition::new(&topic, partition);
            let start = match offset {
                -2 => Start::Earliest,
                -1 => Start::Latest,
                0.. => Start::Offset(offset),
                _ => return Err(format!("{offset} is no offset for {id}; {FORM}")),
            };
            if starts.insert(id.clone(), start).is_some_and(|other| other != start) {
                return Err(format!(
                    "two sources stand at different offsets of {id}; give one source's line"
                ));
            }
        }
    }
    if starts.is_empty() { Err(format!("it names no partition; {FORM}")) } else { Ok(starts) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_option_and_a_checkpoint_give_the_same_starts() {
        let option = r#"{"t":{"0":23,"1":-2,"2":-1}}"#;
        let checkpoint = format!(
            "v1\r\n{{\"batchWatermarkMs\":0,\"conf\":{{\"a\":\"1\"}}}}\r\n-\r\n{{\"logOffset\":4}}\r\n{option}"
        );
        for text in [option, &checkpoint] {
            let starts = Vec::from_iter(parse(text).unwrap().into_values());
            assert_eq!(starts, [Start::Offset(23), Start::Earliest, Start::Latest]);
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_form() {
        for text in [
            "",
            "{}",
            "[1]",
            r#"{"t":{"a":1}}"#,
            r#"{"t":{"0":-3}}"#,
            r#"{"t":{"0":1.5}}"#,
            "v1\n{}",
        ] {
            assert!(parse(text).unwrap_err().contains(FORM), "{text}");
        }
    }
}
