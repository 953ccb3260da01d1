//! Shares a number of records among partitions as evenly as their data allows.

/// What one partition has been granted so far, and the most that it could deliver.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Share {
    pub granted: u64,
    pub capacity: u64,
}

/// Raises the lowest grants first until `pool` is spent. Returns what nobody had room for.
pub fn allocate(shares: &mut [Share], pool: u64) -> u64 {
    let at = |share: &Share, level: u64| level.min(share.capacity).max(share.granted);
    let cost = |level| shares.iter().map(|s| u128::from(at(s, level) - s.granted)).sum::<u128>();
    let mut level = 0u128;
    let mut too_high = u128::from(u64::MAX) + 1;
    while too_high - level > 1 {
        let middle = level.midpoint(too_high);
        if cost(middle as u64) <= pool.into() {
            level = middle;
        } else {
            too_high = middle;
        }
    }
    let level = level as u64;
    let mut left = pool - cost(level) as u64;
    for share in shares {
        share.granted = at(share, level);
        if left > 0 && share.granted == level && share.capacity > level {
            share.granted += 1;
            left -= 1;
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    fn allocated(capacities: &[u64], pool: u64) -> (Vec<u64>, u64) {
        let mut shares: Vec<_> =
            capacities.iter().map(|&capacity| Share { granted: 0, capacity }).collect();
        let left = allocate(&mut shares, pool);
        (shares.iter().map(|share| share.granted).collect(), left)
    }

    #[test]
    fn small_partitions_give_their_share_to_the_others() {
        assert_eq!(allocated(&[100, 100, 100], 10), (vec![4, 3, 3], 0));
        assert_eq!(allocated(&[0, 5, 100, 100], 50), (vec![0, 5, 23, 22], 0));
        assert_eq!(allocated(&[200, 400], 1000), (vec![200, 400], 400));
        assert_eq!(allocated(&[u64::MAX], u64::MAX), (vec![u64::MAX], 0));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn nothing_is_lost_and_no_one_with_room_is_behind(
            capacities in prop::collection::vec(0u64..100, 1..10), pool in 0u64..600,
        ) {
            let (granted, left) = allocated(&capacities, pool);
            prop_assert_eq!(granted.iter().sum::<u64>() + left, pool);
            let most = *granted.iter().max().unwrap();
            for (&granted, &capacity) in granted.iter().zip(&capacities) {
                prop_assert!(granted == capacity || (left == 0 && granted + 1 >= most));
            }
        }
    }
}
