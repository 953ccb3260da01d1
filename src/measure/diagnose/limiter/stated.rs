//! The limits that a broker's settings and the cluster's quotas state.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::kafka::cluster::Quotas;

/// Each is `None` where we may not see it, and infinite where there is none.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stated {
    pub connections: Option<f64>,
    /// New connections a second.
    pub connect_rate: Option<f64>,
    /// Bytes a second.
    pub read_quota: Option<f64>,
}

impl Stated {
    /// `own` are this host's addresses.
    pub fn new(settings: &BTreeMap<String, String>, quotas: Quotas, own: &[IpAddr]) -> Self {
        let number = |text: &str| match text.trim().parse().ok()? {
            i32::MAX => Some(f64::INFINITY),
            limit => Some(f64::from(limit)),
        };
        // A client cannot tell the name of its listener, so the lowest of all listeners counts.
        let lowest = |key: &str| {
            let is_it = |name: &str| {
                name.strip_suffix(key)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with("listener.name."))
            };
            let values = settings.iter().filter(|(name, _)| is_it(name));
            values.filter_map(|(_, value)| number(value)).reduce(f64::min)
        };
        let overrides = settings.get("max.connections.per.ip.overrides").map_or("", |list| list);
        let own_override = overrides.split(',').find_map(|entry| {
            let (host, limit) = entry.rsplit_once(':')?;
            own.contains(&host.trim().parse().ok()?).then(|| number(limit))?
        });
        let per_address = match (own_override, lowest("max.connections.per.ip")) {
            (Some(limit), _) => Some(limit),
            // The broker may know this host by a name, or by an address behind a NAT.
            (None, default) if !overrides.is_empty() => {
                default.filter(|&limit| limit > 0.0 && limit.is_finite())
            }
            (None, default) => default,
        };
        let lower = |limit: f64, other: Option<f64>| other.map_or(limit, |other| limit.min(other));
        Self {
            connections: per_address.map(|limit| lower(limit, lowest("max.connections"))),
            connect_rate: lowest("max.connection.creation.rate")
                .map(|rate| lower(rate, quotas.connect_rate)),
            read_quota: quotas.read_rate,
        }
    }

    /// The lower of each limit on connections, which is unknown if either is. Quotas are the cluster's.
    pub fn stricter(self, other: Self) -> Self {
        let lower = |a: Option<f64>, b: Option<f64>| Some(a?.min(b?));
        Self {
            connections: lower(self.connections, other.connections),
            connect_rate: lower(self.connect_rate, other.connect_rate),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stated(changes: &[(&str, &str)]) -> [Option<f64>; 2] {
        let defaults =
            ["max.connections", "max.connections.per.ip", "max.connection.creation.rate"]
                .map(|key| (key, "2147483647"));
        let settings = defaults.iter().chain(changes).map(|&(key, it)| (key.into(), it.into()));
        let stated = Stated::new(&settings.collect(), Quotas::default(), &[[127, 0, 0, 1].into()]);
        [stated.connections, stated.connect_rate]
    }

    #[test]
    fn of_two_brokers_the_lower_limit_counts_and_a_hidden_one_stays_hidden() {
        let of = |connections, connect_rate| Stated { connections, connect_rate, read_quota: None };
        let (one, other) = (of(Some(f64::INFINITY), Some(3.0)), of(Some(10.0), None));
        assert_eq!(one.stricter(other), of(Some(10.0), None));
    }

    #[test]
    fn the_lowest_limit_that_may_apply_counts() {
        const NONE: Option<f64> = Some(f64::INFINITY);
        const OVERRIDES: &str = "max.connections.per.ip.overrides";
        assert_eq!(Stated::new(&BTreeMap::new(), Quotas::default(), &[]), Stated::default());
        for (changes, expected) in [
            (&[][..], [NONE, NONE]),
            (&[("max.connections.per.ip", "10"), ("max.connections", "50")], [Some(10.0), NONE]),
            (&[("listener.name.a.max.connection.creation.rate", "3")], [NONE, Some(3.0)]),
            (&[(OVERRIDES, "app:5, 127.0.0.1:7")], [Some(7.0), NONE]),
            (&[(OVERRIDES, "app:5"), ("max.connections.per.ip", "0")], [None, NONE]),
        ] {
            assert_eq!(stated(changes), expected, "{changes:?}");
        }
    }
}
