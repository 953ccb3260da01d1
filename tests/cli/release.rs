//! What the docs of release fd3a365 offered is still there: its flags, its exit codes and its JSON keys.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

#[test]
fn every_flag_is_still_accepted() {
    let listed = std::fs::read_to_string(root().join("tests/release/fd3a365.flags")).unwrap();
    let mut commands = Vec::new();
    let mut tried = 0;
    for line in listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(names) = line.strip_prefix('[') {
            commands = names.trim_end_matches(']').split(' ').collect();
            continue;
        }
        for command in &commands {
            for flag in line.split(" | ") {
                // Arguments are parsed in order, so the help is reached only past a valid flag.
                fetchscope().run(&format!("{command} {flag} -h")).exits(0);
                tried += 1;
            }
        }
    }
    assert!(tried > 200, "{tried}");
    fetchscope().run("perf --no-such-flag -h").exits(2);
}

#[test]
fn every_exit_code_keeps_its_meaning() {
    let cluster = FakeCluster::start(3);
    let exits = |code, command: &str| {
        fetchscope().run(&format!("{command} -b {}", cluster.bootstrap())).exits(code);
    };
    cluster.commit("g", &[0, 0, 0]);
    exits(0, "perf -t orders --engine wire");
    exits(0, "lag -g g --warn 0");
    exits(2, "perf -t missing");
    exits(3, "lag -g g --page 0");
    exits(3, "lag -g g --warn 0 --fail-on warn");
    exits(4, "lag -g missing");
    exits(4, "perf -t orders --brokers 1 --check");
    exits(4, "diagnose --duration 200ms");
    cluster.delay(2, Duration::from_millis(100));
    exits(0, "perf -t orders --engine wire");
    exits(3, "perf -t orders --engine wire --check");
    fetchscope().run(&format!("perf -t orders -b {}", closed_port())).exits(1);

    let [perf, merge] = ["perf", "merge"].map(fixture);
    fetchscope().run(&format!("compare {perf} {perf}")).exits(0);
    fetchscope().run(&format!("merge {merge}")).exits(0);
    fetchscope().run(&format!("merge {merge} --check")).exits(3);
    // `perf::a_signal_ends_the_run_with_what_was_measured` holds 130.
}

/// Adds the path of every key that `schema` describes.
fn described_keys(whole: &Value, schema: &Value, path: &str, keys: &mut BTreeSet<String>) {
    if let Some(reference) = schema["$ref"].as_str() {
        described_keys(whole, whole.pointer(&reference[1..]).unwrap(), path, keys);
    }
    for variant in ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()) {
        variant.iter().for_each(|variant| described_keys(whole, variant, path, keys));
    }
    if let Some(items) = schema.get("items") {
        described_keys(whole, items, path, keys);
    }
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}/{key}");
        described_keys(whole, property, &path, keys);
        keys.insert(path);
    }
}

#[test]
fn the_schema_still_describes_every_key() {
    let keys = |schema: Value| {
        let mut keys = BTreeSet::new();
        described_keys(&schema, &schema, "", &mut keys);
        keys
    };
    let released = keys(load(&root().join("tests/release/fd3a365.schema.json")));
    assert!(released.contains("/ladder/pulses/silences/witness_answered"));
    let current = keys(fetchscope().run("schema").json());
    assert_eq!(Vec::from_iter(released.difference(&current)), [""; 0]);
}

/// Asserts that each object in `fresh` has the keys of its counterpart in `released`.
fn assert_has_keys(fresh: &Value, released: &Value, path: &str) {
    match (fresh, released) {
        (Value::Object(fresh), Value::Object(released)) => {
            for (key, released) in released {
                let path = format!("{path}/{key}");
                let fresh = fresh.get(key).unwrap_or_else(|| panic!("{path} is gone"));
                assert_has_keys(fresh, released, &path);
            }
        }
        (Value::Array(fresh), Value::Array(released)) => {
            if let (Some(fresh), Some(released)) = (fresh.first(), released.first()) {
                assert_has_keys(fresh, released, path);
            }
        }
        (Value::Null, _) | (_, Value::Null) => {}
        _ => assert_eq!(std::mem::discriminant(fresh), std::mem::discriminant(released), "{path}"),
    }
}

#[test]
fn every_command_still_writes_every_key() {
    let cluster = FakeCluster::start(3);
    cluster.commit("g", &[0, 0, 0]);
    cluster.delay(2, Duration::from_millis(20));
    let scenario = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&scenario, "[[step]]\nexpect.p50_under = '1m'").unwrap();
    let fake = format!("-b {} -t orders", cluster.bootstrap());
    let embedded = Embedded::start();
    let [perf, merge] = ["perf", "merge"].map(fixture);
    let released = |command| load(fixture(command).as_ref());
    let schema = jsonschema::validator_for(&fetchscope().run("schema").json()).unwrap();
    for (command, flags) in [
        ("perf", format!("{fake} --engine wire")),
        ("diagnose", format!("{fake} --duration 2s")),
        ("lag", format!("{fake} -g g")),
        ("run", format!("{fake} {}", scenario.path().display())),
        ("seed", embedded.line("", "-t orders -n 3 --append")),
        ("compare", format!("{perf} {perf}")),
        ("merge", merge),
    ] {
        let fresh = fetchscope().run(&format!("{command} {flags} --format json")).json();
        assert_has_keys(&fresh, &released(command), command);
        schema.validate(&fresh).unwrap();
    }
}
