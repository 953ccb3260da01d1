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
        // A value that is not UTF-8 is refused where it is used, and must not pass for unset.
        std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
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
        let mut all = self.java_properties("KAFKA_OPTS").into_iter();
        all.rfind(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// Each `-Dname=value` in a variable.
    pub fn java_properties(&self, variable: &str) -> Vec<(String, String)> {
        let words = self.get(variable).and_then(shlex::split).unwrap_or_default();
        let pairs = words.iter().filter_map(|word| word.strip_prefix("-D")?.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }
}
