//! Holds the clients' versions against the minimum for their software.

use std::collections::BTreeMap;

use crate::model::{Fleet, FleetClient, JAVA_CLIENT, VersionGate, VersionStatus, WarningCode};

/// The first three numbers of a version; missing ones are 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    /// Reads `3.9`, `v2.6.1` or `4.0.0-SNAPSHOT`.
    pub fn parse(text: &str) -> Option<Self> {
        let release = text.trim_start_matches('v').split(['-', '+']).next()?;
        let mut numbers = [0; 3];
        for (number, part) in numbers.iter_mut().zip(release.split('.')) {
            *number = part.parse().ok()?;
        }
        Some(Self(numbers))
    }

    /// Confluent's builds of the Java client have numbers of their own: its 7.9 is Kafka's 3.9.
    fn of_software(software: &str, text: &str) -> Option<Self> {
        let is_confluent =
            software == JAVA_CLIENT && (text.ends_with("-ccs") || text.ends_with("-ce"));
        Some(match Self::parse(text)? {
            Self([major, minor, patch]) if is_confluent && major >= 7 => {
                Self([major - 4, minor, patch])
            }
            version => version,
        })
    }

    pub(super) fn of(client: &FleetClient) -> Option<Self> {
        Self::of_software(client.software.as_deref()?, client.version.as_deref()?)
    }
}

/// `minimums` holds versions by software, whose names are in lower case.
pub fn gate(fleet: &Fleet, minimums: BTreeMap<String, String>) -> VersionGate {
    let mut gate =
        VersionGate { unmatched: minimums.keys().cloned().collect(), ..VersionGate::default() };
    for client in &fleet.clients {
        let Some(software) = &client.software else {
            gate.unknown.push(client.name.clone());
            continue;
        };
        let key = software.to_lowercase();
        let minimum = minimums.get(&key).and_then(|text| Version::of_software(&key, text));
        gate.unmatched.remove(&key);
        match (minimum, Version::of(client)) {
            (None, _) => drop(gate.unchecked.insert(software.clone())),
            (Some(_), None) => gate.unknown.push(client.name.clone()),
            (Some(minimum), Some(version)) if version < minimum => {
                gate.too_old.push(client.name.clone());
            }
            (Some(_), Some(_)) => gate.passed += 1,
        }
    }
    let intake = &fleet.intake;
    let has_gaps = fleet.cluster.is_some()
        && fleet.warnings.iter().any(|warning| warning.code == WarningCode::TelemetrySetup);
    let may_miss_clients =
        intake.is_incomplete() || intake.has_unnamed_clients || intake.lost_pushes > 0 || has_gaps;
    // A minimum that fits no client may have been meant for one that goes by another name.
    let may_be_misnamed = !gate.unmatched.is_empty() && !gate.unchecked.is_empty();
    let status = if !gate.too_old.is_empty() {
        VersionStatus::Failed
    } else if gate.passed == 0 || !gate.unknown.is_empty() || may_miss_clients || may_be_misnamed {
        VersionStatus::Unknown
    } else {
        VersionStatus::Passed
    };
    VersionGate { status, minimums, ..gate }
}
