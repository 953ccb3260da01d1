//! Times a few reads from tiered storage on each leader, where the chosen offsets lie there.
//!
//! The object store decides these times, so they are only shown.

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::{Context, REQUEST_TIMEOUT};
use crate::kafka::protocol::{ProtocolError, fetch};
use crate::measure::diagnose::limiter::Use;
use crate::measure::{Sample, SampleKind};
use crate::model::{Broker, Observation, ProblemKind, lock};
use crate::system::clock;

/// On each broker. A read brings one batch.
const MAX_READS: usize = 3;
const BROKERS_AT_ONCE: usize = 4;

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    let probe = move |broker: &'a &'a Broker| async move {
        if let Err(why) =
            context.limiter(broker.id).while_allowed(Use::Other, read(context, broker)).await
        {
            context.problem(broker, &why);
        }
    };
    stream::iter(&context.brokers).for_each_concurrent(BROKERS_AT_ONCE, probe).boxed_local()
}

async fn read(context: &Context<'_>, broker: &Broker) -> Result<(), ProtocolError> {
    let led = context.experiment.remote.iter().filter(|range| range.leader == Some(broker.id));
    let positions = led.filter_map(|range| {
        let offset = range.offsets.as_ref().ok()?.start;
        Some(fetch::Position { id: &range.id, offset, leader_epoch: -1 })
    });
    let positions: Vec<_> = positions.take(MAX_READS).collect();
    if positions.is_empty() {
        return Ok(());
    }
    let mut connection = context.connect(broker, Use::Other).await?;
    for from in positions {
        let options = fetch::Options::new(1, fetch::Replica::Leader, REQUEST_TIMEOUT);
        let fetched = clock::timeout(2 * REQUEST_TIMEOUT, connection.fetch(&[from], options)).await;
        let Some((timing, response)) = fetched.transpose()? else {
            let waited = ProtocolError::Timeout(2 * REQUEST_TIMEOUT);
            let why = format!("a read of {} from tiered storage got {waited}", from.id);
            context.note(broker.id, ProblemKind::Other.because(why));
            break;
        };
        if !response.throttle.is_zero() {
            break;
        } else if !timing.spans_pause
            && response.partitions.iter().any(|part| !part.records.is_empty())
        {
            context.observe(Observation::REMOTE_READ, broker.id, None, timing.sent, timing.total);
            lock(&context.recorder.stats(broker.id))
                .sample(Sample::of(&timing, SampleKind::Remote));
        }
    }
    Ok(())
}
