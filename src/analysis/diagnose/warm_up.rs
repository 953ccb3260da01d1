//! Keeps a JVM that has not yet compiled its cryptography from being taken for faulty hardware.

use super::{Measurements, ProbedBroker};
use crate::analysis::thresholds::{BUSY_TLS_RATIO, COLD_TLS, HANDSHAKES_IN_A_ROW, VERY_SLOW_TLS};
use crate::model::{Doubt, Figure, Flow, Millis, Outcome, quantile};

impl Measurements<'_> {
    /// Lowers an outcome that slow encryption would explain to a doubt.
    pub fn unless_cold(&self, probed: &ProbedBroker, outcome: Outcome) -> Outcome {
        self.unless_busy(probed, outcome.doubt_if(self.is_cold(probed), Doubt::WarmingUp))
    }

    /// Lowers an outcome that this host's share of the encryption would explain to a doubt.
    pub fn unless_busy(&self, probed: &ProbedBroker, outcome: Outcome) -> Outcome {
        let is_gross = matches!(outcome.evidence().map(|evidence| &evidence.main), Some(Figure::Shift(shift)) if shift.ratio() >= BUSY_TLS_RATIO);
        outcome.doubt_if(probed.uses_tls() && self.is_host_busy && !is_gross, Doubt::BusyHost)
    }

    /// Whether the broker's TLS handshakes are slower than its peers'.
    pub fn is_cold(&self, probed: &ProbedBroker) -> bool {
        self.is_cold_beyond(probed, Millis::ZERO)
    }

    /// The same, where `allowance` of each handshake is explained otherwise.
    pub fn is_cold_beyond(&self, probed: &ProbedBroker, allowance: Millis) -> bool {
        handshake_work(probed).zip(self.among_peers(probed, handshake_work)).is_some_and(
            |(ours, theirs)| COLD_TLS.is_reached(Millis(ours) - allowance, Millis(theirs)),
        )
    }
}

impl ProbedBroker<'_> {
    /// Whether even its better TLS handshakes are so slow that the others may simply run out of time.
    pub fn may_time_out_on_tls(&self) -> bool {
        self.better_handshake() >= Some(VERY_SLOW_TLS)
    }

    /// Whether our own TLS handshakes may have held the broker's network threads for `time`.
    pub fn handshakes_explain(&self, time: Millis) -> bool {
        self.better_handshake().is_some_and(|one| time <= one * HANDSHAKES_IN_A_ROW)
    }

    fn better_handshake(&self) -> Option<Millis> {
        quantile(self.flows.iter().filter_map(|flow| flow.setup.tls), 0.25)
    }
}

/// The lower quartile, in milliseconds; `None` without TLS.
fn handshake_work(of: &ProbedBroker) -> Option<f64> {
    let fresh = Flow::on_fresh_ports(of.flows.iter().copied());
    let with_tls = fresh.filter(|flow| flow.setup.tls.is_some());
    quantile(with_tls.filter_map(|flow| flow.setup.work()), 0.25).map(f64::from)
}
