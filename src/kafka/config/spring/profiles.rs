//! Decides which profiles are active, and gathers the settings that hold under them.

use super::placeholders::Placeholders;
use super::{Document, NamedFile, Setting, find, locations, outside, relaxed};
use crate::kafka::config::{SettingsInput, Variables};
use crate::model::error::{Result, usage};

const ACTIVE: &str = "spring.profiles.active";
const MAX_PROFILES: usize = 100;

/// A later setting overrides an earlier one.
pub fn active_settings(named: &NamedFile, given: &SettingsInput) -> Result<Vec<Setting>> {
    let outside = outside::settings(&given.variables)?;
    let general =
        [locations::load(named, given, &outside, None)?.settings, outside.clone()].concat();
    let mut overrides = given.overrides.iter().rev().filter_map(|text| text.0.split_once('='));
    let flag =
        overrides.find(|(key, _)| key.trim().eq_ignore_ascii_case(ACTIVE)).map(|(_, names)| names);
    let of_framework = of_other_framework(named, &general, &given.variables);
    let chosen = flag.or(named.profile()).or(of_framework);
    let profiles = active_profiles(chosen, &general, &given.variables)?;
    tracing::info!("the active profiles: {}", profiles.join(", "));

    let loaded = locations::load(named, given, &outside, Some(&profiles))?;
    for name in names(flag.unwrap_or_default()) {
        if name != "default"
            && !loaded.mentioned_profiles.iter().any(|mention| mention.contains(&name))
            && !named.text.contains(&format!("%{name}."))
            && find(&general, &format!("spring.profiles.group.{name}")).is_none()
        {
            tracing::warn!("no file or document is for the profile '{name}'; check its spelling");
        }
    }
    for why in &loaded.unread {
        if !given.has_address() {
            return Err(usage!(
                "{why}. fetchscope cannot read those settings, and they may be for another cluster; \
                 name the cluster with --bootstrap-server"
            ));
        }
        tracing::warn!("{why}; those settings are not read");
    }
    for why in &loaded.absent {
        tracing::warn!("{why}; it is optional, and passed over");
    }
    Ok([loaded.settings, outside].concat())
}

/// A packaged Quarkus application runs as `prod`.
fn of_other_framework<'a>(
    named: &NamedFile,
    general: &'a [Setting],
    variables: &'a Variables,
) -> Option<&'a str> {
    let has = |prefix| general.iter().any(|setting| setting.key.starts_with(prefix));
    let has_quarkus_profiles =
        named.text.lines().any(|line| line.trim_start_matches(['"', '\'']).starts_with('%'));
    if has("spring.") {
        None
    } else if has("quarkus.") || has("mp.messaging.") || has_quarkus_profiles {
        let written = find(general, "quarkus.profile").map(|setting| setting.value.as_str());
        variables.get("QUARKUS_PROFILE").or(written).or(Some("prod"))
    } else {
        variables.get("MICRONAUT_ENVIRONMENTS").or(variables.get("QUARKUS_PROFILE"))
    }
}

fn names(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

fn active_profiles(
    chosen: Option<&str>,
    general: &[Setting],
    variables: &Variables,
) -> Result<Vec<String>> {
    let placeholders = Placeholders::new(general, variables);
    let listed = |setting: &Setting| -> Result<Vec<String>> {
        let list = placeholders.resolve(&setting.value);
        Ok(names(&list.map_err(|why| usage!("{}: {} {why}", setting.place, setting.key))?))
    };
    let listed_in = |key: &str| find(general, key).map(listed).transpose();
    let mut active = Vec::new();
    // These add up over all sources, the weightiest first.
    for include in general.iter().rev().filter(|it| relaxed(&it.key) == "springprofilesinclude") {
        active.extend(listed(include)?);
    }
    active.extend(match chosen {
        Some(list) => names(list),
        None => listed_in(ACTIVE)?.unwrap_or_default(),
    });
    if active.is_empty() {
        active = listed_in("spring.profiles.default")?.unwrap_or_else(|| names("default"));
    }
    // The members of a group follow it at once, and may be groups themselves.
    let mut waiting = Vec::from_iter(active.into_iter().rev());
    let mut profiles = Vec::new();
    while let Some(name) = waiting.pop() {
        if profiles.len() == MAX_PROFILES {
            return Err(usage!("more than {MAX_PROFILES} profiles are active; choose fewer"));
        } else if !profiles.contains(&name) {
            let members = listed_in(&format!("spring.profiles.group.{name}"))?;
            waiting.extend(members.unwrap_or_default().into_iter().rev());
            profiles.push(name);
        }
    }
    Ok(profiles)
}

/// `spring.profiles` is the name from before Spring Boot 2.4.
pub fn condition(document: &Document) -> Option<&Setting> {
    let condition = find(document, "spring.config.activate.on-profile");
    condition.or(find(document, "spring.profiles")).filter(|condition| !condition.value.is_empty())
}

/// Without `profiles`, only a document that asks for none is active.
pub fn is_active(
    document: &Document,
    profiles: Option<&[String]>,
    variables: &Variables,
) -> Result<bool> {
    if let Some(platform) = find(document, "spring.config.activate.on-cloud-platform") {
        let is_in_pod = variables.get("KUBERNETES_SERVICE_HOST").is_some();
        if !platform.value.eq_ignore_ascii_case(if is_in_pod { "kubernetes" } else { "none" }) {
            return Ok(false);
        }
    }
    let Some(condition) = condition(document) else { return Ok(true) };
    let Some(profiles) = profiles else { return Ok(false) };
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
