//! Holds what librdkafka's callbacks report: request times, connections, throttling and errors.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::types::RDKafkaRespErr;

use crate::kafka::config::{LoginFailures, Settings, TokenSource};
use crate::kafka::protocol::TcpInfo;
use crate::model::{BrokerId, Latency, TcpFigures, lock};
use crate::system::clock::{self, Instant};
use crate::system::limits::Exhausted;

/// A Fetch response this small names no topic. Kafka throttles so, but the size alone proves no quota.
const MAX_BYTES_WITHOUT_TOPIC: usize = 32;
/// A broker counts as throttling for this long after the time that it stated.
const THROTTLE_SLACK: Duration = Duration::from_secs(1);
/// A shorter stop of our thread is an ordinary wait for a core.
const MIN_STOP: Duration = Duration::from_millis(10);

/// The size and timing of one completed Fetch request.
#[derive(Debug, Clone, Copy)]
pub struct FetchResponse {
    pub sent: Instant,
    pub time: Duration,
    /// With the size prefix.
    pub bytes: usize,
    pub request_bytes: usize,
    pub version: i16,
    /// It follows a response without a topic. If that was throttled, this one's time includes the
    /// broker's muting of the connection.
    pub follows_no_topic: bool,
    /// Whether this process stood still meanwhile. The time is then of no use.
    pub spans_pause: bool,
    pub tcp: Option<TcpFigures>,
}

impl FetchResponse {
    pub fn has_no_topic(&self) -> bool {
        self.bytes <= MAX_BYTES_WITHOUT_TOPIC
    }
}

/// What has happened on one broker since its lane last took the events.
#[derive(Debug, Default)]
pub struct BrokerEvents {
    pub responses: Vec<FetchResponse>,
    /// How long each new connection took to set up.
    pub connections: Vec<Duration>,
    /// The throttle times that the broker stated.
    pub throttles: Vec<Duration>,
    /// The latest of those, if it has not long passed.
    pub current_throttle: Option<Duration>,
    /// When the latest response came, if it had no topic.
    pub no_topic_since: Option<Instant>,
}

#[derive(Debug, Default)]
struct BrokerState {
    recording: bool,
    /// The request size of the fetch in flight, if it was sent during the current lease.
    in_flight: Option<usize>,
    /// Whether any fetch is in flight, from this lease or an earlier one.
    awaits_response: bool,
    /// When that fetch, or a producer's request, was sent.
    sent: clock::Mark,
    /// When that mark was taken, for a fetch.
    marked_at: Option<Instant>,
    /// That fetch's socket, which librdkafka does not tell with the response, and the kernel's counts then.
    tcp: Option<(RawFd, TcpInfo)>,
    /// The latest throttle time, and when it was stated.
    last_throttle: Option<(Duration, Instant)>,
    is_up: bool,
    connecting_since: Option<Instant>,
    events: BrokerEvents,
}

#[derive(Debug, Default)]
pub struct Interceptor {
    brokers: Mutex<HashMap<BrokerId, BrokerState>>,
    /// The latest failure of authentication or of a TLS handshake since a connection succeeded.
    login_error: Mutex<Option<String>>,
    exhausted: Mutex<Option<Exhausted>>,
    produce_times: Mutex<BTreeMap<BrokerId, Latency>>,
    /// The error of the first record that could not be delivered.
    delivery_error: Mutex<Option<RDKafkaRespErr>>,
    tokens: Option<Arc<TokenSource>>,
    login_failures: LoginFailures,
}

impl Interceptor {
    pub fn new(settings: &Settings) -> Self {
        Self {
            tokens: settings.tokens(),
            login_failures: settings.login_failures.clone(),
            ..Self::default()
        }
    }

    fn with_broker<T>(&self, broker: BrokerId, act: impl FnOnce(&mut BrokerState) -> T) -> T {
        act(lock(&self.brokers).entry(broker).or_default())
    }

    /// Marks the start or end of a lease. A fetch still in flight from an earlier lease is left
    /// out.
    pub fn set_recording(&self, broker: BrokerId, recording: bool) {
        self.with_broker(broker, |state| {
            state.recording = recording;
            state.in_flight = None;
            state.events.responses.clear();
        });
    }

    pub fn take_events(&self, broker: BrokerId) -> BrokerEvents {
        self.with_broker(broker, |state| {
            let rest = BrokerEvents {
                no_topic_since: state.events.no_topic_since,
                ..BrokerEvents::default()
            };
            let is_current =
                |(time, at): &(Duration, Instant)| at.elapsed() < *time + THROTTLE_SLACK;
            let current_throttle = state.last_throttle.filter(is_current).map(|(time, _)| time);
            BrokerEvents { current_throttle, ..std::mem::replace(&mut state.events, rest) }
        })
    }

    pub fn fetch_sent(&self, broker: BrokerId, bytes: usize, socket: RawFd) {
        let tcp = TcpInfo::of(&socket).map(|counts| (socket, counts));
        self.with_broker(broker, |state| {
            state.in_flight = state.recording.then_some(bytes);
            state.awaits_response = true;
            state.tcp = tcp;
            state.sent = clock::Mark::now();
            state.marked_at = Some(Instant::now());
        });
    }

    pub fn fetch_completed(&self, broker: BrokerId, version: i16, bytes: usize, time: Duration) {
        let now = Instant::now();
        self.with_broker(broker, |state| {
            state.awaits_response = false;
            let follows_no_topic = state.events.no_topic_since.is_some();
            state.events.no_topic_since = (bytes <= MAX_BYTES_WITHOUT_TOPIC).then_some(now);
            if let Some(request_bytes) = state.in_flight.take() {
                // librdkafka's own clock runs on during a pause.
                let mark = clock::Mark::now();
                let time = time.saturating_sub(mark.paused_since(state.sent));
                let sent = now - time;
                // It starts that clock just before it calls us, and this thread may have been stopped between the two.
                let stood_before_mark = state.marked_at.is_some_and(|at| at - sent > MIN_STOP);
                state.events.responses.push(FetchResponse {
                    sent,
                    time,
                    bytes,
                    request_bytes,
                    version,
                    follows_no_topic,
                    spans_pause: stood_before_mark || mark.spoils(state.sent, time),
                    tcp: state
                        .tcp
                        .and_then(|(socket, before)| TcpInfo::of(&socket)?.of_fetch_since(before)),
                });
            }
        });
    }

    pub fn state_changed(&self, broker: BrokerId, state_name: &[u8]) {
        self.with_broker(broker, |state| state.is_up = state_name == b"UP");
        if state_name == b"UP" {
            *lock(&self.login_error) = None;
        }
        self.with_broker(broker, |state| match state_name {
            b"CONNECT" => state.connecting_since = Some(Instant::now()),
            b"UP" => state
                .events
                .connections
                .extend(state.connecting_since.take().map(|at| at.elapsed())),
            b"DOWN" => {
                state.events.no_topic_since = None;
                state.awaits_response = false;
            }
            _ => {}
        });
    }

    /// Whether the broker is connected and has no fetch in flight.
    pub fn is_idle(&self, broker: BrokerId) -> bool {
        self.with_broker(broker, |state| state.is_up && !state.awaits_response)
    }

    pub fn throttled(&self, broker: BrokerId, time: Duration) {
        if !time.is_zero() {
            self.with_broker(broker, |state| {
                state.events.throttles.push(time);
                state.last_throttle = Some((time, Instant::now()));
            });
        }
    }

    pub fn produce_sent(&self, broker: BrokerId) {
        self.with_broker(broker, |state| state.sent = clock::Mark::now());
    }

    /// A request during which this process stood still is left out.
    pub fn produce_completed(&self, broker: BrokerId, time: Duration) {
        let sent = self.with_broker(broker, |state| state.sent);
        if !clock::Mark::now().spoils(sent, time) {
            lock(&self.produce_times).entry(broker).or_default().record(time);
        }
    }

    pub fn produce_times(&self) -> BTreeMap<BrokerId, Latency> {
        lock(&self.produce_times).clone()
    }

    pub fn delivery_failed(&self, code: RDKafkaRespErr) {
        lock(&self.delivery_error).get_or_insert(code);
    }

    pub fn delivery_error(&self) -> Option<RDKafkaRespErr> {
        *lock(&self.delivery_error)
    }

    pub fn login_failures(&self) -> &LoginFailures {
        &self.login_failures
    }

    pub fn login_failed(&self, why: String) {
        *lock(&self.login_error) = Some(why);
    }

    pub fn ran_out(&self, exhausted: Exhausted) {
        *lock(&self.exhausted) = Some(exhausted);
    }

    /// What librdkafka has run out of on this host, if anything.
    pub fn exhausted(&self) -> Option<Exhausted> {
        *lock(&self.exhausted)
    }

    pub fn login_error(&self) -> Option<String> {
        let without_token = self.tokens.as_ref().and_then(|tokens| tokens.current()?.err());
        without_token.map(|why| why.to_string()).or(lock(&self.login_error).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BROKER: BrokerId = BrokerId(1);

    fn fetch(interceptor: &Interceptor, bytes: usize) {
        interceptor.fetch_sent(BROKER, 90, -1);
        interceptor.fetch_completed(BROKER, 16, bytes, Duration::from_millis(1));
    }

    #[test]
    fn a_fetch_from_the_previous_lease_is_not_credited_to_this_one() {
        let interceptor = Interceptor::default();
        interceptor.set_recording(BROKER, true);
        interceptor.fetch_sent(BROKER, 90, -1);
        interceptor.set_recording(BROKER, false);
        interceptor.set_recording(BROKER, true);
        interceptor.fetch_completed(BROKER, 16, 5000, Duration::from_millis(1));
        fetch(&interceptor, 7000);
        assert_eq!(
            interceptor.take_events(BROKER).responses.iter().map(|r| r.bytes).collect::<Vec<_>>(),
            [7000]
        );
    }

    #[test]
    fn a_time_that_began_long_before_we_were_told_of_the_request_is_of_no_use() {
        let interceptor = Interceptor::default();
        interceptor.set_recording(BROKER, true);
        interceptor.fetch_sent(BROKER, 90, -1);
        interceptor.fetch_completed(BROKER, 16, 5000, Duration::from_secs(60));
        assert!(interceptor.take_events(BROKER).responses[0].spans_pause);
    }

    #[test]
    fn the_response_after_a_throttle_is_marked_even_across_leases() {
        let interceptor = Interceptor::default();
        fetch(&interceptor, 21);
        interceptor.set_recording(BROKER, true);
        fetch(&interceptor, 5000);
        fetch(&interceptor, 5000);
        let muted: Vec<_> =
            interceptor.take_events(BROKER).responses.iter().map(|r| r.follows_no_topic).collect();
        assert_eq!(muted, [true, false]);
    }
}
