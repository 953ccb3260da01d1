use super::*;
use crate::model::Millis;

const LASTING: [Use; 4] = [Use::Pings, Use::Rounds, Use::Control, Use::LogEnds];

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

fn begun(stated: Stated) -> (Connections, Instant) {
    let (mut connections, now) = (Connections::default(), Instant::now());
    connections.begin(8.0, stated, now);
    (connections, now)
}

/// Opens one for each use, half a second apart, and returns the time after that.
fn open(connections: &mut Connections, uses: &[Use], mut now: Instant) -> Instant {
    for &purpose in uses {
        now += ms(500);
        let ticket = connections.ask(purpose);
        assert!(connections.admit(ticket, now), "{purpose:?}");
        connections.note_served(ms(1), now);
        connections.note_open(ticket);
    }
    now
}

#[test]
fn a_refusal_takes_back_the_later_half_and_is_a_limit_once_the_broker_responds_again() {
    let (mut connections, start) = begun(Stated::default());
    let now = open(&mut connections, &LASTING, start);
    let recalls = LASTING.map(|purpose| connections.recall_of(purpose));
    assert!(connections.note_refusal(0, now));
    assert_eq!(recalls.map(|recall| recall.is_raised()), [false, false, true, true]);
    assert_eq!(connections.limits().count(), 0);
    connections.note_response(ms(1), now + ms(300));
    assert_eq!(Vec::from_iter(connections.limits()), [ClientLimit::Refusal { open: 4 }]);
    assert!(!connections.has_room(Use::Control, now + ms(60_000)));
}

#[test]
fn a_broker_that_has_gone_down_sets_no_limit() {
    let (mut connections, start) = begun(Stated::default());
    let now = open(&mut connections, &LASTING, start);
    assert!(!connections.note_refusal(0, now + ms(1500)));
    assert!(connections.note_refusal(0, now));
    open(&mut connections, &[Use::Other], now + ms(1000));
    assert_eq!(connections.limits().count(), 0);
}

#[test]
fn the_only_connection_that_this_host_could_get_is_given_back() {
    let (mut connections, start) = begun(Stated::default());
    let now = open(&mut connections, &[Use::Pings], start);
    let recall = connections.recall_of(Use::Pings);
    connections.note_refusal(0, now);
    assert!(!recall.is_raised());
    connections.note_response(ms(1), now + ms(300));
    assert!(recall.is_raised() && !connections.has_room(Use::Pings, now + ms(5000)));
    connections.close(Ticket(Use::Pings, 1));
    let again = connections.ask(Use::WatchPings);
    assert!(!connections.admit(again, now + ms(20_000)));
    assert!(connections.admit(again, now + ms(31_000)) && connections.needs_spare(now));
}

#[test]
fn a_limit_that_cannot_be_ours_leaves_one_connection_and_a_large_one_explains_no_refusal() {
    let (mut connections, start) =
        begun(Stated { connections: Some(1.0), connect_rate: Some(0.0), read_quota: None });
    let is_opened = |_: &u32| {
        let ticket = connections.ask(Use::Pings);
        let is_admitted = connections.admit(ticket, start);
        connections.close(ticket);
        is_admitted
    };
    assert_eq!((0..9).filter(is_opened).count(), 3);

    let (mut connections, start) = begun(Stated { connections: Some(1e4), ..Stated::default() });
    let now = open(&mut connections, &LASTING, start);
    connections.note_refusal(0, now);
    connections.note_response(ms(1), now + ms(300));
    assert_eq!(Vec::from_iter(connections.limits()), [ClientLimit::Refusal { open: 4 }]);
}

#[test]
fn connections_do_not_wait_for_each_other_on_a_broker_that_serves_none() {
    let (mut connections, start) = begun(Stated::default());
    let admitted = [0, 500, 1200, 1250].map(|at| {
        let ticket = connections.ask(Use::Other);
        let is_admitted = connections.admit(ticket, start + ms(at));
        match is_admitted {
            true => connections.note_connected(ticket, start + ms(at)),
            false => connections.close(ticket),
        }
        is_admitted
    });
    assert_eq!(admitted, [true, false, true, true]);
}

#[test]
fn a_spare_is_needed_only_for_more_connections_than_were_served_and_where_there_may_be_a_limit() {
    for (limit, expected) in [(None, true), (Some(100.0), true), (Some(f64::INFINITY), false)] {
        let (mut connections, now) = begun(Stated { connections: limit, ..Stated::default() });
        connections.note_served(ms(1), now);
        assert_eq!(connections.needs_spare(now), expected);
        connections.note_spare();
        assert!(!connections.needs_spare(now));
    }
}

#[test]
fn stated_limits_are_never_approached_and_an_earlier_use_takes_the_place_of_a_later() {
    let stated = Stated { connections: Some(5.0), connect_rate: Some(3.0), read_quota: None };
    let (mut connections, start) = begun(stated);
    let now = open(&mut connections, &[Use::Pings, Use::Locks], start);
    let [other, rounds] = [Use::Other, Use::Rounds].map(|purpose| connections.ask(purpose));
    let recall = connections.recall_of(Use::Locks);
    assert!(!connections.admit(other, now) && !recall.is_raised());
    assert!(!connections.admit(rounds, now) && recall.is_raised());

    let (mut connections, start) = begun(Stated { connections: None, ..stated });
    let is_opened = |&step: &u64| {
        let ticket = connections.ask(Use::Other);
        let is_admitted = connections.admit(ticket, start + ms(10 * step));
        connections.close(ticket);
        is_admitted
    };
    assert_eq!((0..1000).filter(is_opened).count(), 6);
}

#[test]
fn one_connection_at_a_time_waits_to_be_served_and_a_delay_ends_the_others() {
    let (mut connections, start) = begun(Stated::default());
    let now = open(&mut connections, &[Use::Pings], start);
    let [first, second] = [Use::Other; 2].map(|purpose| connections.ask(purpose));
    assert!(connections.admit(first, now));
    connections.note_connected(first, now);
    connections.note_response(ms(1), now + ms(160));
    assert!(!connections.admit(second, now + ms(300)));
    assert!(connections.note_served(ms(333), now + ms(333)));
    connections.slow_down(ClientLimit::Delay { ms: Millis(333.0) }, now + ms(333));
    connections.note_open(first);
    assert!(!connections.admit(second, now + ms(10_000)));
    assert!(connections.admit(second, now + ms(12_000)));
}

#[test]
fn a_pause_of_the_whole_broker_is_no_limit() {
    let (mut connections, start) = begun(Stated::default());
    let now = open(&mut connections, &LASTING, start);
    assert!(!connections.note_unserved(0, now, now + ms(700)));
    assert!(!connections.note_unserved(0, now, now + ms(800)));
    connections.note_response(ms(1), now + ms(890));
    assert!(!connections.note_served(ms(900), now + ms(900)));

    // It resumes slowly, and serves a ping that had waited for longer first.
    let (mut connections, start) = begun(Stated::default());
    let now = open(&mut connections, &LASTING, start);
    connections.note_response(ms(90), now + ms(60));
    assert!(!connections.note_served(ms(120), now + ms(120)));
}

#[test]
fn the_rate_grows_with_the_connections_served_unless_the_broker_tells_its_limit() {
    let opened_by = |connect_rate, seconds: u64| {
        let (mut connections, start) = begun(Stated { connect_rate, ..Stated::default() });
        connections.ramp_up();
        let is_opened = |&step: &u64| {
            let ticket = connections.ask(Use::Other);
            let is_admitted = connections.admit(ticket, start + ms(10 * step));
            connections.close(ticket);
            is_admitted
        };
        (0..100 * seconds).filter(is_opened).count()
    };
    assert_eq!([2, 10, 20].map(|seconds| opened_by(None, seconds)), [11, 24, 58]);
    assert_eq!(opened_by(Some(f64::INFINITY), 10), 82);
}

#[test]
fn a_handshake_goes_ahead_of_the_rate_once() {
    let (mut connections, now) = begun(Stated::default());
    (0..3).for_each(|_| connections.charge(now));
    let [first, second] = [Use::Handshake; 2].map(|purpose| connections.ask(purpose));
    assert!(connections.admit(first, now) && !connections.admit(second, now));
    assert!(!connections.has_room(Use::Other, now + ms(200)));
}

#[test]
fn one_handshake_of_each_kind_goes_ahead_of_all_that_wait() {
    let (mut connections, now) = begun(Stated::default());
    (0..3).for_each(|_| connections.charge(now));
    connections.ask(Use::FirstFlow);
    let admitted = [Use::WatchHandshake, Use::Handshake, Use::HandshakeInPause, Use::Handshake]
        .map(|purpose| {
            let ticket = connections.ask(purpose);
            connections.admit(ticket, now)
        });
    assert_eq!(admitted, [true, true, true, false]);
}

#[test]
fn a_limit_that_is_met_before_the_ramp_halves_the_rate_of_the_ramp() {
    let (mut connections, now) = begun(Stated::default());
    connections.ramp_up();
    connections.slow_down(ClientLimit::LoginRate, now);
    (0..30).for_each(|_| connections.charge(now));
    assert_eq!(connections.rate.rate(), 0.5);
}
