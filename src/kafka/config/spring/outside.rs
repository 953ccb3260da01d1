//! The settings that an application gets from its environment. They override all its files.

use serde_json::Value;

use super::{Document, document};
use crate::kafka::config::{Variables, keys};
use crate::model::error::{Result, usage};

const JSON: &str = "SPRING_APPLICATION_JSON";
/// Those that the JVM reads itself come first, then the one that start scripts pass on.
const JAVA_OPTIONS: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS"];

/// Variables, system properties and inline JSON. A later setting overrides an earlier one.
pub fn settings(variables: &Variables) -> Result<Document> {
    let is_springs = |name: &str| name.starts_with("SPRING_") && name != JSON;
    let mut settings = of_variables(variables, is_springs);
    let mut json = variables.get(JSON).map(String::from);
    for name in JAVA_OPTIONS {
        let mut properties = variables.java_properties(name);
        let inline = properties.extract_if(.., |(key, _)| key == "spring.application.json").last();
        json = inline.map(|(_, text)| text).or(json);
        let with_place = |(key, value)| (key, value, name.into());
        settings.extend(document(properties.into_iter().map(with_place)));
    }
    if let Some(text) = json {
        let object = serde_json::from_str(&text).ok().filter(Value::is_object);
        let object =
            object.ok_or_else(|| usage!("{JSON} is no JSON object; mend it, or unset it"))?;
        let mut pairs = Vec::new();
        flatten("", &object, &mut pairs);
        settings.extend(document(pairs.into_iter().map(|(key, value)| (key, value, JSON.into()))));
    }
    Ok(settings)
}

/// Such as `KAFKA_BOOTSTRAP_SERVERS`, for the frameworks that have their settings below `kafka`.
pub fn kafka_variables(variables: &Variables) -> Document {
    of_variables(variables, |name| {
        let key = name.strip_prefix("KAFKA_").map(|rest| rest.to_lowercase().replace('_', "."));
        key.is_some_and(|key| keys::is_client_key(&key))
            || ["KAFKA_CONSUMERS_", "MP_MESSAGING_INCOMING_"].iter().any(|it| name.starts_with(it))
    })
}

/// `A_B_0` and `A_B_0_` are `a.b[0]`.
fn of_variables(variables: &Variables, is_wanted: impl Fn(&str) -> bool) -> Document {
    document(variables.iter().filter(|(name, _)| is_wanted(name)).map(|(name, value)| {
        let key = name.trim_end_matches('_').to_lowercase().replace('_', ".");
        let item = key.rsplit_once('.').filter(|(_, index)| index.parse::<u32>().is_ok());
        let item = item.map(|(list, index)| format!("{list}[{index}]"));
        (item.unwrap_or(key), value.into(), name.into())
    }))
}

/// A null sets nothing.
fn flatten(key: &str, value: &Value, pairs: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            let dot = if key.is_empty() { "" } else { "." };
            for (name, field) in fields {
                flatten(&format!("{key}{dot}{name}"), field, pairs);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{key}[{index}]"), item, pairs);
            }
        }
        Value::String(text) => pairs.push((key.into(), text.clone())),
        other => pairs.push((key.into(), other.to_string())),
    }
}
