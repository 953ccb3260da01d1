//! Links, by the peak rates of reads.

use super::{at, send_buffer, with_profiles};
use crate::cli::judge::judged;
use crate::model::{Cause, MibPerSec, Millis, Status};
use crate::verdict_tests::diagnose::{named, verdict};
use crate::verdict_tests::network::{probes, with_flows};

#[test]
fn a_slow_link_shows_in_the_peak_rate_where_whole_reads_take_as_long() {
    let mut run = at([0.7, 0.1, 1.3]);
    for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
        set.cached.peak_mib_per_s = Some(MibPerSec(if set.broker.0 == 2 { 119.0 } else { 900.0 }));
        [&mut set.first, &mut set.cached].into_iter().for_each(|it| it.total += Millis(7.0));
    }
    probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
    let verdict = verdict(&run);
    assert_eq!(named(&run), [(2, Cause::BANDWIDTH)]);
    assert!(verdict.summary.contains("its link carries 1.00 Gbit/s"), "{}", verdict.summary);
    with_profiles(&mut run, send_buffer("102400"), send_buffer("-1"));
    assert_eq!(named(&run), [(2, Cause::BANDWIDTH)], "the default buffer lowers no peak");
}

#[test]
fn a_rate_that_most_reads_of_a_peer_share_is_no_proof_of_a_slow_link() {
    let mut run = at([0.1; 3]);
    for (place, round) in probes(&mut run).rounds.iter_mut().enumerate() {
        for set in &mut round.replica_times {
            let is_fast = set.broker.0 == 3 || set.broker.0 == 1 && place % 5 == 0;
            let usual = if set.broker.0 == 2 { 140.0 } else { 135.0 };
            set.cached.peak_mib_per_s = Some(MibPerSec(if is_fast { 450.0 } else { usual }));
            [&mut set.first, &mut set.cached].into_iter().for_each(|it| it.total += Millis(7.0));
        }
    }
    probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
    let verdict = verdict(&run);
    let summary = verdict.summary;
    assert!(verdict.findings.is_empty() && summary.contains("its processor may set"), "{summary}");
}

#[test]
fn a_rate_that_only_the_better_reads_share_is_a_link_unless_the_broker_encrypts() {
    let with = |handshake| {
        let mut run = with_flows(|flow| flow.setup.tls = handshake);
        for (place, round) in probes(&mut run).rounds.iter_mut().enumerate() {
            for set in &mut round.replica_times {
                let own = [80.0, 125.0, 125.0][place % 3];
                set.cached.peak_mib_per_s =
                    Some(MibPerSec(if set.broker.0 == 2 { own } else { 300.0 }));
                [&mut set.first, &mut set.cached]
                    .into_iter()
                    .for_each(|it| it.total += Millis(9.0));
            }
        }
        probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
        run
    };
    assert_eq!(named(&with(None)), [(2, Cause::BANDWIDTH)]);
    assert_eq!(verdict(&with(Some(Millis(15.0)))).status, Status::Inconclusive);
}

#[test]
fn a_peak_that_holds_the_wait_for_the_first_byte_is_no_link() {
    let mut run = at([0.1; 3]);
    for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
        set.cached.peak_mib_per_s = Some(MibPerSec(if set.broker.0 == 2 { 30.0 } else { 900.0 }));
    }
    probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(0.1)));
    let run = judged(run);
    assert_eq!(run.verdict.status, Status::Healthy);
    assert_eq!(run.brokers[1].breakdown.link_mib_per_s, None);
}

#[test]
fn a_rate_that_may_be_a_far_brokers_pace_is_a_doubt_beside_much_faster_peers() {
    let with = |theirs| {
        let mut run = at([60.0; 3]);
        for set in probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times) {
            set.cached.peak_mib_per_s =
                Some(MibPerSec(if set.broker.0 == 2 { 7.0 } else { theirs }));
            for read in [&mut set.first, &mut set.cached] {
                (read.bytes, read.total) = (128 << 10, read.total + Millis(8.0));
            }
        }
        probes(&mut run).broker_stats.iter_mut().for_each(|it| it.rtt = Some(Millis(60.0)));
        verdict(&run)
    };
    assert_eq!([with(15.0).status, with(900.0).status], [Status::Healthy, Status::Inconclusive]);
    let summary = with(15.0).summary;
    assert!(summary.contains("links from broker 2 were tested only up to"), "{summary}");
}
