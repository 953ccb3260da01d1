//! Disks, replication and writes. The recorded trials tell how often the verdict is right.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lab::{Direction, Effect, Fill, number, wait_until};

use super::*;

const WRITES: &str = "writes";

fn start_with_two_disks(switched: bool) -> Lab {
    let lab =
        Lab::start(Options { switched, two_disks: true, light_jit: true, ..Options::default() });
    if switched {
        lab.switch().configure(9000, "cubic");
    }
    lab.filled(ORDERS, 6, 3, 20_000, 1000);
    lab.topic(WRITES, 6, 3);
    // Fresh brokers get twice as fast over their first thousand requests.
    under_writes(&lab, || run(&lab, "diagnose", "--duration 6s"));
    lab
}

/// The cluster with two disks in each broker, for one test alone. It has no switch, which would
/// take the cores that the brokers need.
fn two_disks() -> (MutexGuard<'static, ()>, &'static Lab) {
    static LAB: LazyLock<Lab> = LazyLock::new(|| start_with_two_disks(false));
    let turn = turn();
    LAB.enter();
    LAB.wait_until_in_sync(&[ORDERS, WRITES]);
    (turn, &LAB)
}

fn under_writes<T>(lab: &Lab, work: impl FnOnce() -> T) -> T {
    lab.while_writing(WRITES, &[15.0; 6], work)
}

fn run(lab: &Lab, command: &str, flags: &str) -> Finished {
    start(lab, Listener::Direct, command, flags).wait()
}

/// Asserts that broker 2 alone is named, for `cause`, and returns the finding.
#[track_caller]
fn finding(finished: &Finished, cause: &str) -> Value {
    let run = finished.json();
    let finding = run["verdict"]["findings"][0].clone();
    assert!(accused(&run) == [2] && finding["cause"] == cause, "{finished}");
    finding
}

fn second_disk(lab: &Lab) -> String {
    lab.log_directories(2)[1].display().to_string()
}

/// The size of each segment, but for those of deleted topics.
fn segments(lab: &Lab) -> BTreeMap<PathBuf, u64> {
    let entries =
        |path| std::fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    let partitions = lab.ids().flat_map(|id| lab.log_directories(id)).flat_map(entries);
    let is_kept = |path: &PathBuf| {
        !["__cluster_metadata-0", "-delete"].iter().any(|end| path.to_str().unwrap().ends_with(end))
    };
    let files = partitions.filter(is_kept).flat_map(entries);
    files
        .filter(|file| file.extension().is_some_and(|it| it == "log"))
        .filter_map(|file| Some((file.clone(), file.metadata().ok()?.len())))
        .collect()
}

#[test]
fn one_slow_disk_is_named_and_the_commands_move_the_leadership_away() {
    let (_turn, lab) = two_disks();
    let [before, after] = ["slow", "repaired"].map(|name| saved(lab, name));
    let fault = lab.slow_writes(2, Some(1), ms(20));
    let finished = under_writes(lab, || run(lab, "diagnose", ""));
    assert_eq!(finding(finished.exits(3), "storage")["log_dir"], second_disk(lab), "{finished}");
    std::fs::write(&before, &finished.stdout).unwrap();
    drop(fault);
    under_writes(lab, || run(lab, "diagnose", &format!("--output {after}")));
    let compared = fetchscope().run(&format!("compare {before} {after} --format json"));
    assert_eq!(rows(&compared.json()["faults"], "fate"), ["fixed"], "{compared}");

    let commands = &finished.json()["leader_move"]["commands"];
    let command = |index: usize| commands[index].as_str().unwrap();
    lab::run(
        std::process::Command::new("sh").args(["-c", command(0)]).current_dir(lab.directory()),
    );
    for (index, class) in [(1, "reassign.ReassignPartitionsCommand"), (2, "LeaderElectionCommand")]
    {
        lab::run(
            lab.tool(class, command(index).split_once(' ').unwrap().1).current_dir(lab.directory()),
        );
    }
    wait_until("broker 2 leads nothing", || {
        [ORDERS, WRITES]
            .iter()
            .flat_map(|topic| lab.leaders(1, topic))
            .all(|(leader, isr)| leader != 2 && isr.len() == 3)
    });
    for moved in finished.json()["leader_move"]["partitions"].as_array().unwrap() {
        lab.reassign(
            moved["topic"].as_str().unwrap(),
            number(&moved["partition"]) as i32,
            &[2, 3, 1],
        );
    }
}

#[test]
fn slow_reads_from_one_disk_name_it() {
    let (_turn, lab) = two_disks();
    lab.cache(2);
    let _fault = lab.slow_disk(2, 5_000_000);
    lab.evict_from(&lab.log_directories(2)[1]);
    let finished = run(lab, "diagnose", "--topic orders --duration 20s");
    assert_eq!(finding(&finished, "storage")["log_dir"], second_disk(lab), "{finished}");
}

#[test]
fn a_disk_is_tested_only_by_reads_that_come_from_it() {
    let (_turn, lab) = two_disks();
    let _fault = lab.slow_disk(2, 10_000_000);
    lab.ids().for_each(|id| lab.cache(id));
    let storage = |finished: &Finished| {
        let checks = finished.json()["verdict"]["checks"].as_array().unwrap().clone();
        let own = checks.into_iter().find(|it| it["broker"] == 2 && it["check"] == "storage");
        own.unwrap()["outcome"].clone()
    };
    let finished = run(lab, "diagnose", "--topic orders --duration 5s");
    assert_eq!(storage(&finished), "untested", "{finished}");
    lab.evict(2);
    let finished = run(lab, "diagnose", "--topic orders");
    finding(finished.exits(3), "storage");
    assert_eq!(storage(&finished), "proven", "{finished}");
}

#[test]
fn appends_that_are_as_slow_everywhere_name_nobody() {
    let (_turn, lab) = two_disks();
    let _faults = [1, 2, 3].map(|id| lab.slow_writes(id, None, ms(5)));
    let finished = lab.while_writing(WRITES, &[40.0; 6], || run(lab, "diagnose", "--duration 6s"));
    assert_eq!(accused(&finished.json()), [0; 0], "{finished}");
}

#[test]
fn lost_packets_are_no_write_stalls() {
    let (_turn, lab) = two_disks();
    let _loss = lab.loss_from(Listener::Direct, 2, 0.03);
    let finished = under_writes(lab, || run(lab, "diagnose", ""));
    finding(finished.exits(3), "loss");
    let run = finished.json();
    let locks = run["ladder"]["write_path"]["log_locks"].as_array().unwrap();
    let count = |of: &str| -> f64 {
        locks.iter().filter(|it| it["broker"] == 2).map(|it| number(&it[of]["count"])).sum()
    };
    // About six responses are lost. This host cannot see the loss of one whose request was acknowledged by itself.
    assert!(count("ping_ms") >= 50.0 && count("wait_ms") <= 2.0, "{finished}");
}

#[test]
fn a_lossy_link_is_replication() {
    let (_turn, lab) = two_disks();
    let finished = under_writes(lab, || {
        let _fault = lab.loss_from(Listener::Internal, 2, 0.1);
        run(lab, "diagnose", "")
    });
    finding(finished.exits(3), "replication");
}

#[test]
fn a_follower_out_of_sync_is_replication() {
    let _turn = turn();
    let lab = &start_with_two_disks(true);
    under_writes(lab, || {
        lab.wait_until_in_sync(&[WRITES]);
        let _cut = lab.switch().impair(Effect::Loss(1.0).on_replication(2, Direction::ToBroker));
        wait_until("it has left the ISR", || {
            lab.leaders(1, WRITES).iter().all(|(leader, isr)| *leader == 2 || isr.len() == 2)
        });
        finding(run(lab, "diagnose", "--max-rate 4MiB").exits(3), "replication");
        let offsets = r#"--offsets-json '{"writes":{"0":0}}'"#;
        for (command, flags) in [("perf", "--topic writes --messages 10"), ("lag", offsets)] {
            let finished = run(lab, command, flags);
            assert!(warns(&finished.json(), "under_replicated"), "{finished}");
        }
    });
}

#[test]
fn a_dead_disk_is_named_from_only_an_address() {
    let (_turn, lab) = two_disks();
    let _fault = lab.fail_disk(2);
    wait_until("its replicas are offline", || {
        lab.leaders(1, ORDERS).iter().any(|(_, isr)| isr.len() == 2)
    });
    let finished = run(lab, "diagnose", "");
    assert_eq!(finding(finished.exits(3), "storage")["log_dir"], second_disk(lab));
    assert!(warns(&finished.json(), "offline_replicas"));
}

#[test]
fn a_reassignment_is_said_as_such() {
    let (_turn, lab) = two_disks();
    lab.topic_on("moving", &[vec![1, 2]], &[]);
    lab.writer(&[]).fill("moving", Fill { partitions: 0..1, records: 30_000, bytes: 1000 });
    let moving = lab.slow_reassignment("moving", &[1, 2, 3], 1_000_000);
    let finished = run(lab, "diagnose", "--duration 5s");
    drop(moving);
    lab.delete_topic("moving");
    assert!(
        accused(&finished.json()).is_empty() && warns(&finished.json(), "reassignment"),
        "{finished}"
    );
}

#[test]
fn logs_grow_only_with_write_topic_and_by_what_it_says() {
    let (_turn, lab) = two_disks();
    lab.topic("probe", 3, 3);
    let _fault = lab.slow_writes(2, None, ms(20));
    // A follower can be in sync, and still be copying what another test wrote.
    wait_until("all replicas are alike", || {
        let mut first = BTreeMap::new();
        segments(lab).into_iter().all(|(file, size)| {
            let partition_and_segment = PathBuf::from_iter(file.iter().rev().take(2));
            *first.entry(partition_and_segment).or_insert(size) == size
        })
    });
    let before = segments(lab);
    let grown = || -> u64 {
        segments(lab).iter().map(|(file, size)| size - before.get(file).unwrap_or(&0)).sum()
    };
    assert!(accused(&run(lab, "diagnose", "--duration 4s").json()).is_empty());
    run(lab, "diagnose", "--write-topic probe --dry-run").exits(0);
    run(lab, "diagnose", "--write-topic orders")
        .exits(2)
        .says("holds records that --write-topic did not write");
    run(lab, "diagnose", "--write-topic missing").exits(2).says("never creates one");
    let mut changed = segments(lab);
    changed.retain(|file, size| *size > *before.get(file).unwrap_or(&0));
    assert_eq!((changed, lab.leaders(1, "missing")), (BTreeMap::new(), vec![]));

    // Reads at the full rate could fill the cores, and a busy host leaves slow writes in doubt.
    let finished = run(lab, "diagnose", "--write-topic probe --max-rate 2MiB");
    finding(finished.exits(3), "storage");
    let probes = &finished.json()["ladder"];
    let written = &probes["write_path"]["written"];
    assert!(number(&written["records"]) <= 300.0);
    wait_until("all replicas have it", || grown() == 3 * number(&written["bytes"]) as u64);
    for probe in ["write with acks=1", "write with acks=all", "write to consumer"] {
        assert!(rows(&probes["observations"], "probe").contains(&probe.into()), "{probe}");
    }
    run(lab, "diagnose", "--write-topic probe --dry-run").exits(0);
    lab.delete_topic("probe");
}

#[test]
fn seed_names_a_slow_disk() {
    let (_turn, lab) = two_disks();
    let _fault = lab.slow_writes(2, None, ms(30));
    let finished = run(lab, "seed", "--topic seeded --messages 30000 --batch-size 32KiB");
    lab.delete_topic("seeded");
    finding(finished.exits(0), "storage");
}

#[test]
fn read_alone_gives_a_verdict_with_its_untested_checks_and_write_alone_writes() {
    let secure = secure::secure();
    let (lab, reader) = (secure.lab, secure::scram(512, "reader"));
    let diagnose = |flags: &str| {
        secure.run(Listener::SaslTls, &reader, &format!("diagnose --format json {flags}"))
    };
    lab.topic("read-only", 2, 2);
    lab.acls("--add --allow-principal User:reader --operation Read --topic read-only");
    let finished = lab.while_writing("read-only", &[30.0; 2], || diagnose(""));

    let checks = finished.json()["verdict"]["checks"].as_array().unwrap().clone();
    let check = |name: &str| checks.iter().find(|check| check["check"] == name).unwrap();
    assert!(accused(&finished.json()).is_empty(), "{finished}");
    assert!(
        check("full_disk")["outcome"] == "untested"
            && check("full_disk")["detail"].as_str().unwrap().contains("Describe on the cluster")
    );
    for name in ["slow_writes", "replication"] {
        assert_ne!(check(name)["outcome"], "untested", "{finished}");
    }
    lab.delete_topic("read-only");

    lab.topic("write-only", 2, 2);
    lab.acls("--add --allow-principal User:reader --operation Write --topic write-only");
    let to_see_all_groups =
        "--allow-principal User:reader --operation Describe --cluster --group '*'";
    lab.acls(&format!("--add {to_see_all_groups}"));
    let _removal = lab::Fault::until(|| lab.acls(&format!("--remove --force {to_see_all_groups}")));
    let finished = diagnose("--topic orders --duration 3s --write-topic write-only");
    assert!(
        number(&finished.json()["ladder"]["write_path"]["written"]["records"]) > 10.0,
        "{finished}"
    );
    diagnose("--topic orders --write-topic write-only").exits(1).says("cannot be checked");
    lab.delete_topic("write-only");
}
