//! Says what is wrong with a word on the command line that belongs to no flag, or that clap would
//! quote though it may be a secret.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::model::error::{Error, usage};

/// A word after one of these may be the rest of a secret that lost its quotes.
const SECRET_FLAGS: [&str; 11] = [
    "-X",
    "--jaas-config",
    "--oauth-token-file",
    "--command-property",
    "--oauth-token-command",
    "--otlp-header",
    "--otlp-endpoint",
    "--prometheus-token",
    "--prometheus-login",
    "--prometheus-header",
    "--prometheus",
];

const LIST_FLAGS: [&str; 9] = [
    "--partitions",
    "-p",
    "--offsets",
    "--end-offsets",
    "--brokers",
    "--topic",
    "-t",
    "--bootstrap-server",
    "-b",
];

/// `None` unless `error` is about such a word. `args` holds the program, the command and the rest.
pub fn explain(error: &clap::Error, args: &[OsString]) -> Option<Error> {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg) else { return None };
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    if error.kind() != ErrorKind::UnknownArgument {
        return refused_secret(error, word);
    } else if word.starts_with("---") || word.starts_with('-') && word.contains(char::is_whitespace)
    {
        return Some(usage!(
            "a value starts with a dash, and is not shown since it may be a key; a flag for a file \
             takes its path, and not its content"
        ));
    } else if word.starts_with('-') {
        return None;
    }
    let command = args.get(1)?;
    // Of equal words, the stray one is the first that is not a flag's value.
    let is_stray = |&at: &usize| {
        args[at] == *word && (!args[at - 1].starts_with('-') || args[at - 1].contains('='))
    };
    let at = (2..args.len()).find(is_stray).or(args.iter().rposition(|arg| arg == word))?;
    let before = &args[..at];
    let secret = before
        .iter()
        .rev()
        .find_map(|arg| SECRET_FLAGS.into_iter().find(|flag| arg.starts_with(flag)));
    let last_flag = before.iter().rfind(|arg| arg.starts_with('-')).filter(|_| secret.is_none());
    let ends_list = before.last()?.ends_with(',') || word.starts_with(',');
    let list_flag = before
        .iter()
        .rev()
        .find_map(|arg| LIST_FLAGS.into_iter().find(|flag| arg.split('=').next() == Some(flag)));
    Some(match (list_flag.filter(|_| ends_list), secret, last_flag) {
        (Some(flag), ..) => usage!(
            "the list after {flag} has a space in it; write it with commas alone, or put quotes around it"
        ),
        (_, Some(flag), _) => usage!(
            "a word after {flag} belongs to no flag, and is not shown since it may be part of a \
             secret; put quotes around a value with spaces"
        ),
        _ if !word.chars().all(|c| c.is_alphanumeric() || "._-/,".contains(c)) => usage!(
            "a word belongs to no flag, and is not shown since it may hold a secret; a setting \
             needs -X before it"
        ),
        _ if command == "compare" => usage!(
            "'{word}' is one file too many; compare takes two results, from before and after"
        ),
        (.., Some(flag)) => usage!(
            "'{word}' after {flag} belongs to no flag; join a list with commas, and put quotes around a value with spaces"
        ),
        _ => usage!("'{word}' belongs to no flag; see `fetchscope {command} --help`"),
    })
}

/// A value that `flag` does not take, and that looks like a URL or a JAAS line.
fn refused_secret(error: &clap::Error, flag: &str) -> Option<Error> {
    let Some(ContextValue::String(value)) = error.get(ContextKind::InvalidValue) else {
        return None;
    };
    let may_hold_login = |text: &str| text.contains(['@', '"']) || text.contains("://");
    let why = std::error::Error::source(error).map(ToString::to_string);
    let why = why.filter(|why| !may_hold_login(why)).unwrap_or("see --help".into());
    may_hold_login(value).then(|| {
        usage!("the value of {flag} is invalid, and not shown since it may hold a secret; {why}")
    })
}
