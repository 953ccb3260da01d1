//! Judges each part of a new broker, by a diagnosis beside its peers and by its own figures.

use strum::IntoEnumIterator;

use super::estimates::LEAST_WINDOW;
use crate::model::{
    Acceptance, BrokerFigures, BrokerId, BrokerPart, Cause, Check, CheckOutcome, Finding, Fitness,
    Ground, LoadLimit, LoadTrial, MIB, MibPerSec, Millis, Verdict,
};

/// A figure is a fault if it is this many times worse than the others'.
const WORSE: f64 = 2.0;
/// An append must also take this much longer, which a fresh JVM does not explain.
const SLOWER_APPEND: Millis = Millis(4.0);
/// And a flush this much, which other writes to the same disk seldom explain in the best of a few.
const SLOWER_FLUSH: Millis = Millis(100.0);
/// And a MiB over the network this much, which short bursts can tell.
const SLOWER_MIB: Millis = Millis(5.0);
/// It must carry this share of the others' rate.
const LIKE_CAPACITY: f64 = 0.8;

pub type Judgement = (BrokerPart, Fitness, Ground);

/// One for each part. `diagnosis` is `None` without a peer.
pub fn judge(tested: &Acceptance, diagnosis: Option<&Verdict>) -> Vec<Judgement> {
    // The saved machine is known to be good, and the peers need not be.
    let others = match &tested.reference {
        Some(reference) => std::slice::from_ref(reference),
        None => &tested.peers,
    };
    let own = &tested.own;
    let mut all = match diagnosis {
        Some(verdict) => of_diagnosis(own.broker(), verdict),
        None => [BrokerPart::Replication, BrokerPart::Process, BrokerPart::Network]
            .map(|part| (part, Fitness::Untested, Ground::NoPeer))
            .into(),
    };
    all.extend(slow_appends(own, others));
    all.extend(slow_flush(own, others));
    all.extend([true, false].into_iter().filter_map(|way| slow_network(own, others, way)));
    all.extend(capacity(own, others, tested.max_mib_per_s));
    // A slow disk or a slow way from this host holds up replication too.
    let is_sound = all.iter().all(|judgement| judgement.1 != Fitness::NotFit);
    all.extend(slow_link(tested, is_sound));
    all.push(settings(own, others));
    if !tested.unused_log_dirs.is_empty() {
        all.push((BrokerPart::Disk, Fitness::Untested, Ground::UnusedLogDirs));
    }
    let worst = |part| {
        let own = all.iter().rev().filter(|judgement| judgement.0 == part);
        own.max_by_key(|judgement| judgement.1).cloned().unwrap_or((
            part,
            Fitness::Fit,
            Ground::Clear,
        ))
    };
    BrokerPart::iter().map(worst).collect()
}

/// Whether a second diagnosis could decide what this one leaves open.
pub fn is_open(broker: BrokerId, verdict: &Verdict) -> bool {
    of_diagnosis(broker, verdict).iter().map(|judgement| judgement.1).max()
        == Some(Fitness::Untested)
}

fn part_of_cause(cause: &Cause) -> BrokerPart {
    match cause {
        _ if *cause == Cause::STORAGE => BrokerPart::Disk,
        _ if *cause == Cause::REPLICATION => BrokerPart::Replication,
        _ if *cause == Cause::CONFIG => BrokerPart::Settings,
        _ if cause.may_be_on_path() => BrokerPart::Network,
        _ => BrokerPart::Process,
    }
}

/// Its part, and whether that is untested without it. `None` for what says nothing of a new broker.
fn part_of_check(check: Check) -> Option<(BrokerPart, bool)> {
    use Check::*;
    Some(match check {
        Latency | LossFromBroker | LossToBroker | Bandwidth => (BrokerPart::Network, true),
        Unreachable | Address | Mtu | NetworkDelay | BandwidthToBroker | Connections
        | ConnectionSetup | WindowScaling => (BrokerPart::Network, false),
        SlowWrites => (BrokerPart::Disk, true),
        FailedDisk | WriteStalls | Storage => (BrokerPart::Disk, false),
        Replication => (BrokerPart::Replication, true),
        OutOfSync | SlowAcks => (BrokerPart::Replication, false),
        Pauses => (BrokerPart::Process, true),
        Certificate | FetchErrors | ShortPauses | Overload | SlowFetches | Stalls => {
            (BrokerPart::Process, false)
        }
        FullDisk
        | Throttled
        | SlowPartition
        | SlowPath
        | ClientLatency
        | LatencyAmongInstances
        | LatencyAmongProducers => return None,
    })
}

fn of_diagnosis(broker: BrokerId, verdict: &Verdict) -> Vec<Judgement> {
    let is_about = |finding: &&Finding| match finding.link {
        Some(link) => [link.leader, link.follower].contains(&broker),
        None => finding.broker == Some(broker) && finding.partition.is_none(),
    };
    let found = verdict.findings.iter().filter(is_about).map(|finding| {
        let is_fault = finding.cause.is_fault() || finding.cause == Cause::CONFIG;
        let fitness = if is_fault { Fitness::NotFit } else { Fitness::Untested };
        (part_of_cause(&finding.cause), fitness, Ground::Diagnosis(finding.message.clone()))
    });
    let open = Check::all().filter_map(|check| {
        let (part, is_needed) = part_of_check(check)?;
        let saved =
            verdict.checks.iter().find(|it| it.broker == broker && it.known() == Some(check));
        let is_open = match saved.map_or(CheckOutcome::Untested, |saved| saved.outcome) {
            CheckOutcome::Clear => false,
            // One fault shows in several checks, and its finding names the part.
            CheckOutcome::Doubtful | CheckOutcome::Proven => true,
            CheckOutcome::Untested => is_needed,
        };
        let detail = saved.map_or(&verdict.summary, |saved| &saved.detail);
        is_open.then(|| (part, Fitness::Untested, Ground::Diagnosis(detail.clone())))
    });
    found.chain(open).collect()
}

fn slow_appends(own: &BrokerFigures, others: &[BrokerFigures]) -> Option<Judgement> {
    let others = others.iter().filter_map(|other| other.append_ms).reduce(Millis::max)?;
    // A pause or a lossy link slows writes too, but holds no lock.
    let is_in_appends =
        own.capacity.trials.iter().any(|trial| trial.waits.append_share > Some(0.25));
    let own = own.append_ms.filter(|&own| own >= (others * WORSE).max(others + SLOWER_APPEND))?;
    is_in_appends.then_some((
        BrokerPart::Disk,
        Fitness::NotFit,
        Ground::SlowAppends { own, others },
    ))
}

fn slow_flush(own: &BrokerFigures, others: &[BrokerFigures]) -> Option<Judgement> {
    let untested = Some((BrokerPart::Disk, Fitness::Untested, Ground::NoFlush));
    let Some(own) = own.capacity.flush else { return untested };
    // A known good machine may have flushed another amount.
    let as_many = |other: &BrokerFigures| {
        other.capacity.flush.map(|it| it.ms * (own.bytes as f64 / it.bytes as f64).max(1.0))
    };
    let Some(others) = others.iter().filter_map(as_many).reduce(Millis::max) else {
        return untested;
    };
    let is_slow = own.ms >= (others * WORSE).max(others + SLOWER_FLUSH);
    is_slow.then_some((BrokerPart::Disk, Fitness::NotFit, Ground::SlowFlush { own, others }))
}

fn slow_network(
    tested: &BrokerFigures,
    others: &[BrokerFigures],
    is_inbound: bool,
) -> Option<Judgement> {
    let rate = |of: &BrokerFigures| match is_inbound {
        true => of.network.to_broker_mib_per_s,
        false => of.network.from_broker_mib_per_s,
    };
    let (own, others) = (rate(tested)?, others.iter().filter_map(rate).reduce(MibPerSec::min)?);
    let round_trip = tested.rtt_ms?.seconds();
    let distance_allows =
        MibPerSec(f64::from(tested.network.connections) * LEAST_WINDOW / MIB / round_trip.0);
    let is_slow = own * WORSE <= others.min(distance_allows)
        && own.time_for(1 << 20) >= others.time_for(1 << 20) + SLOWER_MIB;
    is_slow.then_some((
        BrokerPart::Network,
        Fitness::NotFit,
        Ground::SlowNetwork { is_inbound, own, others },
    ))
}

pub fn is_slow(link: &LoadTrial) -> bool {
    link.mib_per_s * WORSE <= link.target_mib_per_s
}

fn slow_link(tested: &Acceptance, is_sound: bool) -> Option<Judgement> {
    let new = tested.own.broker();
    let (own, of_peers): (Vec<_>, Vec<_>) =
        tested.links.iter().partition(|it| [it.link.leader, it.link.follower].contains(&new));
    let Some(slow) = own.iter().find(|it| is_slow(&it.trial)) else {
        let is_whole = own.len() == 2 * tested.peers.len();
        return (!is_whole).then_some((
            BrokerPart::Replication,
            Fitness::Untested,
            Ground::UntestedLinks,
        ));
    };
    let between_peers = of_peers.first().map(|it| it.trial.mib_per_s);
    let is_proven = is_sound
        && !slow.trial.client_busy
        && slow.trial.waits.follower_share >= Some(0.5)
        && between_peers >= Some(slow.trial.mib_per_s * WORSE);
    let ground = Ground::SlowLink { link: slow.link, own: slow.trial.mib_per_s, between_peers };
    Some((
        BrokerPart::Replication,
        if is_proven { Fitness::NotFit } else { Fitness::Untested },
        ground,
    ))
}

/// A known good machine may have been tested under a higher `cap`.
fn capacity(own: &BrokerFigures, others: &[BrokerFigures], cap: MibPerSec) -> Vec<Judgement> {
    let found = &own.capacity;
    if found.limit == LoadLimit::MaxRate {
        return Vec::new();
    }
    let least = others.iter().filter_map(|it| it.capacity.mib_per_s).reduce(MibPerSec::min);
    match least.filter(|_| !found.limit.is_of_test()) {
        None => vec![(BrokerPart::Capacity, Fitness::Untested, Ground::NoCapacity)],
        Some(others) if found.mib_per_s >= Some(others.min(cap) * LIKE_CAPACITY) => Vec::new(),
        Some(others) => {
            let part = match found.limit {
                LoadLimit::Disk => Some(BrokerPart::Disk),
                LoadLimit::NetworkIn | LoadLimit::NetworkOut => Some(BrokerPart::Network),
                _ => None,
            };
            let parts = part.into_iter().chain([BrokerPart::Capacity]);
            parts.map(|part| (part, Fitness::NotFit, Ground::LowCapacity { others })).collect()
        }
    }
}

fn settings(own: &BrokerFigures, others: &[BrokerFigures]) -> Judgement {
    let told = Vec::from_iter(others.iter().filter(|other| !other.settings.is_empty()));
    if own.settings.is_empty() || told.is_empty() {
        return (BrokerPart::Settings, Fitness::Untested, Ground::HiddenSettings);
    }
    let differing = own.settings.iter().filter_map(|(key, value)| {
        let theirs = told[0].settings.get(key).filter(|&theirs| theirs != value)?;
        let is_usual = told.iter().all(|other| other.settings.get(key) == Some(theirs));
        is_usual.then(|| [key, value, theirs].map(String::clone))
    });
    let differing = Vec::from_iter(differing);
    let ground =
        if differing.is_empty() { Ground::Clear } else { Ground::OtherSettings(differing) };
    (BrokerPart::Settings, Fitness::Fit, ground)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{load_capacity, load_trial};
    use crate::model::{Flush, LinkTrial, LoadCapacity, NetworkRates, ReplicationLink, SavedCheck};

    fn figures(id: i32) -> BrokerFigures {
        let rate = Some(MibPerSec(1000.0));
        let trials = vec![load_trial(20.0, 20.0, [5.0, 9.0])];
        BrokerFigures {
            append_ms: Some(Millis(0.4)),
            rtt_ms: Some(Millis(0.1)),
            network: NetworkRates {
                to_broker_mib_per_s: rate,
                from_broker_mib_per_s: rate,
                connections: 8,
            },
            capacity: LoadCapacity {
                mib_per_s: Some(MibPerSec(20.0)),
                limit: LoadLimit::MaxRate,
                flush: Some(Flush { bytes: 8 << 20, ms: Millis(30.0) }),
                ..load_capacity(id, trials)
            },
            settings: [("num.io.threads".into(), "8".into())].into(),
        }
    }

    const SOUND_LINKS: [(i32, i32, f64); 4] =
        [(4, 1, 20.0), (1, 4, 20.0), (4, 2, 20.0), (2, 4, 20.0)];

    fn parts(change: impl FnOnce(&mut BrokerFigures, &mut Verdict)) -> Vec<(BrokerPart, Fitness)> {
        with_links(&SOUND_LINKS, change)
    }

    /// The parts that are not simply fit. Each link has its leader, its follower and its rate.
    fn with_links(
        links: &[(i32, i32, f64)],
        change: impl FnOnce(&mut BrokerFigures, &mut Verdict),
    ) -> Vec<(BrokerPart, Fitness)> {
        let link = |&(leader, follower, rate): &(i32, i32, f64)| {
            let mut trial = load_trial(20.0, rate, [5.0, 9.0]);
            trial.waits.follower_share = Some(0.9);
            LinkTrial {
                link: ReplicationLink { leader: BrokerId(leader), follower: BrokerId(follower) },
                trial,
            }
        };
        let clear = |check: Check| SavedCheck {
            broker: BrokerId(4),
            check: check.to_string(),
            outcome: CheckOutcome::Clear,
            explained_by: None,
            detail: String::new(),
        };
        let mut verdict =
            Verdict { checks: Check::all().map(clear).collect(), ..Verdict::default() };
        let mut own = figures(4);
        change(&mut own, &mut verdict);
        let tested = Acceptance {
            fitness: Fitness::Untested,
            parts: Vec::new(),
            max_mib_per_s: MibPerSec(20.0),
            own,
            peers: vec![figures(1), figures(2)],
            links: links.iter().map(link).collect(),
            reference: None,
            unused_log_dirs: Vec::new(),
        };
        let judged = judge(&tested, Some(&verdict)).into_iter().filter(|it| it.2 != Ground::Clear);
        judged.map(|(part, fitness, _)| (part, fitness)).collect()
    }

    #[test]
    fn a_part_fails_on_its_own_evidence_and_passes_only_if_it_was_tested() {
        use {BrokerPart::*, Fitness::*};
        assert_eq!(parts(|_, _| {}), []);
        for (links, fitness) in [
            (&[(4, 1, 3.0), (2, 1, 20.0)][..], NotFit),
            (&[(4, 1, 3.0), (2, 1, 3.0)], Untested),
            (&SOUND_LINKS[..3], Untested),
        ] {
            assert_eq!(with_links(links, |_, _| {}), [(Replication, fitness)], "{links:?}");
        }
        let slow_link =
            |own: &mut BrokerFigures| own.network.to_broker_mib_per_s = Some(MibPerSec(110.0));
        assert_eq!(parts(|own, _| slow_link(own)), [(Network, NotFit)]);
        let far = |own: &mut BrokerFigures, _: &mut Verdict| {
            slow_link(own);
            own.rtt_ms = Some(Millis(2.4));
        };
        assert_eq!(parts(far), []);
        let slow_disk = |own: &mut BrokerFigures, _: &mut Verdict| {
            own.append_ms = Some(Millis(50.0));
            own.capacity.trials[0].target_mib_per_s = MibPerSec(5.0);
            own.capacity.trials[0].waits.append_share = Some(0.9);
            (own.capacity.mib_per_s, own.capacity.limit) = (Some(MibPerSec(4.0)), LoadLimit::Disk);
        };
        assert_eq!(parts(slow_disk), [(Disk, NotFit), (Capacity, NotFit)]);
        let flushes = |ms: Option<f64>| {
            parts(|own, _| {
                own.capacity.flush = ms.map(|ms| Flush { bytes: 8 << 20, ms: Millis(ms) })
            })
        };
        assert_eq!(
            [Some(90.0), Some(200.0), None].map(flushes),
            [vec![], vec![(Disk, NotFit)], vec![(Disk, Untested)]]
        );
        let mut unflushed = figures(1);
        unflushed.capacity.flush = None;
        assert_eq!(slow_flush(&figures(4), &[unflushed]), Some((Disk, Untested, Ground::NoFlush)));
        assert_eq!(parts(|own, _| own.capacity.limit = LoadLimit::Quota), [(Capacity, Untested)]);
        assert_eq!(
            parts(|_, it| it.checks.retain(|it| it.check != "replication")),
            [(Replication, Untested)]
        );
        assert_eq!(parts(|own, _| own.settings.clear()), [(Settings, Untested)]);
        assert_eq!(
            parts(|own, _| own.settings.values_mut().for_each(|it| *it = "2".into())),
            [(Settings, Fit)]
        );
    }
}
