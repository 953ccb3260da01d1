//! Imports run one way between the six layers, and between the parts of `kafka`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Each layer, with the layers that it may import.
const LAYERS: [(&str, &[&str]); 6] = [
    ("model", &[]),
    ("kafka", &["model"]),
    ("measure", &["model", "kafka"]),
    ("analysis", &["model"]),
    ("report", &["model"]),
    ("cli", &["model", "kafka", "measure", "analysis", "report"]),
];

/// Each may import only those before it.
const KAFKA_PARTS: [&str; 11] = [
    "reader", "files", "http", "limits", "clock", "stop", "runtime", "config", "protocol",
    "cluster", "rdkafka",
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
    let place = |path: &[String]| {
        KAFKA_PARTS.iter().position(|part| path.get(1).is_some_and(|name| name == part))
    };
    let (_, lower) = LAYERS.iter().find(|(layer, _)| *layer == module[0]).unwrap();
    match import.first() {
        Some(layer) if layer == "kafka" && module[0] == "kafka" => place(import) <= place(module),
        Some(layer) => *layer == module[0] || lower.contains(&layer.as_str()),
        None => false,
    }
}

#[test]
fn the_source_is_the_six_layers() {
    let entries = source_root().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let expected = LAYERS.iter().map(|(layer, _)| *layer).chain(["lib.rs", "main.rs"]);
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
    let module = ["analysis", "stats"].map(String::from);
    let passes = |code| imports(&module, code).iter().all(|import| is_allowed(&module, import));
    assert!(passes("use crate::model::{Run, text}; use super::racks; pub(crate) fn f() {}"));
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
