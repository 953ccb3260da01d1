//! Keeps a JVM that has not yet compiled its cryptography from being taken for faulty hardware.

use super::{Measurements, ProbedBroker};
use crate::analysis::thresholds::{BUSY_TLS_RATIO, COLD_TLS};
use crate::model::{Doubt, Figure, Millis, Outcome, quantile};

impl Measurements<'_> {
    /// Lowers an outcome that slow encryption would explain to a doubt.
    pub fn unless_cold(&self, probed: &ProbedBroker, outcome: Outcome) -> Outcome {
        let Some(ours) = handshake_work(probed) else { return outcome };
        let theirs = self.among_peers(probed, handshake_work).unwrap_or(ours);
        let is_gross = matches!(outcome.evidence().map(|evidence| &evidence.main), Some(Figure::Shift(shift)) if shift.ratio() >= BUSY_TLS_RATIO);
        outcome
            .doubt_if(COLD_TLS.is_reached(Millis(ours), Millis(theirs)), Doubt::WarmingUp)
            .doubt_if(self.is_host_busy && !is_gross, Doubt::BusyHost)
    }
}

/// The lower quartile, in milliseconds; `None` without TLS.
fn handshake_work(of: &ProbedBroker) -> Option<f64> {
    let with_tls = of.flows.iter().filter(|flow| flow.setup.tls.is_some());
    quantile(with_tls.filter_map(|flow| flow.setup.work()), 0.25).map(f64::from)
}
