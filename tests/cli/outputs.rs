//! Several outputs of one result, and the inputs that none may replace.

use super::*;

#[test]
fn each_output_gets_the_format_of_its_extension() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let flags = ["result.json", "ticket.md", "report.html", "other.txt"]
        .map(|name| format!("--output {}", path(name).display()));
    let run = Embedded::start().perf(&format!("{} --output - --format csv", flags.join(" ")));
    let read = |name| std::fs::read_to_string(path(name)).unwrap();
    assert_eq!(run.exits(0).stdout, read("other.txt"));
    assert!(read("other.txt").lines().next().unwrap().contains(",partition,"));
    assert!(read("ticket.md").starts_with("# fetchscope perf\n\n**Verdict: "));

    let host = &load(&path("result.json"))["host"];
    let address = &host["addresses"][0];
    assert_eq!(address["address"], "127.0.0.1");
    let [name, interface] = [&host["name"], &address["interface"]].map(|it| it.as_str().unwrap());
    assert!(read("report.html").contains(&format!("{name} (127.0.0.1, {interface})")));
}

#[test]
fn a_bad_or_repeated_output_is_refused_before_any_is_written() {
    let directory = tempfile::tempdir().unwrap();
    let good = directory.path().join("good.json");
    for (second, why) in [
        (directory.path().join("./good.json"), "twice"),
        (directory.path().join("missing/report.html"), "cannot write"),
        (directory.path().join("metrics.prom"), "only the formats"),
    ] {
        let outputs = format!("--output {} --output {}", good.display(), second.display());
        fetchscope().run(&format!("report {} {outputs}", fixture("compare"))).exits(2).says(why);
        assert!(!good.exists());
    }
}

#[test]
fn an_output_that_fails_at_the_end_costs_no_other() {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    let line = format!("report {} -o /dev/full -o {}", fixture("perf"), file.path().display());
    fetchscope().run(&line).exits(1).says("it went to stdout instead");
    assert_eq!(load(file.path())["command"], "perf");
}

/// Runs each line in a directory with these files. Its output is the file named beside it: directly,
/// and through both kinds of link.
fn assert_inputs_are_kept(files: &[(&str, &str)], cases: &[(&str, &str)]) {
    let cluster = FakeCluster::start(1);
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    for (name, text) in files {
        std::fs::create_dir_all(path(name).parent().unwrap()).unwrap();
        std::fs::write(path(name), text).unwrap();
    }
    for (line, input) in cases {
        std::os::unix::fs::symlink(path(input), path("soft")).unwrap();
        std::fs::hard_link(path(input), path("hard")).unwrap();
        for output in [input, "soft", "hard"] {
            let mut command = fetchscope().command(&format!("{line} -o new.json -o {output}"));
            command.current_dir(&directory).env("XDG_CONFIG_HOME", directory.path());
            command.env("FETCHSCOPE_BOOTSTRAP_SERVER", cluster.bootstrap());
            command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", "collector.pem");
            Running::start(&mut command).wait().exits(2).says(" the input ");
        }
        ["soft", "hard"].iter().for_each(|link| std::fs::remove_file(path(link)).unwrap());
    }
    for (name, text) in files {
        assert_eq!(std::fs::read_to_string(path(name)).unwrap(), *text);
    }
    assert!(!path("new.json").exists());
    assert_eq!(cluster.requests(ApiKey::Metadata), 0);
}

#[test]
fn no_output_replaces_a_result_or_a_scenario_that_is_read() {
    let result = std::fs::read_to_string(fixture("perf")).unwrap();
    assert_inputs_are_kept(
        &[("a.json", &result), ("b.json", &result), ("steps.toml", "[[step]]")],
        &[
            ("report a.json", "a.json"),
            ("compare a.json b.json", "b.json"),
            ("merge a.json b.json", "a.json"),
            ("perf --like a.json", "a.json"),
            ("run steps.toml -t orders", "steps.toml"),
            ("run steps.toml --print", "steps.toml"),
        ],
    );
}

#[test]
fn no_output_replaces_settings_or_a_file_that_they_name() {
    let client = "ssl.keystore.location=key.p12\nsasl.password=${file:secrets:password}";
    let strimzi = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.jaas.config=M required \
        oauth.token.endpoint.uri=\"http://127.0.0.1:1\" oauth.client.id=a oauth.refresh.token.location=token;";
    let bearer = "diagnose -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=OAUTHBEARER";
    assert_inputs_are_kept(
        &[
            ("etc/client.properties", client),
            ("etc/key.p12", "key"),
            ("secrets", "password=p"),
            ("strimzi.properties", strimzi),
            ("token", "token"),
            ("collector.pem", "root"),
            ("app/application.yml", "spring.config.import: more.yml"),
            ("app/more.yml", "spring.kafka.ssl.trust-store-location: classpath:trust.jks"),
            ("app/trust.jks", "root"),
            ("app/application-prod.properties", ""),
            (
                "fetchscope/clusters.toml",
                "[prod]\nbootstrap_server = '127.0.0.1:1'\ncommand_config = '../etc/client.properties'",
            ),
        ],
        &[
            ("perf -t orders --command-config etc/client.properties", "etc/client.properties"),
            ("seed -t new --command-config etc/client.properties", "etc/key.p12"),
            ("lag --watch --command-config etc/client.properties", "secrets"),
            ("fleet --otlp-listen 0 --command-config etc/client.properties", "etc/key.p12"),
            ("fleet --prometheus http://127.0.0.1:1 --prometheus-ca token", "token"),
            ("diagnose --command-config strimzi.properties", "token"),
            (&format!("{bearer} --oauth-token-file token"), "token"),
            (&format!("{bearer} --oauth-token-command 'cat token'"), "token"),
            ("lag", "collector.pem"),
            (
                "lag --otlp-endpoint http://127.0.0.1:1 --otlp-header 'key=${file:secrets:password}'",
                "secrets",
            ),
            ("lag --command-config app/application.yml", "app/more.yml"),
            ("lag --command-config app/application.yml", "app/trust.jks"),
            ("lag --command-config app/application.yml", "app/application-prod.properties"),
            ("lag --cluster prod", "fetchscope/clusters.toml"),
            ("lag --cluster prod", "etc/client.properties"),
        ],
    );
}

#[test]
fn no_output_replaces_sparks_offsets_or_a_file_of_its_checkpoint() {
    let offsets = r#"{"orders":{"0":1}}"#;
    let batch = format!("v1\n{{}}\n{offsets}");
    assert_inputs_are_kept(
        &[
            ("start.json", offsets),
            ("ck/offsets/0", &batch),
            ("ck/offsets/1", &batch),
            ("ck/commits/1", "v1\n{}"),
            ("ck/metadata", "{}"),
            ("ck/state/0/0/1.delta", "state"),
        ],
        &[
            ("lag --offsets-json start.json", "start.json"),
            ("perf --offsets-json ck --end-offsets-json start.json", "start.json"),
            ("lag --offsets-json ck", "ck/offsets/0"),
            ("lag --offsets-json ck", "ck/state/0/0/1.delta"),
            ("diagnose --offsets-json ck/offsets", "ck/metadata"),
            ("perf --offsets-json ck/offsets/1", "ck/commits/1"),
        ],
    );
}

#[test]
fn a_checkpoint_takes_no_new_batch_but_a_result_may_lie_beside_its_parts() {
    let cluster = FakeCluster::start(1);
    let checkpoint = tempfile::tempdir().unwrap();
    let path = |name: &str| checkpoint.path().join(name).display().to_string();
    std::fs::create_dir(path("offsets")).unwrap();
    std::fs::write(path("offsets/0"), "v1\n{}\n{\"orders\":{\"0\":1}}").unwrap();
    let lag =
        |output| run_on(&cluster, &format!("lag --offsets-json {} -o {}", path(""), path(output)));
    lag("offsets/1").exits(2).says("would change the input");
    lag("lag.json").exits(0);
    lag("lag.json").exits(0);
}
