//! Samples what a partition under load is waiting for: its disk, or its followers.
//!
//! Each sample is two requests that leave at the same moment, so the network delays both alike.

use std::time::Duration;

use super::schedule::Schedule;
use crate::kafka::cluster::{high_watermark, log_ends};
use crate::kafka::protocol::responses::Producers;
use crate::kafka::protocol::{Connection, ProtocolError};
use crate::measure::diagnose::within;
use crate::measure::lane::TIMEOUT;
use crate::model::{BrokerWaits, Latency, TopicPartition};
use crate::system::clock::{self, Instant};

/// An append to the page cache takes less, and Linux holds a writer back for longer.
const HELD_UP: Duration = Duration::from_millis(1);

/// Less gives no share.
const MIN_SEEN: Duration = Duration::from_millis(300);

/// A share of the time. A sample stands for the time until the next, since a long wait allows few.
#[derive(Default)]
struct Share {
    part: f64,
    whole: f64,
}

impl Share {
    /// `seen` is -1 where the opposite was seen, which only chance does.
    fn note(&mut self, seen: i8, time: Duration) {
        self.part += f64::from(seen) * time.as_secs_f64();
        self.whole += time.as_secs_f64();
    }

    fn get(&self) -> Option<f64> {
        (self.whole > 0.0).then(|| (self.part / self.whole).max(0.0))
    }
}

pub async fn sample(
    [one, other]: &mut [Connection; 2],
    ids: &[TopicPartition],
    has_followers: bool,
    schedule: &Schedule,
) -> Result<BrokerWaits, ProtocolError> {
    let (mut appends, mut followers) = (Share::default(), Share::default());
    let mut pings = Latency::default();
    let mut quickest = Duration::MAX;
    let rest = || clock::sleep(Duration::from_micros(fastrand::u64(10_000..30_000)));
    clock::sleep_until(schedule.start).await;
    for id in ids.iter().cycle().take_while(|_| !schedule.is_over()) {
        if fastrand::bool() {
            std::mem::swap(one, other);
        }
        let (began, asked) = (Instant::now(), [id]);
        let lock = async {
            match one.offers::<Producers>() {
                true => one.describe_producers(&asked).await.map(Some),
                false => Ok(None),
            }
        };
        let (lock, ping) = within(TIMEOUT, async { tokio::try_join!(lock, other.ping()) }).await?;
        pings.record(ping.total);
        rest().await;
        if let Some((lock, _)) = lock.filter(|(_, it)| it.partitions.values().all(|it| it.0 == 0)) {
            quickest = quickest.min(ping.total).min(lock.total);
            let is_late = |time: Duration| time > 2 * quickest + HELD_UP;
            // Where both are late, the network or the request handlers held them up, and hide the lock.
            if !is_late(lock.total.min(ping.total)) {
                let seen = i8::from(lock.total > ping.total + HELD_UP)
                    - i8::from(ping.total > lock.total + HELD_UP);
                appends.note(seen, began.elapsed());
            }
        }
        if has_followers {
            let both = async { tokio::try_join!(log_ends(one, &asked), high_watermark(other, id)) };
            let (ends, replicated) = within(TIMEOUT, both).await?;
            if let Some((&end, replicated)) = ends.get(id).zip(replicated) {
                followers.note(end.cmp(&replicated) as i8, Duration::from_secs(1));
            }
            rest().await;
        }
    }
    Ok(BrokerWaits {
        ping_ms: pings.median(),
        rtt_ms: one.tcp_info().map(|info| info.min_rtt.into()),
        append_share: appends.get().filter(|_| appends.whole >= MIN_SEEN.as_secs_f64()),
        follower_share: followers.get(),
    })
}
