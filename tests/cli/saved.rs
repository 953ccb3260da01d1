//! Saved results: every released format opens, bad files are refused, and text stays text.

use std::io::Write;
use std::path::PathBuf;

use proptest::prelude::*;

use super::*;

const FORMATS: [&str; 8] =
    ["table", "json", "csv", "html", "markdown", "prometheus", "hdr", "kafka"];

fn fixtures(extension: &str) -> Vec<PathBuf> {
    let versions = root().join("tests/formats").read_dir().unwrap().flatten();
    let files = versions
        .flat_map(|version| version.path().read_dir().unwrap().flatten())
        .map(|file| file.path());
    let mut files: Vec<_> = files.filter(|file| file.extension().unwrap() == extension).collect();
    files.sort();
    files
}

/// Whether `new` holds all that `old` does.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn every_kind_of_result_of_every_format_version_opens_whole() {
    let mut commands = std::collections::BTreeSet::new();
    for file in fixtures("json") {
        let report =
            |format| fetchscope().run(&format!("report {} --format {format}", file.display()));
        assert!(keeps(&report("json").exits(0).json(), &load(&file)), "{}", file.display());
        let table = report("table");
        assert!(table.exits(0).stdout.lines().all(|line| line.chars().count() <= 100), "{table}");
        for format in ["csv", "html", "markdown"] {
            report(format).exits(0);
        }
        commands.insert(load(&file)["command"].to_string());
    }
    assert_eq!(commands.len(), 8);
}

#[test]
fn every_scenario_format_version_runs() {
    let cluster = Embedded::start();
    assert!(!fixtures("toml").is_empty());
    for file in fixtures("toml") {
        let planned = fetchscope().run(
            &cluster.line("run --topic orders --dry-run --format json", &file.to_string_lossy()),
        );
        assert_eq!(lab::rows(&planned.exits(0).json()["steps"], "name").len(), 7);
    }
}

#[test]
fn the_published_schema_is_current_and_real_output_follows_it() {
    let schema = fetchscope().run("schema").exits(0).json();
    assert!(
        schema == load(&root().join("docs/result.schema.json")),
        "run `fetchscope schema > docs/result.schema.json`"
    );
    let validator = jsonschema::validator_for(&schema).unwrap();
    let mut fresh = Embedded::start().perf("--format json").exits(0).json();
    for result in fixtures("json").iter().map(|file| load(file)).chain([fresh.clone()]) {
        validator.validate(&result).unwrap();
    }
    fresh["verdict"]["status"] = "splendid".into();
    assert!(!validator.is_valid(&fresh));
}

#[test]
fn a_truncated_foreign_or_newer_file_gets_a_clear_error() {
    let (good, file) =
        (root().join("tests/formats/1/perf.json"), tempfile::NamedTempFile::new().unwrap());
    let text = std::fs::read_to_string(&good).unwrap();
    let changed = |pointer, value: i32| {
        let mut run = load(&good);
        *run.pointer_mut(pointer).unwrap() = value.into();
        run.to_string()
    };
    for (content, why) in [
        (text[..text.len() / 2].to_owned(), "cut short"),
        (String::new(), "empty"),
        ("{\"name\": \"left-pad\"}".into(), "not a fetchscope result"),
        ("a,b\n1,2".into(), "not a fetchscope result"),
        (changed("/format_version", 99), "upgrade it"),
        (changed("/brokers/0/fetch_ms/count", 1), "is damaged"),
        (changed("/settings/timeout_s", -1), "is damaged"),
    ] {
        std::fs::write(&file, content).unwrap();
        for command in [
            "report".into(),
            "merge".into(),
            "perf --like".into(),
            format!("compare {}", good.display()),
        ] {
            fetchscope().run(&format!("{command} {}", file.path().display())).exits(2).says(why);
        }
    }
    fetchscope().run(&format!("merge {0} {0}", good.display())).exits(2).says("given twice");
}

#[test]
fn a_hostile_label_or_client_id_stays_text_in_every_format() {
    let (cluster, directory) = (Embedded::start(), tempfile::tempdir().unwrap());
    let hostile = "=1+1\"} 9\nevil 1 <b>[x](y)|\x1b[2J\u{9b}";
    let [a, b, merged] = ["a", "b", "merged"]
        .map(|name| directory.path().join(format!("{name}.json")).display().to_string());
    cluster.perf(&format!("--label '{hostile}' --client-id '{hostile}' -o {a}")).exits(0);
    cluster.perf(&format!("--label other -o {b}")).exits(0);
    fetchscope().run(&format!("merge {a} {b} -o {merged}")).exits(0);
    let of_merged = FORMATS.iter().filter(|&&format| format != "kafka").map(|&it| (&merged, it));
    for (file, format) in FORMATS.map(|format| (&a, format)).into_iter().chain(of_merged) {
        let finished = fetchscope().run(&format!("report {file} --format {format}"));
        let out = format!("{}{}", finished.exits(0).stdout, finished.stderr);
        assert!(!out.contains(['\x1b', '\u{9b}']) && !out.contains("\nevil"), "{finished}");
        let markup: &[&str] = match format {
            "html" => &["<b>["],
            "markdown" => &["<b>", "[x](y)", ")|"],
            "csv" => &[",=1", ",\"=1"],
            "prometheus" => &["+1\"} 9"],
            _ => &[],
        };
        // A command stands in a code block, where nothing is markup.
        let mut lines = finished.stdout.lines().filter(|line| !line.starts_with("    fetchscope"));
        assert!(lines.all(|line| markup.iter().all(|markup| !line.contains(markup))), "{finished}");
    }
}

fn leaves(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| leaves(field, format!("{at}/{key}"), all))
        }
        Value::Array(items) => items
            .iter()
            .take(2)
            .enumerate()
            .for_each(|(i, item)| leaves(item, format!("{at}/{i}"), all)),
        _ => {}
    }
    all.push(at);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap()),
        rng_seed: proptest::test_runner::RngSeed::Fixed(1048),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_damage_to_a_result_makes_it_panic(
        fixture in prop::sample::select(fixtures("json")),
        place in any::<prop::sample::Index>(),
        value in prop::sample::select(&["0", "-1", "1e308", "-1e308", "1e-300", "2147483647", "9223372036854775807", "18446744073709551615", "null", "[]", "\"\""][..]),
        format in prop::sample::select(&FORMATS[..]),
    ) {
        let (mut result, mut places, file) = (load(&fixture), Vec::new(), tempfile::NamedTempFile::new().unwrap());
        leaves(&result, String::new(), &mut places);
        *result.pointer_mut(place.get::<String>(&places)).unwrap() = serde_json::from_str(value).unwrap();
        std::fs::write(&file, result.to_string()).unwrap();
        for command in [format!("report --format {format}"), "merge --format html".into(), format!("compare {}", fixture.display())] {
            let finished = fetchscope().run(&format!("{command} {}", file.path().display()));
            prop_assert!(finished.code.is_some_and(|code| code <= 4), "{}: {finished}", place.get(&places));
        }
    }
}

#[test]
fn a_watchs_log_that_is_cut_opens_at_its_last_whole_line() {
    let labelled = |label: &str| {
        let mut run = load(fixture("perf").as_ref());
        run["label"] = label.into();
        run.to_string()
    };
    let whole = format!("{}\n{}\n", labelled("first"), labelled("second"));
    let third = labelled("third");
    let file = tempfile::NamedTempFile::new().unwrap();
    let report = |end: &str| {
        std::fs::write(&file, format!("{whole}{end}")).unwrap();
        fetchscope().run(&format!("report {} --format json", file.path().display()))
    };
    for end in ["{", &third[..third.len() / 2], &third[..third.len() - 1], "{\"form\0\0\0"] {
        assert_eq!(report(end).exits(0).says("is cut short").json()["label"], "second");
    }
    let finished = report(&third);
    assert_eq!(finished.exits(0).json()["label"], "third");
    assert!(!finished.stderr.contains("cut short"));
}

#[test]
fn a_watchs_log_opens_however_long_it_has_grown() {
    let file = tempfile::Builder::new().append(true).tempfile().unwrap();
    file.as_file().set_len(300 << 20).unwrap();
    let report = || fetchscope().run(&format!("report {} --format json", file.path().display()));
    report().exits(2).says("larger than 256 MiB");
    writeln!(&file, "\n{}", load(fixture("lag").as_ref())).unwrap();
    assert_eq!(report().exits(0).json()["command"], "lag");
}
