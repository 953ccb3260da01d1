//! Plans how to take the leadership away from faulty brokers without moving any data.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{BrokerId, LeaderMove, ReplicaOrder, TopicPartition, Topology};

#[derive(Clone, Copy)]
pub struct Brokers<'a> {
    pub faulty: &'a BTreeSet<BrokerId>,
    pub unreachable: &'a BTreeSet<BrokerId>,
    /// Those that the cluster lists now. Kafka's tool refuses a whole plan that names any other.
    pub listed: &'a BTreeSet<BrokerId>,
}

/// `None` if the `faulty` lead nothing. The commands are left to `report`.
///
/// Submitting a partition that is being reassigned would replace that reassignment. So where
/// `reassigning` is not known, only those with all other replicas in sync move.
pub fn plan(
    topology: &Topology,
    Brokers { faulty, unreachable, listed }: Brokers,
    reassigning: Option<&BTreeSet<TopicPartition>>,
) -> Option<LeaderMove> {
    let mut plan =
        LeaderMove { brokers: faulty.iter().copied().collect(), ..LeaderMove::default() };
    let mut gained = BTreeMap::<_, usize>::new();
    for (id, partition) in
        topology.partitions().filter(|(_, p)| p.leader.is_some_and(|id| faulty.contains(&id)))
    {
        let is_reassigning =
            reassigning.map_or(!partition.out_of_sync.is_empty(), |ids| ids.contains(&id));
        let can_lead = |id: &&BrokerId| {
            !faulty.contains(id)
                && !unreachable.contains(id)
                && !partition.out_of_sync.contains(id)
                && !partition.offline.contains(id)
        };
        let are_all_listed = partition.replicas.iter().all(|id| listed.contains(id));
        match partition.replicas.iter().filter(can_lead).min_by_key(|id| gained.get(*id).copied()) {
            Some(&next) if are_all_listed && !is_reassigning => {
                *gained.entry(next).or_default() += 1;
                let mut replicas = partition.replicas.clone();
                replicas.sort_by_key(|id| (*id != next, faulty.contains(id)));
                plan.partitions.push(ReplicaOrder { id, replicas });
            }
            _ => plan.staying.push(id),
        }
    }
    (!plan.partitions.is_empty() || !plan.staying.is_empty()).then_some(plan)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leadership_is_spread_over_replicas_in_sync_and_no_data_moves() {
        let mut topology = Topology::example(3, 15, 3);
        let partitions = &mut topology.topics.get_mut("t").unwrap().partitions;
        partitions.get_mut(&6).unwrap().out_of_sync = vec![BrokerId(2)];
        partitions.get_mut(&9).unwrap().out_of_sync = vec![BrokerId(2), BrokerId(3)];
        let faulty = BTreeSet::from([BrokerId(1)]);
        let listed = topology.brokers.keys().copied().collect();
        let brokers = Brokers { faulty: &faulty, unreachable: &BTreeSet::new(), listed: &listed };
        let planned = |reassigning| {
            let plan = plan(&topology, brokers, reassigning).unwrap();
            let orders = plan
                .partitions
                .iter()
                .map(|p| (p.id.partition, p.replicas.iter().map(|id| id.0).collect()));
            (
                orders.collect::<Vec<(_, Vec<_>)>>(),
                Vec::from_iter(plan.staying.iter().map(|id| id.partition)),
            )
        };
        let reassigning = BTreeSet::from([TopicPartition::new("t", 12)]);
        assert_eq!(
            planned(Some(&reassigning)),
            (vec![(0, vec![2, 3, 1]), (3, vec![3, 2, 1]), (6, vec![3, 2, 1])], vec![9, 12])
        );
        assert_eq!(planned(None).1, [6, 9]);
        assert!(
            plan(&topology, Brokers { faulty: &[BrokerId(7)].into(), ..brokers }, None).is_none()
        );
        let around_two =
            plan(&topology, Brokers { unreachable: &[BrokerId(2)].into(), ..brokers }, None)
                .unwrap();
        assert_eq!(Vec::from_iter(around_two.partitions.iter().map(|p| p.replicas[0].0)), [3; 3]);
    }

    #[test]
    fn a_partition_with_a_replica_on_a_broker_that_is_down_stays() {
        let topology = Topology::example(4, 4, 3);
        let [faulty, listed] =
            [&[1, 3][..], &[1, 2, 3]].map(|ids| ids.iter().copied().map(BrokerId).collect());
        let brokers = Brokers { faulty: &faulty, unreachable: &BTreeSet::new(), listed: &listed };
        let plan = plan(&topology, brokers, Some(&BTreeSet::new())).unwrap();
        assert_eq!(Vec::from_iter(plan.partitions.iter().map(|p| p.id.partition)), [0]);
        assert_eq!(plan.staying, [TopicPartition::new("t", 2)]);
    }
}
