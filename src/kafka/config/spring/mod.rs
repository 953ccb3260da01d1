//! Reads the Kafka settings of a Spring Boot application, from its properties or YAML files.
//!
//! Micronaut and Quarkus have the same files, profiles and placeholders, so theirs are read here too.

mod kafka_keys;
mod locations;
mod outside;
mod placeholders;
mod profiles;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::source::{Entry, parse_properties};
use super::{SettingsInput, frameworks, keys};
use crate::model::error::{Result, usage};

const BASE_NAME: &str = "application";

pub struct Application {
    pub entries: Vec<Entry>,
    /// What may be for another of its consumers, under the application's own keys.
    pub others: Vec<Entry>,
}

/// The file that the user named. It is read only once, since it may be a pipe.
struct NamedFile<'a> {
    path: &'a Path,
    text: &'a str,
    is_yaml: bool,
}

impl NamedFile<'_> {
    fn stem(&self) -> &str {
        self.path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }

    /// `prod` for `application-prod.yaml`.
    fn profile(&self) -> Option<&str> {
        self.stem().strip_prefix(BASE_NAME)?.strip_prefix('-')
    }

    /// The name without a profile.
    fn base(&self) -> &str {
        self.profile().map_or(self.stem(), |_| BASE_NAME)
    }

    /// The directory that stands for the class path. Spring looks there, and in its `config`.
    fn root(&self) -> &Path {
        let directory = self.path.parent().unwrap_or(Path::new(""));
        let is_config = directory.ends_with("config") && self.base() == BASE_NAME;
        directory.parent().filter(|_| is_config).unwrap_or(directory)
    }
}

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
pub fn relaxed(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The last setting of this name.
fn find<'a>(settings: &'a [Setting], name: &str) -> Option<&'a Setting> {
    let name = relaxed(name);
    settings.iter().rfind(|setting| relaxed(&setting.key) == name)
}

fn is_yaml_name(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "yaml" || end == "yml")
}

fn is_yaml(path: &Path, text: &str) -> bool {
    // To YAML, lines of `key=value` are one text without a key.
    let has_no_key =
        |documents: Vec<Vec<yaml::Pair>>| documents.iter().flatten().all(|it| it.0.is_empty());
    text.lines().any(|line| matches!(line.trim_end(), "spring:" | "kafka:" | "micronaut:"))
        || is_yaml_name(path) && !yaml::parse(text).is_ok_and(has_no_key)
}

/// The settings of a client's own file in YAML, or `None` if it is no YAML.
pub fn read_plain_yaml(path: &Path, text: &str) -> Result<Option<Vec<Entry>>> {
    if !is_yaml(path, text) {
        return Ok(None);
    }
    let settings = documents(path, text, true)?.concat();
    if !settings.iter().any(|setting| keys::is_client_key(&setting.key.to_lowercase())) {
        return Err(usage!(
            "{} is YAML without a Kafka client's settings at its top, or below spring.kafka or \
             kafka; is it the right file?",
            path.display()
        ));
    }
    Ok(Some(settings.iter().map(|it| Entry::new(&it.key, &it.value, &it.place)).collect()))
}

/// `None` if the file is not an application's, but a client's own.
pub fn read(path: &Path, text: &str, given: &SettingsInput) -> Result<Option<Application>> {
    let named = NamedFile { path, text, is_yaml: is_yaml(path, text) };
    let own = documents(path, text, named.is_yaml)?.concat();
    let own_keys = Vec::from_iter(own.iter().map(|setting| setting.key.to_lowercase()));
    let has = |key: &str| own_keys.iter().any(|own| own == key);
    let has_any = |starts: &[&str]| {
        own_keys.iter().any(|key| starts.iter().any(|start| relaxed(key).starts_with(start)))
    };
    let has_usual_name = named.base() == BASE_NAME;
    let is_springs = has_any(&["springkafkabootstrapservers"]) && !has("security.protocol")
        || has_any(&["springkafka", "springcloudstream"]) && (has_usual_name || named.is_yaml);
    let is_for_client = (has("security.protocol") || has("bootstrap.servers")) && !is_springs;
    let may_be_applications = has_usual_name
        || has_any(&["springkafka", "springprofiles", "springconfig", "springcloudstream"])
        || has_any(&["quarkus", "mpmessaging", "micronaut"])
        || named.is_yaml && has_any(&["spring", "kafka"])
        || own_keys.iter().any(|key| key.starts_with('%') && key.contains(".kafka."));
    if is_for_client || !may_be_applications {
        return Ok(None);
    }
    let mut settings = profiles::active_settings(&named, given)?;
    let has_client_keys = !named.is_yaml && own_keys.iter().any(|key| keys::is_client_key(key));
    if settings.iter().any(|setting| kafka_keys::is_springs(&setting.key)) {
        return kafka_keys::translate(&settings, named.root(), has_client_keys, &given.variables)
            .map(Some);
    }
    let has_prefix = |key: String| frameworks::is_setting(&key) && !keys::is_client_key(&key);
    if settings.iter().any(|setting| has_prefix(setting.key.to_lowercase())) {
        settings.extend(outside::kafka_variables(&given.variables));
    } else if has_client_keys {
        return Ok(None);
    }
    let application = kafka_keys::of_other_framework(&settings, &given.variables);
    if application.entries.is_empty() && named.is_yaml {
        return Err(usage!(
            "{} has no setting under spring.kafka or kafka for the active profiles; choose others \
             with -X spring.profiles.active=NAME",
            path.display()
        ));
    }
    Ok(Some(application))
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
    let with_place = |(key, value, line)| (key, value, format!("{} line {line}", path.display()));
    Ok(pairs.into_iter().map(|pairs| document(pairs.into_iter().map(with_place))).collect())
}

/// From each key, its value and its place. The items of a list may come in any order.
fn document(triples: impl Iterator<Item = (String, String, String)>) -> Document {
    let mut settings = Document::new();
    let mut lists = HashMap::<String, (usize, BTreeMap<u32, String>)>::new();
    for (key, value, place) in triples {
        let item = key.strip_suffix(']').and_then(|key| key.rsplit_once('['));
        let item = item.and_then(|(list, index)| Some((list, index.parse::<u32>().ok()?)));
        let name = item.map_or(key.as_str(), |(list, _)| list);
        let name = name.replace(".[", ".").replace('[', ".").replace(']', "");
        let Some((_, index)) = item else {
            settings.push(Setting { key: name, value, place });
            continue;
        };
        let (_, items) = lists.entry(relaxed(&name)).or_insert_with(|| {
            settings.push(Setting { key: name, value: String::new(), place });
            (settings.len() - 1, BTreeMap::new())
        });
        items.insert(index, value);
    }
    for (at, items) in lists.into_values() {
        settings[at].value = Vec::from_iter(items.into_values()).join(",");
    }
    settings
}
