//! The settings of a file and of `-X` in one list, from which each module removes the keys it uses.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::{Secret, SettingsInput, frameworks, named_files, properties, spring};
use crate::model::error::{Error, Result, usage};
use crate::model::text;
use crate::system::files;

pub struct Entry {
    /// In lower case.
    pub key: String,
    pub value: String,
    /// Where it was set, for messages: a line of the file, or `-X`.
    pub place: String,
    /// Whether it came from `-X`.
    pub overrides: bool,
    /// Why a placeholder in it has no value. That is an error only if the entry is used.
    pub unresolved: Option<String>,
}

impl Entry {
    pub fn new(key: &str, value: &str, place: &str) -> Self {
        Self {
            key: key.trim().to_lowercase(),
            value: value.trim().into(),
            place: place.into(),
            overrides: false,
            unresolved: None,
        }
    }

    pub fn require_resolved(&self) -> Result<()> {
        files::require_decoded(&self.value).map_err(|why| self.error(why))?;
        self.unresolved.as_ref().map_or(Ok(()), |why| Err(self.error(why)))
    }

    pub fn error(&self, why: impl std::fmt::Display) -> Error {
        usage!("{}: {} {why}", self.place, self.key)
    }

    pub fn must_be(&self, what: &str) -> Error {
        let hint = match &self.value {
            value if value.starts_with(['"', '\'']) => ", without quotes",
            value if value.contains(" #") => "; a comment needs a line of its own",
            _ => "",
        };
        self.error(format!("must be {what}{hint}"))
    }

    pub fn expanded(mut self) -> Result<Self> {
        self.require_resolved()?;
        self.value = expand(&self.value).map_err(|why| self.error(why))?;
        Ok(self)
    }
}

pub struct Source {
    /// Each key once. Of two names for one setting, the later wins.
    pub entries: Vec<Entry>,
    /// What the file says, and we do not follow.
    pub warnings: Vec<String>,
    /// Whether the file is that of Spring or of another framework for Java.
    pub is_frameworks: bool,
    /// Whether it is that, or names a group.
    pub is_applications: bool,
    directory: Option<PathBuf>,
}

pub fn parse_properties(text: &str, path: &Path) -> Result<Vec<properties::Property>> {
    properties::parse(text).map_err(|line| {
        usage!(
            "{} line {line}: \\u needs four hex digits; write a backslash as \\\\",
            path.display()
        )
    })
}

fn read_file(path: &Path) -> Result<Vec<properties::Property>> {
    parse_properties(&files::text(path, files::MAX_SETTINGS_BYTES)?, path)
}

#[derive(Default)]
struct File {
    entries: Vec<Entry>,
    /// See [`spring::Application`].
    others: Vec<Entry>,
    is_frameworks: bool,
}

fn entries_in(path: &Path, given: &SettingsInput) -> Result<File> {
    let text = files::text(path, files::MAX_SETTINGS_BYTES)?;
    if let Some(spring::Application { entries, others }) = spring::read(path, &text, given)? {
        tracing::info!("{} has the settings of an application", path.display());
        return Ok(File { entries, others, is_frameworks: true });
    }
    tracing::info!("reading {}", path.display());
    if let Some(entries) = spring::read_plain_yaml(path, &text)? {
        return Ok(File { entries, ..File::default() });
    }
    let properties = parse_properties(&text, path)?;
    if is_other_text(&properties) {
        return Err(usage!(
            "{} is no properties file: it has no setting of a Kafka client, and its lines are not \
             key=value; is it the right file?",
            path.display()
        ));
    }
    let place = |line| format!("{} line {line}", path.display());
    let entries = properties.iter().map(|p| Entry::new(&p.key, &p.value, &place(p.line)));
    Ok(File { entries: entries.collect(), ..File::default() })
}

fn is_other_text(properties: &[properties::Property]) -> bool {
    let is_setting = |property: &&properties::Property| {
        let in_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        property.has_separator && !property.value.is_empty() && property.key.chars().all(in_name)
    };
    2 * properties.iter().filter(is_setting).count() < properties.len()
        && !properties.iter().any(|property| frameworks::is_setting(&property.key.to_lowercase()))
}

/// Under an application's client id, we would use up its quota. Returns the warning.
fn leave_client_id(entries: &mut Vec<Entry>) -> Option<String> {
    let id = entries.extract_if(.., |entry| entry.key == "client.id").last()?;
    (!id.value.is_empty()).then(|| {
        format!(
            "{}: client.id is not used, so that this run takes nothing from the quota of that \
             application; to share it, give --client-id",
            id.place
        )
    })
}

impl Source {
    pub fn read(given: &SettingsInput) -> Result<Self> {
        let file = given.file.as_deref();
        let overrides = &given.overrides;
        let File { entries, others, is_frameworks } =
            file.map(|path| entries_in(path, given)).transpose()?.unwrap_or_default();
        let mut entries = frameworks::for_consumer(entries);
        let has_group = entries.iter().any(|it| it.key == "group.id" || it.key == "application.id");
        let is_applications = is_frameworks || has_group;
        let left_id = is_applications.then(|| leave_client_id(&mut entries)).flatten();
        for (Secret(text), number) in overrides.iter().zip(1..) {
            let place: String =
                if overrides.len() > 1 { format!("-X number {number}") } else { "-X".into() };
            let (key, value) = text
                .split_once('=')
                .ok_or_else(|| usage!("{place} has no '='; write key=value"))?;
            entries.push(Entry { overrides: true, ..Entry::new(key, value, &place) });
        }
        if let Some(entry) =
            entries.iter().find(|entry| entry.key.contains('\0') || entry.value.contains('\0'))
        {
            return Err(usage!("{} holds a NUL, which no setting can", entry.place));
        }
        resolve_provider_aliases(&mut entries);
        let directory = file.and_then(Path::parent);
        for entry in &entries {
            named_files::protect(&entry.key, &entry.value, directory.unwrap_or(Path::new("")))?;
        }
        let last: HashMap<_, _> = entries.iter().map(|entry| entry.key.clone()).zip(0..).collect();
        let entries: Vec<_> = entries
            .into_iter()
            .zip(0..)
            .filter(|(entry, at)| last[&entry.key] == *at)
            .map(|pair| pair.0)
            .collect();
        let mut warnings =
            frameworks::differences(entries.iter().chain(&others), &entries, given.has_address());
        let has_id = given.client_id.is_some() || entries.iter().any(|it| it.key == "client.id");
        warnings.extend(left_id.filter(|_| !has_id));
        let directory = directory.map(Path::to_owned);
        Ok(Self { entries, warnings, is_frameworks, is_applications, directory })
    }

    /// Other settings, whose paths are resolved as these are.
    pub fn with_entries(&self, entries: Vec<Entry>) -> Self {
        Self { entries, warnings: Vec::new(), directory: self.directory.clone(), ..*self }
    }

    /// A value that is not empty, with its `${...}` left in.
    pub fn peek(&self, key: &str) -> Option<&str> {
        let entry = self.entries.iter().find(|entry| entry.key == key)?;
        Some(entry.value.as_str()).filter(|value| !value.is_empty())
    }

    /// The last entry under any of these names, even if empty, with its `${...}` left in.
    pub fn take_raw(&mut self, names: &[&str]) -> Option<Entry> {
        self.entries.extract_if(.., |entry| names.contains(&entry.key.as_str())).last()
    }

    /// Removes and expands the last entry under any of these names. An empty value unsets a key.
    pub fn take(&mut self, names: &[&str]) -> Result<Option<Entry>> {
        self.entries
            .retain(|entry| !entry.value.is_empty() || !names.contains(&entry.key.as_str()));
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

    /// Protects the file that an option of a login module may name.
    pub fn protect(&self, option: &str, value: &str) -> Result<()> {
        named_files::protect(option, value, self.directory.as_deref().unwrap_or(Path::new("")))
    }

    /// Resolves a path against the working directory, as Java does, or else against the directory
    /// of the properties file.
    pub fn path(&self, entry: &Entry) -> PathBuf {
        let beside = self.directory.as_ref().map(|directory| directory.join(&entry.value));
        let given = PathBuf::from(&entry.value);
        beside.filter(|beside| !given.exists() && beside.exists()).unwrap_or(given)
    }
}

/// Rewrites `${alias:...}` to `${file:...}` or `${env:...}`. A file may give a config provider any
/// alias, and only its class says which kind it is.
fn resolve_provider_aliases(entries: &mut [Entry]) {
    let provider = |entry: &Entry| {
        let alias = entry.key.strip_prefix("config.providers.")?.strip_suffix(".class")?;
        let kinds = [(".FileConfigProvider", "file"), (".EnvVarConfigProvider", "env")];
        let kind = kinds
            .into_iter()
            .find(|(class, _)| entry.value.ends_with(class))
            .map_or("other", |kind| kind.1);
        Some((format!("${{{alias}:"), format!("${{{kind}:")))
    };
    for (alias, kind) in entries.iter().filter_map(provider).collect::<Vec<_>>() {
        // The alias comes from a key, and keys are in lower case by now.
        for entry in entries.iter_mut() {
            let lower = entry.value.to_ascii_lowercase();
            for (at, _) in lower.rmatch_indices(&alias) {
                entry.value.replace_range(at..at + alias.len(), &kind);
            }
        }
    }
}

/// Replaces `${env:NAME}` and `${file:PATH:KEY}`, as Kafka's config providers do.
pub fn expand(value: &str) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = value;
    while let Some((before, open)) = rest.split_once("${") {
        out += before;
        let Some((reference, after)) = open.split_once('}') else {
            return Ok(out + "${" + open);
        };
        out += &match reference.split_once(':') {
            Some(("env", name)) => std::env::var(name).map_err(|error| {
                let why = if error == std::env::VarError::NotPresent { "set" } else { "UTF-8" };
                format!("needs the environment variable {name}, which is not {why}")
            })?,
            Some(("file", place)) if let Some((path, key)) = place.rsplit_once(':') => {
                let found = read_file(Path::new(path)).map_err(|e| format!("needs a file: {e}"))?;
                let found = found.into_iter().rfind(|property| property.key == key);
                let found =
                    found.ok_or_else(|| format!("needs the key {key}, which {path} lacks"))?;
                files::require_decoded(&found.value)
                    .map_err(|why| format!("needs the key {key} of {path}, which {why}"))?;
                found.value
            }
            Some(("other" | "dir" | "directory" | "vault" | "secretsmanager", _)) => {
                return Err(
                    "uses a config provider that fetchscope lacks; write ${env:NAME} instead"
                        .into(),
                );
            }
            _ => format!("${{{reference}}}"),
        };
        rest = after;
    }
    Ok(out + rest)
}
