//! Our figures against known faults and a packet capture, and our cost at scale:
//! `cargo bench --bench accuracy -- [PART...]`.

mod common;

use std::process::Command;
use std::time::{Duration, Instant};

use clap::Parser;
use common::{Args, median, quantile, timed};
use lab::{Fill, Lab, Listener, Options, Running, Tool, number, rows};
use serde_json::Value;

const ENGINES: [&str; 2] = ["client", "wire"];

struct Bench {
    lab: Lab,
    tool: Tool,
}

fn main() {
    let args = Args::parse();
    let bench = Bench { lab: Lab::start(Options::default()), tool: args.tool() };
    bench.lab.filled("orders", 12, 1, 30_000, 1000);
    bench.perf(Listener::Proxied, "--engine wire --fetch-size 64KiB --duration 10s --loop");
    type Part = (&'static str, fn(&Bench));
    let parts: [Part; 7] = [
        ("delay", Bench::delay),
        ("healthy", Bench::healthy),
        ("capacity", Bench::capacity),
        ("capture", Bench::capture),
        ("start-up", Bench::start_up),
        ("memory", Bench::memory),
        ("scale", Bench::scale),
    ];
    for (name, part) in parts.into_iter().filter(|(name, _)| args.wants(name)) {
        println!("\n{name}");
        part(&bench);
    }
}

impl Bench {
    fn line(&self, listener: Listener, command: &str, flags: &str) -> String {
        format!("{command} -b {} --format json {flags}", self.lab.bootstrap(listener))
    }

    fn perf(&self, listener: Listener, flags: &str) -> Value {
        self.tool
            .run(&self.line(listener, "perf --topic orders --no-diagnosis", flags))
            .exits(0)
            .json()
    }

    fn delay(&self) {
        for (engine, size) in
            ENGINES.into_iter().flat_map(|engine| ["64KiB", "1MiB"].map(|size| (engine, size)))
        {
            let [clean, delayed] = [0, 20].map(|ms| {
                let _fault = self.lab.delay(2, Duration::from_millis(ms));
                let run = self.perf(
                    Listener::Proxied,
                    &format!("--engine {engine} --fetch-size {size} --duration 2s --loop"),
                );
                let medians: Vec<_> = rows(&run["brokers"], "fetch_ms")
                    .iter()
                    .map(|times| number(&times["p50"]))
                    .collect();
                format!(
                    "p50 {medians:?}, named {:?}",
                    Value::from(rows(&run["verdict"]["findings"], "broker")).to_string()
                )
            });
            println!("{engine}, {size}: clean {clean}; broker 2 +20 ms {delayed}");
        }
    }

    /// Twenty verdicts on a healthy cluster, and twenty comparisons of one run with the one before.
    fn healthy(&self) {
        for engine in ENGINES {
            let file = |i: i32| self.lab.directory().join(format!("{i}.json"));
            let (mut verdicts, mut trends) = (Vec::new(), Vec::new());
            for i in 0..=20 {
                let run = self
                    .perf(Listener::Proxied, &format!("--engine {engine} --duration 1s --loop"));
                std::fs::write(file(i), run.to_string()).unwrap();
                if i > 0 {
                    let compared = self.tool.run(&format!(
                        "compare {} {} --format json",
                        file(i - 1).display(),
                        file(i).display()
                    ));
                    verdicts.push(run["verdict"]["status"].clone());
                    trends.push(compared.json()["verdict"]["status"].clone());
                }
            }
            let count =
                |all: &[Value], word: &str| all.iter().filter(|status| *status == word).count();
            let [healthy, suspect] = ["healthy", "suspect"].map(|word| count(&verdicts, word));
            println!(
                "{engine}: of 20, {healthy} healthy and {suspect} suspect; {} the same",
                count(&trends, "same")
            );
        }
    }

    fn capacity(&self) {
        for mib in [50.0, 200.0] {
            let _cap = self.lab.cap(2, mib * f64::from(1 << 20));
            let result = self
                .tool
                .run(&self.line(
                    Listener::Direct,
                    "run broker-capacity",
                    "--topic orders --brokers 2",
                ))
                .json();
            let found = &result["steps"][0]["capacity"][0];
            println!("cap {mib} MiB/s: found {}, limit {}", found["mib_per_s"], found["limit"]);
        }
    }

    /// On the wire, a fetch lasts from its request's packet to the last packet before the next.
    fn capture(&self) {
        let (port, file) = (Listener::Direct.port(1), self.lab.directory().join("capture"));
        for (engine, cap) in
            ENGINES.into_iter().flat_map(|engine| [None, Some(100e6)].map(|cap| (engine, cap)))
        {
            let _cap = cap.map(|rate| self.lab.cap(1, rate));
            let filter = format!(
                "-i lo -n -s 80 -B 65536 --immediate-mode -Z root -w {} tcp port {port}",
                file.display()
            );
            let tcpdump = Tool("tcpdump".into()).start(&filter);
            std::thread::sleep(Duration::from_secs(1));
            let run = self.perf(
                Listener::Direct,
                &format!("--engine {engine} --partitions 0 --messages 600000 --loop"),
            );
            std::thread::sleep(Duration::from_millis(500));
            tcpdump.interrupt().says("\n0 packets dropped");
            let packets =
                lab::run(Command::new("tcpdump").args(["-n", "-q", "-tt", "-r"]).arg(&file));
            let mut open = std::collections::BTreeMap::<String, (f64, f64, u64)>::new();
            let mut done = Vec::new();
            for line in packets.lines() {
                let words: Vec<_> = line.split([' ', ':']).collect();
                let (at, bytes) = (
                    words[0].parse::<f64>().unwrap(),
                    words[words.len() - 1].parse::<u64>().unwrap(),
                );
                match (bytes, words[2].ends_with(&format!(".{port}"))) {
                    (0, _) => {}
                    (_, true) => drop(
                        open.entry(words[4].into())
                            .and_modify(|fetch| *fetch = (fetch.0, at, fetch.2 + bytes)),
                    ),
                    (_, false) => done.extend(open.insert(words[2].into(), (at, at, 0))),
                }
            }
            let times = done
                .iter()
                .chain(open.values())
                .filter(|fetch| fetch.2 > 10_000)
                .map(|(from, to, _)| (to - from) * 1000.0);
            let (theirs, ours) = (Vec::from_iter(times), &run["brokers"][0]["fetch_ms"]);
            let [p50, p99] = [0.5, 0.99].map(|q| quantile(theirs.iter().copied(), q));
            let (count, captured) = (&ours["count"], theirs.len());
            println!(
                "{engine}, cap {cap:?}: p50 {} against {p50:.3} ms, p99 {} against {p99:.3} ms ({count} and {captured} fetches)",
                ours["p50"], ours["p99"]
            );
        }
    }

    /// From the launch of the process until the proxy sees its first fetch.
    fn start_up(&self) {
        for engine in ENGINES {
            let line = self.line(
                Listener::Proxied,
                "perf --topic orders --partitions 0 -n 1 --engine",
                "",
            );
            let launch = |_| {
                let (before, start) = (self.lab.proxy(1).fetches(), Instant::now());
                let running =
                    self.tool.start(&line.replace("--engine", &format!("--engine {engine}")));
                while self.lab.proxy(1).fetches() == before {
                    std::thread::sleep(Duration::from_micros(200));
                }
                let took = start.elapsed();
                running.wait().exits(0);
                took.as_secs_f64() * 1000.0
            };
            let times: Vec<_> = (0..15).map(launch).collect();
            println!(
                "{engine}: median {:.1} ms, longest {:.1} ms",
                median(times.clone()),
                quantile(times, 1.0)
            );
        }
    }

    fn memory(&self) {
        for (engine, seconds) in ENGINES.into_iter().flat_map(|engine| [(engine, 2), (engine, 20)])
        {
            let flags = format!("--topic orders --engine {engine} --duration {seconds}s --loop");
            let cost = timed(&self.tool.command(&self.line(
                Listener::Direct,
                "perf --no-diagnosis",
                &flags,
            )));
            println!(
                "{engine}, 12 partitions, {} records: {:.0} MiB",
                cost.finished.json()["totals"]["records"],
                cost.peak_mib
            );
        }
    }

    fn scale(&self) {
        for thousands in [1, 10] {
            for topic in
                (usize::from(thousands > 1)..thousands).map(|number| format!("wide-{number}"))
            {
                self.lab.topic(&topic, 1000, 1);
                self.lab
                    .writer(&[("acks", "1")])
                    .fill(&topic, Fill { partitions: 0..1000, records: 50, bytes: 100 });
            }
            for engine in ENGINES {
                let line = self.line(
                    Listener::Direct,
                    "perf",
                    &format!("--include wide-.* --engine {engine}"),
                );
                let (cost, running) = (timed(&self.tool.command(&line)), self.tool.start(&line));
                let (threads, sockets) = most_threads_and_sockets(running);
                assert_eq!(cost.finished.json()["totals"]["records"], thousands * 50_000);
                println!(
                    "{engine}, {thousands},000 partitions: {:.1?}, {:.1} CPU s, {:.0} MiB, {threads} threads, {sockets} sockets, result {:.1} MiB",
                    cost.finished.took,
                    cost.cpu_s,
                    cost.peak_mib,
                    cost.finished.stdout.len() as f64 / f64::from(1 << 20),
                );
            }
            if thousands == 1 {
                self.lag();
            }
        }
    }

    fn lag(&self) {
        self.lab.commit("wide", "wide-0", &[7; 1000]);
        let servers = self.lab.bootstrap(Listener::Direct);
        let theirs = self.lab.tool(
            "consumer.group.ConsumerGroupCommand",
            &format!("--bootstrap-server {servers} --describe --group wide"),
        );
        let ours = self.tool.command(&self.line(Listener::Direct, "lag", "--group wide"));
        let times: Vec<_> = (0..5)
            .map(|_| [&ours, &theirs].map(|command| timed(command).finished.took.as_secs_f64()))
            .collect();
        let [ours, theirs] = [0, 1].map(|side| median(times.iter().map(|pair| pair[side])));
        println!("lag on 1,000 partitions: {ours:.3} s against {theirs:.3} s for Kafka's tool");
    }
}

fn most_threads_and_sockets(running: Running) -> (usize, usize) {
    let process = std::path::PathBuf::from(format!("/proc/{}", running.id()));
    let entries = |name| process.join(name).read_dir().into_iter().flatten().flatten();
    let is_socket = |entry: &std::fs::DirEntry| {
        entry.path().read_link().is_ok_and(|to| to.to_string_lossy().starts_with("socket"))
    };
    std::thread::scope(|scope| {
        let (waiting, mut most) = (scope.spawn(|| drop(running.wait())), (0, 0));
        while !waiting.is_finished() {
            most = (
                most.0.max(entries("task").count()),
                most.1.max(entries("fd").filter(is_socket).count()),
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        most
    })
}
