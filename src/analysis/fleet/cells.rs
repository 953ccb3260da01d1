//! Holds each producer's latency to each broker against the rest of its row and of its column.
//!
//! A row has one host and one `acks` setting, so within it only the brokers differ. Within a column
//! only the producers do.

use std::collections::{BTreeMap, BTreeSet};

use super::applications::application;
use crate::analysis::outcome::{Margin, ShiftThreshold, shift};
use crate::analysis::thresholds::{FLEET_BROKER, FLEET_MIN_PRODUCERS, LOW_QUANTILE, PERSISTENCE};
use crate::model::{
    BrokerId, BrokerLatency, Check, Doubt, FleetClient, JAVA_CLIENT, Millis, Outcome, Shift,
};

/// A producer against other instances of its application, which have the same settings.
const FLEET_AMONG_LIKE: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(3.0, 15.0), PERSISTENCE);
/// A producer against all others. Telemetry does not tell `acks`, so the margin must exceed what
/// replication takes, and the baseline is a slow producer, which likely waits for it too.
const FLEET_AMONG_ALL: ShiftThreshold =
    ShiftThreshold::with_doubt(Margin::new(4.0, 40.0), PERSISTENCE);
const FLEET_SLOW_PRODUCER_QUANTILE: f64 = 0.9;
/// librdkafka's latency to a broker counts all requests. If its produce requests take this share
/// of the time of its slow broker, the faster brokers may have had none.
const FLEET_ONLY_PRODUCED_THERE: f64 = 0.8;

const METRIC: &str = "average request";

/// Which of a cell's averages are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    Whole,
    LastQuarter,
    SlowestQuarter,
}

impl Period {
    fn time(self, latency: &BrokerLatency) -> Millis {
        match self {
            Self::Whole => latency.avg_ms,
            Self::LastQuarter => latency.recent_ms,
            Self::SlowestQuarter => latency.high_ms,
        }
    }

    /// Over the whole time, a cell is proven slow only if it was so for most of it.
    fn compare(
        self,
        cell: &BrokerLatency,
        baseline: Millis,
        threshold: ShiftThreshold,
    ) -> Compared {
        let measured = Shift::new(METRIC, self.time(cell), baseline);
        let is_passing = self == Self::Whole && !threshold.doubt.is_reached(cell.low_ms, baseline);
        let outcome = shift(measured, threshold).doubt_if(is_passing, Doubt::NotPersistent);
        Compared { measured, outcome }
    }
}

pub struct Compared {
    pub measured: Shift,
    pub outcome: Outcome,
}

impl Compared {
    pub fn is_proven(&self) -> bool {
        self.outcome.is_proven()
    }

    pub fn stands_out(&self) -> bool {
        self.outcome.evidence().is_some()
    }

    /// Its outcome, but no more than a doubt.
    pub fn doubted(&self, doubt: Doubt) -> Outcome {
        self.outcome.clone().doubt_if(true, doubt)
    }
}

/// One producer's latency to one broker. A comparison is `None` where it has no baseline.
pub struct Cell {
    pub broker: BrokerId,
    pub time: Millis,
    /// Against the producer's typical other broker, and against its fastest.
    pub in_row: Option<Compared>,
    pub to_fastest_broker: Option<Compared>,
    /// Against those other producers on this broker that `check` names, and against the fastest few.
    pub in_column: Option<Compared>,
    pub check: Check,
    pub to_fastest_producers: Option<Compared>,
}

/// Times in ascending order, one of which is to be judged against the rest.
#[derive(Default)]
struct Sorted(Vec<Millis>);

impl Sorted {
    fn insert(&mut self, time: Millis) {
        self.0.insert(self.0.partition_point(|&known| known < time), time);
    }

    fn others(&self) -> usize {
        self.0.len() - 1
    }

    /// The quantile of all but `own`, rounded up.
    fn quantile_without(&self, own: Millis, q: f64) -> Option<Millis> {
        let rank = (q * self.others().checked_sub(1)? as f64).ceil() as usize;
        Some(self.0[if self.0[rank] < own { rank } else { rank + 1 }])
    }
}

/// A row of cells for each producer.
pub fn compare(producers: &[&FleetClient], period: Period) -> Vec<Vec<Cell>> {
    let applications = Vec::from_iter(producers.iter().map(|one| application(&one.client_id)));
    // The key of all producers on a broker has no application.
    let mut columns = BTreeMap::<(BrokerId, Option<&String>), Sorted>::new();
    for (producer, application) in producers.iter().zip(&applications) {
        for latency in &producer.brokers {
            for key in BTreeSet::from([None, application.as_ref()]) {
                columns.entry((latency.broker, key)).or_default().insert(period.time(latency));
            }
        }
    }
    let mut rows = Vec::new();
    for (producer, application) in producers.iter().zip(&applications) {
        let mut row = Sorted::default();
        for latency in &producer.brokers {
            row.insert(period.time(latency));
        }
        let cells = producer.brokers.iter().map(|latency| {
            let like = application.as_ref().map(|name| &columns[&(latency.broker, Some(name))]);
            let all = &columns[&(latency.broker, None)];
            cell(producer, latency, Baselines { row: &row, like, all }, period)
        });
        rows.push(cells.collect());
    }
    rows
}

/// The times of a cell's row, and of its column: within its application, and in all.
struct Baselines<'a> {
    row: &'a Sorted,
    like: Option<&'a Sorted>,
    all: &'a Sorted,
}

fn cell(
    producer: &FleetClient,
    latency: &BrokerLatency,
    baselines: Baselines,
    period: Period,
) -> Cell {
    let Baselines { row, like, all } = baselines;
    let time = period.time(latency);
    let against = |others: &Sorted, q, threshold| {
        Some(period.compare(latency, others.quantile_without(time, q)?, threshold))
    };
    let in_row = |q| {
        against(row, q, FLEET_BROKER)
            .filter(|compared| !compared.stands_out() || writes_elsewhere_too(producer, latency))
    };
    let (check, in_column) = match like.filter(|like| like.others() >= FLEET_MIN_PRODUCERS) {
        Some(like) => (Check::LatencyAmongInstances, against(like, 0.5, FLEET_AMONG_LIKE)),
        None => {
            let mut compared = against(all, FLEET_SLOW_PRODUCER_QUANTILE, FLEET_AMONG_ALL);
            if let Some(compared) = compared.as_mut().filter(|_| all.others() < FLEET_MIN_PRODUCERS)
            {
                compared.outcome = compared.doubted(Doubt::MayBeSettings);
            }
            (Check::LatencyAmongProducers, compared)
        }
    };
    Cell {
        broker: latency.broker,
        time,
        in_row: in_row(0.5),
        to_fastest_broker: in_row(0.0),
        in_column,
        check,
        to_fastest_producers: against(all, LOW_QUANTILE, FLEET_AMONG_ALL),
    }
}

/// Only Java's latency to a broker is that of produce requests alone. Another client's faster
/// brokers may have had only requests that wait for no replica.
fn writes_elsewhere_too(producer: &FleetClient, slow: &BrokerLatency) -> bool {
    match producer.latency_ms {
        _ if producer.software.as_deref() == Some(JAVA_CLIENT) => true,
        Some(all_produce_requests) => {
            all_produce_requests < slow.avg_ms * FLEET_ONLY_PRODUCED_THERE
        }
        // Besides those that it writes to, one broker gets requests steadily: that of its telemetry.
        None => producer.brokers.iter().filter(|to| 2 * to.samples >= slow.samples).count() > 2,
    }
}
