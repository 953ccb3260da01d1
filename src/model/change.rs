//! All that `analysis` concludes from two results. `report` turns it into a
//! [`Comparison`](super::Comparison).

use super::{Cause, Caveat, Change, ChangeStatus, Fate, Figure, MibPerSec, Subject};

#[derive(Debug, Clone)]
pub struct ChangeAssessment {
    pub status: ChangeStatus,
    pub faults: Vec<FaultChange>,
    pub brokers: Vec<RowChange>,
    pub partitions: Vec<RowChange>,
    /// Whether the second result lacks something that the first measured.
    pub has_gaps: bool,
    /// Whether the second result has doubts about subjects that are not among `faults`.
    pub has_doubts_after: bool,
    pub caveats: Vec<Caveat>,
}

/// What became of one fault.
#[derive(Debug, Clone)]
pub struct FaultChange {
    pub subject: Subject,
    pub cause: Cause,
    pub fate: Fate,
    pub moved_to: Option<Subject>,
    /// Why the fate is unknown.
    pub uncertainty: Option<Uncertainty>,
    /// The figure that showed the fault in each result, where one did.
    pub before: Option<Figure>,
    pub after: Option<Figure>,
    /// Whether the second result shows it, wherever it is.
    pub is_present: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Uncertainty {
    /// The second result did not make the check that found the fault.
    NotTestedAfter,
    /// The first result did not make the check that finds it now.
    NotTestedBefore,
    DoubtfulAfter,
    /// This subject has become doubtful in the same way.
    MayHaveMoved(Subject),
    /// Its peers have become slow too, so it no longer stands out.
    PeersSlowToo,
}

/// A row of the comparison, whose `why` is still to be worded from `reason`.
#[derive(Debug, Clone)]
pub struct RowChange {
    pub change: Change,
    pub reason: Option<ChangeReason>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ChangeReason {
    Median,
    Stalls,
    Capacity {
        before: MibPerSec,
        after: MibPerSec,
    },
    StoppedResponding,
    RespondsAgain,
    FaultGone(Cause),
    NewFault(Cause),
    /// The median moved far enough, but the runs were too short or too noisy to be sure.
    Unproven,
    /// The same for the p99.
    UnprovenStalls,
    /// The median moved because the lanes share this host's cores or link with another broker's.
    SharedLoad,
    TooFewFetches,
    /// The two brokers share only their id.
    OtherCluster,
    /// The result holds its fetch times only together with their wait in the queue.
    QueueNotSeparable,
    /// The lower of two rates was found by a test that ran into a limit of its own.
    TestEndedEarly,
}

impl RowChange {
    pub fn relabel(&mut self, status: ChangeStatus, reason: ChangeReason) {
        self.change.status = status;
        self.change.shared_load = reason == ChangeReason::SharedLoad;
        self.reason = Some(reason);
    }
}
