//! The environment variables that the settings may draw on.

use std::collections::BTreeMap;
use std::sync::Arc;

/// A copy of the environment. The default is an empty one.
#[derive(Clone, Default)]
pub struct Variables(Arc<BTreeMap<String, String>>);

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Variables")
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl Variables {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_even_empty(name).filter(|value| !value.is_empty())
    }

    pub fn get_even_empty(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Those that are not empty.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter(|(_, value)| !value.is_empty()).map(|(n, v)| (n.as_str(), v.as_str()))
    }

    /// A system property as Kafka's scripts would give it to Java: `-Dname=value` in `KAFKA_OPTS`.
    pub fn java_property(&self, name: &str) -> Option<String> {
        let words = shlex::split(self.get("KAFKA_OPTS")?)?;
        let prefix = format!("-D{name}=");
        words.iter().rev().find_map(|word| word.strip_prefix(&prefix)).map(String::from)
    }
}
