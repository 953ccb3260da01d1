//! Feels how long others' appends take, with a request that needs the lock which an append holds.
//!
//! A ping leaves at the same moment on a second connection, and the two swap places each time. So the
//! network, a pause and a slow thread delay both alike, and only the lock tells them apart.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::tracker::LockRequest;
use super::transfers::within;
use super::{Context, REQUEST_TIMEOUT, jittered, ping};
use crate::kafka::protocol::ProtocolError;
use crate::kafka::protocol::responses::Producers;
use crate::measure::diagnose::limiter::Use;
use crate::model::{Broker, lock};
use crate::system::clock::sleep;

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    context.on_each_broker(Use::Locks, async |broker| probe(context, broker).await).boxed_local()
}

async fn probe(context: &Context<'_>, broker: &Broker) -> Result<(), ProtocolError> {
    let interval = ping::interval(context.brokers.len());
    let next_logs = async |turn| loop {
        if let Some(logs) = lock(&context.tracker).next_lock_request(broker.id, turn) {
            return logs;
        }
        sleep(interval).await;
    };
    next_logs(0).await;
    let mut one = context.connect(broker, Use::Locks).await?;
    if !one.offers::<Producers>() {
        lock(&context.tracker).note_locks_refused(broker.id);
        return Ok(());
    }
    let mut other = context.connect(broker, Use::Locks).await?;
    for turn in 0.. {
        let mut request = next_logs(turn).await;
        let producers = || context.experiment.limiter.producers();
        let crowded =
            Vec::from_iter(request.ids.iter().copied().filter(|id| producers().is_crowded(id)));
        lock(&context.tracker).stop_probing(&request, &crowded);
        request.ids = producers().choose(&request.ids);
        if request.ids.is_empty() {
            sleep(interval).await;
            continue;
        }
        if fastrand::bool() {
            std::mem::swap(&mut one, &mut other);
        }
        within(REQUEST_TIMEOUT, async { tokio::try_join!(one.renew_login(), other.renew_login()) })
            .await?;
        // A blocked request holds one of the broker's handlers, so it is never given up for another.
        let has_ping = Cell::new(false);
        let before = one.tcp_info();
        let ping = within(ping::PING_TIMEOUT, other.ping()).inspect(|_| has_ping.set(true));
        let both = tokio::select! {
            biased;
            both = async { tokio::try_join!(one.describe_producers(&request.ids), ping) } => both,
            never = count_while_blocked(context, &request, &has_ping) => match never {},
        };
        lock(&context.tracker).note_blocked(&request, None);
        let ((timing, response), ping) = both?;
        let mut unusable = Vec::new();
        for &id in &request.ids {
            let told = response.partitions.get(id).filter(|(error, _)| *error == 0);
            producers().note(id, told.map(|&(_, count)| count));
            if told.is_none() || producers().is_crowded(id) {
                unusable.push(id);
            }
        }
        let throttle = one.throttle_left().max(other.throttle_left());
        let has_lost = before
            .zip(one.tcp_info())
            .is_some_and(|(before, after)| after.waited_for_retransmission(before, timing.total));
        if !unusable.is_empty() {
            lock(&context.tracker).stop_probing(&request, &unusable);
        } else if !timing.spans_pause && !ping.spans_pause && !has_lost {
            let at = context.since_start(timing.sent);
            lock(&context.tracker).note_lock(&request, at, timing.total, ping.total);
        }
        sleep(jittered(interval).max(timing.total).max(throttle.unwrap_or_default())).await;
    }
    Ok(())
}

/// Keeps the tracker told how long `request` has outlasted its ping. It counts steps and reads no
/// clock, so that a pause of this process is not taken for a wait.
async fn count_while_blocked<'a>(
    context: &Context<'a>,
    request: &LockRequest<'a>,
    has_ping: &Cell<bool>,
) -> Infallible {
    const STEP: Duration = Duration::from_millis(100);
    let mut waited = Duration::ZERO;
    loop {
        sleep(STEP).await;
        if has_ping.get() {
            lock(&context.tracker).note_blocked(request, Some(waited).filter(|_| waited > STEP));
            waited += STEP;
        }
    }
}
