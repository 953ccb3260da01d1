//! Parses a saved result of any kind, or says what is wrong with it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Comparison, FORMAT_VERSION, Fleet, Lag, ProbeResults, Run, ScenarioResult, SeedResult,
    TcpFigures,
};

/// A result that fetchscope saved. Its `command` tells which kind.
#[derive(Debug, JsonSchema)]
#[schemars(untagged, title = "fetchscope result")]
pub enum Saved {
    /// Of `perf`, `diagnose`, `demo` or `merge`.
    Run(Box<Run>),
    /// Of `run`.
    ScenarioResult(ScenarioResult),
    /// Of `compare`.
    Comparison(Comparison),
    /// Of `lag`.
    Lag(Lag),
    /// Of `seed`.
    SeedResult(Box<SeedResult>),
    /// Of `fleet`.
    Fleet(Box<Fleet>),
}

#[derive(Deserialize)]
struct Head {
    format_version: u64,
    command: Option<String>,
}

impl Saved {
    /// A watch writes one result to a line. This is the last whole one, and whether more text follows,
    /// as after a crash or on a full disk.
    pub fn newest_line(text: &str) -> Option<(&str, bool)> {
        let is_whole =
            |line: &str| line.starts_with("{\"") && serde_json::from_str::<Head>(line).is_ok();
        let mut lines = text.trim_end().lines().rev().enumerate();
        lines.find(|(_, line)| is_whole(line)).map(|(later, line)| (line, later > 0))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        const FOREIGN: &str = "is not a fetchscope result; save one with --format json";
        let text = Self::newest_line(text).map_or(text, |(line, _)| line);
        let head: Head = serde_json::from_str(text).map_err(|e| match () {
            () if e.is_eof() => {
                "is empty or cut short; copy it again, or repeat the run".to_owned()
            }
            () if text.contains("\"tool_version\"") => format!("is damaged: {e}"),
            () => FOREIGN.into(),
        })?;
        if head.format_version > FORMAT_VERSION.into() {
            let version = head.format_version;
            return Err(format!(
                "has format version {version}, and this fetchscope reads up to {FORMAT_VERSION}; upgrade it"
            ));
        }
        let saved = match head.command.as_deref().filter(|_| head.format_version > 0) {
            Some("perf" | "diagnose" | "demo" | "merge") => {
                serde_json::from_str(text).map(Self::Run)
            }
            Some("run") => serde_json::from_str(text).map(Self::ScenarioResult),
            Some("compare") => serde_json::from_str(text).map(Self::Comparison),
            Some("lag") => serde_json::from_str(text).map(Self::Lag),
            Some("seed") => serde_json::from_str(text).map(Self::SeedResult),
            Some("fleet") => serde_json::from_str(text).map(Self::Fleet),
            _ => return Err(FOREIGN.into()),
        };
        let mut saved = saved.map_err(|e| format!("is damaged: {e}"))?;
        for run in saved.runs_mut() {
            if !run.is_sound() {
                return Err("is damaged: a time, a size or an offset in it is impossible".into());
            }
            run.bring_up_to_date();
        }
        Ok(saved)
    }

    fn runs_mut(&mut self) -> Vec<&mut Run> {
        match self {
            Self::Run(run) => vec![run],
            Self::ScenarioResult(result) => {
                result.steps.iter_mut().filter_map(|step| step.run.as_mut()).collect()
            }
            Self::Comparison(_) | Self::Lag(_) | Self::SeedResult(_) | Self::Fleet(_) => Vec::new(),
        }
    }
}

impl Run {
    /// Whether later arithmetic on its figures is safe.
    fn is_sound(&self) -> bool {
        let (options, totals) = (&self.settings.options, &self.totals);
        let times = [
            options.duration_s,
            options.warmup_s,
            Some(options.timeout_s),
            totals.elapsed_s,
            Some(totals.waited_s),
        ];
        let times = times.into_iter().flatten().chain(self.brokers.iter().map(|row| row.active_s));
        let offsets = self
            .partitions
            .iter()
            .flat_map(|row| [row.start_offset, row.next_offset, row.end_offset]);
        let mut inner =
            self.diagnoses.iter().chain(&self.follow_ups).chain(self.close_look.as_deref());
        times.into_iter().all(|seconds| (0.0..1e9).contains(&seconds.0))
            && offsets.flatten().all(|offset| offset >= 0)
            && self.partitions.iter().all(|row| row.partition >= 0)
            && self.brokers.iter().all(|row| (1e-3..1e9).contains(&row.series.window_s.0))
            && self.brokers.iter().filter_map(|row| row.tcp).all(TcpFigures::is_sound)
            && (1..=512 << 20).contains(&options.fetch_size)
            && (1..=256).contains(&options.concurrency)
            && inner.all(|run| run.probes.is_some() && run.is_sound())
            && self.probes.as_ref().is_none_or(ProbeResults::has_sound_counts)
            && self.history.as_ref().is_none_or(|history| (1e-3..1e9).contains(&history.window_s.0))
            && options.rate != Some(0)
            && (!options.start_over || options.is_limited())
    }
}

/// The name under which a unit variant is saved, which is also how reports spell it.
pub fn name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => unreachable!("only unit variants are named"),
    }
}
