//! How an experiment divides what it may cost among its probes.

use std::time::Duration;

use super::Experiment;
use crate::model::{Millis, Round};

const MAX_READ_BYTES: u64 = 1 << 20;
/// The share of the byte cap that fresh connections may read. The rounds get the rest.
const FLOW_SHARE: f64 = 0.2;
/// The share of the connections that are fresh flows. The rest is kept for looking into late pings.
const FLOW_CONNECT_SHARE: f64 = 0.75;
const MAX_FLOWS_PER_SECOND: u32 = 100;
/// However long the run, its result holds about this many flows, within these limits for a broker.
const MAX_FLOWS: u32 = 6000;
const MAX_FLOWS_PER_BROKER: [u32; 2] = [60, 600];
/// A second's pings, their controls, and rounds of six requests on average.
const STEADY_REQUESTS: u32 = 40 + 40 + 25 * 6;
/// Log ends and their survey, and the requests for the logs' locks with their pings.
const WRITE_PATH_REQUESTS: u32 = 100 + 2 + 40 + 40;
/// With `--write-topic`: the writes, and the fetches that wait for them.
const WRITE_REQUESTS: u32 = 10 + 5;
/// The light probes' pings and transfers.
const LIGHT_REQUESTS: u32 = 4 + 4;
/// For versions and a login, four pings, and three times a read, an upload and a ping.
const REQUESTS_PER_CONNECTION: u32 = 6 + 4 + 3 * 3;

impl Experiment {
    /// The size to which large reads grow: eight rounds a second fit under the cap. A screening reads less, to
    /// reach more brokers.
    pub fn read_bytes(&self) -> u32 {
        self.read_bytes_at(self.max_rate)
    }

    /// The same where no more than `rate` is left of the cap.
    pub fn read_bytes_at(&self, rate: u64) -> u32 {
        let most = if self.close_look_duration.is_some() { 256 << 10 } else { MAX_READ_BYTES };
        (self.max_rate.min(rate) / 20).clamp(16 << 10, most) as u32
    }

    /// Lengthens it where the round trips to the nearest broker would leave too few rounds.
    pub(super) fn allow_for_distance(&mut self, ping: Duration) {
        /// Over a dozen rounds, each with a warm-up, also where TLS makes them longer.
        const ROUND_TRIPS: f64 = 300.0;
        const LONGEST: Duration = Duration::from_secs(40);
        let replicas: usize = self.targets.iter().map(|target| target.replicas.len()).sum();
        // The replicas of a round overlap.
        let turns = (self.scope.brokers.len() * self.targets.len()) as f64 / replicas.max(1) as f64;
        let needed = Duration::from_secs((ping.as_secs_f64() * ROUND_TRIPS * turns) as u64);
        if self.close_look_duration.is_none() {
            self.duration = self.duration.max(needed.min(LONGEST));
        }
    }

    /// Lengthens it where connections are opened so slowly at first that too few source ports would be tried.
    pub(super) fn allow_for_ramp(&mut self, ping: Duration) {
        /// About 25 flows. It takes 17 to meet one bad link of four, and more to bind its ports again.
        const FOR_FLOWS: Duration = Duration::from_secs(15);
        /// From afar, reads on several connections at once may follow.
        const FOR_PARALLEL_READS: Duration = Duration::from_secs(7);
        let is_far = Millis::from(ping) >= Round::FAR;
        let is_ramping = self.scope.brokers.iter().any(|&id| self.limiter.of(id).is_ramping());
        if is_ramping && self.close_look_duration.is_none() {
            self.duration = self.duration.max(FOR_FLOWS + FOR_PARALLEL_READS * is_far.into());
        }
    }

    /// Whether a first read is followed by a look-up at another random place. Smaller first reads
    /// would reach no disk's cap.
    pub fn makes_second_reads(&self, read_bytes: u32) -> bool {
        !self.in_order && read_bytes >= 256 << 10
    }

    /// The size of a fresh connection's read, and of its upload.
    pub fn flow_bytes(&self) -> u32 {
        (self.max_rate / 80).clamp(16 << 10, 256 << 10) as u32
    }

    /// Bytes per second from each broker, for the rounds.
    pub fn round_rate(&self) -> f64 {
        self.max_rate as f64 - self.flow_read_rate() - self.light_rate()
    }

    /// Bytes per second from each broker, for fresh connections.
    pub fn flow_read_rate(&self) -> f64 {
        self.max_rate as f64 * FLOW_SHARE
    }

    /// Bytes per second each way for the light probes, which the other probes leave to them.
    pub fn light_rate(&self) -> f64 {
        if self.light_probes { (self.max_rate / 20).clamp(1, 512 << 10) as f64 } else { 0.0 }
    }

    /// Bytes of padding per second to each broker.
    pub fn padding_rate(&self) -> u64 {
        self.max_rate.min(super::DEFAULT_RATE) / 4
    }

    /// Requests per second to each broker, which the pace of each probe keeps to.
    pub fn request_rate(&self) -> u32 {
        let writes = if self.writes.is_some() { WRITE_REQUESTS } else { 0 };
        let light = if self.light_probes { LIGHT_REQUESTS } else { 0 };
        STEADY_REQUESTS
            + WRITE_PATH_REQUESTS
            + writes
            + light
            + REQUESTS_PER_CONNECTION * self.connect_rate
    }

    /// The time from one fresh connection to a broker until the next.
    pub fn flow_interval(&self) -> Duration {
        let brokers = self.scope.brokers.len().max(1) as u32;
        let [few, many] = MAX_FLOWS_PER_BROKER;
        Duration::from_secs_f64(1.0 / (FLOW_CONNECT_SHARE * f64::from(self.connect_rate)))
            .max(Duration::from_secs(1) * brokers / MAX_FLOWS_PER_SECOND)
            .max(self.duration / (MAX_FLOWS / brokers).clamp(few, many))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Selection;
    use crate::model::Topology;

    #[test]
    fn a_far_host_gets_more_time_where_it_would_get_too_few_rounds() {
        for (brokers, ping_ms, seconds) in [(3, 25, 10), (3, 100, 30), (6, 50, 30), (12, 100, 40)] {
            let topology = Topology::example(brokers, 12, 3);
            let mut experiment = Experiment::example(&topology, Selection::default(), &[900; 12]);
            experiment.allow_for_distance(Duration::from_millis(ping_ms));
            assert_eq!(experiment.duration.as_secs(), seconds);
        }
    }

    #[test]
    fn a_hidden_limit_on_new_connections_takes_more_time() {
        let topology = Topology::example(3, 12, 3);
        let mut experiment = Experiment::example(&topology, Selection::default(), &[900; 12]);
        experiment.allow_for_ramp(Duration::from_millis(20));
        assert_eq!(experiment.duration.as_secs(), 10);
        experiment.limiter.of(crate::model::BrokerId(2)).ramp_up();
        for (ping_ms, seconds) in [(1, 15), (20, 22)] {
            experiment.allow_for_ramp(Duration::from_millis(ping_ms));
            assert_eq!(experiment.duration.as_secs(), seconds);
        }
    }
}
