//! Starts the cluster of a series, with its topics and with brokers that are warmed up.

use std::process::Command;

use lab::{Fill, Lab, Listener, Options, Tool};

use crate::conditions::connection_flags;
use crate::{Series, write_path};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Cluster {
    Three,
    ThreeRacks,
    FiveRacks,
    /// Three without the switch, so that packets are reordered. For repairs and watches only.
    Loopback,
}

impl Cluster {
    /// With topics that `diagnose` finds by itself: mixed record sizes, and leadership that is uneven.
    pub fn start(self, series: Series, tool: &Tool) -> Lab {
        let brokers = if self == Self::FiveRacks { 5 } else { 3 };
        let lab = Lab::start(Options {
            brokers,
            racks: matches!(self, Self::ThreeRacks | Self::FiveRacks),
            two_disks: series == Series::WritePath,
            slow_reads: matches!(series, Series::Production | Series::Perf | Series::WatchInUse),
            switched: self != Self::Loopback,
            secure: !matches!(series, Series::Repairs | Series::Watch),
            ..Options::default()
        });
        if lab.options.switched {
            lab.switch().configure(9000, "cubic");
        }
        if !lab.options.secure {
            lab.filled("orders", 2 * brokers, 3, 40_000, 1000);
            let servers = lab.bootstrap(Listener::Proxied);
            let flags = "--topic orders --engine wire --fetch-size 64KiB --loop --duration 10s";
            tool.run(&format!("perf -b {servers} {flags}"));
            return lab;
        }
        let large = [vec![1, 2, 3], vec![1, brokers, brokers - 1], vec![1, 2, brokers]];
        lab.topic_on("large", &large, &[]);
        lab.topic("small", brokers, 3);
        for (topic, partitions, bytes) in [("large", 3, 4000), ("small", brokers, 200)] {
            let records = (40 << 20) / bytes as u64;
            lab.writer(&[]).fill(topic, Fill { partitions: 0..partitions, records, bytes });
        }
        // Producers write to these during a trial.
        let short_lived = [("retention.bytes", "1"), ("segment.bytes", "33554432")];
        lab.topic_on("live", &[vec![2, 3, 1]], &short_lived);
        lab.topic_on("busy", &Vec::from_iter(lab.ids().map(|id| vec![id])), &short_lived);
        if lab.options.two_disks {
            write_path::create_topics(&lab);
        }
        lab.ids().for_each(|id| warm_up(&lab, id, tool));
        lab
    }
}

/// Brokers in service have compiled their TLS code. Only the trial that restarts one has it cold.
pub fn warm_up(lab: &Lab, broker: i32, tool: &Tool) {
    let address = lab.address(Listener::SaslTls, broker);
    lab::run(Command::new("openssl").args(["s_time", "-connect", &address, "-new", "-time", "4"]));
    let flags = connection_flags(lab, Listener::SaslTls);
    let line = format!(
        "diagnose {flags} --brokers {broker} --duration 6s --max-connect-rate 50 --max-rate 200MiB/s"
    );
    let diagnose = || drop(lab.start_client(&mut tool.command(&line)).wait());
    match (lab.options.two_disks, lab.options.slow_reads) {
        (true, _) => write_path::warm_up(lab, diagnose),
        (_, true) => lab.while_writing("busy", &Vec::from_iter(lab.ids().map(|_| 200.0)), diagnose),
        _ => diagnose(),
    }
}
