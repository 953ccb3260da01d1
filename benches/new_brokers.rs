//! Blind, seeded trials of `accept-broker`: `cargo bench --bench new_brokers -- --seed N`.
//!
//! Three brokers take writes, and a fourth is empty. Each seed decides its fault, if any. Every trial is
//! saved as it ends, and one that is saved already is skipped. `cargo replay` scores them.

mod seeded;

use std::time::Duration;

use clap::{Parser, ValueEnum};
use fastrand::Rng;
use lab::trial::{Injected, Trial, Truth};
use lab::{Direction, Effect, Fault, Lab, Listener, Options, Tool};

use crate::seeded::between;

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    seeded: seeded::Seeded,
    #[arg(long, default_value_t = 15)]
    trials: usize,
    /// Only these kinds, in turn [default: all, of which a third are sound]
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Kind>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Sound,
    SlowAppends,
    Delay,
    FreshJvm,
    SlowDiskBehindCache,
    Loss,
    OtherZone,
    WriteStalls,
    SlowLink,
    FreshInOtherZone,
    LowWriteRate,
    LossyReplication,
    BusyPeers,
    CappedReplication,
    Pauses,
}

const SERIES: &str = "accept";
const NEW: i32 = 4;
const DIRECTIONS: [Direction; 2] = [Direction::FromBroker, Direction::ToBroker];

fn ms(ms: f64) -> Duration {
    Duration::from_secs_f64(ms / 1000.0)
}

fn other_zone<'a>(lab: &'a Lab, random: &mut Rng) -> Vec<Fault<'a>> {
    let each_way = Effect::Delay(ms(between(0.4, 2.4, random) / 2.0));
    let all = DIRECTIONS.map(|way| [each_way.on(NEW, way), each_way.on_replication(NEW, way)]);
    all.concat().into_iter().map(|it| lab.switch().impair(it)).collect()
}

fn inject<'a>(lab: &'a Lab, kind: Kind, random: &mut Rng) -> Option<(Injected, Fault<'a>)> {
    let way = DIRECTIONS[random.usize(..2)];
    let disk = [None, Some(0), Some(1)][random.usize(..3)];
    let mut amount = |low, high| between(low, high, random);
    let on_path =
        |it: Effect| ("network", format!("{it:.3?} {way:?}"), lab.switch().impair(it.on(NEW, way)));
    let on_links = |it: Effect| {
        (
            "replication",
            format!("{it:.3?} {way:?}"),
            lab.switch().impair(it.on_replication(NEW, way)),
        )
    };
    let (part, description, fault) = match kind {
        Kind::Sound
        | Kind::FreshJvm
        | Kind::OtherZone
        | Kind::FreshInOtherZone
        | Kind::BusyPeers => return None,
        Kind::SlowAppends => {
            let delay = ms(amount(10.0, 50.0));
            ("disk", format!("{delay:.0?}, disk {disk:?}"), lab.slow_writes(NEW, disk, delay))
        }
        Kind::WriteStalls => {
            let period = ms(amount(2000.0, 4500.0));
            (
                "disk",
                format!("500ms in {period:.1?}"),
                lab.stall_writes(NEW, None, ms(500.0), period),
            )
        }
        Kind::SlowDiskBehindCache => {
            let rate = amount(8e6, 60e6);
            ("disk", format!("{:.1} MB/s", rate / 1e6), lab.cached_write_speed(NEW, rate, 2 << 30))
        }
        Kind::LowWriteRate => {
            let rate = amount(4e6, 14e6);
            ("disk", format!("{:.1} MB/s", rate / 1e6), lab.write_speed(NEW, rate))
        }
        Kind::Delay => on_path(Effect::Delay(ms(amount(5.0, 40.0)))),
        Kind::Loss => on_path(Effect::Loss(amount(0.005, 0.03))),
        Kind::SlowLink => on_path(Effect::Cap(amount(6e6, 60e6))),
        Kind::LossyReplication => on_links(Effect::Loss(amount(0.02, 0.1))),
        Kind::CappedReplication => on_links(Effect::Cap(amount(1e6, 6e6))),
        Kind::Pauses => {
            let pause = ms(amount(150.0, 400.0));
            ("process", format!("{pause:.0?} in 2s"), lab.pauses(NEW, pause, ms(2000.0)))
        }
    };
    Some((Injected::new(NEW, part, description), fault))
}

fn accept(lab: &Lab, tool: &Tool, broker: i32) -> lab::Finished {
    let servers = lab.bootstrap(Listener::Direct);
    let line = format!(
        "run accept-broker -b {servers} --brokers {broker} --scratch-topic trial --format json"
    );
    lab.start_client(&mut tool.command(&line)).wait()
}

fn start(tool: &Tool) -> Lab {
    let lab = Lab::start(Options {
        brokers: NEW,
        switched: true,
        two_disks: true,
        light_jit: true,
        memory_disk: Some(6000),
        ..Options::default()
    });
    lab.switch().configure(9000, "cubic");
    lab.topic_on("live", &[vec![1, 2, 3], vec![2, 3, 1], vec![3, 1, 2]], &[]);
    accept(&lab, tool, 1);
    lab
}

fn main() {
    let args = Args::parse();
    let tool = Tool(args.seeded.binary);
    let kinds = if args.kinds.is_empty() { Kind::value_variants() } else { &args.kinds };
    let mut started = None;
    for (seed, &kind) in (args.seeded.seed..).zip(kinds.iter().cycle()).take(args.trials) {
        let name = kind.to_possible_value().unwrap().get_name().to_owned();
        let path = args.seeded.into.join(format!("{SERIES}/{seed}-{name}.{}", Trial::EXTENSION));
        if path.exists() {
            continue;
        }
        let lab = &*started.get_or_insert_with(|| start(&tool));
        // Neighbouring seeds would give related draws.
        let random = &mut Rng::with_seed(seed).fork();
        if matches!(kind, Kind::FreshJvm | Kind::FreshInOtherZone) {
            lab.kill(NEW);
            lab.revive();
        }
        let is_far = matches!(kind, Kind::OtherZone | Kind::FreshInOtherZone);
        let _distance = is_far.then(|| other_zone(lab, random));
        let writes = if kind == Kind::BusyPeers {
            between(100.0, 300.0, random)
        } else {
            between(2.0, 30.0, random)
        };
        let (injected, fault) = inject(lab, kind, random).unzip();
        let finished = lab.while_writing("live", &[writes; 3], || accept(lab, &tool, NEW));
        drop(fault);
        let result = finished.json();
        let seconds = finished.took.as_secs_f64().round();
        let description = injected.as_ref().map(|it| &it.description);
        eprintln!("{seed}-{name} {description:?}, {seconds} s: {}", result["summary"]);
        let conditions = serde_json::json!({"writes_per_s": writes, "seconds": seconds});
        let (series, command) = (SERIES.into(), "run accept-broker".into());
        Trial { series, seed, kind: name, command, conditions, truth: Truth::NewBroker(injected) }
            .save(&[result], &path);
    }
    println!("To score them: TRIALS={} cargo replay", args.seeded.into.display());
}
