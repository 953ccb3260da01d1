//! Decides how many connections one broker gets from us, and how fast. It reads no clock.
//!
//! Kafka closes a connection beyond `max.connections.per.ip`, and has every new one wait beyond
//! `max.connection.creation.rate` or `max.connections`. Other clients would meet those limits with us.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::{Allowance, REMEMBER, Stated};
use crate::model::ClientLimit;
use crate::system::clock::Instant;
use crate::system::stop::Stop;

/// The connections that may be opened at once: those without which nothing is measured.
const BURST: f64 = 3.0;
/// What we take of a stated limit on connections, and of one on their rate.
const SHARE_OF_COUNT: f64 = 0.5;
const SHARE_OF_RATE: f64 = 0.125;
/// The probes never hold more.
const MOST_WANTED: usize = 17;
/// While a limit may be near, a new connection waits this long for the one before it to connect, and
/// this long for it to be served. Kafka delays each by up to a second.
const WAIT_FOR_CONNECT: Duration = Duration::from_millis(100);
const WAIT_FOR_SERVICE: Duration = Duration::from_millis(1100);
/// A broker that has responded this recently is up, so a refusal is a limit and no outage.
const RECENT: Duration = Duration::from_secs(1);
/// After a refusal, the broker needs a moment to notice which connections we have closed.
const SETTLE: Duration = Duration::from_millis(200);
/// Kafka holds the rate of new connections over this time against its limit.
const RATE_WINDOW: Duration = Duration::from_secs(11);
/// Without any connection, a watch would miss an outage, so it tries for one again after this time.
const LONGEST_WITHOUT_ANY: Duration = Duration::from_secs(30);
/// New connections a second. A limit may be stated as 0, and be another listener's.
const MIN_RATE: f64 = 0.1;
/// A limit on the rate that we cannot read shows only once it is passed, by up to a second's worth of
/// connections, and each of those delays other clients further. So after this many, a second adds no
/// more than the broker has served in an average second of its window.
const BEFORE_RAMP: u32 = RATE_WINDOW.as_secs() as u32;

/// What a connection is for. Where there is not room for all, the earlier ones get it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// A producer or a reader of a scenario, which keeps it until its test ends.
    Load,
    WatchPings,
    Pings,
    Rounds,
    /// The second connection of the pings.
    Control,
    /// The second connection of the rounds, for large batches.
    PacedReads,
    WatchTransfers,
    FirstFlow,
    Writes,
    LogEnds,
    Locks,
    /// A bare TCP handshake, which looks into a late ping and cannot wait.
    Handshake,
    /// The same, once the ping is so late that the broker may be pausing.
    HandshakeInPause,
    /// The same for the pings of a watch, which tell the cause of an event.
    WatchHandshake,
    Other,
    ParallelReads,
}

impl Use {
    fn is_handshake(self) -> bool {
        matches!(self, Self::Handshake | Self::HandshakeInPause | Self::WatchHandshake)
    }
}

/// Names one connection, from when it is asked for until it is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(Use, u64);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    /// No other is opened until then.
    Opening(Instant),
    Open,
}

#[derive(Debug, Clone, Copy)]
struct Refusal {
    at: Instant,
    open: usize,
    /// Whether the broker has responded since. Otherwise it may just have gone down.
    is_confirmed: bool,
}

#[derive(Debug)]
pub struct Connections {
    cap: f64,
    stated: Stated,
    rate: Allowance,
    /// The connections of this diagnosis so far, if their rate has to grow with them.
    ramp: Option<u32>,
    all: BTreeMap<Ticket, Stage>,
    tickets: u64,
    /// The handshakes since the last other connection.
    handshakes: BTreeSet<Use>,
    recalls: BTreeMap<Use, Stop>,
    /// The most that the broker has served at once.
    most_served: usize,
    /// When it has lately responded on any of them, and how long that request had taken.
    heard: VecDeque<(Instant, Duration)>,
    /// When the first one connected of those since its last response.
    silent_since: Option<Instant>,
    /// The times in which it served the latest new ones.
    waits: Vec<Duration>,
    unserved_in_a_row: u32,
    refusal: Option<Refusal>,
    /// The last sign of a limit on the rate.
    slowed: Option<(Instant, ClientLimit)>,
    is_down_to_essentials: bool,
}

impl Default for Connections {
    /// For a broker that has just joined, until the next diagnosis begins.
    fn default() -> Self {
        Self {
            cap: 1.0,
            stated: Stated::default(),
            rate: Allowance::full(1.0, 1.0, Instant::now()),
            ramp: None,
            all: BTreeMap::new(),
            tickets: 0,
            handshakes: BTreeSet::new(),
            recalls: BTreeMap::new(),
            most_served: 0,
            heard: VecDeque::new(),
            silent_since: None,
            waits: Vec::new(),
            unserved_in_a_row: 0,
            refusal: None,
            slowed: None,
            is_down_to_essentials: false,
        }
    }
}

impl Connections {
    pub fn begin(&mut self, cap: f64, stated: Stated, now: Instant) {
        self.refusal.take_if(|refusal| now - refusal.at > REMEMBER);
        self.slowed.take_if(|(at, _)| now - *at > REMEMBER);
        // Other clients may have opened more since.
        self.most_served = 0;
        self.is_down_to_essentials = false;
        self.cap = cap;
        self.stated = stated;
        let rate = stated.connect_rate.map_or(cap, |limit| cap.min(limit * SHARE_OF_RATE));
        let rate = if self.slowed.is_some() { rate.min(self.rate.rate()) } else { rate };
        self.rate = Allowance::full(rate.max(MIN_RATE), BURST.min(cap), now);
        self.ramp = None;
    }

    /// Has the rate of this diagnosis grow slowly, unless the broker has told its limit.
    pub fn ramp_up(&mut self) {
        self.ramp = self.stated.connect_rate.is_none().then_some(0);
    }

    pub fn is_ramping(&self) -> bool {
        self.ramp.is_some()
    }

    pub fn ask(&mut self, purpose: Use) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket(purpose, self.tickets);
        self.all.insert(ticket, Stage::Waiting);
        ticket
    }

    /// Whether that connection may be opened now.
    pub fn admit(&mut self, ticket: Ticket, now: Instant) -> bool {
        self.refusal.take_if(|refusal| !refusal.is_confirmed && now - refusal.at > RECENT);
        if self.refusal.take_if(|it| it.open == 1 && now - it.at > LONGEST_WITHOUT_ANY).is_some() {
            self.most_served = 0;
        }
        // No limit holds a connection back for so long while none is served.
        let is_silent = self.silent_since.is_some_and(|at| now - at > WAIT_FOR_SERVICE);
        let is_first = self.may_go_ahead(ticket.0)
            || !self.all.range(..ticket).any(|(_, stage)| *stage == Stage::Waiting);
        let is_opening = |stage: &Stage| matches!(stage, Stage::Opening(until) if now < *until);
        let must_wait = (self.may_limit_count() || self.may_limit_rate())
            && !ticket.0.is_handshake()
            && !is_silent
            && self.all.values().any(is_opening);
        if !is_first || must_wait || !self.has_room(ticket.0, now) {
            return false;
        }
        if self.taken().count() >= self.max_open() {
            self.recall_beyond(self.max_open() - 1);
            return false;
        }
        let is_admitted = self.may_go_ahead(ticket.0) || self.rate.has(1.0, now);
        if is_admitted {
            self.charge(now);
            if ticket.0.is_handshake() {
                self.handshakes.insert(ticket.0);
            } else {
                self.handshakes.clear();
            }
            self.all.insert(ticket, Stage::Opening(now + WAIT_FOR_CONNECT));
        }
        is_admitted
    }

    /// Whether that use has a place at that time, and the rate allows one more connection.
    pub fn has_room(&self, purpose: Use, at: Instant) -> bool {
        let ahead = self.all.range(..Ticket(purpose, 0)).filter(|(_, it)| **it == Stage::Waiting);
        let needs_no_rate = purpose <= Use::Control || self.may_go_ahead(purpose);
        self.has_place(purpose, at)
            && (needs_no_rate || self.rate.has(1.0 + ahead.count() as f64, at))
    }

    /// Whether the limits leave a place for that use at that time, if need be that of a later one.
    pub fn has_place(&self, purpose: Use, at: Instant) -> bool {
        let is_essential = purpose <= Use::Rounds;
        // Only a late ping takes a handshake, and a limit on new connections makes none late.
        let slowed = self.slowed.filter(|_| !purpose.is_handshake()).map(|(at, _)| at);
        let paused_since = self.refusal.map(|refusal| refusal.at).max(slowed);
        let pause = if purpose <= Use::Control { SETTLE } else { RATE_WINDOW };
        (is_essential || !self.is_down_to_essentials)
            && paused_since.is_none_or(|since| since + pause <= at)
            && self.taken().filter(|other| *other <= purpose).count() < self.max_open()
    }

    /// The use of each connection that is open or being opened, the earlier uses first.
    fn taken(&self) -> impl Iterator<Item = Use> {
        self.all.iter().filter(|(_, stage)| **stage != Stage::Waiting).map(|(ticket, _)| ticket.0)
    }

    fn open(&self) -> usize {
        self.all.values().filter(|stage| **stage == Stage::Open).count()
    }

    fn max_open(&self) -> usize {
        let stated =
            self.stated.connections.map(|limit| (limit * SHARE_OF_COUNT).max(1.0) as usize);
        let met = self.refusal.map(|refusal| match refusal {
            // Ours was the last that any client of this host could get.
            Refusal { open: 1, is_confirmed: true, .. } => 0,
            Refusal { open, .. } => open.div_ceil(2),
        });
        stated.into_iter().chain(met).min().unwrap_or(usize::MAX)
    }

    fn may_limit_count(&self) -> bool {
        self.stated.connections != Some(f64::INFINITY)
    }

    fn may_limit_rate(&self) -> bool {
        self.stated.connect_rate != Some(f64::INFINITY)
    }

    /// It is raised when the connections of that use are wanted back.
    pub fn recall_of(&mut self, purpose: Use) -> Stop {
        self.recalls.entry(purpose).or_default().clone()
    }

    /// Wants back all but the first so many.
    fn recall_beyond(&mut self, kept: usize) {
        let first_recalled = self.taken().nth(kept);
        if let Some(first) = first_recalled {
            self.recalls.split_off(&first).values().for_each(Stop::raise);
        }
    }

    pub fn note_connected(&mut self, ticket: Ticket, now: Instant) {
        self.all.insert(ticket, Stage::Opening(now + WAIT_FOR_SERVICE));
        self.silent_since.get_or_insert(now);
    }

    pub fn note_response(&mut self, took: Duration, now: Instant) {
        self.silent_since = None;
        self.heard.push_back((now, took));
        while self.heard.pop_front_if(|(at, _)| now - *at > RATE_WINDOW).is_some() {}
        if let Some(refusal) = self.refusal.as_mut().filter(|it| now > it.at + SETTLE) {
            refusal.is_confirmed = true;
            self.recall_beyond(self.max_open());
        }
    }

    /// In the middle of a `wait` that ends now, to a request that was sent during it. A broker that paused
    /// responds only before and after, and then to the earlier requests first.
    fn has_responded_during(&self, wait: Duration, now: Instant) -> bool {
        self.heard.iter().any(|&(at, took)| {
            (wait * 2 / 5..wait * 3 / 4).contains(&(now - at)) && now - at + took < wait
        })
    }

    /// Notes a new connection that was served after `wait`. Returns whether that may be a limit on the
    /// rate: it was far longer than usual, while the broker responded on others.
    pub fn note_served(&mut self, wait: Duration, now: Instant) -> bool {
        const USUAL_OF: usize = 5;
        let usual = self.waits.iter().max().copied();
        let served_others = self.has_responded_during(wait, now);
        self.note_response(wait, now);
        self.unserved_in_a_row = 0;
        self.waits.insert(0, wait);
        self.waits.truncate(USUAL_OF);
        self.may_limit_rate()
            && served_others
            && usual.is_some_and(|usual| wait >= 2 * usual + WAIT_FOR_CONNECT)
    }

    /// Whether the connection that was just served may have been the last that this host can get. A
    /// spare one then has to show that there is room for other clients.
    pub fn needs_spare(&self, now: Instant) -> bool {
        let is_next = |(ticket, stage): (&Ticket, &Stage)| {
            *stage == Stage::Waiting && self.has_room(ticket.0, now) && self.rate.has(1.0, now)
        };
        // A connection that follows at once shows the same.
        self.may_limit_count()
            && self.open() + 1 >= self.most_served
            && !self.all.iter().any(is_next)
    }

    /// Lets the next connection go, once this one is open.
    pub fn note_open(&mut self, ticket: Ticket) {
        self.all.insert(ticket, Stage::Open);
        self.most_served = self.most_served.max(self.open());
    }

    /// Counts a new connection against the rate.
    pub fn charge(&mut self, now: Instant) {
        self.rate.refill(now);
        self.rate.charge(1.0);
        self.ramp = self.ramp.map(|opened| opened + 1);
        if self.ramp >= Some(BEFORE_RAMP) {
            let most = if self.slowed.is_some() { self.rate.rate() } else { self.cap };
            self.rate.set(most.min(self.ramp_rate()), 1.0);
        }
    }

    /// What the ramp allows once it has set in; infinite without one.
    fn ramp_rate(&self) -> f64 {
        let rate = |opened: u32| f64::from(opened.max(BEFORE_RAMP)) / RATE_WINDOW.as_secs_f64();
        self.ramp.map_or(f64::INFINITY, rate)
    }

    /// A handshake cannot wait, so the connections after it do. Many in a row would starve them,
    /// so only the first of each kind goes ahead.
    fn may_go_ahead(&self, purpose: Use) -> bool {
        purpose.is_handshake() && !self.handshakes.contains(&purpose)
    }

    /// Notes that a spare connection was served beside the one that is being opened.
    pub fn note_spare(&mut self) {
        self.most_served = self.most_served.max(self.open() + 2);
    }

    /// Notes a new connection that the broker closed, beside `also_served` that are not yet open.
    /// Returns whether that is taken for a limit.
    pub fn note_refusal(&mut self, also_served: usize, now: Instant) -> bool {
        let open = self.open() + also_served;
        let is_limit = open > 0 && self.heard.back().is_some_and(|&(at, _)| now - at < RECENT);
        if is_limit {
            let open = self.refusal.map_or(open, |earlier| earlier.open.min(open));
            self.refusal = Some(Refusal { at: now, open, is_confirmed: false });
            self.recall_beyond(self.max_open());
        }
        is_limit
    }

    /// Notes a new connection that got no response since it connected `at`. A stuck network thread
    /// does that to one in three, and `max.connections` to all. Returns whether it is taken for that.
    pub fn note_unserved(&mut self, also_served: usize, at: Instant, now: Instant) -> bool {
        let served_others = self.has_responded_during(now - at, now);
        self.unserved_in_a_row = if served_others { self.unserved_in_a_row + 1 } else { 0 };
        self.may_limit_count() && self.unserved_in_a_row > 1 && self.note_refusal(also_served, now)
    }

    /// Opens no more for a while, and then half as many.
    pub fn slow_down(&mut self, sign: ClientLimit, now: Instant) {
        let rate = self.rate.rate().min(self.ramp_rate());
        self.rate = Allowance::empty((rate / 2.0).max(0.5), 1.0, now);
        self.slowed = Some((now, sign));
    }

    /// Keeps only the pings and the rounds.
    pub fn keep_essentials(&mut self) {
        self.is_down_to_essentials = true;
        self.recalls.split_off(&Use::Control).values().for_each(Stop::raise);
    }

    pub fn close(&mut self, ticket: Ticket) {
        self.all.remove(&ticket);
    }

    pub fn limits(&self) -> impl Iterator<Item = ClientLimit> + use<> {
        let refusal = self.refusal.filter(|refusal| refusal.is_confirmed);
        let count =
            self.stated.connections.filter(|limit| limit * SHARE_OF_COUNT < MOST_WANTED as f64);
        let rate = self.stated.connect_rate.filter(|limit| limit * SHARE_OF_RATE < self.cap);
        [
            count.map(|max| ClientLimit::Connections { max: max as u32 }),
            rate.map(|per_s| ClientLimit::ConnectRate { per_s }),
            refusal.map(|refusal| ClientLimit::Refusal { open: refusal.open as u32 }),
            self.slowed.map(|(_, sign)| sign),
        ]
        .into_iter()
        .flatten()
    }
}

#[cfg(test)]
mod tests;
