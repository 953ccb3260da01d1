//! Reads the Kafka settings of a Spring Boot application, from its properties or YAML file.

mod kafka_keys;
mod placeholders;
mod profiles;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::path::Path;

use super::source::{Entry, parse_properties};
use super::{SettingsInput, keys, properties};
use crate::model::error::{Result, usage};

/// One of the application's settings, under its own name.
#[derive(Clone)]
struct Setting {
    /// With dots in place of brackets: `a[b.c]` is `a.b.c`.
    key: String,
    /// The items of a list are joined with commas.
    value: String,
    place: String,
}

/// A file may hold several documents, each for its own profiles.
type Document = Vec<Setting>;

/// A name as Spring compares it: `trustStoreLocation` equals `trust-store-location`, and
/// `SPRING_KAFKA` equals `spring.kafka`.
fn relaxed(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The last setting of this name.
fn find<'a>(settings: &'a [Setting], name: &str) -> Option<&'a Setting> {
    let name = relaxed(name);
    settings.iter().rfind(|setting| relaxed(&setting.key) == name)
}

/// The settings under the keys of Kafka's clients, or `None` if the file is not Spring's.
pub fn read(path: &Path, text: &str, given: &SettingsInput) -> Result<Option<Vec<Entry>>> {
    // YAML may hold what the syntax of properties refuses.
    let plain = properties::parse(text).unwrap_or_default();
    let has = |key: &str| plain.iter().any(|property| property.key.eq_ignore_ascii_case(key));
    let has_client_keys =
        plain.iter().any(|property| keys::is_client_key(&property.key.to_lowercase()));
    let has_spring = |prefix: &str| plain.iter().any(|p| relaxed(&p.key).starts_with(prefix));
    let is_named_yaml = path.extension().is_some_and(|end| end == "yaml" || end == "yml");
    let is_named_as_springs = profiles::is_springs_name(path);
    let is_yaml = is_named_yaml && (has_spring("spring") || is_named_as_springs)
        || text.lines().any(|line| line.trim_end() == "spring:");
    let may_be_springs =
        is_named_as_springs || has_spring("springkafka") || has_spring("springprofiles");
    let is_for_client = has("security.protocol")
        || has("bootstrap.servers") && !has_spring("springkafkabootstrapservers");
    if !is_yaml && (is_for_client || !may_be_springs) {
        return Ok(None);
    }
    let settings = profiles::active_settings(path, text, is_yaml, given)?;
    if !settings.iter().any(|setting| relaxed(&setting.key).starts_with("springkafka")) {
        return match has_client_keys || !is_yaml {
            true => Ok(None),
            false => Err(usage!(
                "{} has no setting under spring.kafka for the active profiles; choose others with \
                 -X spring.profiles.active=NAME",
                path.display()
            )),
        };
    }
    kafka_keys::translate(&settings, path, !is_yaml && has_client_keys, &given.variables).map(Some)
}

fn documents(path: &Path, text: &str, is_yaml: bool) -> Result<Vec<Document>> {
    let pairs = match is_yaml {
        true => yaml::parse(text).map_err(|(line, why)| {
            usage!("{} line {line} is not valid YAML: {why}", path.display())
        })?,
        false => {
            let is_separator =
                |(line, _): &(&str, usize)| matches!(line.trim_end(), "#---" | "!---");
            let separators =
                Vec::from_iter(text.lines().zip(1..).filter(is_separator).map(|s| s.1));
            let mut documents = vec![Vec::new(); separators.len() + 1];
            for property in parse_properties(text, path)? {
                let index = separators.partition_point(|&line| line < property.line);
                documents[index].push((property.key, property.value, property.line));
            }
            documents
        }
    };
    Ok(pairs.into_iter().map(|pairs| document(pairs, path)).collect())
}

fn document(pairs: Vec<yaml::Pair>, path: &Path) -> Document {
    let mut settings = Document::new();
    for (key, value, line) in pairs {
        let item = key.strip_suffix(']').and_then(|key| key.rsplit_once('['));
        let item = item.and_then(|(list, index)| Some((list, index.parse::<u32>().ok()?)));
        let name = item.map_or(key.as_str(), |(list, _)| list);
        let key = name.replace(".[", ".").replace('[', ".").replace(']', "");
        match settings.last_mut().filter(|last| last.key == key && item.is_some_and(|i| i.1 > 0)) {
            Some(list) => list.value.extend([",", &value]),
            None => settings.push(Setting {
                key,
                value,
                place: format!("{} line {line}", path.display()),
            }),
        }
    }
    settings
}
