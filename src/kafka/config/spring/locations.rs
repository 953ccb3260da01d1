//! Reads an application's files in Spring's order: the base files, those of the active profiles, and
//! after each document what it imports. A later setting overrides an earlier one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::placeholders::Placeholders;
use super::profiles::{condition, is_active};
use super::{BASE_NAME, NamedFile, Setting, documents, find, is_yaml_name};
use crate::kafka::config::{SettingsInput, named_files};
use crate::model::error::{Result, usage};
use crate::system::files;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "properties"];
const IMPORT: &str = "spring.config.import";
const MAX_FILES: usize = 1000;

#[derive(Default)]
pub struct Loaded {
    pub settings: Vec<Setting>,
    /// The profiles that have a file, and the conditions of all documents.
    pub mentioned_profiles: Vec<String>,
    /// What Spring would read, and we cannot.
    pub unread: Vec<String>,
    /// The optional imports that are not on this host.
    pub absent: Vec<String>,
}

struct Loader<'a> {
    named: &'a NamedFile<'a>,
    given: &'a SettingsInput,
    outside: &'a [Setting],
    /// `None` until they are known. Then only what holds for all of them is read.
    profiles: Option<&'a [String]>,
    seen: HashSet<PathBuf>,
    loaded: Loaded,
}

pub fn load(
    named: &NamedFile,
    given: &SettingsInput,
    outside: &[Setting],
    profiles: Option<&[String]>,
) -> Result<Loaded> {
    let mut loader =
        Loader { named, given, outside, profiles, seen: HashSet::new(), loaded: Loaded::default() };
    loader.own_files()?;
    for key in ["spring.config.location", "spring.config.additional-location", IMPORT] {
        if let Some(setting) = find(outside, key) {
            loader.imports(setting, Path::new(""))?;
        }
    }
    if let Some(name) = find(outside, "spring.config.name").filter(|it| it.value != named.base()) {
        loader.loaded.unread.push(format!("{} names other files", name.place));
    }
    let keys = ["quarkus.config.locations", "micronaut.config.files"];
    let set = |key| find(outside, key).or(find(&loader.loaded.settings, key));
    let places = keys.into_iter().filter_map(|key| {
        let variable = key.to_uppercase().replace('.', "_");
        let place = set(key).map(|setting| format!("{}: {key}", setting.place));
        place.or(given.variables.get(&variable).is_some().then_some(variable))
    });
    let unread = Vec::from_iter(places.map(|place| format!("{place} names other files")));
    loader.loaded.unread.extend(unread);
    Ok(loader.loaded)
}

impl Loader<'_> {
    fn own_files(&mut self) -> Result<()> {
        let named = self.named;
        let base = named.base();
        let root = named.root();
        let mut directories = vec![root.to_owned()];
        if base == BASE_NAME {
            directories.push(root.join("config"));
            // Spring looks one level deeper, but not on the class path.
            if !["resources", "classes"]
                .iter()
                .any(|name| identity(&root.join(".")).ends_with(name))
            {
                let below = entries(&root.join("config")).into_iter();
                directories.extend(below.filter(|path| path.is_dir()));
            }
            self.note_other_sources(&directories)?;
        }
        let has_usual_name = base == BASE_NAME
            && named
                .path
                .extension()
                .is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known));
        if named.profile().is_none() && !has_usual_name {
            self.file(named.path, named.is_yaml)?;
        }
        if base == BASE_NAME {
            self.each_of(&directories, base)?;
        }
        let Some(profiles) = self.profiles else { return Ok(()) };
        for profile in profiles {
            if self.each_of(&directories, &format!("{base}-{profile}"))? {
                self.loaded.mentioned_profiles.push(profile.clone());
            }
        }
        // The file that was named counts, even if its profile is not active.
        self.file(named.path, named.is_yaml)
    }

    /// Protects the files of every profile, and notes those in forms that we do not read.
    fn note_other_sources(&mut self, directories: &[PathBuf]) -> Result<()> {
        for path in directories.iter().flat_map(|directory| entries(directory)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let Some((stem, end)) = name.rsplit_once('.') else { continue };
            let holds = |word| {
                files::text(&path, files::MAX_SETTINGS_BYTES).is_ok_and(|text| text.contains(word))
            };
            let is_unread = match stem.split('-').next() {
                Some(BASE_NAME) if EXTENSIONS.contains(&end) => {
                    files::protect(&path).map(|()| false)?
                }
                Some(BASE_NAME) => end == "xml" && holds("spring.kafka"),
                Some("bootstrap") => EXTENSIONS.contains(&end) && holds("cloud"),
                _ => false,
            };
            if is_unread {
                self.loaded.unread.push(format!("{} has more settings", path.display()));
            }
        }
        Ok(())
    }

    /// Reads the files of this name in every syntax, and returns whether there are any.
    fn each_of(&mut self, directories: &[PathBuf], stem: &str) -> Result<bool> {
        let in_each =
            |directory: &PathBuf| EXTENSIONS.map(|end| directory.join(format!("{stem}.{end}")));
        let paths =
            Vec::from_iter(directories.iter().flat_map(in_each).filter(|path| path.is_file()));
        paths.iter().try_for_each(|path| self.file(path, is_yaml_name(path)))?;
        Ok(!paths.is_empty())
    }

    /// Whether `path` comes up for the first time.
    fn is_new(&mut self, path: &Path) -> Result<bool> {
        if self.seen.len() >= MAX_FILES {
            return Err(usage!(
                "{} leads to more than {MAX_FILES} files",
                self.named.path.display()
            ));
        }
        Ok(self.seen.insert(identity(path)))
    }

    fn file(&mut self, path: &Path, is_yaml: bool) -> Result<()> {
        if !self.is_new(path)? {
            return Ok(());
        }
        if self.profiles.is_some() {
            tracing::info!("reading {}", path.display());
        }
        let documents = match identity(path) == identity(self.named.path) {
            true => documents(path, self.named.text, self.named.is_yaml)?,
            false => documents(path, &files::text(path, files::MAX_SETTINGS_BYTES)?, is_yaml)?,
        };
        for document in documents {
            for setting in &document {
                named_files::protect(&setting.key, &setting.value, self.named.root())?;
            }
            let condition = condition(&document);
            self.loaded.mentioned_profiles.extend(condition.map(|it| it.value.clone()));
            if !is_active(&document, self.profiles, &self.given.variables)? {
                continue;
            }
            if let Some(include) = condition.and(find(&document, "spring.profiles.include")) {
                let why = format!(
                    "{}: a profile includes others, as before Spring Boot 2.4",
                    include.place
                );
                self.loaded.unread.push(why);
            }
            let import = find(&document, IMPORT).cloned();
            let of_quarkus = Vec::from_iter(document.iter().filter_map(|it| self.for_profile(it)));
            self.loaded.settings.extend(document.into_iter().filter(|it| !it.key.starts_with('%')));
            self.loaded.settings.extend(of_quarkus);
            if let Some(import) = import {
                self.imports(&import, path.parent().unwrap_or(Path::new("")))?;
            }
        }
        Ok(())
    }

    /// Quarkus has `%prod.key` for what holds in one profile.
    fn for_profile(&self, setting: &Setting) -> Option<Setting> {
        let (names, key) = setting.key.strip_prefix('%')?.split_once('.')?;
        let profiles = self.profiles?;
        let holds = names.split(',').any(|name| profiles.iter().any(|active| active == name));
        holds.then(|| Setting { key: key.into(), ..setting.clone() })
    }

    fn imports(&mut self, setting: &Setting, beside: &Path) -> Result<()> {
        let known = [&self.loaded.settings, self.outside].concat();
        let list = Placeholders::new(&known, &self.given.variables).resolve(&setting.value);
        let list = list.unwrap_or_else(|why| {
            self.loaded.unread.push(format!("{}: {} {why}", setting.place, setting.key));
            String::new()
        });
        for location in list.split([',', ';']).map(str::trim).filter(|it| !it.is_empty()) {
            let optional = location.strip_prefix("optional:");
            let location = optional.unwrap_or(location);
            let (kind, path) = location.split_once(':').unwrap_or(("", location));
            let (path, hint) =
                path.strip_suffix(']').and_then(|it| it.rsplit_once('[')).unwrap_or((path, ""));
            let roots = match kind {
                "" => vec![beside],
                "classpath" => vec![self.named.root()],
                "file" | "configtree" => vec![Path::new(""), self.named.root()],
                _ => {
                    // The rest of the location may hold a login.
                    let kind = String::from_iter(
                        kind.chars().take_while(|&c| c.is_ascii_lowercase() || c == '-'),
                    );
                    self.loaded
                        .unread
                        .push(format!("{}: {} names '{kind}:'", setting.place, setting.key));
                    continue;
                }
            };
            let path = if kind == "classpath" { path.trim_start_matches('/') } else { path };
            let mut found = roots.iter().map(|root| matching(root, path));
            let found = found.find(|paths| !paths.is_empty()).unwrap_or_default();
            if found.is_empty() {
                let notes = if optional.is_some() {
                    &mut self.loaded.absent
                } else {
                    &mut self.loaded.unread
                };
                let path = files::shown(path.as_ref());
                notes.push(format!(
                    "{}: {} names {path}, which is not on this host",
                    setting.place, setting.key
                ));
            }
            for path in found {
                match kind {
                    "configtree" => self.tree(&path, "")?,
                    _ => self.import(&path, hint)?,
                }
            }
        }
        Ok(())
    }

    /// A file or a directory, and then its variants for the active profiles.
    fn import(&mut self, path: &Path, hint: &str) -> Result<()> {
        let suffixes = self.profiles.into_iter().flatten().map(|profile| format!("-{profile}"));
        for suffix in [String::new()].into_iter().chain(suffixes) {
            let mut name = path.file_stem().unwrap_or_default().to_owned();
            name.push(&suffix);
            name.push(
                path.extension().map(|end| format!(".{}", end.display())).unwrap_or_default(),
            );
            let variant = path.with_file_name(name);
            if path.is_dir() {
                self.each_of(&[path.into()], &format!("{BASE_NAME}{suffix}"))?;
            } else if variant.is_file() {
                self.file(
                    &variant,
                    hint.starts_with(".y") || hint.is_empty() && is_yaml_name(path),
                )?;
            }
        }
        Ok(())
    }

    /// Each file's path is a key, and its content the value.
    fn tree(&mut self, directory: &Path, prefix: &str) -> Result<()> {
        for path in entries(directory) {
            let key = format!("{prefix}{}", path.file_name().unwrap_or_default().display());
            if !self.is_new(&path)? {
                continue;
            } else if path.is_dir() {
                self.tree(&path, &format!("{key}."))?;
            } else if path.is_file()
                // A key store may lie among the settings.
                && let Ok(text) = files::to_text(files::bytes(&path, files::MAX_SETTINGS_BYTES)?, &path)
            {
                let place = path.display().to_string();
                self.loaded.settings.push(Setting { key, value: text.trim().into(), place });
            }
        }
        Ok(())
    }
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// In order, and without Kubernetes' own `..data` and the like.
fn entries(directory: &Path) -> Vec<PathBuf> {
    let listed = Path::new(".").join(directory).read_dir().into_iter().flatten().flatten();
    let names = listed.map(|entry| entry.file_name());
    let names = names.filter(|name| !name.as_encoded_bytes().starts_with(b".."));
    let mut paths = Vec::from_iter(names.map(|name| directory.join(name)));
    paths.sort();
    paths
}

/// The paths that exist. A `*/` stands for every directory.
fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = match pattern.split_once("*/") {
        Some((before, after)) => {
            entries(&root.join(before)).iter().map(|it| it.join(after)).collect()
        }
        None => vec![root.join(pattern)],
    };
    paths.retain(|path| path.exists());
    paths
}
