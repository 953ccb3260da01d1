//! Blind, seeded trials of `lag --why` on real consumers: `cargo bench --bench consumers -- --seed N`.
//!
//! Each seed decides the library, the sizes and what slows the group. fetchscope gets the consumer's file.
//! Every trial is saved as it ends, and one that is saved already is skipped. `cargo replay` scores them.

mod draw;
#[path = "../seeded/mod.rs"]
mod seeded;
mod stage;

use clap::{Parser, ValueEnum};
use draw::{Kind, Plan};
use fastrand::Rng;
use lab::trial::Trial;
use lab::{Lab, Options, Tool};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    seeded: seeded::Seeded,
    #[arg(long, default_value_t = 24)]
    trials: usize,
    /// Only these kinds, in turn [default: all, and a group that keeps up as every fifth]
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Kind>,
}

const SERIES: &str = "why";

fn main() {
    let args = Args::parse();
    let tool = Tool(args.seeded.binary);
    let slow =
        Vec::from_iter(Kind::value_variants().iter().copied().filter(|&it| it != Kind::None));
    let all = slow.chunks(4).flat_map(|some| [some, &[Kind::None]].concat());
    let kinds = if args.kinds.is_empty() { all.collect() } else { args.kinds };
    let mut started = None;
    for (seed, kind) in (args.seeded.seed..).zip(kinds.into_iter().cycle()).take(args.trials) {
        let name = kind.to_possible_value().unwrap().get_name().to_owned();
        let path = args.seeded.into.join(format!("{SERIES}/{seed}-{name}.{}", Trial::EXTENSION));
        if path.exists() {
            continue;
        }
        let lab = started.get_or_insert_with(|| {
            stage::prepare(Lab::start(Options {
                switched: true,
                light_jit: true,
                ..Options::default()
            }))
        });
        // Neighbouring seeds would give related draws.
        let plan = Plan::draw(lab, kind, &format!("app-{seed}"), &mut Rng::with_seed(seed).fork());
        let (truth, result) = stage::run(lab, &tool, &plan);
        eprintln!("{seed}-{name}: {} {truth:?}", result["summary"]);
        let conditions = serde_json::to_value(&plan).unwrap();
        let (series, command) = (SERIES.into(), "lag --why".into());
        Trial { series, seed, kind: name, command, conditions, truth }.save(&[result], &path);
    }
    println!("To score them: TRIALS={} cargo replay", args.seeded.into.display());
}
