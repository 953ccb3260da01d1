//! Runs a `disk_reads` step: each log directory in turn, and then all of a broker's together.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::analysis::disk_reads::{judged, may_go_deeper};
use crate::cli::console;
use crate::kafka::cluster::Cluster;
use crate::measure::Range;
use crate::measure::diagnose::{self, Limiter};
use crate::measure::disk_reads::{self, Reading, SLICE_BYTES, Slice};
use crate::measure::lane::throttled;
use crate::model::error::{Result, failed};
use crate::model::{BrokerId, DiskReads, Seconds};

#[derive(Debug, Clone, PartialEq)]
pub struct DiskStep {
    pub depths: Vec<u32>,
    /// Of the first reads at each depth.
    pub duration: Duration,
    pub max_rate: Option<u64>,
}

/// The logs in each of a broker's directories.
type Dirs = Vec<(Option<String>, Vec<Slice>)>;

/// Every replica in sync counts, be it the leader or a follower.
fn places(
    cluster: &mut Cluster,
    ranges: &[Range],
    chosen: Option<&[BrokerId]>,
) -> Result<BTreeMap<BrokerId, Dirs>> {
    let mut held = BTreeMap::<_, Vec<Slice>>::new();
    for range in ranges {
        let (Some(partition), Ok(offsets)) =
            (cluster.topology().partition(&range.id), &range.offsets)
        else {
            continue;
        };
        let in_sync = partition.replicas.iter().filter(|id| !partition.out_of_sync.contains(id));
        for &broker in in_sync.filter(|id| chosen.is_none_or(|ids| ids.contains(id))) {
            held.entry(broker).or_default().push((range.id.clone(), offsets.clone()));
        }
    }
    // A follower may have moved more of a log to tiered storage than its leader.
    let tiered =
        held.iter().flat_map(|(&broker, logs)| logs.iter().map(move |log| (broker, log.0.clone())));
    let tiered =
        tiered.filter(|(_, id)| ranges.iter().any(|it| it.id == *id && it.local_start.is_some()));
    let local = cluster.local_starts(Vec::from_iter(tiered))?;
    for (id, offsets) in held.values_mut().flatten() {
        offsets.start =
            local.get(id).map_or(offsets.start, |&start| start.clamp(offsets.start, offsets.end));
    }
    let asked =
        held.iter().map(|(&broker, logs)| (broker, logs.iter().map(|log| &log.0).collect()));
    let told = cluster.log_dirs(asked.collect())?;
    let by_dir = |(broker, logs): (BrokerId, Vec<Slice>)| {
        let own = told.iter().filter(|dir| dir.broker == broker && !dir.has_failed);
        let within = |dir: &crate::model::LogDir| {
            (
                Some(dir.path.clone()),
                logs.iter().filter(|log| dir.partitions.contains(&log.0)).cloned().collect(),
            )
        };
        let dirs: Dirs = own.map(within).collect();
        (broker, if dirs.len() > 1 { dirs } else { vec![(None, logs)] })
    };
    let mut all = BTreeMap::from_iter(held.into_iter().map(by_dir));
    for &broker in chosen.unwrap_or_default() {
        all.entry(broker).or_insert(vec![(None, Vec::new())]);
    }
    Ok(all)
}

impl DiskStep {
    /// The longest time and the most bytes.
    pub fn forecast(
        &self,
        cluster: &mut Cluster,
        ranges: &[Range],
        chosen: Option<&[BrokerId]>,
    ) -> Result<(Seconds, u64)> {
        let places = places(cluster, ranges, chosen)?;
        let dirs =
            places.values().map(|dirs| dirs.len() + usize::from(dirs.len() > 1)).sum::<usize>();
        let time = Seconds::from(self.duration) * (2 * dirs * self.depths.len()) as f64;
        let bytes = 2 * dirs as u64 * u64::from(self.depths.iter().sum::<u32>()) * SLICE_BYTES;
        Ok((time, self.max_rate.map_or(bytes, |rate| bytes.min((rate as f64 * time.0) as u64))))
    }

    /// After a failure, `found` holds the disks before it.
    pub fn run(
        &self,
        cluster: &mut Cluster,
        limiter: &Limiter,
        ranges: &[Range],
        chosen: Option<&[BrokerId]>,
        found: &mut Vec<DiskReads>,
    ) -> Result<()> {
        if let Some(range) = ranges.iter().find(|range| range.offsets.is_err()) {
            return Err(failed!("{} cannot be read; `fetchscope perf` says why", range.id));
        }
        let readers = self.depths.iter().sum::<u32>() as usize;
        for (broker, dirs) in places(cluster, ranges, chosen)? {
            console::note(&format!("Broker {broker}"));
            let left = diagnose::learn_limits(cluster, &[broker], limiter)?;
            let max_rate = self.max_rate.into_iter().chain(left).min();
            let reading = Reading { limiter, broker, duration: self.duration, max_rate };
            // Where it has several, each directory lends some slices to the reads of all together.
            let (mut lent, is_one_of_several) = (Vec::new(), dirs.len() > 1);
            for (log_dir, logs) in dirs {
                // The last batch is cached, and tells the size of a record without warming an old one.
                let last = logs
                    .iter()
                    .filter(|log| !log.1.is_empty())
                    .map(|(id, it)| (id.clone(), it.end - 1..it.end));
                let size =
                    cluster.bytes_per_offset(&Vec::from_iter(last.take(8)))?.unwrap_or(f64::MAX);
                let wanted = readers + usize::from(is_one_of_several) * self.deepest();
                let mut slices = disk_reads::slices(&logs, wanted, size, fastrand::u64(..));
                let mut spare = slices.split_off(readers.min(slices.len()));
                found.push(DiskReads { broker, log_dir, depths: Vec::new() });
                let disk = found.last_mut().expect("it was just added");
                read(cluster, reading, &self.depths, &slices, disk)?;
                let harmless = disk.depths.iter().rfind(|reads| may_go_deeper(reads));
                spare.truncate(harmless.map_or(0, |reads| reads.depth as usize));
                lent.push(spare);
            }
            if lent.iter().all(|slices| !slices.is_empty()) {
                let lent = lent.concat();
                found.push(DiskReads { broker, log_dir: None, depths: Vec::new() });
                read(
                    cluster,
                    reading,
                    &[lent.len() as u32],
                    &lent,
                    found.last_mut().expect("it was just added"),
                )?;
            }
        }
        Ok(())
    }

    fn deepest(&self) -> usize {
        self.depths.last().map_or(0, |&depth| depth as usize)
    }
}

fn read(
    cluster: &Cluster,
    reading: Reading,
    depths: &[u32],
    mut slices: &[Slice],
    disk: &mut DiskReads,
) -> Result<()> {
    for &depth in depths {
        let Some(own) = slices.split_off(..depth as usize) else { break };
        let measured = disk_reads::read(cluster, reading, own)?;
        if measured.is_throttled {
            return Err(throttled());
        }
        disk.depths.push(judged(measured.reads, &measured.readers));
        if !disk.depths.iter().all(may_go_deeper) {
            break;
        }
    }
    Ok(())
}
