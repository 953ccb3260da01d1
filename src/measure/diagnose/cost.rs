//! How an experiment divides what it may cost among its probes.

use std::time::Duration;

use super::Experiment;
use crate::kafka::clock::Instant;

/// The connections that a broker may get at once: those that last for the whole run.
pub const CONNECT_BURST: u32 = 3;
const MAX_READ_BYTES: u64 = 1 << 20;
/// The share of the byte cap that fresh connections may read. The rounds get the rest.
const FLOW_SHARE: f64 = 0.2;
/// The share of the connections that are fresh flows. The rest is kept for looking into late pings.
const FLOW_CONNECT_SHARE: f64 = 0.75;
const MAX_FLOWS_PER_SECOND: u32 = 100;
/// However long the run, its result holds about this many flows, within these limits for a broker.
const MAX_FLOWS: u32 = 6000;
const MAX_FLOWS_PER_BROKER: [u32; 2] = [60, 600];
/// A second's pings, their controls, and rounds of four requests.
const STEADY_REQUESTS: u32 = 40 + 40 + 25 * 4;
/// Log ends and their survey, and the requests for the logs' locks with their pings.
const WRITE_PATH_REQUESTS: u32 = 100 + 2 + 40 + 40;
/// With `--write-topic`: the writes, and the fetches that wait for them.
const WRITE_REQUESTS: u32 = 10 + 5;
/// The light probes' pings and transfers.
const LIGHT_REQUESTS: u32 = 4 + 4;
/// For versions and a login, three pings, and three times a read, an upload and a ping.
const REQUESTS_PER_CONNECTION: u32 = 6 + 3 + 3 * 3;

impl Experiment {
    /// The size of a large read: eight rounds a second fit under the cap. A screening reads less, to
    /// reach more brokers.
    pub fn read_bytes(&self) -> u32 {
        let most = if self.close_look_duration.is_some() { 256 << 10 } else { MAX_READ_BYTES };
        (self.max_rate / 20).clamp(16 << 10, most) as u32
    }

    /// Whether two rounds may be made at once, at two random places. Smaller reads would reach no
    /// disk's cap even so.
    pub fn pairs_rounds(&self) -> bool {
        !self.in_order && u64::from(self.read_bytes()) == MAX_READ_BYTES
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

/// A token bucket for connections or bytes. It reads no clock.
#[derive(Debug)]
pub struct Allowance {
    per_second: f64,
    capacity: f64,
    /// Negative once more was used than had been asked for.
    tokens: f64,
    at: Instant,
}

impl Allowance {
    pub fn empty(per_second: f64, capacity: f64, now: Instant) -> Self {
        Self { per_second, capacity, tokens: 0.0, at: now }
    }

    pub fn full(per_second: f64, capacity: f64, now: Instant) -> Self {
        Self { tokens: capacity, ..Self::empty(per_second, capacity, now) }
    }

    /// Takes `amount`, or says how long it will be until there is enough. An amount above the
    /// capacity raises that.
    pub fn take(&mut self, amount: f64, now: Instant) -> Result<(), Duration> {
        let gained = (now - self.at).as_secs_f64() * self.per_second;
        self.capacity = self.capacity.max(amount);
        self.tokens = (self.tokens + gained).min(self.capacity);
        self.at = self.at.max(now);
        if self.tokens < amount {
            return Err(Duration::from_secs_f64((amount - self.tokens) / self.per_second));
        }
        self.tokens -= amount;
        Ok(())
    }

    /// Takes `amount` that has been used already; a negative one gives back.
    pub fn charge(&mut self, amount: f64) {
        self.tokens -= amount;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_saves_up_only_its_capacity_and_a_debt_is_waited_off() {
        let start = Instant::now();
        let mut allowance = Allowance::empty(8.0, 3.0, start);
        assert_eq!(allowance.take(1.0, start), Err(Duration::from_millis(125)));
        let later = start + Duration::from_secs(60);
        assert_eq!((0..9).filter(|_| allowance.take(1.0, later).is_ok()).count(), 3);
        allowance.charge(7.0);
        assert_eq!(allowance.take(1.0, later), Err(Duration::from_secs(1)));
    }
}
