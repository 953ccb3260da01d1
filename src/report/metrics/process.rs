//! The metrics about the fetchscope process itself, which say whether the others can be trusted.

use super::labels::{COMMAND, Labels, SUBJECT};
use super::{Family, Kind, indicator};

/// Labels that tell this process's series from those of another. The default has none.
#[derive(Debug, Clone, Default)]
pub struct JobLabels(Labels);

impl JobLabels {
    /// `subject` names the groups or topics, so that two jobs of one command do not collide.
    pub fn new(command: &str, subject: &str) -> Self {
        Self(vec![(COMMAND, command.into()), (SUBJECT, subject.into())])
    }
}

/// The state of the process at the moment when its metrics are written.
#[derive(Debug, Clone, Default)]
pub struct Process {
    pub job: JobLabels,
    pub login_failures: u64,
}

impl Process {
    /// The families to export: `families` and the process's own, with the job's labels where they
    /// are needed, and without any empty family. `up` says whether the last poll succeeded.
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
        families.extend(own.map(Family::per_job));
        families.retain(|family| !family.series.is_empty());
        for family in families.iter_mut().filter(|family| family.is_per_job) {
            for series in &mut family.series {
                series.labels.extend_from_slice(&self.job.0);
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
    fn only_per_job_series_carry_the_labels_of_the_job() {
        let gauge =
            |name| Family::new(Kind::Gauge, name, "", "", [(vec![(CLUSTER, "c".into())], 7.0)]);
        let process = Process { job: JobLabels::new("lag", "billing"), login_failures: 2 };
        let families = process.export(vec![gauge("shared"), gauge("own").per_job()], false);
        let text = prometheus::render(&families);
        assert_eq!(
            Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))),
            [
                r#"fetchscope_shared{cluster_id="c"} 7"#,
                r#"fetchscope_own{cluster_id="c",command="lag",subject="billing"} 7"#,
                r#"fetchscope_up{command="lag",subject="billing"} 0"#,
                r#"fetchscope_authentication_failures_total{command="lag",subject="billing"} 2"#,
            ]
        );
    }
}
