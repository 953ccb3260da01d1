//! What librdkafka's callbacks report about each broker, kept until that broker's lane collects it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaRespErr;

use crate::kafka::config::TokenSource;
use crate::model::{BrokerId, Latency, lock};

/// An answer this small names no topic, which is how a broker throttles.
const WITHOUT_TOPICS: usize = 32;

/// One answered Fetch request.
#[derive(Debug, Clone, Copy)]
pub struct Answer {
    pub sent: Instant,
    pub time: Duration,
    /// With the size prefix.
    pub bytes: usize,
    pub request_bytes: usize,
    pub version: i16,
    /// It follows a throttled answer, so the connection was muted.
    pub muted: bool,
}

impl Answer {
    pub fn is_throttle(&self) -> bool {
        self.bytes <= WITHOUT_TOPICS
    }
}

/// What has happened on one broker since its lane last looked.
#[derive(Debug, Default)]
pub struct News {
    pub answers: Vec<Answer>,
    pub connections: Vec<Duration>,
    /// The throttle times that the broker stated.
    pub throttles: Vec<Duration>,
    /// Since when a quota has the connection muted.
    pub muted_since: Option<Instant>,
}

#[derive(Debug, Default)]
struct Line {
    listening: bool,
    /// The size of the fetch in flight, if it was sent for the present turn.
    in_flight: Option<usize>,
    /// Whether any fetch is unanswered.
    awaits: bool,
    is_up: bool,
    connecting_since: Option<Instant>,
    news: News,
}

#[derive(Debug, Default)]
pub struct Interceptor {
    lines: Mutex<HashMap<BrokerId, Line>>,
    /// The latest error that says why no broker will have us.
    refusal: Mutex<Option<String>>,
    pub produced: Mutex<BTreeMap<BrokerId, Latency>>,
    /// Why the first record that was lost was lost.
    pub undelivered: Mutex<Option<RDKafkaRespErr>>,
    pub tokens: Option<Arc<TokenSource>>,
}

impl Interceptor {
    pub fn new(tokens: Option<Arc<TokenSource>>) -> Self {
        Self { tokens, ..Self::default() }
    }

    fn line<T>(&self, broker: BrokerId, act: impl FnOnce(&mut Line) -> T) -> T {
        act(lock(&self.lines).entry(broker).or_default())
    }

    /// Starts or ends a turn. A fetch still in flight from the turn before is left out.
    pub fn listen(&self, broker: BrokerId, listening: bool) {
        self.line(broker, |line| {
            (line.listening, line.in_flight) = (listening, None);
            line.news.answers.clear();
        });
    }

    pub fn collect(&self, broker: BrokerId) -> News {
        self.line(broker, |line| {
            let rest = News { muted_since: line.news.muted_since, ..News::default() };
            std::mem::replace(&mut line.news, rest)
        })
    }

    pub fn fetch_sent(&self, broker: BrokerId, bytes: usize) {
        self.line(broker, |line| {
            (line.in_flight, line.awaits) = (line.listening.then_some(bytes), true)
        });
    }

    pub fn fetch_answered(&self, broker: BrokerId, version: i16, bytes: usize, time: Duration) {
        let now = Instant::now();
        self.line(broker, |line| {
            line.awaits = false;
            let muted = line.news.muted_since.is_some();
            line.news.muted_since = (bytes <= WITHOUT_TOPICS).then_some(now);
            if let Some(request_bytes) = line.in_flight.take() {
                let sent = now.checked_sub(time).unwrap_or(now);
                line.news.answers.push(Answer { sent, time, bytes, request_bytes, version, muted });
            }
        });
    }

    pub fn state_changed(&self, broker: BrokerId, state: &[u8]) {
        self.line(broker, |line| line.is_up = state == b"UP");
        self.line(broker, |line| match state {
            b"CONNECT" => line.connecting_since = Some(Instant::now()),
            b"UP" => {
                line.news.connections.extend(line.connecting_since.take().map(|at| at.elapsed()))
            }
            b"DOWN" => (line.news.muted_since, line.awaits) = (None, false),
            _ => {}
        });
    }

    /// Whether the broker is connected and has answered all that it was asked.
    pub fn is_idle(&self, broker: BrokerId) -> bool {
        self.line(broker, |line| line.is_up && !line.awaits)
    }

    pub fn throttled(&self, broker: BrokerId, time: Duration) {
        if !time.is_zero() {
            self.line(broker, |line| line.news.throttles.push(time));
        }
    }

    pub fn refused(&self, why: String) {
        *lock(&self.refusal) = Some(why);
    }

    pub fn refusal(&self) -> Option<String> {
        lock(&self.refusal).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BROKER: BrokerId = BrokerId(1);

    fn fetch(interceptor: &Interceptor, bytes: usize) {
        interceptor.fetch_sent(BROKER, 90);
        interceptor.fetch_answered(BROKER, 16, bytes, Duration::from_millis(1));
    }

    #[test]
    fn a_fetch_from_the_turn_before_is_not_credited_to_this_one() {
        let interceptor = Interceptor::default();
        interceptor.listen(BROKER, true);
        interceptor.fetch_sent(BROKER, 90);
        interceptor.listen(BROKER, false);
        interceptor.listen(BROKER, true);
        interceptor.fetch_answered(BROKER, 16, 5000, Duration::from_millis(1));
        fetch(&interceptor, 7000);
        assert_eq!(
            interceptor.collect(BROKER).answers.iter().map(|a| a.bytes).collect::<Vec<_>>(),
            [7000]
        );
    }

    #[test]
    fn the_answer_after_a_throttle_is_marked_even_across_turns() {
        let interceptor = Interceptor::default();
        fetch(&interceptor, 21);
        interceptor.listen(BROKER, true);
        fetch(&interceptor, 5000);
        fetch(&interceptor, 5000);
        let muted: Vec<_> = interceptor.collect(BROKER).answers.iter().map(|a| a.muted).collect();
        assert_eq!(muted, [true, false]);
    }
}
