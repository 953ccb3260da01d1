use std::process::Stdio;

use lab::{number, rows};

use super::*;

#[test]
fn chosen_offsets_are_read_and_flags_alone_mean_perf() {
    let cluster = Embedded::start();
    for engine in ENGINES {
        let flags =
            "--topic orders --partitions '2, 0' --offsets 950,150 --messages 301 --format json";
        let run = fetchscope().run(&cluster.line(engine, flags)).exits(0).json();
        assert_eq!(rows(&run["partitions"], "broker"), [3, 1]);
        assert_eq!(rows(&run["partitions"], "next_offset"), [1000, 401]);
        assert_eq!(run["totals"]["payload_bytes"], 30_100);
    }
}

#[test]
fn bad_choices_are_refused_with_the_valid_values() {
    let cluster = Embedded::start();
    for (flags, why) in [
        ("--partitions 0,1 --offsets 5", "give one offset for each partition"),
        ("--offsets 5", "--offsets needs --partitions"),
        ("--partitions 0-2,1", "1 is listed twice"),
        ("--partitions 3", "its partitions are 0-2"),
        ("--partitions 0 --offsets 1001", "Valid offsets are 0 to 1000"),
        ("--brokers 7", "its brokers are 1-3"),
        ("--messages 0", "from 1 up"),
        ("--loop", "would never end"),
        ("--output /nonexistent/result.json", "cannot write to /nonexistent/result.json"),
    ] {
        assert_eq!(cluster.perf(flags).exits(2).says(why).stdout, "");
    }
}

#[test]
fn an_unreachable_cluster_is_named() {
    let address = closed_port();
    fetchscope().run(&format!("--bootstrap-server {address} --topic t")).exits(1).says(&address);
}

#[test]
fn the_demo_names_whichever_broker_was_slowed() {
    for (broker, engine) in [(1, "client"), (3, "wire")] {
        let flags = format!("--slow-broker {broker} --engine {engine} --delay 100ms");
        let demo = fetchscope().run(&format!("demo {flags} --check"));
        demo.exits(3).prints(&format!("Verdict: suspect. Broker {broker} "));
        assert!(demo.stdout.lines().all(|line| line.chars().count() <= 100), "{demo}");
        assert!(!demo.stdout.contains('\x1b') && !demo.stderr.contains('\x1b'));
    }
}

#[test]
fn a_file_gets_the_format_of_its_extension_and_nothing_stays_beside_it() {
    let (cluster, directory) = (Embedded::start(), tempfile::tempdir().unwrap());
    let path = directory.path().join("result.csv");
    assert_eq!(cluster.perf(&format!("--output {}", path.display())).exits(0).stdout, "");
    let rows: Vec<_> =
        csv::Reader::from_path(&path).unwrap().records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[6][0], &rows[6][8]), (7, "total", "3000"));
    assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn a_signal_ends_the_run_with_what_was_measured() {
    let cluster = Embedded::start();
    for (engine, signal) in ENGINES.into_iter().zip([Running::interrupt, Running::terminate]) {
        let running = cluster.start_perf(&format!("--duration 5m --loop --format json {engine}"));
        let threads = format!("/proc/{}/task", running.id());
        lab::wait_until("its lanes run", || {
            let tasks = std::fs::read_dir(&threads).unwrap().flatten();
            let mut names = tasks.flat_map(|task| std::fs::read(task.path().join("comm")));
            names.any(|name| name.starts_with(b"lane"))
        });
        std::thread::sleep(Duration::from_secs(1));
        let run = signal(running).exits(130).says("interrupted").json();
        assert!(number(&run["totals"]["records"]) > 0.0);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let cluster = Embedded::start();
    let mut command = fetchscope().command(&cluster.line("perf", "--topic orders"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert!(!String::from_utf8_lossy(&output.stderr).contains("error"));
}

#[test]
fn a_low_rate_is_read_from_the_start() {
    let cluster = FakeCluster::start(1);
    for (flags, kib_per_s) in [("", 70.0..130.0), ("--fetch-size 1MiB", 400.0..600.0)] {
        let line = format!("perf --topic orders --rate 100KiB/s --duration 2s {flags}");
        let run = run_on(&cluster, &line).exits(0).json();
        assert!(
            kib_per_s.contains(&(1024.0 * number(&run["totals"]["mib_per_s"]))),
            "{}",
            run["totals"]
        );
    }
}

#[test]
fn a_warm_up_is_in_no_figure() {
    let cluster = Embedded::start();
    for engine in ENGINES {
        let run = cluster.perf(&format!("--warmup 300ms --format json {engine}")).exits(0).json();
        assert_eq!(run["totals"]["records"], 3000);
        assert!(number(&run["totals"]["warmup_s"]) >= 0.3);
        assert!(number(&run["brokers"][0]["fetch_ms"]["count"]) <= 20.0);
    }
}

#[test]
fn an_http_port_is_named() {
    use std::io::{Read, Write};

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let _ =
                (client.read(&mut [0; 4096]), client.write(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
        }
    });
    for protocol in ["PLAINTEXT", "SSL"] {
        let line =
            format!("--bootstrap-server {address} --topic t -X security.protocol={protocol}");
        fetchscope().run(&line).exits(1).says("HTTP").says("--bootstrap-server");
    }
}

#[test]
fn a_stall_after_the_last_decoded_record_is_no_time_of_reading() {
    let cluster = FakeCluster::start(1);
    cluster.delay(1, ms(5));
    let running =
        start_on(&cluster, "perf -t orders --engine wire --decode --fetch-size 1 --timeout 4s");
    wait_for_fetches(&cluster, 5);
    cluster.freeze(1, Duration::from_secs(8));
    let totals = running.wait().exits(1).json()["totals"].take();
    assert!(lab::number(&totals["waited_s"]) > 3.0, "{totals}");
}

#[test]
fn an_unpaced_run_says_so_first_and_with_whom_it_shares_a_quota() {
    let cluster = FakeCluster::start(1);
    cluster.give_quirk(1, Quirk::SlowFetches(Duration::from_secs(600)));
    let running = start_on(&cluster, "perf --topic orders --client-id shop --timeout 10m");
    wait_for_fetches(&cluster, 1);
    // It is killed, so only what it said before its first fetch is there.
    let pid = rustix::process::Pid::from_raw(running.id() as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    running.wait().says("unpaced").says("same user, whatever its client id").says("'shop'");

    let paced = run_on(&FakeCluster::start(1), "perf --topic orders --rate 100MiB/s");
    assert!(!paced.exits(0).stderr.contains("unpaced"), "{paced}");
}

#[test]
fn the_rates_of_a_run_that_follows_the_log_add_up() {
    let cluster = Embedded::start();
    let writer = Writer::new(&cluster.0.bootstrap_servers(), &[("linger.ms", "0")]);
    for flags in [
        "--from-latest -n 60",
        "--from-latest -n 60 --engine wire",
        "--partitions 0-2 --offsets latest*3 -n 60",
    ] {
        let running = cluster.start_perf(&format!("{flags} --format json"));
        let run = std::thread::scope(|scope| {
            let reading = scope.spawn(|| running.wait());
            for partition in [0, 0, 1, 2].into_iter().cycle().take_while(|_| !reading.is_finished())
            {
                writer.send("orders", partition, None, b"record");
                std::thread::sleep(ms(10));
            }
            reading.join().unwrap().exits(0).json()
        });
        for key in ["records_per_s", "mib_per_s"] {
            for table in ["brokers", "partitions"] {
                let sum: f64 = rows(&run[table], key).iter().map(number).sum();
                let total = number(&run["totals"][key]);
                assert!((sum / total - 1.0).abs() < 0.01, "{table}: {sum} of {total} {key}");
            }
        }
    }
}
