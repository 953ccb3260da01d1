//! Verdicts on made-up fresh connections, and on several hosts' diagnoses.

use super::diagnose::{Extra, late, named, run, verdict};
use crate::analysis::{compare, is_decided};
use crate::cli::judge::{judged, merged};
use crate::model::{
    BrokerId, Cause, CheckOutcome, ClientLimit, Direction, Fate, Flow, LatePing, Latency, Millis,
    MtuTrial, NetworkPath, ProbeResults, Read, Run, SavedCheck, Seconds, Status,
};
use crate::report::{Format, render};

/// Three brokers with 48 flows each. From the tenth on, every second one binds an earlier port again.
pub(super) fn with_flows(change: impl Fn(&mut Flow)) -> Run {
    let mut run = run(3, 3, 0, 1, |_| Extra::default());
    run.id = fastrand::u64(..).to_string();
    for broker in 1..=3 {
        for i in 0..48u16 {
            let port = if i >= 10 && i % 2 == 0 { i / 2 % 2 * 4 } else { 2 * i + i / 2 % 2 };
            let mut flow = Flow::example(broker, 40_000 + port, Seconds(f64::from(i) / 5.0));
            change(&mut flow);
            probes(&mut run).flows.push(flow);
        }
    }
    run
}

pub(super) fn probes(run: &mut Run) -> &mut ProbeResults {
    run.probes.as_mut().unwrap()
}

fn on_broker_2(change: impl Fn(&mut Flow)) -> Run {
    with_flows(|flow| {
        if flow.broker.0 == 2 {
            change(flow)
        }
    })
}

/// Half of them wait.
pub(super) fn busy_pings() -> Latency {
    Latency::of([0.3, 2.0].repeat(50))
}

/// Makes broker 2 busy, on an idle host.
fn make_busy(run: &mut Run) {
    probes(run).broker_stats[1].ping_ms = busy_pings();
}

fn is_on_bad_link(flow: &Flow) -> bool {
    flow.source_port.is_multiple_of(4)
}

fn retransmit(flow: &mut Flow, retransmitted: u32, duplicates: u32) {
    let packets = flow.upload.as_mut().unwrap().packets.as_mut().unwrap();
    (packets.retransmitted, packets.duplicates) = (retransmitted, duplicates);
}

fn make_hole(flow: &mut Flow, after_packets: u32, ms: f64) {
    let read = flow.read.as_mut().unwrap();
    (read.in_order, read.hole, read.out_of_order) =
        (Some(after_packets), Some(Millis(ms)), Some(9));
}

#[test]
fn healthy_states_its_bounds_for_both_directions() {
    let verdict = verdict(&with_flows(|_| ()));
    assert_eq!(verdict.status, Status::Healthy);
    for words in ["loss to the broker above 0.045%", "network delay (more than 2.50 ms extra)"] {
        assert!(verdict.summary.contains(words), "{}", verdict.summary);
    }
}

#[test]
fn loss_has_its_direction_and_rate() {
    for (run, direction, rate) in [
        (on_broker_2(|flow| retransmit(flow, 5, 1)), Direction::ToBroker, 4.0 / 181.0),
        (on_broker_2(|flow| make_hole(flow, 49, 0.4)), Direction::FromBroker, 0.02),
    ] {
        assert_eq!(named(&run), [(2, Cause::LOSS)]);
        let found = &verdict(&run).findings[0];
        assert_eq!(
            (found.direction, found.loss_rate, &found.source_ports),
            (Some(direction), Some(rate), &None)
        );
    }
}

#[test]
fn packets_that_were_only_late_are_no_loss() {
    for run in
        [on_broker_2(|flow| retransmit(flow, 5, 5)), on_broker_2(|flow| make_hole(flow, 3, 0.4))]
    {
        assert_eq!(verdict(&run).status, Status::Healthy);
    }
    let mut short_holes = on_broker_2(|flow| make_hole(flow, 99, 0.05));
    probes(&mut short_holes).broker_stats[1].rtt = Some(Millis(0.2));
    assert!(verdict(&short_holes).summary.contains("packets from broker 2 arrive out of order"));
}

/// Broker 2 has a hole in one read of `every`, with so many packets behind it.
fn with_rare_holes(every: u16, behind: u32) -> Run {
    on_broker_2(|flow| {
        if ((flow.at_s.0 * 5.0).round() as u16) % every == 1 {
            make_hole(flow, 90, 0.4);
            flow.read.as_mut().unwrap().out_of_order = Some(behind);
        }
    })
}

#[test]
fn holes_with_hardly_a_packet_behind_them_are_a_doubt() {
    assert_eq!(named(&with_rare_holes(6, 3)), [(2, Cause::LOSS)]);
    let verdict = verdict(&with_rare_holes(6, 2));
    assert_eq!(verdict.status, Status::Inconclusive);
    assert!(verdict.doubts[0].contains("only out of order"), "{:?}", verdict.doubts);
}

#[test]
fn holes_about_as_rare_as_reordered_uploads_are_a_doubt() {
    for (every, status) in [(6, Status::Inconclusive), (2, Status::Suspect)] {
        for reordering_broker in [1, 2] {
            let mut run = with_rare_holes(every, 9);
            let flows = probes(&mut run).flows.iter_mut();
            for flow in flows.filter(|flow| flow.broker.0 == reordering_broker).take(2) {
                flow.upload.as_mut().unwrap().packets.as_mut().unwrap().reorderings = 1;
            }
            assert_eq!(verdict(&run).status, status, "{every}, {reordering_broker}");
        }
    }
}

#[test]
fn retransmissions_that_are_fewer_than_the_reordered_uploads_are_no_loss() {
    for (retransmitted, status) in [(1, Status::Healthy), (5, Status::Suspect)] {
        let run = on_broker_2(|flow| {
            flow.upload.as_mut().unwrap().packets.as_mut().unwrap().reorderings = 1;
            if (flow.at_s.0 * 5.0).round() % 3.0 == 0.0 {
                retransmit(flow, retransmitted, 0)
            }
        });
        assert_eq!(verdict(&run).status, status);
    }
}

#[test]
fn a_bad_link_is_named_by_its_ports_unless_it_is_this_hosts() {
    let troubles: [(fn(&mut Flow), _); 3] = [
        (|flow| retransmit(flow, 6, 0), Cause::LOSS),
        (|flow| flow.problem = Some("no TCP connection".into()), Cause::CONNECTIONS),
        (|flow| flow.ping = Some(Millis(20.0)), Cause::CONNECTIONS),
    ];
    for (trouble, cause) in troubles {
        let on_link = |flow: &mut Flow| {
            if is_on_bad_link(flow) {
                trouble(flow)
            }
        };
        let run = on_broker_2(on_link);
        assert_eq!(named(&run), [(2, cause)]);
        assert_eq!(verdict(&run).findings[0].source_ports, Some(vec![40_000, 40_004]));
        let shared = verdict(&with_flows(on_link));
        assert!(
            shared.findings.is_empty() && shared.summary.contains("this host or its path"),
            "{}",
            shared.summary
        );
    }
}

#[test]
fn a_port_that_fails_again_is_not_healthy() {
    let failing = |ports: [u16; 2]| {
        let mut run = with_flows(|_| ());
        for (port, at) in ports.into_iter().zip([7.0, 9.5]) {
            let problem = Some("no TCP connection".into());
            probes(&mut run).flows.push(Flow { problem, ..Flow::example(2, port, Seconds(at)) });
        }
        verdict(&run).status
    };
    assert_eq!(failing([50_000, 50_000]), Status::Inconclusive);
    assert_eq!(failing([50_000, 50_001]), Status::Healthy);
}

#[test]
fn a_slow_link_is_not_cleared_by_peers_that_are_slow_by_chance() {
    let run = with_flows(|flow| {
        let is_slow =
            if flow.broker.0 == 2 { is_on_bad_link(flow) } else { flow.source_port % 4 == 3 };
        if is_slow {
            flow.read.as_mut().unwrap().total = Millis(130.0);
        }
    });
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn a_trouble_that_passes_or_goes_by_turns_is_not_put_on_ports() {
    let in_turn = on_broker_2(|flow| {
        if (flow.at_s.0 * 5.0).round() % 3.0 == 0.0 {
            flow.ping = Some(Millis(20.0))
        }
    });
    let burst = on_broker_2(|flow| {
        if flow.at_s < Seconds(4.0) {
            retransmit(flow, 9, 0)
        }
    });
    for (run, cause) in [(in_turn, Cause::CONNECTIONS), (burst, Cause::LOSS)] {
        assert_eq!(
            (named(&run), &verdict(&run).findings[0].source_ports),
            (vec![(2, cause)], &None)
        );
    }
}

#[test]
fn late_connections_are_a_doubt_where_tls_keeps_the_broker_busy() {
    let mut run = with_flows(|flow| {
        flow.setup.tls = Some(Millis(30.0));
        if flow.broker.0 == 2 && (flow.at_s.0 * 5.0).round() % 3.0 == 0.0 {
            flow.ping = Some(Millis(20.0))
        }
    });
    run.host.busy_share = Some(1.0);
    assert_eq!(named(&run), [(2, Cause::CONNECTIONS)]);
    make_busy(&mut run);
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn late_pings_on_a_busy_broker_do_not_make_loss_of_reordering() {
    let mut run = on_broker_2(|flow| {
        flow.upload.as_mut().unwrap().packets.as_mut().unwrap().reorderings = 2;
    });
    let times = probes(&mut run).rounds.iter_mut().flat_map(|round| &mut round.replica_times);
    times.filter(|set| set.broker.0 == 2).for_each(|set| set.cached.out_of_order = Some(9));
    let late = LatePing { ms: Millis(210.0), control_responded: true, ..LatePing::default() };
    probes(&mut run).broker_stats[1].late_pings = vec![late; 2];
    assert_eq!(named(&run), [(2, Cause::LOSS)]);
    make_busy(&mut run);
    assert_eq!(verdict(&run).status, Status::Inconclusive);
}

#[test]
fn a_slightly_longer_link_shows_in_the_kernels_round_trip() {
    let run = on_broker_2(|flow| {
        if is_on_bad_link(flow) {
            (flow.rtt, flow.ping) = (Some(Millis(2.2)), Some(Millis(2.3)));
        }
    });
    assert_eq!(named(&run), [(2, Cause::CONNECTIONS)]);
}

#[test]
fn ports_that_are_bound_again_do_not_count_in_a_brokers_typical_time() {
    let run = on_broker_2(|flow| {
        if flow.at_s > Seconds(1.9) || flow.source_port == 40_000 {
            (flow.source_port, flow.rtt) = (40_000, Some(Millis(20.0)));
        }
    });
    assert_eq!(named(&run), [(2, Cause::CONNECTIONS)]);
}

#[test]
fn one_lost_packet_or_one_wait_for_a_disks_cap_keeps_a_healthy_run_going() {
    let mut run = with_flows(|_| ());
    assert!(is_decided(&run));
    let mut capped = with_flows(|_| ());
    let set = &mut probes(&mut capped).rounds[3].replica_times[0];
    set.second = Some(Read { total: Millis(100.0), ..Read::default() });
    assert!(!is_decided(&capped));
    retransmit(&mut probes(&mut run).flows[5], 1, 0);
    assert_eq!((verdict(&run).status, is_decided(&run)), (Status::Healthy, false));
}

#[test]
fn a_black_hole_needs_all_larger_packets_to_stall() {
    let with_trials = |brokers: &[i32], last_passes: bool| {
        let mut run = with_flows(|_| ());
        let trials = [
            (9000, false),
            (576, true),
            (4000, false),
            (1500, true),
            (1501, false),
            (9000, last_passes),
        ];
        for &id in brokers {
            let trial = |(packet_bytes, passed)| MtuTrial {
                broker: BrokerId(id),
                direction: Direction::FromBroker,
                packet_bytes,
                passed,
            };
            probes(&mut run).mtu_trials.extend(trials.map(trial));
        }
        verdict(&run)
    };
    let found = &with_trials(&[2], false).findings[0];
    assert_eq!((&found.cause, found.largest_packet), (&Cause::MTU, Some(1500)));
    assert_eq!(with_trials(&[2], true).status, Status::Healthy);
    assert_eq!(with_trials(&[1, 2, 3], false).status, Status::Inconclusive);
}

#[test]
fn a_second_connection_tells_short_pauses_from_overload() {
    for (control_responded, cause) in [(true, Cause::OVERLOAD), (false, Cause::PAUSES)] {
        let mut run = with_flows(|_| ());
        let late = |i| LatePing {
            at_s: Seconds(f64::from(i) / 4.0),
            ms: Millis(35.0),
            control_responded,
            connect_succeeded: true,
            ..LatePing::default()
        };
        probes(&mut run).broker_stats[1].late_pings = (0..40).map(late).collect();
        assert_eq!(named(&run), [(2, cause)]);
    }
}

#[test]
fn a_cpu_limit_is_named_even_where_it_holds_up_the_median_ping() {
    let mut run = with_flows(|_| ());
    let late = |i| LatePing {
        at_s: Seconds(f64::from(i) / 10.0),
        ms: Millis(45.0),
        connect_succeeded: true,
        ..LatePing::default()
    };
    let stats = &mut probes(&mut run).broker_stats[1];
    stats.ping_ms = Latency::of((0..180).map(|i| if i < 100 { 45.0 } else { 0.3 }));
    stats.late_pings = (0..100).map(late).collect();
    assert_eq!(named(&run), [(2, Cause::PAUSES)]);
}

#[test]
fn loss_counts_in_the_repeated_transfers_of_a_flow() {
    let run = on_broker_2(|flow| {
        let mut lossy = flow.clone();
        retransmit(&mut lossy, 4, 0);
        flow.repeats = lossy.transfers().chain(lossy.transfers()).collect();
    });
    let found = &verdict(&run).findings[0];
    assert_eq!(found.direction, Some(Direction::ToBroker));
    assert_eq!(found.loss_rate, Some(8.0 / (3.0 * 181.0)));
}

#[test]
fn slow_tls_handshakes_are_a_fault_unless_they_get_faster() {
    let with_handshakes = |ms: fn(Seconds) -> f64| {
        named(&with_flows(|flow| {
            flow.setup.tls = Some(Millis(if flow.broker.0 == 2 { ms(flow.at_s) } else { 15.0 }))
        }))
    };
    assert_eq!(with_handshakes(|_| 300.0), [(2, Cause::CONNECTIONS)]);
    assert_eq!(with_handshakes(|at| 400.0 - 38.0 * at.0), []);
}

#[test]
fn connections_that_time_out_are_a_doubt_where_all_tls_handshakes_are_very_slow() {
    let with_handshakes = |ms: f64| {
        with_flows(|flow| {
            flow.setup.tls = Some(Millis(ms));
            if flow.broker.0 == 2 && (flow.at_s.0 * 5.0).round() % 3.0 == 0.0 {
                (flow.setup.tls, flow.ping) = (None, None);
                flow.problem = Some("no response within 1s500ms".into());
            }
        })
    };
    assert_eq!(named(&with_handshakes(15.0)), [(2, Cause::CONNECTIONS)]);
    assert_eq!(verdict(&with_handshakes(600.0)).status, Status::Inconclusive);
}

#[test]
fn late_pings_are_a_doubt_where_handshakes_are_slower_than_the_delay_explains() {
    let with_handshake = |ms| {
        let mut run = run(3, 3, 0, 1, |id| late(if id == 2 { 3.0 } else { 0.0 }));
        let mut sampled = with_flows(|flow| {
            let (tls, ping) = if flow.broker.0 == 2 { (ms, 3.3) } else { (30.0, 0.3) };
            (flow.setup.tls, flow.ping) = (Some(Millis(tls)), Some(Millis(ping)));
        });
        std::mem::swap(&mut probes(&mut run).flows, &mut probes(&mut sampled).flows);
        (verdict(&run).status, is_decided(&run))
    };
    assert_eq!(with_handshake(30.0 + 6.0 * 3.0), (Status::Suspect, false));
    assert_eq!(with_handshake(80.0), (Status::Inconclusive, false));
}

#[test]
fn checks_that_need_padding_are_untested_without_it_and_clear_no_fault() {
    let before = judged(on_broker_2(|flow| retransmit(flow, 4, 0)));
    let after = judged(with_flows(|flow| flow.upload = None));
    let check = after.verdict.checks.iter().find(|check| check.check == "loss_to_broker").unwrap();
    assert_eq!((after.verdict.status, check.outcome), (Status::Healthy, CheckOutcome::Untested));
    for (after, fate) in [(after, Fate::Unknown), (judged(with_flows(|_| ())), Fate::Fixed)] {
        assert_eq!(compare::runs(&before, &after, 1000.0).faults[0].fate, fate);
    }
}

#[test]
fn several_hosts_tell_a_broker_from_a_path_and_from_a_client() {
    let one = || on_broker_2(|flow| retransmit(flow, 4, 0));
    let all = || with_flows(|flow| retransmit(flow, 4, 0));
    let none = || with_flows(|_| ());
    let path = |broker| Some(NetworkPath { client: "a".into(), broker });
    for (runs, broker, path) in [
        ([one(), one()], Some(BrokerId(2)), None),
        ([one(), none()], None, path(Some(BrokerId(2)))),
        ([all(), none()], None, path(None)),
    ] {
        let labelled = runs
            .into_iter()
            .zip(["a", "b"])
            .map(|(run, label)| Run { label: Some(label.into()), ..run });
        let verdict = merged(labelled.collect()).unwrap().verdict;
        let found: Vec<_> =
            verdict.findings.into_iter().map(|f| (f.broker, f.path, f.cause)).collect();
        assert_eq!(found, [(broker, path, Cause::LOSS)], "{}", verdict.summary);
    }
}

#[test]
fn one_syn_cookie_at_a_peer_hides_no_missing_window_scaling() {
    let run = with_flows(|flow| {
        let lacks_it = flow.broker.0 == 2 || flow.broker.0 == 3 && flow.at_s == Seconds::ZERO;
        flow.window_scaling = Some(!lacks_it);
    });
    assert_eq!(named(&run), [(2, Cause::CONNECTIONS)]);
}

#[test]
fn loss_that_shows_only_in_late_pings_is_not_also_ruled_out() {
    let mut run = with_flows(|_| ());
    let late = |i| LatePing {
        at_s: Seconds(f64::from(i) / 2.0),
        ms: Millis(40.0),
        control_responded: true,
        retransmitted: true,
        ..LatePing::default()
    };
    probes(&mut run).broker_stats[1].late_pings = (0..20).map(late).collect();
    assert_eq!(named(&run), [(2, Cause::LOSS)]);
    let run = judged(run);
    assert!(!run.verdict.ruled_out.join(" ").contains("loss"), "{:?}", run.verdict.ruled_out);
    let page = render(&run, Format::Markdown, &Default::default(), None);
    assert!(page.contains("| packet loss | ok | FAULT"), "{page}");
}

#[test]
fn what_a_refusal_has_cost_is_untested_and_never_healthy() {
    let refusal = ClientLimit::Refusal { open: 4 };
    for limits in [vec![refusal], vec![ClientLimit::Connections { max: 10 }, refusal]] {
        let mut run = with_flows(|_| ());
        let stats = &mut probes(&mut run).broker_stats[1];
        (stats.limits, stats.lacks_control) = (limits, true);
        let verdict = verdict(&run);
        assert!(verdict.summary.contains("max.connections.per.ip"));
        assert_eq!(verdict.status, Status::Inconclusive);
        let is_limited = |check: &&SavedCheck| check.detail.contains("left no room");
        let untested = verdict.checks.iter().filter(is_limited).map(|it| (it.broker.0, &*it.check));
        let expected = ["pauses", "short_pauses", "connections", "overload"].map(|it| (2, it));
        assert!(
            expected.iter().all(|check| untested.clone().any(|it| it == *check)),
            "{verdict:?}"
        );
    }
}
