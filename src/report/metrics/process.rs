//! The metrics about the fetchscope process itself, which say whether the others can be trusted.

use super::labels::{COMMAND, Labels, SUBJECT};
use super::{Family, Kind, indicator};

/// Labels that tell this process's series from those of another. The default has none.
#[derive(Debug, Clone, Default)]
pub struct JobLabels(Labels);

impl JobLabels {
    /// `subject` names the groups or topics, so that the series of two jobs never collide.
    pub fn new(command: &str, subject: impl IntoIterator<Item = String>) -> Self {
        /// Every series carries it.
        const MAX_CHARS: usize = 200;
        let parts: Vec<_> = subject.into_iter().filter(|part| !part.is_empty()).collect();
        let mut subject = parts.join(" ");
        if let Some((cut, _)) = subject.char_indices().nth(MAX_CHARS) {
            subject =
                format!("{}… {:08x}", &subject[..cut], crc_fast::crc32_iscsi(subject.as_bytes()));
        }
        Self(vec![(COMMAND, command.into()), (SUBJECT, subject)])
    }
}

/// The state of the process at the moment when its metrics are written.
#[derive(Debug, Clone, Default)]
pub struct Process {
    pub job: JobLabels,
    pub login_failures: u64,
}

impl Process {
    /// The families to export: `families` and the process's own, with the job's labels on every
    /// series, and without any empty family. `up` says whether the last poll succeeded.
    pub fn export(&self, mut families: Vec<Family>, up: bool) -> Vec<Family> {
        let own = [
            Family::new(
                Kind::Gauge,
                "up",
                "",
                "Whether the last poll of the cluster succeeded.",
                [(Labels::new(), indicator(up))],
            ),
            Family::new(
                Kind::Counter,
                "authentication.failures",
                "{failure}",
                "Logins and TLS handshakes that failed. Brokers' client telemetry cannot see them.",
                [(Labels::new(), self.login_failures as f64)],
            ),
        ];
        families.extend(own);
        families.retain(|family| !family.series.is_empty());
        for series in families.iter_mut().flat_map(|family| &mut family.series) {
            for (label, value) in &self.job.0 {
                if series.labels.iter().all(|(known, _)| known != label) {
                    series.labels.push((*label, value.clone()));
                }
            }
        }
        families
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::formats::prometheus;
    use crate::report::metrics::labels::CLUSTER;

    #[test]
    fn every_series_carries_the_labels_of_the_job() {
        let gauge =
            |name| Family::new(Kind::Gauge, name, "", "", [(vec![(CLUSTER, "c".into())], 7.0)]);
        let process = Process { job: JobLabels::new("lag", ["billing".into()]), login_failures: 2 };
        let families = process.export(vec![gauge("own")], false);
        let text = prometheus::render(&families);
        assert_eq!(
            Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))),
            [
                r#"fetchscope_own{cluster_id="c",command="lag",subject="billing"} 7"#,
                r#"fetchscope_up{command="lag",subject="billing"} 0"#,
                r#"fetchscope_authentication_failures_total{command="lag",subject="billing"} 2"#,
            ]
        );
    }
}
