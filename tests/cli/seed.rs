use lab::rows;

use super::*;

#[test]
fn records_are_added_only_when_asked_and_evenly() {
    let cluster = Embedded::start();
    let seed = |flags| fetchscope().run(&cluster.line("seed --topic orders -n 299", flags));
    seed("").exits(2).says("--append");
    let seeded = seed("--append --record-size 10 --format json").exits(0).json();
    assert_eq!(rows(&seeded["brokers"], "records"), [100; 3]);
    let read = cluster.perf("--partitions 0-2 --offsets 1000*3 --format json").exits(0).json();
    assert_eq!(read["totals"]["payload_bytes"], 3000);
}
