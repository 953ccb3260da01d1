//! The time of one broker's TLS handshakes. A JVM is slow at them until it has compiled its cryptography.

use super::ProbedBroker;
use crate::model::{Flow, Millis, quantile};

pub fn uses_tls(flows: &[&Flow]) -> bool {
    flows.iter().any(|flow| flow.setup.tls.is_some())
}

impl ProbedBroker<'_> {
    pub fn uses_tls(&self) -> bool {
        uses_tls(&self.flows)
    }

    /// The lower quartile of what a setup takes beyond its round trips; `None` without TLS.
    pub fn handshake_work(&self) -> Option<Millis> {
        let fresh = Flow::on_fresh_ports(self.flows.iter().copied());
        let with_tls = fresh.filter(|flow| flow.setup.tls.is_some());
        quantile(with_tls.filter_map(|flow| flow.setup.work()), 0.25)
    }
}
