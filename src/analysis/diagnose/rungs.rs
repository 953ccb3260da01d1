//! Faults that show in nearly every round: latency, bandwidth and storage.

use std::collections::BTreeMap;

use super::{CHANCE, Fault, Sign};
use crate::analysis::diagnose::contrast::{Contrast, Metric, Rung};
use crate::analysis::racks::{ZONE_DISTANCE_MS, reference};
use crate::analysis::stats::upper_median;
use crate::model::text::{self, figure};
use crate::model::{Broker, BrokerId, Cause, MIB, ProbeResults, Read, quantile};

/// How slow a rung must be for a finding: this many times its peers, and this far above them.
#[derive(Clone, Copy)]
struct Bar {
    ratio: f64,
    floor_ms: f64,
    /// The share of the rounds that must be slow.
    most: f64,
}

const LATENCY: Bar = Bar { ratio: 1.5, floor_ms: 1.0, most: 0.75 };
const BANDWIDTH: Bar = Bar { ratio: 2.0, floor_ms: 0.5, most: 0.75 };
/// Read-ahead and a disk's own bursts spare some first reads.
const STORAGE: Bar = Bar { ratio: 2.5, floor_ms: 10.0, most: 0.55 };
const UNEXPLAINED: Bar = Bar { ratio: 3.0, floor_ms: 5.0, most: 0.75 };
/// From this share of a bar on, a broker is not called healthy.
const DOUBTFUL: f64 = 0.7;
/// How late the quick end of such a broker's heartbeat must be. A fresh JVM's reaches about 1 ms.
const QUICK_END_MS: f64 = 1.4;
/// Up to here, a JVM that has just started or waits for a core looks like latency in its median.
const WARMING_MS: f64 = 5.0;
/// TCP may need this many round trips to send a large answer, so distance slows transfers too.
const ROUND_TRIPS: f64 = 6.0;
/// A smaller answer says nothing about a link.
const LARGE: u64 = 16 << 10;
/// When the quickest broker is slower than one of these, the trouble is not in one broker.
const SLOW_PING_MS: f64 = 10.0;
const SLOW_MIB_PER_S: f64 = 20.0;

pub struct Rungs<'a> {
    probes: &'a ProbeResults,
    brokers: &'a [&'a Broker],
    /// How much further each broker is than its peers, and than the nearest.
    further: BTreeMap<BrokerId, (f64, f64)>,
    /// How far behind the nearest broker each rack's nearest is.
    racks: BTreeMap<&'a str, f64>,
    /// The median size of each broker's large answers.
    bytes: BTreeMap<BrokerId, f64>,
    compares_leaders: bool,
    ping: Rung,
    small_fetch: Rung,
    /// The second read's first byte.
    first_byte: Rung,
    cached: Rung,
    /// The first read, of bytes that no round had read.
    first: Rung,
}

impl<'a> Rungs<'a> {
    pub fn new(probes: &'a ProbeResults, brokers: &'a [&'a Broker]) -> Self {
        let rung = |metric: Metric| Rung::new(&probes.rounds, brokers, metric, true);
        let plain = |metric: Metric| Rung::new(&probes.rounds, brokers, metric, false);
        let further = further(probes, brokers);
        let mut racks = BTreeMap::new();
        for broker in brokers {
            if let Some((rack, &(_, behind))) = broker.rack.as_deref().zip(further.get(&broker.id))
            {
                racks.entry(rack).and_modify(|ms| *ms = behind.min(*ms)).or_insert(behind);
            }
        }
        let bytes = |broker: &&Broker| {
            Some((
                broker.id,
                quantile(
                    probes.probe_sets(broker.id).map(|probe_set| probe_set.cached.bytes as f64),
                    0.5,
                )?,
            ))
        };
        // Replicas roll their segments apart, and leaders hold different data, so sizes differ.
        fn like_the_others(round: &crate::model::Round, read: Read) -> Option<f64> {
            let largest = round.probe_sets.iter().map(|probe_set| probe_set.cached.bytes).max()?;
            (read.bytes >= LARGE && read.bytes * 5 >= largest * 4).then_some(read.total)
        }
        Self {
            probes,
            brokers,
            further,
            racks,
            bytes: brokers.iter().filter_map(bytes).collect(),
            compares_leaders: probes.compares_leaders(),
            ping: plain(|_, probe_set| Some(probe_set.ping)),
            small_fetch: rung(|_, probe_set| Some(probe_set.small_fetch)),
            first_byte: plain(|_, probe_set| Some(probe_set.cached.first_byte)),
            cached: rung(|round, probe_set| like_the_others(round, probe_set.cached)),
            first: rung(|round, probe_set| {
                like_the_others(round, probe_set.first).filter(|_| round.fresh)
            }),
        }
    }

    /// Holds a contrast against a bar. `fault` describes one that clears it.
    fn test(
        &self,
        c: Option<Contrast>,
        bar: Bar,
        what: &str,
        fault: impl Fn(Contrast) -> Fault,
    ) -> Sign {
        let Some(c) = c else { return Sign::None };
        let clears = |share: f64| {
            c.excess >= share * bar.floor_ms && c.ratio() - 1.0 >= share * (bar.ratio - 1.0)
        };
        let persists = c.slow_rounds as f64 >= bar.most * c.rounds as f64;
        if clears(1.0) && persists && c.chance * self.brokers.len() as f64 <= CHANCE {
            let mut fault = fault(c);
            fault.evidence.push(format!("slow in {} of {} rounds", c.slow_rounds, c.rounds));
            Sign::Fault(fault)
        } else if clears(DOUBTFUL) {
            Sign::Doubt(format!("may be slow, but the evidence is thin ({})", c.against(what)))
        } else {
            Sign::None
        }
    }

    fn excess(rung: &Rung, id: BrokerId) -> f64 {
        rung.contrast(id).map_or(0.0, |contrast| contrast.excess)
    }

    fn further(&self, id: BrokerId) -> (f64, f64) {
        self.further.get(&id).copied().unwrap_or_default()
    }

    pub fn latency(&self, id: BrokerId) -> Sign {
        // Fetches must be late too. Their own noise can hide that from one rung, but not from both.
        let late = |rung, ping: &Contrast| Self::excess(rung, id) >= ping.excess / 3.0;
        let everywhere =
            |ping: &Contrast| late(&self.first_byte, ping) || late(&self.small_fetch, ping);
        let always =
            |ping: &Contrast| ping.excess >= WARMING_MS || self.further(id).0 >= QUICK_END_MS;
        let ping = self
            .ping
            .contrast(id)
            .filter(|ping| everywhere(ping) && always(ping) && !self.is_only_far(id));
        self.test(ping, LATENCY, "a trivial request", |ping| Fault {
            cause: Cause::Latency,
            does: format!("answers every request {} ms later than its peers", figure(ping.excess)),
            ratio: Some(ping.ratio()),
            evidence: [
                Some(ping.against("a trivial request")),
                self.small_fetch
                    .contrast(id)
                    .map(|small_fetch| small_fetch.against("a small fetch")),
                self.cached.contrast(id).map(|cached| cached.against("a large read")),
                self.connect(id),
            ]
            .into_iter()
            .flatten()
            .collect(),
        })
    }

    fn connect(&self, id: BrokerId) -> Option<String> {
        let times = |ours: bool| {
            let ping_stats =
                self.probes.ping_stats.iter().filter(|pings| (pings.broker == id) == ours);
            quantile(ping_stats.filter_map(|pings| pings.connect_ms.quantile(0.0)), 0.5).map(figure)
        };
        Some(format!("a TCP connect takes {} ms against {} ms", times(true)?, times(false)?))
    }

    /// The second read, less what the broker's distance and its answers' size explain.
    fn transfer(&self, id: BrokerId) -> Option<Contrast> {
        let mut cached = self.cached_read(id)?;
        cached.excess -= ROUND_TRIPS * self.round_trip_excess(id);
        Some(cached)
    }

    /// The heartbeat also sees behind a proxy, but holds the brokers' own differences; the kernel's
    /// figure is exact.
    fn round_trip_excess(&self, id: BrokerId) -> f64 {
        const OWN_DIFFERENCES_MS: f64 = 0.25;
        let rtts = |ours: bool| {
            self.probes
                .ping_stats
                .iter()
                .filter(move |p| (p.broker == id) == ours)
                .filter_map(|p| p.rtt)
        };
        let by_kernel = rtts(true)
            .next()
            .zip(upper_median(rtts(false)))
            .map_or(0.0, |(ours, theirs)| ours - theirs);
        by_kernel.max(self.further(id).0 - OWN_DIFFERENCES_MS).max(0.0)
    }

    /// The second read as it was measured.
    pub fn cached_read(&self, id: BrokerId) -> Option<Contrast> {
        self.cached.contrast(id).map(|cached| self.like_for_like(id, cached))
    }

    /// Between leaders, larger answers may take longer in proportion.
    fn like_for_like(&self, id: BrokerId, mut contrast: Contrast) -> Contrast {
        let peers = self.brokers.iter().filter(|peer| peer.id != id);
        let theirs = quantile(peers.filter_map(|peer| self.bytes(peer.id)), 0.5);
        if let (true, Some(ours), Some(theirs)) = (self.compares_leaders, self.bytes(id), theirs) {
            contrast.excess = contrast.own - contrast.expected() * (ours / theirs).max(1.0);
        }
        contrast
    }

    fn bytes(&self, id: BrokerId) -> Option<f64> {
        self.bytes.get(&id).copied()
    }

    fn mib_per_s(&self, id: BrokerId, ms: f64) -> f64 {
        self.bytes(id).unwrap_or(0.0) / MIB / (ms / 1000.0)
    }

    pub fn bandwidth(&self, id: BrokerId) -> Sign {
        let on_time = |cached: &Contrast| Self::excess(&self.first_byte, id) <= cached.excess / 2.0;
        let Some(cached) = self.cached_read(id) else { return Sign::None };
        self.test(self.transfer(id).filter(on_time), BANDWIDTH, "a cached read", |_| Fault {
            cause: Cause::Bandwidth,
            does: format!(
                "sends {} times slower than its peers ({} against {} MiB/s)",
                figure(cached.ratio()),
                figure(self.mib_per_s(id, cached.own)),
                figure(self.mib_per_s(id, cached.expected())),
            ),
            ratio: Some(cached.ratio()),
            evidence: std::iter::once(cached.against("a second read of the same bytes"))
                .chain(self.first_byte.contrast(id).map(|first| first.against("its first byte")))
                .collect(),
        })
    }

    pub fn storage(&self, id: BrokerId) -> Sign {
        let cached = |first: &Contrast| Self::excess(&self.cached, id) <= first.excess / 4.0;
        let first = self.first.contrast(id).map(|first| self.like_for_like(id, first));
        self.test(first.filter(cached), STORAGE, "a first read", |first| Fault {
            cause: Cause::Storage,
            does: format!(
                "reads {} times slower than its peers from its disk or a cold cache, and as fast \
                 the second time",
                figure(first.ratio())
            ),
            ratio: Some(first.ratio()),
            evidence: std::iter::once(first.against("a first read"))
                .chain(self.cached.contrast(id).map(|cached| cached.against("the same read again")))
                .collect(),
        })
    }

    /// Slow fetches that fit no other pattern.
    pub fn unexplained(&self, id: BrokerId) -> Sign {
        let large = self.transfer(id).map(|cached| (cached, "a cached read"));
        let small_fetch = self.small_fetch.contrast(id).filter(|_| !self.is_only_far(id));
        let small_fetch = small_fetch.map(|small_fetch| (small_fetch, "a small fetch"));
        let Some((contrast, what)) = large.or(small_fetch) else { return Sign::None };
        self.test(Some(contrast), UNEXPLAINED, what, |slow| Fault {
            cause: Cause::Unknown,
            does: format!("serves fetches {} times slower than its peers", figure(slow.ratio())),
            ratio: Some(slow.ratio()),
            evidence: std::iter::once(slow.against(what))
                .chain(self.ping.contrast(id).map(|ping| ping.against("a trivial request")))
                .collect(),
        })
    }

    /// Whether the broker is as late as its rack, and that rack one of several that are further
    /// from this host than another. That is how zones look from inside one of them.
    fn is_only_far(&self, id: BrokerId) -> bool {
        let far = LATENCY.floor_ms / 4.0;
        let racks = &self.racks;
        let rack = self.brokers.iter().find(|b| b.id == id).and_then(|b| b.rack.as_deref());
        let Some(&rack_ms) = rack.and_then(|rack| racks.get(rack)) else { return false };
        racks.values().filter(|&&ms| ms >= far).count() >= 2
            && (far..=ZONE_DISTANCE_MS).contains(&rack_ms)
            && self.further(id).1 - rack_ms < LATENCY.floor_ms
    }

    /// A clause for a healthy cluster that spans zones.
    pub fn distance(&self) -> Option<String> {
        let racks = &self.racks;
        let (near, _) = racks.iter().min_by(|a, b| a.1.total_cmp(b.1))?;
        let furthest =
            racks.values().copied().reduce(f64::max).filter(|&ms| ms >= LATENCY.floor_ms)?;
        Some(format!(
            "rack {near} is up to {} ms nearer to this host than the others",
            figure(furthest)
        ))
    }

    /// Slowness that all brokers share.
    pub fn shared(&self) -> Option<String> {
        let reads =
            self.brokers.iter().filter_map(|b| Some((b.id, self.cached.contrast(b.id)?.own)));
        let best_rate = reads.map(|(id, ms)| self.mib_per_s(id, ms)).reduce(f64::max);
        let slow = |quickest: Option<f64>| quickest.filter(|&ms| ms >= SLOW_PING_MS);
        match (slow(self.ping.quickest), slow(self.cached.quickest).and(best_rate)) {
            (Some(ms), _) => {
                Some(format!("every broker takes {} ms or more to answer", figure(ms)))
            }
            (_, Some(rate)) if rate < SLOW_MIB_PER_S => {
                Some(format!("no broker sends more than {} MiB/s", figure(rate)))
            }
            _ => None,
        }
    }

    /// What keeps the cluster from being called healthy, although no broker stands out.
    pub fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.cached.quickest.is_none() {
            doubts.push(
                "the partitions hold too few bytes to test a transfer; choose a larger topic"
                    .into(),
            );
        }
        let slower = self.brokers.iter().map(|broker| broker.id).filter(|&id| {
            let distance = self.further(id).1;
            let sends_slowly = self.cached.contrast(id).is_some_and(|cached| {
                let behind = cached.behind - ROUND_TRIPS * distance;
                behind >= 4.0 * BANDWIDTH.floor_ms
                    && cached.own >= BANDWIDTH.ratio * (cached.own - behind)
            });
            distance >= LATENCY.floor_ms && !self.is_only_far(id)
                || sends_slowly && !self.compares_leaders
        });
        let slower: Vec<_> = slower.collect();
        if !slower.is_empty() {
            doubts.push(format!(
                "{} fell behind the quickest broker but not behind most, which may be shared \
                 trouble or only that broker's nearness; run it again from another host",
                text::named("broker", slower)
            ));
        }
        doubts
    }
}

/// By the quick end of each heartbeat, which only distance moves.
fn further(probes: &ProbeResults, brokers: &[&Broker]) -> BTreeMap<BrokerId, (f64, f64)> {
    let distance = |&broker: &_| {
        let broker: &Broker = broker;
        Some((
            broker,
            probes
                .ping_stats
                .iter()
                .find(|pings| pings.broker == broker.id)?
                .ping_ms
                .quantile(0.1)?,
        ))
    };
    let all: Vec<_> = brokers.iter().filter_map(distance).collect();
    let nearest = all.iter().map(|&(_, ms)| ms).fold(f64::INFINITY, f64::min);
    let place = |&(broker, ms): &(&Broker, f64)| {
        let peers: Vec<_> = all.iter().filter(|(peer, _)| peer.id != broker.id).copied().collect();
        (
            broker.id,
            (reference(broker, &peers).map_or(0.0, |usual| (ms - usual).max(0.0)), ms - nearest),
        )
    };
    all.iter().map(place).collect()
}
