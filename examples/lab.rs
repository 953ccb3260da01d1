//! Three real Kafka brokers to play with: `cargo run --example lab`.

use std::time::Duration;

use lab::{Lab, Listener, Options};

const HELP: &str = "Type `delay BROKER MS` (0 repairs it), `kill BROKER`, `revive` or `quit`.";

fn main() {
    let lab = Lab::start(Options { isolated: false, ..Options::default() });
    lab.filled("orders", 6, 3, 100_000, 1000);
    println!(
        "Kafka {} is up, with 600,000 records in topic orders. In another terminal, try\n  \
         fetchscope perf --bootstrap-server {} --topic orders --duration 5s --loop\n{HELP}",
        lab.options.version,
        lab.address(Listener::Proxied, 1)
    );
    let mut live: Vec<i32> = lab.ids().collect();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let words: Vec<_> = line.split_whitespace().collect();
        let broker = words.get(1).and_then(|id| id.parse().ok()).filter(|id| live.contains(id));
        match (words.first().copied(), broker, words.get(2).and_then(|ms| ms.parse().ok())) {
            (Some("delay"), Some(id), Some(ms)) => lab.proxy(id).delay(Duration::from_millis(ms)),
            (Some("kill"), Some(id), _) => {
                lab.kill(id);
                live.retain(|&other| other != id);
            }
            (Some("revive"), ..) => {
                lab.revive();
                lab.elect_preferred_leaders();
                live = lab.ids().collect();
            }
            (Some("quit"), ..) => break,
            _ => {
                println!("{HELP}");
                continue;
            }
        }
        println!("Done.");
    }
}
