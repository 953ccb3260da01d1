//! Holds `docs/reference.md` against the rules and their thresholds.

use super::outcome::Margin;
use super::rules::RULES;
use super::thresholds::*;
use crate::model::{Millis, Seconds};

const REFERENCE: &str = include_str!("../../docs/reference.md");

/// How the page writes a threshold.
trait Written {
    fn written(self) -> String;
}

impl Written for Margin {
    fn written(self) -> String {
        format!("{} times and {}", self.ratio, self.floor.written())
    }
}

impl Written for Millis {
    fn written(self) -> String {
        if self.0 < 1000.0 { format!("{} ms", self.0) } else { self.seconds().written() }
    }
}

impl Written for Seconds {
    fn written(self) -> String {
        format!("{} s", self.0)
    }
}

fn w(threshold: impl Written) -> String {
    threshold.written()
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e4).round() / 100.0)
}

#[test]
fn the_reference_lists_every_check_in_order_with_its_cause() {
    let (_, table) = REFERENCE.split_once("| Check | Cause | It needs |\n|---|---|---|\n").unwrap();
    let rows = table.lines().take_while(|line| !line.is_empty());
    let listed = rows.map(|row| Vec::from_iter(row.split(" | ").take(2)).join(" | "));
    let rules = RULES.iter().map(|rule| format!("| `{}` | `{}`", rule.check, rule.cause));
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(rules));
}

#[test]
fn every_cause_has_a_section_in_the_manual() {
    let causes = include_str!("../../docs/causes.md");
    for rule in RULES {
        assert!(causes.contains(&format!("## `{}`\n", rule.cause)), "{}", rule.cause);
    }
}

#[test]
#[rustfmt::skip]
fn the_reference_states_the_thresholds_as_they_are() {
    let phrases = [
        format!("cores are {} used, or a hypervisor takes {}", percent(BUSY_CPU), percent(STOLEN_CPU)),
        format!("No response for the last {}", w(UNREACHABLE_AFTER)),
        format!("{FETCH_ERRORS} fetches that it failed"),
        format!("{MTU_STALLS} stalled transfers"),
        format!("{} of the packets, in {} transfers, and {} times", percent(MIN_LOSS), LOSSY_TRANSFERS.fault.events, LOSSY_TRANSFERS.ratio),
        format!("| {} [waits for a lock]", LOCK_WAITS.fault.events),
        format!("in {LOCK_WAIT_SECONDS} different seconds, {} times as many", LOCK_WAITS.ratio),
        format!("{} of the requests must wait", percent(BUSY_LOCK_WAIT_SHARE)),
        format!("Pings at {}", w(LATENCY.fault)),
        format!("Under {}, the quickest tenth of the pings must be {} late", w(JVM_WARM_UP), w(MIN_LOW_QUANTILE_DELAY)),
        format!("A kernel round trip at {}", w(NETWORK_DELAY.fault)),
        format!("Cached reads at {}, beyond {ROUND_TRIPS_PER_READ} round trips", w(BANDWIDTH.fault)),
        format!("Uploads at {}", w(UPLOAD_BANDWIDTH.fault)),
        format!("First reads at {}", w(STORAGE.fault)),
        format!("{WRITE_STALLS} waits of {} for a lock or one of {}", w(WRITE_STALL), w(LONG_PAUSE)),
        format!("the longest must take {}", w(BUSY_WRITE_STALL)),
        format!("Fewer than {SURE_WRITE_STALLS} stalls are a doubt"),
        format!("{} stops of {} on both", PAUSE_RATE.fault.events, w(MIN_PAUSE)),
        format!("taking {} of it; or one such stop of {}", percent(PAUSE_RATE.min_share), w(LONG_PAUSE)),
        format!("{} new connections, and {} times", BAD_FLOWS.fault.events, BAD_FLOWS.ratio),
        format!("every response at {}, or have a kernel round trip at {}", w(LATE_FLOW), w(LONGER_PATH)),
        format!("A setup at {}", w(SLOW_SETUP.fault)),
        format!("{} of its small requests {} late, at least {}, spread over the run, and {} times", percent(MIN_TAIL_SHARE), w(LATE_REQUEST), LATE_REQUESTS.fault.events, LATE_REQUESTS.ratio),
        format!("does not shrink over {MIN_GAPS} s"),
        format!("`acks=1` at {}", w(SLOW_ACKS_1.fault)),
        format!("| Reads at {}", w(SLOW_REPLICA.fault)),
        format!("{} reads at {}", STALLED_READS.fault.events, w(STALL_MARGIN)),
        format!("{} full, while most peers' are under {}", percent(FULL_DISK), percent(NEARLY_FULL_DISK)),
        format!("A quota took {} of the time", percent(THROTTLED_SHARE)),
        format!("Or {} first reads that stall", DISK_STALLS.fault.events),
        format!("from the disk: at {}", w(COLD_READ)),
        format!("`partition` is named at {}", w(SLOW_PARTITION.fault)),
        format!("slow in {} of the rounds ({} for first reads)", percent(PERSISTENCE), percent(STORAGE.persistence)),
        format!("must be under {}. `healthy` needs {MIN_ROUNDS_TO_CLEAR} rounds", percent(FALSE_ALARM)),
        format!("handshakes take {} times", COLD_TLS.ratio),
        format!("unless the broker is {BUSY_TLS_RATIO} times slower"),
        format!("better handshakes take {}", w(VERY_SLOW_TLS)),
        format!("short pauses must hit {}", percent(BUSY_PAUSE_SHARE)),
        format!("racks are up to {} further", w(ZONE_DISTANCE)),
        format!("client {} or more from every broker", w(SLOW_PING)),
        format!("closed within {MIN_HOLE} round trips"),
        format!("the rate is {} or more", percent(LOSS_WITH_TIMEOUTS)),
        format!("gaps are under {} times as frequent", LOSSY_TRANSFERS.ratio),
        format!("fewer than {PACKETS_BEHIND_LOSS} packets behind them, and fewer than {} gaps", LOSSY_TRANSFERS.fault.events),
        format!("a doubt if {SHARED_LOSS_GAPS} cached reads waited"),
        format!("two waits of {}, and {} times", w(RETRANSMISSION_GAP), REORDERED_READS.ratio),
        format!("median is at {} ({} on a busy host)", w(SLOW_LINK), w(BUSY_SLOW_LINK.floor)),
        format!("in {} of its samples and {LINK_STALL_RATIO} times", percent(LINK_STALL_SHARE)),
        format!("between racks gets {} more", w(ZONE_DISTANCE * ROUND_TRIPS_PER_CATCH_UP)),
        format!("two racks, up to {}", w(REGION_CATCH_UP)),
        format!("A median at {}, over {MIN_FETCHES} fetches and {}, in {}", w(SLOW_LEADER.fault), w(MIN_DURATION), percent(SLOW_LEADER.persistence)),
        format!("{} fetches at {} against", STALL_RATE.fault.events, w(STALL_MARGIN)),
        format!("taking {} of its time, {} times as frequent as its peers' and under {}", percent(STALL_RATE.min_share), STALL_RATE.ratio, percent(STALL_RATE.fault.chance)),
        format!("at {} against the others on its broker, over {MIN_PARTITION_FETCHES} fetches and {}", w(SLOW_PARTITION.fault), w(MIN_PARTITION_DURATION)),
        format!("From {} times on", SLOW_LEADER.doubt.ratio),
        format!("moved {DEFAULT_CHANGE_RATIO} times (`--min-ratio`) and by {}", w(CHANGE_FLOOR)),
        format!("the floor is {}", w(BUSY_CHANGE_FLOOR)),
        format!("needs {PARTITION_CHANGE_FACTOR} times the ratio and {}", w(PARTITION_CHANGE_FLOOR)),
        format!("within {SHARED_TOTAL_RATIO} times, or {SATURATED_TOTAL_RATIO} if"),
        format!("a cell is slow at {}", w(SLOW_LEADER.fault)),
        format!("delivers {CAPACITY_BELOW_PEERS} times as much"),
        format!("holds {} of the backlog and most of its partitions have {LAG_MIN_RATIO} times", percent(LAG_MIN_SHARE)),
        format!("at least {LAG_MIN_BACKLOG}, and {LAG_AFFECTED_RATIO} times"),
        format!("{WATCH_MIN_LOSSY} transfers that lost packets, {WATCH_BURST_RATIO} times as often"),
        format!("For {}, every ping is at {WATCH_LATE_RATIO} times and {}", w(WATCH_MIN_EVENT), w(WATCH_LATE_FLOOR)),
        format!("{WATCH_MIN_STALLS} requests within a few seconds that stall for {}", w(WATCH_STALL)),
        format!("other brokers | {}", w(FLEET_BROKER.fault)),
        format!("of its application | {}", w(FLEET_AMONG_LIKE.fault)),
        format!("other producers | {}", w(FLEET_AMONG_ALL.fault)),
        format!("from {} of a margin", percent(DOUBT_SHARE)),
        format!("averages of {} or more", w(FLEET_SLOW)),
    ];
    let text = Vec::from_iter(REFERENCE.split_whitespace()).join(" ");
    let missing = Vec::from_iter(phrases.iter().filter(|phrase| !text.contains(*phrase)));
    assert!(missing.is_empty(), "docs/reference.md should say: {missing:#?}");
}
