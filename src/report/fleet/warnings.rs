//! The warnings about telemetry that could not be used.

use crate::model::{Fleet, Warning, WarningCode, text};

/// `limits` are those on clients and on series.
pub fn warnings(fleet: &Fleet, limits: [usize; 2]) -> Vec<Warning> {
    let intake = &fleet.intake;
    let mut warnings = Vec::new();
    let mut warn = |code, message: String| warnings.push(Warning::new(code, message));
    if intake.is_over_limit {
        let [clients, series] = limits.map(|limit| text::count(limit as u64));
        let message = format!(
            "clients past {clients} and series past {series} were left out; narrow it with \
             --selector, or in the collector"
        );
        warn(WarningCode::Incomplete, message);
    }
    for warning in &intake.source_warnings {
        warn(WarningCode::Incomplete, format!("Prometheus may have left data out: {warning}"));
    }
    for (reason, &count) in &intake.refused {
        let message = format!("refused {}: {reason}", text::counted(count, "request"));
        warn(WarningCode::UnusedTelemetry, message);
    }
    if intake.has_unnamed_clients {
        let message = "some client metrics have no label that names their client, and were left \
            out; have the plugin add client_id, and have the collector or Prometheus turn resource \
            attributes into labels";
        warn(WarningCode::UnusedTelemetry, message.into());
    }
    let throttled = fleet.clients.iter().filter(|client| client.is_throttled);
    let throttled = Vec::from_iter(throttled.map(|client| &client.name));
    if !throttled.is_empty() {
        let message = format!(
            "a quota held back {}, which the verdict leaves out",
            text::named("producer", throttled)
        );
        warn(WarningCode::Throttled, message);
    }
    warnings
}
