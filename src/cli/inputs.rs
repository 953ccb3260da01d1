//! Protects the files that the command line and the environment name, before a command starts.
//!
//! Reading a file protects it too. But some are read only at a login, and some only by a library.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command};

use crate::measure::spark_offsets;
use crate::model::error::{Result, usage};
use crate::system::files;

const FILE_VARIABLES: &str = "FETCHSCOPE_COMMAND_CONFIG SSL_CERT_FILE OTEL_EXPORTER_OTLP_CERTIFICATE \
    OTEL_EXPORTER_OTLP_METRICS_CERTIFICATE AWS_CA_BUNDLE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE \
    AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE KRB5_CONFIG KRB5_CLIENT_KTNAME \
    KRB5CCNAME";

const FILES_AT_HOME: [&str; 2] = [".aws/config", ".aws/credentials"];

/// What Spark keeps in a checkpoint.
const CHECKPOINT_PARTS: [&str; 6] =
    ["offsets", "commits", "sources", "state", "metadata", ".metadata.crc"];

pub fn protect(program: &Command, matches: &ArgMatches) -> Result<()> {
    let Some((name, matches)) = matches.subcommand() else { return Ok(()) };
    for arg in program.find_subcommand(name).into_iter().flat_map(Command::get_arguments) {
        let id = arg.get_id().as_str();
        if id == "output" || !takes_a_path(arg) {
            continue;
        }
        let is_offsets = id.ends_with("offsets_json");
        for path in matches.get_raw(id).into_iter().flatten().map(Path::new) {
            if is_offsets && spark_offsets::is_inline(&path.to_string_lossy()) {
                continue;
            } else if is_offsets {
                protect_checkpoint(path)?;
            }
            // A scenario may also be the name of a shipped one.
            if let Err(why) = path.symlink_metadata()
                && id != "scenario"
                && !files::may_show(path)
            {
                return Err(usage!(
                    "cannot read the file of {}: {why}. Give {}. The value is hidden, since it may \
                     be a secret",
                    arg.get_long().map_or(id.to_uppercase(), |long| format!("--{long}")),
                    if is_offsets {
                        "a path on this host, or JSON"
                    } else {
                        "its path, and not its content"
                    }
                ));
            }
            files::protect(path)?;
        }
    }
    let named = FILE_VARIABLES.split(' ').filter_map(|name| std::env::var(name).ok());
    let named = named.map(|path| PathBuf::from(path.trim_start_matches("FILE:")));
    let at_home = std::env::home_dir().map(|home| FILES_AT_HOME.map(|file| home.join(file)));
    named.chain(at_home.into_iter().flatten()).try_for_each(|path| files::protect(&path))
}

fn takes_a_path(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == std::any::TypeId::of::<PathBuf>()
        || arg.get_value_names().into_iter().flatten().any(|name| name.contains("FILE"))
}

/// `given` may be a checkpoint, its `offsets` directory, one of its files, or any other file.
fn protect_checkpoint(given: &Path) -> Result<()> {
    let Ok(path) = given.canonicalize() else { return Ok(()) };
    let is_part = |path: &&Path| CHECKPOINT_PARTS.iter().any(|part| path.ends_with(part));
    let is_batch =
        path.file_name().is_some_and(|name| name.to_string_lossy().parse::<u64>().is_ok());
    let root = if ["offsets", "sources"].iter().any(|part| path.join(part).is_dir()) {
        Some(path.as_path())
    } else if path.is_dir() {
        files::protect_tree(&path)?;
        path.parent()
    } else {
        // The deepest is `sources/0/0`.
        path.ancestors().take(3).find(is_part).filter(|_| is_batch).and_then(Path::parent)
    };
    let mut parts = root.into_iter().flat_map(|root| CHECKPOINT_PARTS.map(|part| root.join(part)));
    parts.try_for_each(|part| files::protect_tree(&part))
}
