//! Brings a result of an earlier release up to date as it is loaded, so that no rule has to know of it.

use super::{BrokerProbeStats, BrokerRow, ProbeResults, Run};

impl Run {
    pub fn bring_up_to_date(&mut self) {
        if self.settings.options.rate.is_some() {
            self.brokers.iter_mut().for_each(estimate_service_times);
        }
        self.probes.iter_mut().for_each(upgrade_probes);
        let inner = self.diagnoses.iter_mut().chain(&mut self.follow_ups);
        inner.chain(self.close_look.as_deref_mut()).for_each(Self::bring_up_to_date);
    }
}

/// A paced result once held its fetch times only together with their wait in the queue.
fn estimate_service_times(row: &mut BrokerRow) {
    let parts = row.first_byte_ms.as_ref().zip(row.transfer_ms.as_ref());
    let parts = parts.filter(|_| row.service_ms.is_none());
    row.estimated_service_ms =
        parts.map(|(first_byte, transfer)| first_byte.plus_by_rank(transfer));
}

fn upgrade_probes(probes: &mut ProbeResults) {
    for stats in probes.broker_stats.iter_mut().filter(|stats| stats.unwatched_s.is_none()) {
        // The looking ended once one part's worth of late pings had been kept.
        let last = stats.late_pings.get(BrokerProbeStats::LATE_PINGS_PER_PART - 1);
        stats.unwatched_s = last.map(|last| probes.elapsed_s - last.at_s - last.ms.seconds());
    }
}
