//! Scenario files become steps, and steps become a [`ScenarioResult`](crate::model::ScenarioResult).

mod accept;
mod capacity;
mod command;
mod disk_reads;
mod expect;
mod file;
mod forecast;
mod links;
mod load;
mod runner;
#[cfg(test)]
mod tests;
mod trials;
mod writes;

use std::path::Path;
use std::time::Duration;

pub use command::{RunArgs, run};
pub use runner::merged;

use crate::measure::diagnose;
use crate::model::error::{Result, usage};
use crate::model::{Engine, FetchOptions, Seconds, text};
use crate::system::files;
use disk_reads::DiskStep;
use expect::Expect;
use file::{File, Keys, Kind};
use writes::LoadStep;

/// The most runs that one scenario may make, sweeps and repeats included.
const MAX_RUNS: usize = 1000;

/// Built in, so that an installed binary can run them by name.
pub const SHIPPED: [(&str, &str); 8] = [
    ("isolate-slow-broker", include_str!("../../../scenarios/isolate-slow-broker.toml")),
    ("verify-repair", include_str!("../../../scenarios/verify-repair.toml")),
    ("broker-capacity", include_str!("../../../scenarios/broker-capacity.toml")),
    ("fetch-size-sweep", include_str!("../../../scenarios/fetch-size-sweep.toml")),
    ("cold-vs-cached", include_str!("../../../scenarios/cold-vs-cached.toml")),
    ("accept-broker", include_str!("../../../scenarios/accept-broker.toml")),
    ("mixed-load", include_str!("../../../scenarios/mixed-load.toml")),
    ("disk-reads", include_str!("../../../scenarios/disk-reads.toml")),
];

#[derive(Debug)]
pub struct Scenario {
    pub name: String,
    pub description: Option<String>,
    pub steps: Vec<Step>,
}

/// One point of a step's sweeps.
#[derive(Debug)]
pub struct Step {
    name: String,
    work: Work,
    options: FetchOptions,
    has_own_fetch_size: bool,
    repeats: u32,
    partitions: Option<Vec<i32>>,
    brokers: Option<Vec<i32>>,
    expect: Expect,
}

#[derive(Debug, Clone, PartialEq)]
enum Work {
    Perf,
    Diagnose { max_rate: Option<u64> },
    Capacity { budget: Duration, max_rate: Option<u64> },
    Load(LoadStep),
    DiskReads(DiskStep),
    Accept(LoadStep),
}

impl Work {
    fn writes(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Accept(_))
    }
}

impl Scenario {
    /// `base` holds what no key sets.
    pub fn load(path: &Path, base: FetchOptions) -> Result<Self> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let scenario = Self::parse(&Self::text(path)?, &stem, base)
            .map_err(|why| usage!("{} {why}", path.display()))?;
        let steps = scenario.steps.iter().map(|step| &step.name);
        let labels = steps.chain([&scenario.name]).chain(&scenario.description);
        if let Err(why) = files::require_decoded(&String::from_iter(labels.map(String::as_str))) {
            tracing::warn!("a name or the description in {} {why}", path.display());
        }
        Ok(scenario)
    }

    /// Of a file, or else of a shipped scenario of that name.
    pub fn text(path: &Path) -> Result<String> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let is_name = !path.exists()
            && path
                .parent()
                .is_none_or(|parent| ["", "scenarios"].map(Path::new).contains(&parent));
        Ok(match SHIPPED.iter().find(|(name, _)| *name == stem) {
            Some((_, text)) if is_name => text.to_string(),
            _ => files::text(path, files::MAX_SETTINGS_BYTES).map_err(|e| match is_name {
                true => {
                    usage!("{e}; the shipped scenarios are {}", text::list(SHIPPED.map(|s| s.0)))
                }
                false => e,
            })?,
        })
    }

    /// Has no step take more than `cap` bytes per second from a broker.
    pub fn cap(&mut self, cap: u64) -> Result<()> {
        let lower = |rate: Option<u64>| Some(rate.map_or(cap, |rate| rate.min(cap)));
        for step in &mut self.steps {
            match &mut step.work {
                Work::Perf if step.options.engine == Engine::Client => {
                    return Err(usage!(
                        "--max-rate cannot cap step '{}', since librdkafka decides by itself when to \
                         fetch; give the step engine = \"wire\"",
                        step.name
                    ));
                }
                Work::Perf => {
                    step.options.rate = lower(step.options.rate);
                    // The first fetch is not paced, so its size must fit too.
                    let size = &mut step.options.fetch_size;
                    if !step.has_own_fetch_size {
                        *size = FetchOptions::fetch_size_for(*size, Some(cap));
                    } else if u64::from(*size) > cap {
                        return Err(usage!(
                            "one fetch of step '{}' is more than --max-rate allows in a second; raise \
                             that, or lower its fetch_size",
                            step.name
                        ));
                    }
                }
                Work::Diagnose { max_rate } => {
                    *max_rate = lower(max_rate.or(Some(diagnose::DEFAULT_RATE)))
                }
                Work::Capacity { max_rate, .. } | Work::DiskReads(DiskStep { max_rate, .. }) => {
                    *max_rate = lower(*max_rate)
                }
                Work::Load(load) | Work::Accept(load) => load.cap(cap),
            }
        }
        Ok(())
    }

    pub fn parse(text: &str, name: &str, base: FetchOptions) -> Result<Self, String> {
        let line = |at: usize| {
            text.as_bytes()[..at.min(text.len())].iter().filter(|&&b| b == b'\n').count() + 1
        };
        let file = File::parse(text).map_err(|(at, why)| format!("line {}: {why}", line(at)))?;
        if file.defaults.name.is_some() {
            return Err("has a name in [defaults]; give each [[step]] its own".into());
        }
        let mut steps: Vec<Step> = Vec::new();
        for (keys, number) in file.step.into_iter().zip(1..) {
            let at = |why: String| format!("line {}: {why}", line(keys.span().start));
            let kind = keys.get_ref().kind.or(file.defaults.kind).unwrap_or(Kind::Perf);
            check_own_keys(keys.get_ref(), kind).map_err(at)?;
            let points =
                points(keys.get_ref().clone().over(&file.defaults), number, base).map_err(at)?;
            if let Some(twice) =
                points.iter().find(|point| steps.iter().any(|step| step.name == point.name))
            {
                return Err(at(format!(
                    "an earlier step is named '{}' too; give each its own name",
                    twice.name
                )));
            }
            steps.extend(points);
            if steps.iter().map(|step| step.repeats as usize).sum::<usize>() > MAX_RUNS {
                return Err(at(too_many()));
            }
        }
        if steps.is_empty() {
            return Err("has no step; add a [[step]] with a name".into());
        }
        Ok(Self { name: file.name.unwrap_or(name.into()), description: file.description, steps })
    }
}

fn too_many() -> String {
    format!("a scenario makes at most {MAX_RUNS} runs, with all its sweeps and repeats")
}

/// Those of `[defaults]` may be meant for other steps.
fn check_own_keys(keys: &Keys, kind: Kind) -> Result<(), String> {
    let writes = matches!(kind, Kind::Load | Kind::Accept);
    if keys.latency_budget.is_some() && !writes && !matches!(kind, Kind::Capacity) {
        Err("latency_budget needs kind = \"capacity\" or \"load\"; other steps take expect.p99_under".into())
    } else if let Some(key) = writes::first_key(keys).filter(|_| !writes) {
        Err(format!("{key} needs kind = \"load\""))
    } else if keys.depth.is_some() && !matches!(kind, Kind::DiskReads) {
        Err("depth needs kind = \"disk_reads\"".into())
    } else if let Some(key) =
        keys.first_of_perf().filter(|_| writes || matches!(kind, Kind::DiskReads))
    {
        Err(format!("{key} is for perf and capacity steps"))
    } else {
        Ok(())
    }
}

/// A step of a kind that has no sweep.
fn single(keys: Keys, number: u32, base: FetchOptions, work: Work) -> Result<Vec<Step>, String> {
    let expect = keys.expect.unwrap_or_default();
    if !expect.fits_capacity() || expect.needs_capacity() {
        return Err("a step of this kind can expect only min_rate".into());
    } else if keys.rate.is_some() && !matches!(work, Work::Load(_)) {
        return Err("rate is for perf and load steps; max_rate caps the others".into());
    }
    Ok(vec![Step {
        name: keys.name.unwrap_or(format!("step {number}")),
        work,
        options: base,
        has_own_fetch_size: false,
        repeats: keys.repeats.map_or(1, |n| n.get()),
        partitions: keys.partitions.map(|ids| ids.0),
        brokers: keys.brokers.map(|ids| ids.0),
        expect,
    }])
}

fn points(keys: Keys, number: u32, base: FetchOptions) -> Result<Vec<Step>, String> {
    let max_rate = keys.max_rate.map(|rate| rate.0);
    let work = match (keys.kind.unwrap_or(Kind::Perf), keys.latency_budget) {
        (Kind::Perf, _) => Work::Perf,
        (Kind::Diagnose, _) => Work::Diagnose { max_rate },
        (Kind::Capacity, Some(budget)) => Work::Capacity { budget: budget.0, max_rate },
        (Kind::Load, _) => {
            return single(keys.clone(), number, base, Work::Load(LoadStep::of(&keys)?));
        }
        (Kind::Accept, _) => {
            return single(keys.clone(), number, base, Work::Accept(LoadStep::of(&keys)?));
        }
        (Kind::DiskReads, _) => {
            let mut depths = keys
                .depth
                .clone()
                .map_or(vec![1, 2, 4, 8], |all| all.0.iter().map(|it| it.0).collect());
            depths.sort();
            depths.dedup();
            let duration = keys.duration.map_or(Duration::from_secs(2), |time| time.0);
            return single(
                keys,
                number,
                base,
                Work::DiskReads(DiskStep { depths, duration, max_rate }),
            );
        }
        (Kind::Capacity, None) => {
            return Err("a capacity step needs a latency_budget, such as \"20ms\"".into());
        }
    };
    let is_capacity = matches!(work, Work::Capacity { .. });
    let expect = keys.expect.unwrap_or_default();
    let paced = keys.rate.is_some() || is_capacity;
    let single_consumer = keys.single_consumer.unwrap_or(false);
    let split = keys.split.unwrap_or(is_capacity && !single_consumer);
    let common = FetchOptions {
        engine: keys.engine.unwrap_or(if paced || split { Engine::Wire } else { base.engine }),
        decode: keys.decode.unwrap_or(false),
        single_consumer,
        split,
        isolation_level: keys.isolation_level.unwrap_or(base.isolation_level),
        messages: keys.messages.map(|n| n.get()).filter(|_| !is_capacity),
        messages_per_partition: keys
            .messages_per_partition
            .map(|n| n.get())
            .filter(|_| !is_capacity),
        duration_s: keys.duration.map(|time| time.0.into()).or(is_capacity.then_some(Seconds(2.0))),
        start_over: is_capacity || keys.start_over.unwrap_or(false),
        warmup_s: keys.warmup.map(|time| time.0.into()).filter(|&s| s > Seconds::ZERO),
        timeout_s: keys.timeout.map_or(base.timeout_s, |time| time.0.into()),
        ..base
    };
    let mistakes = [
        (
            paced && common.engine != Engine::Wire,
            "a rate or a capacity search needs engine = \"wire\"",
        ),
        (
            split && (common.engine != Engine::Wire || single_consumer),
            "split needs engine = \"wire\", and no single_consumer",
        ),
        (
            keys.rate.is_some() && work != Work::Perf,
            "rate is for perf and load steps; max_rate caps the others",
        ),
        (
            max_rate.is_some() && work == Work::Perf,
            "max_rate is for capacity and diagnose steps; rate paces a perf step",
        ),
        (
            common.start_over && !common.is_limited() && work == Work::Perf,
            "loop would never end; add duration or messages",
        ),
        (
            common.messages.and(common.messages_per_partition).is_some(),
            "give messages or messages_per_partition, not both",
        ),
        (
            common.duration_s == Some(Seconds::ZERO) || common.timeout_s == Seconds::ZERO,
            "duration and timeout must be more than 0",
        ),
        (
            is_capacity && !expect.fits_capacity(),
            "a capacity step can expect only min_rate and like_peers; its latency is in latency_budget",
        ),
        (
            !is_capacity && expect.needs_capacity(),
            "like_peers is for capacity steps; the others take expect.verdict",
        ),
    ];
    if let Some((_, why)) = mistakes.iter().find(|(made, _)| *made) {
        return Err((*why).into());
    }

    let sweeps = !matches!(work, Work::Diagnose { .. });
    let has_size = keys.fetch_size.is_some();
    let sizes = keys
        .fetch_size
        .filter(|_| sweeps)
        .map_or(vec![base.fetch_size], |sizes| sizes.0.iter().map(|size| size.0).collect());
    let lanes = keys
        .concurrency
        .filter(|_| sweeps)
        .map_or(vec![base.concurrency], |lanes| lanes.0.iter().map(|n| n.0).collect());
    let rates =
        keys.rate.map_or(vec![None], |rates| rates.0.iter().map(|rate| Some(rate.0)).collect());
    if sizes.len().saturating_mul(lanes.len()).saturating_mul(rates.len()) > MAX_RUNS {
        return Err(too_many());
    }
    let mut steps = Vec::new();
    for (&fetch_size, &concurrency) in
        sizes.iter().flat_map(|size| lanes.iter().map(move |lanes| (size, lanes)))
    {
        for &rate in &rates {
            let parts = [
                Some(keys.name.clone().unwrap_or(format!("step {number}"))),
                (sizes.len() > 1).then(|| text::size(fetch_size.into())),
                (lanes.len() > 1).then(|| text::counted(concurrency.into(), "lane")),
                rate.filter(|_| rates.len() > 1).map(|rate| format!("{}/s", text::size(rate))),
            ];
            let fetch_size =
                if has_size { fetch_size } else { FetchOptions::fetch_size_for(fetch_size, rate) };
            steps.push(Step {
                name: parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
                work: work.clone(),
                options: FetchOptions { fetch_size, concurrency, rate, ..common },
                has_own_fetch_size: has_size,
                repeats: keys.repeats.map_or(1, |n| n.get()),
                partitions: keys.partitions.clone().map(|ids| ids.0),
                brokers: keys.brokers.clone().map(|ids| ids.0),
                expect,
            });
        }
    }
    Ok(steps)
}
