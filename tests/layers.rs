//! Imports run one way between the layers, and between the parts of `kafka` and of `analysis`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Each layer, with the layers that it may import.
const LAYERS: [(&str, &[&str]); 7] = [
    ("model", &[]),
    ("system", &["model"]),
    ("kafka", &["model", "system"]),
    ("measure", &["model", "system", "kafka"]),
    ("analysis", &["model"]),
    ("report", &["model"]),
    ("cli", &["model", "system", "kafka", "measure", "analysis", "report"]),
];

/// In these layers, each part may import only those before it. Parts that are not listed come last.
const PARTS: [(&str, &[&str]); 2] = [
    ("kafka", &["reader", "config", "protocol", "cluster", "rdkafka"]),
    (
        "analysis",
        &["stats", "outcome", "thresholds", "host", "estimates", "baselines", "guards", "rules"],
    ),
];

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each Rust file below `directory`: its module path, and its code without comment lines.
fn modules(directory: &Path) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(modules(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let relative = path.strip_prefix(source_root()).unwrap().with_extension("");
            let names = relative.iter().map(|name| name.to_string_lossy().into_owned());
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            found.push((
                names.filter(|name| name != "mod").collect(),
                code.collect::<Vec<_>>().join("\n"),
            ));
        }
    }
    found
}

/// The absolute paths that `code` in `module` names through `crate::` or `super::`. A group such
/// as `super::{a, b::C}` gives a path for each of its items.
fn imports(module: &[String], code: &str) -> BTreeSet<Vec<String>> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:\b)(crate|super)((?:::\w+)*)(?:::\{([^;]*)\}|::\*)?").unwrap()
    });
    static ITEM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w+)(?:::(?:\w+|\{[^}]*\}))*").unwrap());
    // In a file's inline test module, `super` is the file itself.
    let tests_start = code.find("\nmod tests {").unwrap_or(code.len());
    let mut found = BTreeSet::new();
    for named in PATH.captures_iter(code).filter(|named| named[0].contains("::")) {
        let mut absolute = module.to_vec();
        absolute.extend((named.get_match().start() > tests_start).then(|| "tests".into()));
        for name in std::iter::once(&named[1]).chain(named[2].split("::").skip(1)) {
            match name {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                _ => absolute.push(name.into()),
            }
        }
        match named.get(3) {
            None => drop(found.insert(absolute)),
            Some(group) => found.extend(
                ITEM.captures_iter(group.as_str())
                    .map(|item| [&absolute[..], &[item[1].into()]].concat()),
            ),
        }
    }
    found
}

fn is_allowed(module: &[String], import: &[String]) -> bool {
    let parts = PARTS.iter().find(|(layer, _)| *layer == module[0]).map_or(&[][..], |it| it.1);
    let place = |path: &[String]| {
        let is_it = |part: &&str| path.get(1).is_some_and(|name| name == part);
        parts.iter().position(is_it).unwrap_or(parts.len())
    };
    let (_, lower) = LAYERS.iter().find(|(layer, _)| *layer == module[0]).unwrap();
    match import.first() {
        Some(layer) if *layer == module[0] => {
            place(import) <= place(module) && !is_another_rule(module, import)
        }
        Some(layer) => lower.contains(&layer.as_str()),
        None => false,
    }
}

/// A rule imports only the types that `rules/mod.rs` passes on from `rule.rs`.
fn is_another_rule(module: &[String], import: &[String]) -> bool {
    let rule = |path: &[String]| match path {
        [_, rules, name, ..] if rules == "rules" && name != "rule" => Some(name.clone()),
        _ => None,
    };
    let is_module = |name: &String| name.starts_with(char::is_lowercase);
    rule(module).zip(rule(import).filter(is_module)).is_some_and(|(ours, theirs)| ours != theirs)
}

#[test]
fn the_source_is_the_layers() {
    let entries = source_root().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let expected =
        LAYERS.iter().map(|(layer, _)| *layer).chain(["lib.rs", "main.rs", "verdict_tests"]);
    assert_eq!(BTreeSet::from_iter(entries), expected.map(Into::into).collect());
}

#[test]
fn no_import_runs_against_the_direction() {
    let mut wrong = Vec::new();
    for (layer, _) in LAYERS {
        for (module, code) in modules(&source_root().join(layer)) {
            let against =
                imports(&module, &code).into_iter().filter(|import| !is_allowed(&module, import));
            wrong.extend(
                against
                    .map(|import| format!("{} imports {}", module.join("::"), import.join("::"))),
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_wrong_import_is_caught_however_it_is_written() {
    let module = ["analysis", "perf"].map(String::from);
    let passes = |code| imports(&module, code).iter().all(|import| is_allowed(&module, import));
    assert!(passes("use crate::model::{Run, text}; use super::stats; pub(crate) fn f() {}"));
    for code in [
        "use crate::report::Page;",
        "use crate::{model::{Run, text}, measure};",
        "use super::super::kafka::cluster;",
        "use crate::*;",
        "fn f() { crate::cli::console::note(\"\") }",
    ] {
        assert!(!passes(code), "{code}");
    }
}

#[test]
fn a_verdict_is_made_in_one_direction() {
    for (module, code, is_right) in [
        (
            "analysis::rules::mtu",
            "use super::{Rule, Test}; use crate::analysis::guards::Guard;",
            true,
        ),
        ("analysis::rules::loss::reordered_reads", "use super::counted;", true),
        ("analysis::rules::mtu", "use super::{Rule, loss};", false),
        ("analysis::rules::mtu", "use crate::analysis::diagnose;", false),
        ("analysis::baselines::replicas", "use crate::analysis::rules::latency;", false),
        ("analysis::estimates::probed", "use crate::analysis::baselines::Replicas;", false),
    ] {
        let module = Vec::from_iter(module.split("::").map(String::from));
        let passes = imports(&module, code).iter().all(|import| is_allowed(&module, import));
        assert_eq!(passes, is_right, "{module:?}: {code}");
    }
}

#[test]
fn the_pure_layers_do_no_io() {
    let io =
        Regex::new(r"std::(fs|net|process|thread|env)\b|\b(tokio|rdkafka|ureq)::|\be?print(ln)?!")
            .unwrap();
    for layer in ["model", "analysis", "report"] {
        for (module, code) in modules(&source_root().join(layer)) {
            assert_eq!(io.find(&code).map(|found| found.as_str()), None, "{}", module.join("::"));
        }
    }
}
