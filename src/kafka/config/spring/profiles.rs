//! Gathers the settings that hold under the active profiles: from the file, from its fellows such as
//! `application-prod.yaml`, and from the environment.

use std::path::{Path, PathBuf};

use super::placeholders::Placeholders;
use super::{Document, Setting, documents, find};
use crate::kafka::config::{SettingsInput, Variables};
use crate::kafka::files;
use crate::model::error::{Result, usage};

const ACTIVE: &str = "spring.profiles.active";
const BASE_NAME: &str = "application";
const MAX_PROFILES: usize = 100;

pub fn is_springs_name(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem.to_string_lossy().split('-').next() == Some(BASE_NAME))
}

/// A later setting overrides an earlier one.
pub fn active_settings(
    path: &Path,
    text: &str,
    is_yaml: bool,
    given: &SettingsInput,
) -> Result<Vec<Setting>> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let own_profile = stem.strip_prefix(BASE_NAME).and_then(|rest| rest.strip_prefix('-'));
    let base = if own_profile.is_some() { BASE_NAME } else { &stem };
    let read_fellow = |name: &str| -> Result<Vec<Document>> {
        let Some(sibling) = sibling(path, name).filter(|sibling| sibling != path) else {
            return Ok(Vec::new());
        };
        tracing::info!("reading {}", sibling.display());
        documents(&sibling, &files::text(&sibling, files::MAX_SETTINGS_BYTES)?, is_yaml)
    };
    let mut all = read_fellow(base)?;
    let mut own = documents(path, text, is_yaml)?;
    if own_profile.is_none() {
        all.append(&mut own);
    }

    let mut overrides = given.overrides.iter().rev().filter_map(|text| text.0.split_once('='));
    let flag =
        overrides.find(|(key, _)| key.trim().eq_ignore_ascii_case(ACTIVE)).map(|(_, names)| names);
    let profiles = active_profiles(flag.or(own_profile).map(String::from), &all, &given.variables)?;
    tracing::info!("Spring's active profiles: {}", profiles.join(", "));
    for profile in &profiles {
        if own_profile == Some(profile) {
            all.append(&mut own);
        }
        all.extend(read_fellow(&format!("{base}-{profile}"))?);
    }
    // The file that was named counts, even if its profile is not active.
    all.append(&mut own);
    for name in flag.into_iter().flat_map(|names| names.split(',')).map(str::trim) {
        let names_it = |document: &Document| {
            condition(document).is_some_and(|condition| condition.value.contains(name))
                || find(document, &format!("spring.profiles.group.{name}")).is_some()
        };
        if name != "default"
            && sibling(path, &format!("{base}-{name}")).is_none()
            && !all.iter().any(names_it)
        {
            tracing::warn!("no file or document is for the profile '{name}'; check its spelling");
        }
    }
    let mut settings = Vec::new();
    for document in all {
        if is_active(&document, &profiles, &given.variables)? {
            settings.extend(document);
        }
    }
    let from_environment = given.variables.iter().filter(|(name, _)| {
        name.starts_with("SPRING_KAFKA_") || name.starts_with("SPRING_SSL_BUNDLE_")
    });
    settings.extend(from_environment.map(|(name, value)| Setting {
        key: name.to_lowercase().replace('_', "."),
        value: value.into(),
        place: name.into(),
    }));
    Ok(settings)
}

/// The file of this name beside `path`, in the same syntax.
fn sibling(path: &Path, name: &str) -> Option<PathBuf> {
    let own = path.extension()?.to_str().filter(|_| !name.contains('/'))?;
    let extensions = if own.starts_with('y') { [own, "yml", "yaml"] } else { [own; 3] };
    let mut paths = extensions.iter().map(|end| path.with_file_name(format!("{name}.{end}")));
    paths.find(|path| path.is_file())
}

fn active_profiles(
    chosen: Option<String>,
    documents: &[Document],
    variables: &Variables,
) -> Result<Vec<String>> {
    let general = documents.iter().filter(|document| condition(document).is_none());
    let general = Vec::from_iter(general.flatten().cloned());
    let placeholders = Placeholders::new(&general, variables);
    let in_file = |key: &str| -> Result<Option<String>> {
        let Some(setting) = find(&general, key) else { return Ok(None) };
        let resolved = placeholders.resolve(&setting.value);
        resolved.map(Some).map_err(|why| usage!("{}: {} {why}", setting.place, setting.key))
    };
    let names = |list: Option<String>| -> Vec<String> {
        let names = list.iter().flat_map(|list| list.split(',')).map(str::trim);
        names.filter(|name| !name.is_empty()).take(MAX_PROFILES).map(String::from).collect()
    };
    let outside = chosen.or(variables.get("SPRING_PROFILES_ACTIVE").map(String::from));
    let mut active = names(in_file("spring.profiles.include")?);
    active.extend(names(if outside.is_some() { outside } else { in_file(ACTIVE)? }));
    if active.is_empty() {
        active = names(in_file("spring.profiles.default")?.or(Some("default".into())));
    }
    let mut with_groups = Vec::new();
    for name in active {
        let members = names(in_file(&format!("spring.profiles.group.{name}"))?);
        with_groups.extend([name].into_iter().chain(members));
    }
    with_groups.truncate(MAX_PROFILES);
    Ok(with_groups)
}

/// `spring.profiles` is the name from before Spring Boot 2.4.
fn condition(document: &Document) -> Option<&Setting> {
    find(document, "spring.config.activate.on-profile").or(find(document, "spring.profiles"))
}

fn is_active(document: &Document, profiles: &[String], variables: &Variables) -> Result<bool> {
    if let Some(platform) = find(document, "spring.config.activate.on-cloud-platform") {
        let is_in_pod = variables.get("KUBERNETES_SERVICE_HOST").is_some();
        if !(is_in_pod && platform.value.eq_ignore_ascii_case("kubernetes")) {
            return Ok(false);
        }
    }
    let Some(condition) = condition(document).filter(|condition| !condition.value.is_empty())
    else {
        return Ok(true);
    };
    if condition.value.contains('(') {
        return Err(usage!(
            "{}: fetchscope does not read profile expressions with parentheses; copy the Kafka \
             settings to a file of their own",
            condition.place
        ));
    }
    let holds = |term: &str| {
        let name = term.trim().trim_start_matches('!').trim();
        profiles.iter().any(|active| active == name) != term.trim().starts_with('!')
    };
    Ok(condition.value.split([',', '|']).any(|all| all.split('&').all(holds)))
}
