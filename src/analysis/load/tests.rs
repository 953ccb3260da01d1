use super::search::Search;
use super::*;
use crate::model::testing::{load_capacity, load_trial};
use crate::model::{
    BrokerWaits, LoadLimit, LoadWindow, Millis, NetworkRates, Replayed, ScenarioResult, Seconds,
    Shard, Step,
};

const BUDGET: Millis = Millis(100.0);

/// `broker` gives the trial for a rate, its number and whether it is a hold.
fn search(max_rate: Option<f64>, broker: impl Fn(f64, usize, bool) -> LoadTrial) -> LoadCapacity {
    let search =
        Search { budget: BUDGET, first: MibPerSec(2.0), max_rate: max_rate.map(MibPerSec) };
    let mut trials = Vec::new();
    while let Some(next) = search.next(&trials) {
        assert!(max_rate.is_none_or(|max| next.rate.0 <= max));
        assert!(trials.len() < search::MAX_TRIES + search::MAX_HOLDS);
        trials.push(LoadTrial {
            is_hold: next.is_hold,
            ..broker(next.rate.0, trials.len(), next.is_hold)
        });
    }
    concluded(load_capacity(1, trials))
}

fn concluded(mut found: LoadCapacity) -> LoadCapacity {
    conclude(&mut found, Some(MibPerSec(1000.0)));
    found
}

/// A queue grows beyond `ceiling`, for 2 s or for a hold's 10.
fn capped(rate: f64, ceiling: f64, is_hold: bool) -> LoadTrial {
    let queue = (rate / ceiling - 1.0).max(0.0) * if is_hold { 10_000.0 } else { 2000.0 };
    load_trial(rate, rate.min(ceiling), [5.0 + queue / 2.0, 8.0 + queue])
}

#[test]
fn the_search_ends_just_under_any_ceiling_despite_one_pause() {
    for ceiling in (0..60).map(|step| 1.3 * 1.13_f64.powi(step)) {
        for paused in 0..14 {
            let found = search(None, |rate, number, is_hold| match number == paused {
                true if rate <= ceiling => load_trial(rate, rate * 0.9, [5.0, 300.0]),
                _ => capped(rate, ceiling, is_hold),
            });
            let share = found.mib_per_s.unwrap().0 / ceiling;
            let was_in_hold = found.trials.get(paused).is_some_and(|trial| trial.is_hold);
            let least = if was_in_hold || ceiling < 2.0 { 0.8 } else { 0.93 };
            assert!((least..=1.0).contains(&share), "{share} of {ceiling}, pause in {paused}");
            assert!(found.best().unwrap().is_hold);
        }
    }
}

#[test]
fn overload_that_costs_throughput_does_not_lower_the_rate_that_is_found() {
    for ceiling in [7.0, 11.0, 40.0] {
        let found = search(None, |rate, _, is_hold| match rate > ceiling {
            true => load_trial(rate, 0.6 * ceiling, [900.0, 2000.0]),
            false => capped(rate, ceiling, is_hold),
        });
        assert!(found.mib_per_s.unwrap().0 >= 0.95 * ceiling, "{ceiling}: {:?}", found.mib_per_s);
    }
}

#[test]
fn a_cap_a_quota_and_a_budget_that_nothing_keeps_each_end_it() {
    let found = search(Some(20.0), |rate, _, is_hold| capped(rate, 50.0, is_hold));
    assert_eq!((found.mib_per_s, found.limit), (Some(MibPerSec(20.0)), LoadLimit::MaxRate));
    // 1,000 MiB/s on three replicas, and one more.
    assert_eq!(found.sizing.unwrap().brokers, 151);

    let found = search(None, |rate, _, _| LoadTrial {
        throttled: rate > 10.0,
        ..capped(rate, 50.0, false)
    });
    assert_eq!(
        (found.mib_per_s, found.limit, found.trials.len()),
        (Some(MibPerSec(8.0)), LoadLimit::Quota, 4)
    );

    let found = search(None, |rate, _, _| load_trial(rate, rate, [5.0, 400.0]));
    assert_eq!((found.mib_per_s, found.limit), (None, LoadLimit::Stalls));
}

#[test]
fn a_drop_in_a_hold_is_told_and_the_rate_after_it_is_held() {
    let found = search(Some(100.0), |rate, number, is_hold| match is_hold && rate > 50.0 {
        true => {
            let window = |second| LoadWindow {
                mib_per_s: MibPerSec(if second < 60 { rate } else { 40.0 }),
                max_ms: None,
            };
            LoadTrial {
                windows: (0..75).map(window).collect(),
                ..load_trial(rate, 88.0, [5.0, 9000.0])
            }
        }
        false => capped(rate, if number < 8 { 100.0 } else { 40.0 }, is_hold),
    });
    let expected = RateDrop {
        after_s: Seconds(60.0),
        from_mib_per_s: MibPerSec(100.0),
        to_mib_per_s: MibPerSec(40.0),
    };
    assert_eq!(found.drop, Some(expected));
    assert!((38.0..=40.0).contains(&found.mib_per_s.unwrap().0));
}

#[test]
fn each_limit_needs_its_own_evidence() {
    let limit = |change: &dyn Fn(&mut LoadTrial, &mut NetworkRates)| {
        let waits = BrokerWaits {
            ping_ms: Some(Millis(0.3)),
            rtt_ms: Some(Millis(0.1)),
            append_share: Some(0.0),
            ..BrokerWaits::default()
        };
        let mut over = LoadTrial { waits, ..capped(128.0, 100.0, false) };
        let free = Some(MibPerSec(1000.0));
        let mut network = NetworkRates {
            to_broker_mib_per_s: free,
            from_broker_mib_per_s: free,
            connections: 16,
        };
        change(&mut over, &mut network);
        let held = LoadTrial { is_hold: true, waits, ..capped(97.0, 100.0, true) };
        concluded(LoadCapacity { network: Some(network), ..load_capacity(1, vec![over, held]) })
            .limit
    };
    assert_eq!(limit(&|_, _| {}), LoadLimit::Unknown);
    assert_eq!(limit(&|over, _| over.waits.append_share = Some(0.9)), LoadLimit::Disk);
    assert_eq!(limit(&|over, _| over.waits.follower_share = Some(0.9)), LoadLimit::Replication);
    assert_eq!(limit(&|over, _| over.waits.ping_ms = Some(Millis(9.0))), LoadLimit::Broker);
    assert_eq!(limit(&|over, _| over.waits.rtt_ms = Some(Millis(5.0))), LoadLimit::Connections);
    assert_eq!(limit(&|over, _| over.client_busy = true), LoadLimit::Client);
    assert_eq!(
        limit(&|_, it| it.to_broker_mib_per_s = Some(MibPerSec(104.0))),
        LoadLimit::NetworkIn
    );
    // Two readers, with two followers on the same link or on another.
    for rate in [205.0, 410.0] {
        assert_eq!(
            limit(&|_, it| it.from_broker_mib_per_s = Some(MibPerSec(rate))),
            LoadLimit::NetworkOut
        );
    }
    let cold = Replayed { mib_per_s: MibPerSec(50.0), disk_share: Some(0.8) };
    assert_eq!(limit(&|over, _| over.replay = Some(cold)), LoadLimit::Disk);
}

#[test]
fn shards_add_up_where_all_ran_together() {
    let shard = |index, late_s: i64, rungs: usize| {
        let trial = |rate| LoadTrial { is_hold: true, ..capped(rate, 25.0, true) };
        let mut trials =
            Vec::from_iter([10.0, 20.0, 30.0, 40.0].map(trial).into_iter().take(rungs));
        trials[0].started_at += jiff::SignedDuration::from_secs(late_s);
        ScenarioResult {
            shard: Some(Shard { index, of: 2 }),
            steps: vec![Step {
                load: vec![concluded(load_capacity(1, trials))],
                ..Step::default()
            }],
            ..ScenarioResult::default()
        }
    };
    let (steps, left_out) = shards::merge(&[shard(1, 0, 4), shard(0, 3, 3)]).unwrap();
    let found = &steps[0].load[0];
    assert_eq!((found.mib_per_s, found.trials.len(), left_out), (Some(MibPerSec(40.0)), 2, 1));
    assert_eq!(found.trials[0].end_to_end_ms.count(), 200);
    assert!(shards::merge(&[shard(0, 0, 1), shard(0, 0, 1)]).is_err());
    assert!(shards::merge(&[shard(0, 0, 1)]).is_err());
}

#[test]
fn a_search_that_ends_at_the_rate_of_a_flush_names_the_disk() {
    let limit = |flush_ms| {
        let found = search(Some(40.0), |rate, _, is_hold| capped(rate, 500.0, is_hold));
        let flush = Some(crate::model::Flush { bytes: 8 << 20, ms: Millis(flush_ms) });
        concluded(LoadCapacity { flush, ..found }).limit
    };
    assert_eq!(
        [200.0, 100.0, 0.0].map(limit),
        [LoadLimit::Disk, LoadLimit::MaxRate, LoadLimit::MaxRate]
    );
}

#[test]
fn a_set_rate_above_that_of_a_flush_does_not_count_even_in_another_shard() {
    let shard = |index, flush_ms: Option<f64>| {
        let trials =
            [10.0, 20.0, 30.0].map(|rate| LoadTrial { is_hold: true, ..capped(rate, 500.0, true) });
        let flush = flush_ms.map(|ms| crate::model::Flush { bytes: 10 << 20, ms: Millis(ms) });
        let load = vec![concluded(LoadCapacity { flush, ..load_capacity(1, trials.into()) })];
        ScenarioResult {
            shard: Some(Shard { index, of: 2 }),
            steps: vec![Step { load, ..Step::default() }],
            ..ScenarioResult::default()
        }
    };
    let merged = |flush_ms| {
        let (steps, _) = shards::merge(&[shard(1, None), shard(0, Some(flush_ms))]).unwrap();
        (steps[0].load[0].mib_per_s.map(|rate| rate.0), steps[0].load[0].limit)
    };
    assert_eq!(
        [100.0, 200.0, 1000.0].map(merged),
        [(Some(60.0), LoadLimit::MaxRate), (Some(40.0), LoadLimit::Disk), (None, LoadLimit::Disk)]
    );
}

#[test]
fn a_peer_is_pushed_no_further_after_a_rate_that_is_too_high() {
    let rates = |broker: &dyn Fn(f64, usize) -> LoadTrial| {
        let search =
            Search { budget: BUDGET, first: MibPerSec(5.0), max_rate: Some(MibPerSec(30.0)) };
        let mut trials = Vec::new();
        while let Some(rate) = search.next_rise(&trials) {
            trials.push(broker(rate.0, trials.len()));
        }
        Vec::from_iter(trials.iter().map(|trial| trial.target_mib_per_s.0))
    };
    assert_eq!(rates(&|rate, _| capped(rate, 7.0, false)), [5.0, 10.0]);
    let paused =
        |rate, number| load_trial(rate, rate, [5.0, if number == 1 { 300.0 } else { 9.0 }]);
    assert_eq!(rates(&paused), [5.0, 10.0, 10.0, 20.0, 30.0]);
}

#[test]
fn a_budget_that_only_holds_break_is_closed_in_on_by_holds() {
    for within_budget in [50.0, 70.0, 78.0, 90.0] {
        let found = search(None, |rate, _, is_hold| match is_hold && rate > within_budget {
            true if rate <= 100.0 => load_trial(rate, rate, [40.0, 130.0]),
            _ => capped(rate, 100.0, is_hold),
        });
        let share = found.mib_per_s.unwrap().0 / within_budget;
        assert!(
            (0.85..=1.0).contains(&share) && (within_budget < 70.0 || share > 0.9),
            "{share} of {within_budget}"
        );
    }
}
