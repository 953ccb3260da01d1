//! How long `lag` takes over 2,000 groups.

use lab::{Lab, Listener, Options, Tool};

const RUNS: usize = 5;

fn main() {
    let lab = Lab::start(Options::default());
    lab.filled("orders", 12, 3, 2000, 1000);
    let groups: Vec<_> = (0..2000).map(|number| format!("app-{number}")).collect();
    for (some, offset) in groups.chunks(100).zip((0..).step_by(100)) {
        lab.commit_to_each(some, "orders", &[offset; 12]);
    }
    let tool = Tool(env!("CARGO_BIN_EXE_fetchscope").into());
    for (flags, code) in [("", 0), ("--page 500", 3)] {
        let line = format!("lag -b {} {flags}", lab.bootstrap(Listener::Direct));
        let runs = [(); RUNS].map(|()| tool.run(&line));
        let first = runs[0].exits(code).prints("Of 2,000 groups");
        println!("{line}\n{}{}", first.stderr, first.stdout);
        println!("{:.2?}\n", runs.map(|run| run.took));
    }
}
