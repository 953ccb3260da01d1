//! Polls where each broker's logs end, to find those that others write to and to time their followers.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::transfers::within;
use super::{Context, REQUEST_TIMEOUT, jittered};
use crate::kafka::cluster::log_ends;
use crate::kafka::protocol::ProtocolError;
use crate::measure::diagnose::limiter::Use;
use crate::model::{Broker, BrokerId, TopicPartition, lock};
use crate::system::clock::{Instant, sleep};

/// The time from one survey of all logs to the next. The second comes early, to find writes soon.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
const SECOND_SURVEY: Duration = Duration::from_millis(300);

/// The mean rest between two polls of the watched logs. With more than 10 brokers it is a millisecond
/// for each, which caps the polls of all together.
pub fn interval(brokers: usize) -> Duration {
    Duration::from_millis(brokers.max(10) as u64)
}

pub fn run<'a>(context: &'a Context<'_>) -> LocalBoxFuture<'a, ()> {
    context.on_each_broker(Use::LogEnds, async |broker| poll(context, broker).await).boxed_local()
}

async fn poll(context: &Context<'_>, broker: &Broker) -> Result<(), ProtocolError> {
    let all = lock(&context.tracker).surveyed(broker.id);
    // Redpanda's followers do not tell, and its leaders flush their logs for each such request.
    if all.is_empty() || context.experiment.state.is_redpanda {
        return Ok(());
    }
    let mut connection = context.connect(broker, Use::LogEnds).await?;
    let mut next_survey = Instant::now();
    let mut until_survey = SECOND_SURVEY;
    let mut first_survey = None;
    while lock(&context.tracker).is_worth_polling(broker.id) {
        let watched = lock(&context.tracker).watched(broker.id);
        let is_survey = Instant::now() >= next_survey;
        let mut rest = jittered(interval(context.brokers.len()));
        if is_survey || !watched.is_empty() {
            within(REQUEST_TIMEOUT, connection.renew_login()).await?;
            let sent = Instant::now();
            let ends = within(
                REQUEST_TIMEOUT,
                log_ends(&mut connection, if is_survey { &all } else { &watched }),
            )
            .await?;
            let received = Instant::now();
            lock(&context.tracker).note_ends(broker.id, sent..received, &ends);
            if is_survey {
                let (since, first) = first_survey.get_or_insert_with(|| (received, ends.clone()));
                note_write_rates(context, broker.id, [first, &ends], received - *since);
                lock(&context.tracker).note_survey(
                    broker.id,
                    &ends,
                    until_survey == SURVEY_INTERVAL,
                );
                next_survey = received + std::mem::replace(&mut until_survey, SURVEY_INTERVAL);
            }
            // A broker that is slow to respond is asked less often.
            rest = rest.max(received - sent);
        }
        sleep(rest).await;
    }
    Ok(())
}

/// Takes in the ends of two surveys that are `apart` by that time.
fn note_write_rates(
    context: &Context<'_>,
    broker: BrokerId,
    [first, last]: [&BTreeMap<TopicPartition, i64>; 2],
    apart: Duration,
) {
    let is_led = |id: &TopicPartition| {
        context.experiment.state.surveyed.get(id).is_some_and(|it| it.leader == Some(broker))
    };
    let rate = |counts: &dyn Fn(&TopicPartition) -> bool| {
        let ends = last.iter().filter(|(id, _)| counts(id));
        let gains =
            ends.filter_map(|(id, end)| Some(end.saturating_sub(*first.get(id)?).max(0) as f64));
        (!apart.is_zero())
            .then(|| (gains.fold(0.0, |sum, gain| sum + gain) / apart.as_secs_f64()).round())
    };
    context.with_broker_stats(broker, |stats| {
        let profile = stats.profile.get_or_insert_default();
        profile.writes_per_s = rate(&|_| true);
        profile.led_writes_per_s = rate(&is_led);
    });
}
