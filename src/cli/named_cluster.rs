//! The user's named clusters, in `clusters.toml`.
//!
//! No message quotes a value, in case a secret was put there after all.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::kafka::config::{Secret, Variables};
use crate::model::error::{Result, usage};
use crate::model::text;
use crate::system::files;

const KEYS: [&str; 6] = [
    "bootstrap_server",
    "command_config",
    "jaas_config",
    "client_id",
    "oauth_token_file",
    "oauth_token_command",
];

/// Each field stands for the flag of its name.
#[derive(Debug, Default)]
pub struct NamedCluster {
    pub name: String,
    /// The file that names it.
    pub file: PathBuf,
    pub bootstrap_server: Option<String>,
    pub command_config: Option<PathBuf>,
    pub jaas_config: Option<PathBuf>,
    pub client_id: Option<String>,
    pub oauth_token_file: Option<PathBuf>,
    pub oauth_token_command: Option<Secret>,
}

impl NamedCluster {
    pub fn load(name: &str, variables: &Variables) -> Result<Self> {
        let home = variables.get("HOME").map(Path::new);
        let directory = variables.get("XDG_CONFIG_HOME").map(PathBuf::from);
        let directory = directory.or(home.map(|home| home.join(".config"))).ok_or_else(|| {
            usage!("named clusters are in the config directory; set HOME or XDG_CONFIG_HOME")
        })?;
        let file = directory.join("fetchscope/clusters.toml");
        if !file.exists() {
            return Err(usage!(
                "cluster '{name}' is not known, since there is no {}; write a line [{name}] there, \
                 and below it bootstrap_server = \"HOST:PORT\" or command_config = \"FILE\"",
                file.display()
            ));
        }
        Self::parse(&files::text(&file, files::MAX_SETTINGS_BYTES)?, name, &file, home)
    }

    fn parse(text: &str, name: &str, file: &Path, home: Option<&Path>) -> Result<Self> {
        let shown = file.display();
        let all = text.parse::<Table>().map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            usage!("{shown} line {line} is not valid TOML: {}", error.message())
        })?;
        let table = all.get(name).and_then(Value::as_table).ok_or_else(|| {
            let names =
                || all.iter().filter(|(_, value)| value.is_table()).map(|(name, _)| name.as_str());
            let advice = match text::nearest(name, names()) {
                Some(near) => format!("did you mean {near}?"),
                None if names().next().is_none() => format!("start one with a line [{name}]"),
                None => format!("it has {}", text::list(names())),
            };
            usage!("{shown} has no cluster '{name}'; {advice}")
        })?;
        let path = |value: String| match value.strip_prefix("~/").zip(home) {
            Some((rest, home)) => home.join(rest),
            None => file.parent().unwrap_or(file).join(value),
        };
        let mut cluster = Self { name: name.into(), file: file.into(), ..Self::default() };
        for (written, value) in table {
            let key = written.replace('-', "_");
            if !KEYS.contains(&key.as_str()) {
                let advice = text::nearest(&key, KEYS).map_or_else(
                    || {
                        format!(
                            "it takes {}, and secrets belong in the properties file",
                            text::list(KEYS)
                        )
                    },
                    |near| format!("did you mean {near}?"),
                );
                return Err(usage!(
                    "{shown}: cluster '{name}' has the unknown key {written}; {advice}"
                ));
            }
            let text = match value {
                Value::Array(items) if key == "bootstrap_server" => items
                    .iter()
                    .map(Value::as_str)
                    .collect::<Option<Vec<_>>>()
                    .map(|all| all.join(",")),
                _ => value.as_str().map(String::from),
            };
            let text = text.ok_or_else(|| {
                usage!("{shown}: {written} of cluster '{name}' must be text in quotes")
            })?;
            files::require_decoded(&text)
                .map_err(|why| usage!("{shown}: {written} of cluster '{name}' {why}"))?;
            match key.as_str() {
                "bootstrap_server" => cluster.bootstrap_server = Some(text),
                "command_config" => cluster.command_config = Some(path(text)),
                "jaas_config" => cluster.jaas_config = Some(path(text)),
                "client_id" => cluster.client_id = Some(text),
                "oauth_token_file" => cluster.oauth_token_file = Some(path(text)),
                _ => cluster.oauth_token_command = Some(Secret(text)),
            }
        }
        if cluster.bootstrap_server.is_none() && cluster.command_config.is_none() {
            return Err(usage!(
                "{shown}: cluster '{name}' needs bootstrap_server or command_config"
            ));
        }
        let named = [&cluster.command_config, &cluster.jaas_config, &cluster.oauth_token_file];
        named.into_iter().flatten().try_for_each(|path| files::protect(path))?;
        Ok(cluster)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prod(text: &str) -> Result<NamedCluster, String> {
        NamedCluster::parse(text, "prod", Path::new("/c/clusters.toml"), Some(Path::new("/home")))
            .map_err(|e| e.to_string())
    }

    #[test]
    fn paths_start_at_the_file_or_at_home() {
        let text =
            "[prod]\nbootstrap-server = ['a:1', 'b:2']\ncommand_config = 'p'\njaas_config = '~/j'";
        let cluster = prod(text).unwrap();
        assert_eq!(cluster.bootstrap_server.unwrap(), "a:1,b:2");
        assert_eq!(cluster.command_config.unwrap(), Path::new("/c/p"));
        assert_eq!(cluster.jaas_config.unwrap(), Path::new("/home/j"));
    }

    #[test]
    fn each_mistake_is_named_without_its_value() {
        for (text, why) in [
            ("[prod]\nclient_id = Hunter2", "line 2 is not valid TOML"),
            ("[prod]\npassword = 'Hunter2'", "secrets belong in the properties file"),
            ("[prod]\nbootstrap_servers = 'Hunter2'", "did you mean bootstrap_server?"),
            ("[prod]\nclient_id = ['Hunter2']", "must be text in quotes"),
            ("[prod]\nclient_id = 'Hunter2\u{fffd}'", "not in UTF-8"),
            ("[prod]", "needs bootstrap_server or command_config"),
            ("[prods]", "did you mean prods?"),
            ("[staging]\n[test]", "it has staging and test"),
            ("prod = 'Hunter2'", "start one with a line [prod]"),
        ] {
            let error = prod(text).unwrap_err();
            assert!(error.contains(why) && !error.contains("Hunter2"), "{error}");
        }
    }
}
