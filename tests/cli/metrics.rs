//! Metrics files, and pushes to a collector.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use super::*;

#[test]
fn the_files_of_different_jobs_share_no_series() {
    let cluster = FakeCluster::start(1);
    cluster.create_topic("other", 1);
    cluster.commit("app", &[0]);
    cluster.commit_in("app", "other", &[0]);
    let directory = tempfile::tempdir().unwrap();
    let mut seen = BTreeSet::new();
    for (line, number) in [
        r#"lag --offsets-json '{"orders":{"0":1}}'"#,
        r#"lag --offsets-json '{"orders":{"0":2}}'"#,
        "lag --group app --topic orders",
        "lag --group app --topic other",
        "perf --topic orders -n 1",
        "perf --topic other -n 1",
        "perf --include 'o.*' -n 1",
    ]
    .into_iter()
    .zip(0..)
    {
        let file = directory.path().join(format!("{number}.prom"));
        fetchscope()
            .run(&format!("{line} -b {} -o {}", cluster.bootstrap(), file.display()))
            .exits(0);
        for sample in
            std::fs::read_to_string(file).unwrap().lines().filter(|line| !line.starts_with('#'))
        {
            assert!(seen.insert(sample.rsplit_once(' ').unwrap().0.to_owned()), "{sample}");
        }
    }
}

/// A collector that gives these responses in turn. It passes on the head of each request.
fn collector(responses: Vec<(&'static str, &'static [u8])>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (send, heads) = channel();
    std::thread::spawn(move || {
        for ((status, body), client) in responses.into_iter().zip(listener.incoming().flatten()) {
            let mut client = BufReader::new(client);
            let mut head = String::new();
            while client.read_line(&mut head).unwrap() > 2 {}
            let length =
                head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            client.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
            let _ = send.send(head);
            let head = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            client.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        }
    });
    (url, heads)
}

fn push(variables: &[(&str, &str)]) -> Finished {
    let cluster = FakeCluster::start(1);
    cluster.commit("app", &[0]);
    let mut command = fetchscope().command(&format!("lag -b {} --group app", cluster.bootstrap()));
    let finished = Running::start(command.envs(variables.iter().copied())).wait();
    finished.exits(0);
    finished
}

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const OK: (&str, &[u8]) = ("200 OK", b"");

#[test]
fn only_what_the_protocol_allows_is_sent_again() {
    // `partial_success` with 3 rejected data points and the message "old".
    let partial = b"\x0a\x07\x08\x03\x12\x03old";
    for (first, requests, warning) in [
        (("429 Too Many Requests\r\nretry-after: 1", &b""[..]), 2, ""),
        (("429 Too Many Requests\r\nretry-after: 60", b""), 1, "429"),
        (("502 Bad Gateway", b""), 2, ""),
        (("503 Service Unavailable", b""), 2, ""),
        (("504 Gateway Timeout", b""), 2, ""),
        (("500 Internal Server Error", b""), 1, "500"),
        (("200 OK", partial), 1, "rejected 3 data points, saying: old"),
    ] {
        let (url, heads) = collector(vec![first, OK]);
        let finished = push(&[(ENDPOINT, &url)]);
        assert_eq!(heads.try_iter().count(), requests, "{}", first.0);
        assert_eq!(finished.says(warning).stderr.is_empty(), warning.is_empty(), "{finished}");
    }
}

#[test]
fn what_is_inherited_never_fails_the_run() {
    let (url, heads) = collector(vec![OK]);
    let proxy = format!("http://{}", closed_port());
    let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "hunter2,key=good");
    let finished = push(&[
        (ENDPOINT, &url),
        headers,
        ("HTTPS_PROXY", &proxy),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
    ]);
    assert!(!finished.says("OTEL_EXPORTER_OTLP_HEADERS").stderr.contains("hunter2"));
    assert!(heads.try_recv().unwrap().contains("key: good"));
}

#[test]
fn the_endpoint_speaks_http_and_a_silent_scraper_holds_up_no_other() {
    let cluster = FakeCluster::start(1);
    let address = closed_port();
    let _watch = start_on(&cluster, &format!("lag --watch --metrics-listen {address}"));
    let connect = || std::net::TcpStream::connect(&address);
    lab::wait_until("it listens", || connect().is_ok());
    let _silent = connect().unwrap();
    let ask = |request: &str| {
        let mut stream = connect().unwrap();
        write!(stream, "{request}\r\nHost: a\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap()
    };
    for (request, status, has_metrics) in [
        ("GET /metrics?a=b HTTP/1.1", "200", true),
        ("GET http://a/metrics HTTP/1.0", "200", true),
        ("HEAD /metrics HTTP/1.1", "200", false),
        ("GET / HTTP/1.1", "404", false),
        ("GET /metrics nonsense", "400", false),
    ] {
        let response = ask(request);
        assert_eq!(response.split(' ').nth(1), Some(status), "{response}");
        assert_eq!(response.contains("fetchscope_up{"), has_metrics, "{response}");
    }
}
