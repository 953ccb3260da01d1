//! A trial that is one run of `diagnose` or `perf`.

use fastrand::Rng;
use lab::trial::Truth;

use crate::conditions::{Conditions, connection_flags};
use crate::faults::{self, Kind};
use crate::{Recorded, Series, Setting, cluster, write_path};

pub fn trial(setting: &Setting, random: &mut Rng) -> Recorded {
    let &Setting { lab, tool, args, kind, .. } = setting;
    let conditions = Conditions::draw(lab, kind, &args.always, random);
    let command = match args.series {
        Series::Perf => perf(lab.options.brokers, random),
        _ => "diagnose".into(),
    };
    let (injected, finished) = {
        let _conditions = conditions.set_up(lab);
        if lab.options.two_disks {
            write_path::wait_until_recovered(lab);
        }
        let run = |command: &str| {
            let flags = connection_flags(lab, conditions.listener);
            let mut command = tool.command(&format!("{command} {flags} --format json"));
            lab.start_client(conditions.on_its_cores(&mut command)).wait()
        };
        let healthy_run = || run("diagnose --duration 5s").json();
        let (injected, _fault) = (kind != Kind::None)
            .then(|| faults::inject(lab, kind, &conditions, random, &healthy_run))
            .unzip();
        let faulty = injected.as_ref().map(|it| it.broker);
        (injected, conditions.under_load(lab, kind, faulty, || run(&command)))
    };
    if lab.options.two_disks {
        write_path::wait_until_recovered(lab);
    }
    let repaired = injected.as_ref().filter(|_| kind == Kind::DeadDisk).map(|it| it.broker);
    for restarted in conditions.restarted.into_iter().chain(repaired) {
        cluster::warm_up(lab, restarted, tool);
    }
    Recorded {
        command,
        conditions: conditions.to_json(),
        truth: Truth::Run(injected),
        lines: vec![finished.json()],
    }
}

/// One partition on each broker, each from an offset of its own.
fn perf(brokers: i32, random: &mut Rng) -> String {
    let engine = ["client", "wire"][random.usize(..2)];
    let partitions = Vec::from_iter((0..brokers).map(|it| it.to_string())).join(",");
    let offsets = Vec::from_iter((0..brokers).map(|_| random.u32(..50_000).to_string())).join(",");
    format!(
        "perf --engine {engine} --topic small --partitions {partitions} --offsets {offsets} --duration 4s"
    )
}
