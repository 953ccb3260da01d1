//! The settings of a file and of `-X` in one list, from which each is taken by whoever knows it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::{Secret, properties};
use crate::error::{Error, Result, usage};
use crate::{input, text};

pub struct Entry {
    /// In lower case.
    pub key: String,
    pub value: String,
    /// A line of the file, or `-X`.
    pub place: String,
    pub overrides: bool,
}

impl Entry {
    pub fn error(&self, why: impl std::fmt::Display) -> Error {
        usage!("{}: {} {why}", self.place, self.key)
    }

    pub fn must_be(&self, what: &str) -> Error {
        self.error(format!("must be {what}"))
    }

    pub fn expanded(mut self) -> Result<Self> {
        self.value = expand(&self.value).map_err(|why| self.error(why))?;
        Ok(self)
    }
}

pub struct Source {
    /// Later ones win.
    pub entries: Vec<Entry>,
    directory: Option<PathBuf>,
}

fn read_file(path: &Path) -> Result<Vec<properties::Property>> {
    properties::parse(&input::text(path, input::SETTINGS)?).map_err(|line| {
        usage!(
            "{} line {line}: \\u needs four hex digits; write a backslash as \\\\",
            path.display()
        )
    })
}

impl Source {
    pub fn read(file: Option<&Path>, overrides: &[Secret]) -> Result<Self> {
        let entry = |key: &str, value: &str, place, overrides| Entry {
            key: key.trim().to_lowercase(),
            value: value.trim().into(),
            place,
            overrides,
        };
        let mut entries = Vec::new();
        if let Some(path) = file {
            let place = |line| format!("{} line {line}", path.display());
            entries.extend(
                read_file(path)?.iter().map(|p| entry(&p.key, &p.value, place(p.line), false)),
            );
        }
        for (Secret(text), number) in overrides.iter().zip(1..) {
            let place =
                if overrides.len() > 1 { format!("-X number {number}") } else { "-X".into() };
            let (key, value) = text
                .split_once('=')
                .ok_or_else(|| usage!("{place} has no '='; write key=value"))?;
            entries.push(entry(key, value, place, true));
        }
        Ok(Self { entries, directory: file.and_then(Path::parent).map(Path::to_owned) })
    }

    /// The last entry under any of these names, even if empty, with its `${...}` left in.
    pub fn take_raw(&mut self, names: &[&str]) -> Option<Entry> {
        self.entries.extract_if(.., |entry| names.contains(&entry.key.as_str())).last()
    }

    /// An empty value unsets a key.
    pub fn take(&mut self, names: &[&str]) -> Result<Option<Entry>> {
        Ok(self.take_raw(names).map(Entry::expanded).transpose()?.filter(|e| !e.value.is_empty()))
    }

    pub fn choice<T: Copy>(&mut self, names: &[&str], choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(entry) = self.take(names)? else { return Ok(None) };
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&entry.value)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                Err(entry.must_be(&format!("one of {}", text::list(choices.iter().map(|c| c.0)))))
            }
        }
    }

    pub fn number(&mut self, names: &[&str], range: RangeInclusive<i32>) -> Result<Option<i32>> {
        let Some(entry) = self.take(names)? else { return Ok(None) };
        let number = entry.value.parse().ok().filter(|number| range.contains(number));
        let valid =
            || entry.must_be(&format!("a whole number from {} to {}", range.start(), range.end()));
        number.map(Some).ok_or_else(valid)
    }

    /// A path is taken from the working directory, as Java does, or else from the file's own.
    pub fn path(&self, entry: &Entry) -> PathBuf {
        let beside = self.directory.as_ref().map(|directory| directory.join(&entry.value));
        let given = PathBuf::from(&entry.value);
        beside.filter(|beside| !given.exists() && beside.exists()).unwrap_or(given)
    }
}

/// Replaces `${env:NAME}` and `${file:PATH:KEY}`, as Kafka's config providers do.
pub fn expand(value: &str) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), value);
    while let Some((before, open)) = rest.split_once("${") {
        out += before;
        let Some((reference, after)) = open.split_once('}') else {
            return Ok(out + "${" + open);
        };
        out += &match reference.split_once(':') {
            Some(("env", name)) => std::env::var(name)
                .map_err(|_| format!("needs the environment variable {name}, which is not set"))?,
            Some(("file", place)) if let Some((path, key)) = place.rsplit_once(':') => {
                let found = read_file(Path::new(path)).map_err(|e| format!("needs a file: {e}"))?;
                let found = found.into_iter().rfind(|property| property.key == key);
                found.ok_or_else(|| format!("needs the key {key}, which {path} lacks"))?.value
            }
            Some((
                provider @ ("dir" | "directory" | "vault" | "secrets" | "secretsmanager"),
                _,
            )) => {
                return Err(format!(
                    "uses the config provider '{provider}'; write ${{env:NAME}} instead"
                ));
            }
            _ => format!("${{{reference}}}"),
        };
        rest = after;
    }
    Ok(out + rest)
}
