//! Replaces Spring's `${NAME}` and `${NAME:default}`, from the environment or from other settings.

use std::cell::Cell;
use std::collections::HashMap;

use super::{Setting, relaxed};
use crate::kafka::config::Variables;

const MAX_DEPTH: usize = 16;
/// Of all the text that is looked at. Settings that each name the next twice would double it at will.
const MAX_BYTES: usize = 64 << 20;
/// What a placeholder costs beside its text.
const PLACEHOLDER_BYTES: usize = 1024;

pub struct Placeholders<'a> {
    by_key: HashMap<&'a str, &'a str>,
    by_relaxed_key: HashMap<String, &'a str>,
    variables: &'a Variables,
    budget: Cell<usize>,
}

impl<'a> Placeholders<'a> {
    pub fn new(settings: &'a [Setting], variables: &'a Variables) -> Self {
        Self {
            by_key: settings.iter().map(|s| (s.key.as_str(), s.value.as_str())).collect(),
            by_relaxed_key: settings.iter().map(|s| (relaxed(&s.key), s.value.as_str())).collect(),
            variables,
            budget: Cell::new(MAX_BYTES),
        }
    }

    /// `${env:NAME}` and `${file:PATH:KEY}` are Kafka's own, and are left in.
    pub fn resolve(&self, text: &str) -> Result<String, String> {
        self.resolve_within(text, 0)
    }

    fn resolve_within(&self, text: &str, depth: usize) -> Result<String, String> {
        let left = self.budget.get().checked_sub(text.len() + PLACEHOLDER_BYTES);
        let left = left.filter(|_| depth <= MAX_DEPTH);
        self.budget.set(left.ok_or("has placeholders that lead back to themselves, or too many")?);
        let mut out = String::new();
        let mut rest = text;
        while let Some((before, open)) = rest.split_once("${") {
            let Some(end) = outside_braces(open, '}') else { break };
            let inner = &open[..end];
            rest = &open[end + 1..];
            if before.ends_with('\\') || is_kafkas(inner) {
                out.extend([before.strip_suffix('\\').unwrap_or(before), "${", inner, "}"]);
                continue;
            }
            let colon = outside_braces(inner, ':');
            let name = self.resolve_within(&inner[..colon.unwrap_or(end)], depth + 1)?;
            // Micronaut puts backticks around a default that has a colon.
            let default = colon.map(|at| &inner[at + 1..]);
            let quoted = default.and_then(|text| text.strip_prefix('`')?.strip_suffix('`'));
            let value = self.value_of(name.trim()).or(quoted).or(default);
            let value = value.ok_or_else(|| unset(name.trim()))?;
            out.extend([before, &self.resolve_within(value, depth + 1)?]);
        }
        Ok(out + rest)
    }

    /// Only a name in Spring's canonical form, such as `app.kafka-user`, matches other spellings.
    fn value_of(&self, name: &str) -> Option<&'a str> {
        let is_canonical = !name.contains(|c: char| c.is_ascii_uppercase() || c == '_');
        let upper = name.to_uppercase().replace('.', "_");
        let spellings = [name.to_owned(), upper.replace('-', ""), upper.replace('-', "_")];
        let variable = spellings.iter().find_map(|name| self.variables.get_even_empty(name));
        let relaxed = || self.by_relaxed_key.get(&relaxed(name)).filter(|_| is_canonical).copied();
        let home = self.variables.get("HOME").filter(|_| name == "user.home");
        variable.or(self.by_key.get(name).copied()).or_else(relaxed).or(home)
    }
}

/// To Spring, `${env:prod}` is the setting `env` with a default.
fn is_kafkas(reference: &str) -> bool {
    match reference.split_once(':') {
        Some(("env", name)) => !name.is_empty() && !name.contains(|c: char| c.is_ascii_lowercase()),
        Some(("file", place)) => place.contains(':'),
        _ => false,
    }
}

/// The place of the first `wanted` that is not within a pair of braces.
fn outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        let is_found = c == wanted && depth == 0;
        depth += i32::from(c == '{') - i32::from(c == '}');
        is_found
    })
}

/// What does not look like a name may be a part of a password, and is not shown.
fn unset(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        let variable = name.to_uppercase().replace(['.', '-'], "_");
        format!("needs the environment variable {variable}, which is not set")
    } else {
        "has a ${...} that no variable or setting fills".into()
    }
}
