//! What we publish, read by programs that we did not write.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use lab::number;

use super::*;

fn curl(url: &str, query: &[&str]) -> String {
    Running::start(
        Command::new("curl").args(["--silent", "--noproxy", "*", "--get", url]).args(query),
    )
    .wait()
    .stdout
}

#[test]
fn prometheus_scrapes_a_run_and_answers_a_p99_for_each_broker() {
    let lab = lab();
    let (config, data) =
        (lab.directory().join("prometheus.yml"), lab.directory().join("prometheus"));
    let scrape = "scrape_configs: [{job_name: f, scrape_interval: 1s, static_configs: [{targets: ['127.0.0.1:9464']}]}]";
    std::fs::write(&config, scrape).unwrap();
    let _fault = lab.delay(2, ms(300));
    let _perf = start(
        &lab,
        Listener::Proxied,
        "perf",
        "--topic orders --rate 64KiB --fetch-size 1 --duration 3m --loop --metrics-listen 9464",
    );
    let flags = [
        format!("--config.file={}", config.display()),
        format!("--storage.tsdb.path={}", data.display()),
    ];
    let _prometheus = Running::start(
        Command::new("prometheus").args(flags).arg("--web.listen-address=127.0.0.1:9090"),
    );
    let query = "query=histogram_quantile(0.99, sum by (broker, le) (rate(fetchscope_fetch_duration_seconds_bucket[1m]))) > 0";
    let mut response = Value::Null;
    lab::wait_until("Prometheus knows three brokers", || {
        response = serde_json::from_str(&curl(
            "127.0.0.1:9090/api/v1/query",
            &["--data-urlencode", query],
        ))
        .unwrap_or_default();
        !response["data"]["result"][2].is_null()
    });
    let of_2 = response["data"]["result"]
        .as_array()
        .unwrap()
        .iter()
        .find(|series| series["metric"]["broker"] == "2");
    assert!(
        (0.3..0.71).contains(&of_2.unwrap()["value"][1].as_str().unwrap().parse::<f64>().unwrap()),
        "{response}"
    );
}

#[test]
fn promtool_accepts_the_metrics_of_every_command_and_the_rules() {
    let lab = lab();
    lab.commit("we\"ird\\\n", ORDERS, &[1; 6]);
    let (file, mut all) = (lab.directory().join("fetchscope.prom"), String::new());
    for line in [
        "perf --topic orders -n 9000 --client-id 'a\"b'",
        "diagnose --topic orders --duration 1s",
        "lag --topic orders",
        "lag --for 1s --group 'we\"ird\\\n'",
    ] {
        fetchscope().run(&format!(
            "{line} --bootstrap-server {} -o {}",
            lab.bootstrap(Listener::Direct),
            file.display()
        ));
        lab::run(Command::new("sh").args(["-c", "promtool check metrics <\"$0\""]).arg(&file));
        all += &std::fs::read_to_string(&file).unwrap();
        std::fs::remove_file(&file).unwrap();
    }
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yml");
    lab::run(Command::new("promtool").args(["check", "rules", rules]));
    let text = std::fs::read_to_string(rules).unwrap();
    let names = text
        .split(|c: char| c != '_' && !c.is_ascii_alphanumeric())
        .filter(|word| word.starts_with("fetchscope_"));
    // These appear only while a broker is blamed, or after an event.
    for name in names.filter(|name| !name.ends_with("broker_suspect") && !name.contains("_event")) {
        assert!(
            all.contains(&format!("\n{name}")),
            "the rules use {name}, which no command writes"
        );
    }
}

#[test]
fn the_official_classes_decode_our_push_and_a_dead_collector_changes_nothing() {
    let lab = lab();
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!(
        "--topic orders -n 9000 --otlp-endpoint http://{} --otlp-header dd-api-key=hush",
        collector.local_addr().unwrap()
    );
    let running = start(&lab, Listener::Direct, "perf", &flags);
    let (mut client, mut head) = (BufReader::new(collector.accept().unwrap().0), String::new());
    while !head.ends_with("\r\n\r\n") {
        client.read_line(&mut head).unwrap();
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    client.read_exact(&mut body).unwrap();
    client.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    let finished = running.wait();
    assert!(head.starts_with("POST /v1/metrics ") && head.contains("dd-api-key: hush"), "{head}");

    let file = lab.directory().join("push");
    std::fs::write(&file, body).unwrap();
    let decoded = lab
        .java_tool(&["otlp", &file.to_string_lossy()])
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let count =
        format!("count: {} sum:", finished.exits(0).json()["brokers"][0]["fetch_ms"]["count"]);
    for part in [
        "name: \"fetchscope.fetch.duration\"",
        "key: \"kafka.broker.id\"",
        "as_double: 3000.0",
        "explicit_bounds: 70.0",
        "is_monotonic: true",
        &count,
    ] {
        assert!(decoded.contains(part), "{part} is not in {decoded}");
    }
    // The listener now takes connections and never responds.
    let finished = start(&lab, Listener::Direct, "perf", &flags).wait();
    assert_eq!(finished.exits(0).says("OTLP collector").json()["totals"]["records"], 9000);
    assert!(!finished.stdout.contains("hush") && !finished.stderr.contains("hush"));
}

#[test]
fn a_watch_counts_failed_logins() {
    let secure = secure::secure();
    let wrong = secure::scram(512, "reader").replace("password=\"SECRET", "password=\"SECRET!");
    for (command, port) in [("lag --group g", 9465), ("diagnose", 9466)] {
        let flags = secure.flags(Listener::SaslTls, &wrong);
        let watch = fetchscope()
            .start(&format!("{command} --watch --interval 200ms --metrics-listen {port} {flags}"));
        lab::wait_until("failures add up", || {
            let metrics = curl(&format!("127.0.0.1:{port}/metrics"), &[]);
            let value = |name: &str| {
                metrics
                    .lines()
                    .find(|line| line.starts_with(name))?
                    .rsplit(' ')
                    .next()?
                    .parse::<u32>()
                    .ok()
            };
            value("fetchscope_up{") == Some(0)
                && value("fetchscope_authentication_failures_total{") >= Some(2)
        });
        watch.interrupt().exits(130).says("authentication failed");
    }
}

#[test]
fn a_broker_gets_client_telemetry_under_our_software_name() {
    let lab = lab();
    let _subscription = lab.subscribe_to_telemetry("client_software_name=fetchscope", 100);
    perf(&lab, "--topic orders --client-id first --duration 2s --loop").exits(0);
    perf(&lab, "--topic orders --client-id second --duration 2s --loop").exits(0);
    start(
        &lab,
        Listener::Proxied,
        "seed",
        "--topic telemetry -n 200000 --record-size 100 --client-id third",
    )
    .wait()
    .exits(0);
    let logs: String = lab.ids().map(|id| lab.log(id)).collect();
    let instance = |client| {
        logs.lines()
            .find_map(|line| line.strip_prefix(&format!("telemetry {client} ")))
            .expect(client)
    };
    assert_eq!(
        std::collections::BTreeSet::from(["first", "second", "third"].map(instance)).len(),
        3
    );
    assert!(!logs.contains("telemetry rdkafka"), "the subscription matches only our name");
}

#[test]
fn javas_library_reads_our_interval_log() {
    let lab = lab();
    let (result, log) =
        (saved(&lab, "intervals"), lab.directory().join("run.hlog").display().to_string());
    perf(&lab, &format!("--topic orders --engine wire --duration 1s --loop -o {result}")).exits(0);
    fetchscope().run(&format!("report {result} -o {log}")).exits(0);
    let run: Value = serde_json::from_slice(&std::fs::read(result).unwrap()).unwrap();
    let (ours, theirs) =
        (&run["brokers"][1]["fetch_ms"], lab.java_tool(&["hdr", &log, "broker-2"]));
    let [count, median_us] =
        theirs.split_whitespace().map(|word| word.parse::<f64>().unwrap()).collect::<Vec<_>>()[..]
    else {
        panic!("{theirs}")
    };
    assert!(
        count == number(&ours["count"])
            && (median_us / 1000.0 / number(&ours["p50"]) - 1.0).abs() < 0.02,
        "{theirs}"
    );
}

#[test]
fn chromium_shows_the_verdict_first_and_a_hostile_label_as_text() {
    let lab = lab();
    let (page, label) =
        (lab.directory().join("report.html"), "<img src=x><script>document.title=1</script>");
    let line = format!(
        "perf --bootstrap-server {} --topic orders --label '{label}' -o {}",
        lab.bootstrap(Listener::Direct),
        page.display()
    );
    fetchscope().run(&line).exits(0);
    let mut chromium = Command::new("chromium");
    chromium.args("--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --dump-dom".split(' '));
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let dom = lab::run(
        chromium
            .arg(format!("--user-data-dir={}", lab.directory().join("chromium").display()))
            .arg(page),
    );
    assert!(dom.contains("&lt;img src=x&gt;") && !dom.contains("<img") && !dom.contains("<script"));
    assert!(dom.find("Verdict:").unwrap() < dom.find("<svg").unwrap());
    assert_eq!(dom.matches("<polyline").count(), 6);
}
