//! Finds the JAAS login module: in `--jaas-config`, in `sasl.jaas.config`, or in the file that
//! `KAFKA_OPTS` names.

use std::collections::BTreeMap;
use std::path::Path;

use super::source::{Entry, Source, expand};
use super::{Variables, jaas};
use crate::model::error::{Result, usage};
use crate::system::files;

#[derive(Default)]
pub struct LoginModule {
    pub class: String,
    pub options: BTreeMap<String, String>,
    /// Where it was set, for messages.
    pub place: String,
    /// Whether it came from the command line.
    pub overrides: bool,
}

impl LoginModule {
    /// An option that is not empty.
    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A setting that has both a key of its `own` and an `option`. The key wins, unless only the module
    /// is from the command line.
    pub fn or_own(&self, own: Option<Entry>, option: &str) -> Option<String> {
        let option = self.options.get(option).cloned();
        let own = own.filter(|own| own.overrides || !self.overrides || option.is_none());
        own.map(|entry| entry.value).or(option)
    }

    pub fn of_line(source: &mut Source) -> Result<Option<Self>> {
        let Some(entry) = source.take_raw(&["sasl.jaas.config"]).filter(|e| !e.value.is_empty())
        else {
            return Ok(None);
        };
        entry.require_resolved()?;
        // Options are expanded after parsing, so a secret from the environment needs no escapes.
        let login = match jaas::parse(&entry.value) {
            Ok(mut login) => {
                for value in login.options.values_mut() {
                    *value = expand(value).map_err(|why| entry.error(why))?;
                }
                login
            }
            Err(_) => {
                let line = expand(&entry.value).map_err(|why| entry.error(why))?;
                jaas::parse(&line).map_err(|why| entry.error(why))?
            }
        };
        let jaas::Login { module: class, options } = login;
        Ok(Some(Self { class, options, place: entry.place, overrides: entry.overrides }))
    }

    /// Of the modules in the `KafkaClient` section, the first with `kind` in the name of its class,
    /// or else the first.
    pub fn of_file(path: &Path, kind: &str, variables: &Variables) -> Result<Self> {
        let text = files::text(path, files::MAX_SETTINGS_BYTES)?;
        let sections = jaas::parse_file(&text)
            .map_err(|(line, why)| usage!("{} line {line} {why}", path.display()))?;
        let mut client = sections
            .into_iter()
            .find(|section| section.name.eq_ignore_ascii_case("KafkaClient"))
            .filter(|section| !section.logins.is_empty())
            .ok_or_else(|| {
                usage!(
                    "{} has no section KafkaClient with a login module; is it a client's JAAS file?",
                    path.display()
                )
            })?;
        let place = format!("{} line {}", path.display(), client.line);
        let chosen = client.logins.iter().position(|login| login.module.contains(kind));
        let jaas::Login { module: class, mut options } =
            client.logins.swap_remove(chosen.unwrap_or(0));
        for value in options.values_mut() {
            let refuse = |why: &str| usage!("{place}: KafkaClient {why}");
            *value = expand(&with_java_properties(value, variables)).map_err(|why| refuse(&why))?;
            files::require_decoded(value).map_err(refuse)?;
        }
        Ok(Self { class, options, place, overrides: false })
    }

    pub fn of_kafka_opts(kind: &str, variables: &Variables) -> Result<Option<Self>> {
        let Some(named) = variables.java_property("java.security.auth.login.config") else {
            return Ok(None);
        };
        // A second `=` tells Java to read no other file.
        let named = named.trim_start_matches('=');
        let module =
            Self::of_file(Path::new(files::path_in(named).unwrap_or(named)), kind, variables);
        module.map(Some).map_err(|why| usage!("the JAAS file in KAFKA_OPTS: {why}"))
    }
}

/// Java replaces `${name}` in a JAAS file with a system property.
fn with_java_properties(value: &str, variables: &Variables) -> String {
    let mut parts = value.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let replaced = part.split_once('}').and_then(|(name, after)| {
            let built_in = match name {
                "user.home" => variables.get("HOME"),
                "user.name" => variables.get("USER"),
                "/" => Some("/"),
                _ => None,
            };
            Some(variables.java_property(name).or(built_in.map(String::from))? + after)
        });
        text + &replaced.unwrap_or_else(|| format!("${{{part}"))
    })
}
