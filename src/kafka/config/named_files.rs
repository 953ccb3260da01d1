//! Protects the files that settings name from being an output, also those that this run does not read.

use std::path::Path;

use super::jaas;
use super::source::expand;
use super::spring::relaxed;
use crate::model::error::Result;
use crate::system::files;

/// Whether a key's value may be a path, in the spelling of any client or login module.
pub fn takes_a_path(key: &str) -> bool {
    const ENDS: [&str; 8] =
        ["location", "file", "path", "url", "keytab", "ticketcache", "certificate", "privatekey"];
    let key = relaxed(key);
    ENDS.iter().any(|end| key.ends_with(end))
}

/// A relative path may start at the working directory or at `directory`.
pub fn protect(key: &str, value: &str, directory: &Path) -> Result<()> {
    let references = value.split("${file:").skip(1).filter_map(|rest| rest.split_once('}'));
    let mut paths = Vec::from_iter(references.filter_map(|(it, _)| Some(it.rsplit_once(':')?.0)));
    let expanded = takes_a_path(key).then(|| expand(value).ok()).flatten();
    if let Some(value) = &expanded {
        let resource = value.strip_prefix("classpath:").map(|path| path.trim_start_matches('/'));
        paths.push(resource.or(files::path_in(value)).unwrap_or(value));
    } else if relaxed(key).ends_with("jaasconfig")
        && let Ok(login) = jaas::parse(value)
    {
        login.options.iter().try_for_each(|(key, value)| protect(key, value, directory))?;
    }
    paths.into_iter().try_for_each(|path| {
        files::protect(path.as_ref()).and_then(|()| files::protect(&directory.join(path)))
    })
}

/// A command such as `cat token.txt` reads what it names.
pub fn protect_words(command: &str) -> Result<()> {
    let words = shlex::split(command).unwrap_or_default();
    let mut parts = words.iter().flat_map(|word| word.split(['<', '@', '=', '(', ')', ';', '|']));
    parts.try_for_each(|part| match (part.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => files::protect(&home.join(rest)),
        _ => files::protect(part.as_ref()),
    })
}
