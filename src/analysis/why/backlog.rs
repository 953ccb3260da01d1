//! The connections that have a backlog, and the sums that every rule needs of them.

use super::connections::{Connection, together};
use super::readers::{KEEPS_PACE, Reader};
use crate::model::{Bottleneck, GroupSamples, OffsetsFrom};

/// Some of [`Backlog::connections`].
pub type Set<'a> = [&'a Connection<'a>];

pub struct Backlog<'a> {
    pub samples: &'a GroupSamples,
    /// All of them, also those that keep up.
    pub readers: &'a [Reader<'a>],
    pub connections: Vec<&'a Connection<'a>>,
}

/// A limit, with what it is ranked by.
pub struct Candidate {
    pub limit: Bottleneck,
    /// Whether the group runs at it now. Otherwise it would be next, and is below the writes too.
    pub is_reached: bool,
    /// The records a second of the shortfall that it explains.
    pub explains: f64,
    /// How many times faster its partitions would be read without it.
    pub gain: f64,
}

impl Candidate {
    /// One that explains so much, and whose gain cannot be measured.
    pub fn reached(limit: Bottleneck, explains: f64) -> Self {
        Self { limit, is_reached: true, explains, gain: 1.0 }
    }
}

pub fn needs(set: &Set) -> f64 {
    set.iter().map(|it| it.needs()).sum()
}

pub fn takes(set: &Set) -> f64 {
    set.iter().map(|it| it.takes()).sum()
}

/// What they should take more. Where they keep pace and only have an old backlog, that is as much again.
pub fn shortfall(set: &Set) -> f64 {
    let (needs, takes) = (needs(set), takes(set));
    if takes < KEEPS_PACE * needs { needs - takes } else { takes.max(1.0) }
}

pub fn contains(set: &Set, connection: &Connection) -> bool {
    set.iter().any(|&it| std::ptr::addr_eq(it, connection))
}

/// The connections of each reader. Those of one follow each other.
pub fn by_reader<'a, 'b>(set: &'b Set<'a>) -> impl Iterator<Item = &'b Set<'a>> {
    set.chunk_by(|a, b| std::ptr::eq(a.reader, b.reader))
}

impl<'a> Backlog<'a> {
    /// A batch of Spark ends with its slowest partition.
    pub fn moves_in_step(&self) -> bool {
        self.samples.progress.offsets_from == OffsetsFrom::Checkpoint
    }

    /// One commit does not tell in what time its records were read.
    pub fn has_rate(&self) -> bool {
        self.readers.iter().any(|reader| reader.commits.len() >= 2)
    }

    /// What the whole group would take if these connections ran at `rate`.
    pub fn group_rate(&self, set: &Set, rate: impl Fn(&Connection) -> Option<f64>) -> Option<f64> {
        let all: f64 = self.readers.iter().map(Reader::takes).sum();
        let rates = set.iter().map(|it| rate(it)).collect::<Option<Vec<_>>>()?;
        let factors = set.iter().zip(&rates).map(|(it, rate)| rate / it.takes());
        Some(match factors.reduce(f64::min) {
            Some(least) if self.moves_in_step() && least.is_finite() => all * least,
            _ => all - takes(set) + together(set.iter().copied().zip(rates)),
        })
    }
}
