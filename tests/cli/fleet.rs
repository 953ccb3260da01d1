//! `fleet`, with pushes and a Prometheus that the tests make up.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use flate2::write::GzEncoder;
use lab::{HttpServer, rows};
use serde_json::json;

use super::*;

/// 2026-01-02T03:04:05Z
const END: u32 = 1_767_323_045;
const JSON: &str = "Content-Type: application/json";
const PROTOBUF: &str = "Content-Type: application/x-protobuf";
const LATENCY: &str = "org.apache.kafka.producer.node.request.latency.avg";

struct Listening {
    address: String,
    running: Running,
}

impl Listening {
    fn start(flags: &str) -> Self {
        let address = closed_port();
        let running = fetchscope().start(&format!("fleet --otlp-listen {address} {flags}"));
        lab::wait_until("it listens", || TcpStream::connect(&address).is_ok());
        Self { address, running }
    }

    fn begin(&self, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "POST /v1/metrics HTTP/1.1\r\nHost: test\r\n{headers}\r\n\r\n").unwrap();
        stream
    }

    fn push(&self, headers: &str, body: &[u8]) -> u16 {
        let mut stream = self.begin(&format!("{headers}\r\nContent-Length: {}", body.len()));
        stream.write_all(body).unwrap();
        status(stream)
    }
}

fn status(stream: TcpStream) -> u16 {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn attribute(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

/// The push of a producer with these averages to brokers 1, 2 and 3, which broker 3 forwarded.
fn producer(id: &str, averages: [Value; 3]) -> Vec<u8> {
    let point = |(average, broker): (Value, i32)| json!({"asDouble": average, "attributes": [attribute("node_id", &format!("node-{broker}"))]});
    let resource = [
        attribute("clientId", id),
        attribute("clientSoftwareName", "apache-kafka-java"),
        attribute("clientSoftwareVersion", "3.9.1"),
        attribute("nodeId", "3"),
    ];
    let points = Vec::from_iter(averages.into_iter().zip(1..).map(point));
    let metrics = json!([{"metrics": [{"name": LATENCY, "gauge": {"dataPoints": points}}]}]);
    let push = json!({"resourceMetrics": [{"resource": {"attributes": resource}, "scopeMetrics": metrics}]});
    push.to_string().into_bytes()
}

fn slow_to_2(id: &str) -> Vec<u8> {
    producer(id, [json!(3), json!(41.5), json!(2.5)])
}

#[test]
fn bad_pushes_are_refused_and_the_good_ones_still_name_the_broker() {
    let fleet = Listening::start("--format json");
    let gzipped = format!("{JSON}; charset=utf-8\r\nContent-Encoding: gzip");
    let silent = fleet.begin(&format!("{PROTOBUF}\r\nContent-Length: 100"));
    assert_eq!(fleet.push(JSON, &slow_to_2("a")), 200);

    assert_eq!(fleet.push(PROTOBUF, &[0xff; 64]), 400);
    assert_eq!(fleet.push(JSON, &[b'['; 100_000]), 400);
    assert_eq!(fleet.push(&gzipped, b"plain"), 400);
    assert_eq!(fleet.push("Content-Type: text/plain", b"x"), 415);
    assert_eq!(fleet.push(&gzipped, &gzip(&[b' '; 1 << 20]).repeat(1000)[..1 << 20]), 413);
    assert_eq!(status(fleet.begin(&format!("{JSON}\r\nContent-Length: 99999999999"))), 413);
    let mut endless = fleet.begin(&format!("{PROTOBUF}\r\nTransfer-Encoding: chunked"));
    let chunk = format!("10000\r\n{}\r\n", "x".repeat(0x10000));
    let taken = (0..4096).take_while(|_| endless.write_all(chunk.as_bytes()).is_ok()).count();
    assert!(taken < 1024, "it read {taken} chunks");

    assert_eq!(fleet.push(&gzipped, &gzip(&slow_to_2("b"))), 200);
    assert_eq!(fleet.push(JSON, &producer("c", [json!(3), json!(40), json!("NaN")])), 200);
    assert_eq!(status(silent), 408);
    let finished = fleet.running.interrupt();
    let result = finished.exits(130).says("refused 3 requests: larger than 4 MiB").json();
    assert_eq!(rows(&result["clients"], "client_id"), ["a", "b", "c"]);
    assert_eq!(findings(&result), [(2, "unknown".into())]);
    assert_eq!(result["verdict"]["next"], "fetchscope diagnose --bootstrap-server HOST:PORT");
    let schema = load(&root().join("docs/result.schema.json"));
    jsonschema::validate(&schema, &result).map_err(|error| error.to_string()).unwrap();
}

#[test]
fn a_hostile_client_id_stays_text_in_every_format() {
    let directory = tempfile::tempdir().unwrap();
    let saved = directory.path().join("fleet.json").display().to_string();
    let fleet = Listening::start(&format!("--min-version 4.0 -o {saved}"));
    let hostile = "=1+1\"\nevil <b>[x](y)|`\x1b[2J\u{9b}";
    for (id, ms) in [("a", 2), ("b", 3), ("c", 2), (hostile, 300)] {
        assert_eq!(fleet.push(JSON, &producer(id, [ms; 3].map(Value::from))), 200);
    }
    let listened = fleet.running.interrupt();
    assert!(!listened.stderr.contains(['\x1b', '\u{9b}']), "{listened}");
    let result = load(saved.as_ref());
    assert_eq!(result["clients"][0]["client_id"], hostile);
    assert_eq!(result["verdict"]["findings"][0]["path"]["client"], result["clients"][0]["name"]);
    // Only our own command stands in backquotes.
    assert_eq!(result["summary"].as_str().unwrap().matches('`').count(), 2);
    for (format, markup) in [
        ("table", &[][..]),
        ("json", &[]),
        ("html", &["<b>["]),
        ("markdown", &["<b>", "[x](y)", ")|"]),
        ("csv", &[",=1", ",\"=1"]),
    ] {
        let report = fetchscope().run(&format!("report {saved} --format {format}"));
        let text = &report.exits(0).stdout;
        assert!(text.contains("evil"), "{report}");
        let forbidden = ["\x1b", "\u{9b}", "\"\nevil", "'\nevil"].iter().chain(markup);
        assert!(forbidden.into_iter().all(|markup| !text.contains(markup)), "{report}");
    }
}

/// Three producers in each of `clusters`, for which broker 1 is slow.
fn prometheus(clusters: &'static [&'static str]) -> HttpServer {
    HttpServer::start(move |request| {
        if !["Bearer s3cret", "Basic bWU6czNjcmV0"].contains(&request.header("authorization")) {
            return (401, format!("no such login: {}", request.header("authorization")));
        }
        let mut result = Vec::new();
        for cluster in clusters.iter().filter(|_| !request.target.contains("last_over_time")) {
            for (client, broker) in (1..=3).flat_map(|client| (1..=3).map(move |id| (client, id))) {
                let labels = json!({
                    "__name__": LATENCY.replace('.', "_"), "cluster": cluster, "node_id": broker.to_string(),
                    "client_id": "api", "client_instance_id": format!("{cluster}-{client}"),
                });
                let ms = if broker == 1 { "55" } else { "4" };
                result.push(json!({"metric": labels, "values": [[END - 2, ms], [END - 1, "NaN"]]}));
            }
        }
        (200, json!({"status": "success", "data": {"result": result}}).to_string())
    })
}

#[test]
fn prometheus_gets_the_login_the_time_and_the_selector_and_no_output_has_the_secret() {
    let server = prometheus(&["prod"]);
    let flags =
        "--check --at 2026-01-02T03:04:05Z --for 1m --selector 'job=\"k\"' --format json -v";
    for (url, login, exit) in [
        (server.url.clone(), "--prometheus-token s3cret", 3),
        (server.url.clone(), "--prometheus-login me:s3cret", 3),
        (server.url.replace("//", "//me:s3cret@"), "", 3),
        (server.url.clone(), "--prometheus-token s3cret-old", 1),
        (server.url.clone(), "--prometheus-token Bearer s3cret", 2),
    ] {
        let finished = fetchscope().run(&format!("fleet --prometheus {url} {login} {flags}"));
        assert!(
            !format!("{}{}", finished.stdout, finished.stderr).contains("s3cret"),
            "{finished}"
        );
        match finished.exits(exit).code {
            Some(1) => drop(finished.says("401 Unauthorized; give a valid --prometheus-token")),
            Some(2) => drop(finished.says("--prometheus-token")),
            _ => assert_eq!(findings(&finished.json()), [(1, "unknown".into())]),
        }
    }
    let target = &server.requests()[0].target;
    let query = percent_encoding::percent_decode_str(target).decode_utf8_lossy();
    assert!(query.ends_with(",job=\"k\"}[60000ms]&time=2026-01-02T03:04:05Z"), "{query}");
}

/// The value that a producer has for a broker so many seconds before the end, if any.
type Values = fn(i32, u32) -> Option<String>;

fn varying(_broker: i32, ago: u32) -> Option<String> {
    Some(format!("4.{}", ago / 30 % 7))
}

/// `fleet --check` on an hour of scrapes of three producers and three brokers.
fn check_hour(values: Values, is_partial: bool) -> Finished {
    let server = HttpServer::start(move |request| {
        let series = |(client, broker): (i32, i32)| {
            let scrapes = (0..3600).step_by(15).rev();
            let values = scrapes.filter_map(|ago| Some(json!([END - ago, values(broker, ago)?])));
            let labels = json!({"__name__": LATENCY, "node_id": broker.to_string(), "client_id": format!("api-{client}")});
            json!({"metric": labels, "values": Vec::from_iter(values)})
        };
        let cells = (1..=3).flat_map(|client| (1..=3).map(move |broker| (client, broker)));
        let cells = cells.filter(|_| !request.target.contains("last_over_time"));
        let data = json!({"result": Vec::from_iter(cells.map(series))});
        (200, json!({"status": "success", "isPartial": is_partial, "data": data}).to_string())
    });
    let flags = "--check --for 1h --at 2026-01-02T03:04:05Z";
    fetchscope().run(&format!("fleet --prometheus {} {flags}", server.url))
}

#[test]
fn missing_or_stale_data_is_never_healthy() {
    check_hour(varying, false).exits(0).prints("Verdict: healthy");
    check_hour(varying, true).exits(4).says("partial");
    let cases: [(Values, &str); 6] = [
        (|id, ago| varying(id, ago).filter(|_| ago > 3000), "brokers 1, 2 and 3 end early"),
        (|id, ago| varying(id, ago).filter(|_| ago < 600), "a latency to brokers 1, 2 and 3"),
        (|id, ago| varying(id, ago).filter(|_| !(600..3000).contains(&ago)), "much or all"),
        (|id, ago| varying(id, ago).filter(|_| id != 2).or(Some("NaN".into())), "to broker 2"),
        (|id, ago| varying(id, ago.max(240)), "repeat an old value"),
        (|id, ago| varying(id, if id == 3 { 0 } else { ago }), "latencies to broker 3"),
    ];
    for (values, why) in cases {
        check_hour(values, false).exits(4).prints(why);
    }
}

#[test]
fn quoted_numbers_count_and_one_lost_push_is_a_doubt() {
    let verdict = |averages: [&str; 3]| {
        let fleet = Listening::start("--format json");
        for id in ["a", "b", "c"] {
            assert_eq!(fleet.push(JSON, &producer(id, averages.map(Value::from))), 200);
        }
        assert_eq!(fleet.push(JSON, &producer("d", ["slow"; 3].map(Value::from))), 400);
        fleet.running.interrupt().json()
    };
    assert_eq!(findings(&verdict(["3", "4.15e1", "2.5"])), [(2, "unknown".into())]);
    assert_eq!(verdict(["3"; 3])["verdict"]["status"], "inconclusive");
}

#[test]
fn headers_go_with_every_query_and_their_values_into_no_output() {
    let server = HttpServer::start(|request| match request.header("x-scope-orgid") {
        "" => (401, "no org id".into()),
        tenant => {
            let warnings = [format!("tenant {tenant} is slow")];
            (200, json!({"data": {"result": []}, "warnings": warnings}).to_string())
        }
    });
    let fleet = |flags: &str| {
        let line = format!("fleet --prometheus {} --format json -v {flags}", server.url);
        let finished = Running::start(fetchscope().command(&line).env("TENANT", "s3cret")).wait();
        assert!(
            !format!("{}{}", finished.stdout, finished.stderr).contains("s3cret"),
            "{finished}"
        );
        finished
    };
    for header in ["X-Scope-OrgID: s3cret", "X-Scope-OrgID=${env:TENANT}"] {
        fleet(&format!("--prometheus-header '{header}' --prometheus-header X-Key:a=b"))
            .says("tenant [hidden] is slow");
    }
    let has_both = |it: &lab::HttpRequest| {
        [it.header("x-scope-orgid"), it.header("x-key")] == ["s3cret", "a=b"]
    };
    assert!(server.requests().iter().all(has_both));
    fleet("").exits(1).says("--prometheus-header 'X-Scope-OrgID: NAME'");
    for flags in ["s3cret", "'a b: s3cret'", "X-Scope-OrgID: s3cret"] {
        fleet(&format!("--prometheus-header {flags}")).exits(2).says("--prometheus");
    }
}

#[test]
fn brokers_of_two_clusters_are_not_judged_as_one() {
    let server = prometheus(&["prod", "test"]);
    let line = format!("fleet --prometheus {} --prometheus-token s3cret --check", server.url);
    fetchscope().run(&line).exits(4).prints("clusters prod and test").prints("--selector");
}

#[test]
fn with_no_data_it_says_why_and_no_gate_passes() {
    let empty = prometheus(&[]);
    let line = format!("fleet --prometheus {} --prometheus-token s3cret", empty.url);
    fetchscope()
        .run(&line)
        .exits(1)
        .prints("Prometheus holds no series")
        .prints("kafka-client-metrics.sh");
    fetchscope().run(&format!("{line} --min-version 3.9")).exits(4);
    let without_plugin = FakeCluster::start(2);
    run_on(&without_plugin, &line).exits(1).says("brokers 1 and 2 cannot take client telemetry");
    fetchscope().run("fleet --otlp-listen 0 --for 10ms").exits(1).prints("No request arrived");
}

#[test]
fn bad_flags_name_their_fix() {
    let web_page = HttpServer::start(|_| (200, "<html>".into()));
    for (flags, exit, words) in [
        ("".into(), 2, "say where the telemetry is"),
        ("--prometheus localhost:9090".into(), 2, "must be an http or https URL"),
        ("--otlp-listen 0 --at 5m".into(), 2, "cannot be used with"),
        ("--otlp-listen 0 --min-version new".into(), 2, "such as 3.9"),
        (format!("--otlp-listen {}", web_page.url.replace("http://", "")), 2, "another port"),
        (format!("--prometheus {}", web_page.url), 1, "not as Prometheus does"),
        (format!("--prometheus http://{}", closed_port()), 1, "connection refused"),
    ] {
        fetchscope().run(&format!("fleet {flags}")).exits(exit).says(words);
    }
}
