//! Recognises the managed services whose documented limits are low, and stays far below those.

use crate::kafka::config::{Sasl, Settings};
use crate::model::{Service, Topology};

pub fn recognise(settings: &Settings, topology: &Topology) -> Option<Service> {
    let advertised = topology.brokers.values().map(|broker| &broker.address);
    let hosts = settings.bootstrap.iter().chain(advertised);
    let hosts = Vec::from_iter(hosts.map(|it| it.host.trim_end_matches('.').to_lowercase()));
    let has_host = |is_it: fn(&str) -> bool| hosts.iter().any(|host| is_it(host));
    let is_aws = |host: &str| host.contains(".kafka") && host.contains(".amazonaws.com");
    match &settings.sasl {
        Some(Sasl::Bearer(tokens)) if tokens.is_msk_iam() || has_host(is_aws) => {
            Some(Service::MskIam)
        }
        Some(Sasl::Password { user, .. }) if user.0 == "$ConnectionString" => {
            Some(Service::EventHubs)
        }
        _ if has_host(|host| host.contains(".servicebus.")) => Some(Service::EventHubs),
        _ if has_host(|host| host.ends_with(".confluent.cloud"))
            || topology.cluster_id.as_ref().is_some_and(|id| id.starts_with("lkc-")) =>
        {
            Some(Service::ConfluentCloud)
        }
        _ => None,
    }
}

/// New connections a second to each of so many `brokers`.
pub fn default_connect_rate(service: Service, brokers: usize) -> u32 {
    match service {
        // Its smallest brokers take 4 logins a second from all their clients.
        Service::MskIam => 1,
        // A Basic cluster takes at most 80 connects a second on all brokers together.
        Service::ConfluentCloud => (8 / brokers.max(1) as u32).clamp(1, 2),
        Service::EventHubs => 1,
    }
}

/// Bytes a second from each of so many `brokers`; `None` where the service sets no low limit.
pub fn default_read_rate(service: Service, brokers: usize) -> Option<u64> {
    let in_all = match service {
        Service::MskIam => return None,
        // One unit of a Basic cluster sends 15 MB/s, and each further one is billed.
        Service::ConfluentCloud => 3 << 20,
        // One throughput unit sends 2 MB/s to all consumers.
        Service::EventHubs => 256 << 10,
    };
    Some((in_all / brokers.max(1) as u64).max(64 << 10))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_known_by_its_hosts_or_its_cluster_id() {
        for (server, cluster_id, expected) in [
            ("pkc-1.eu-west-1.aws.confluent.cloud:9092", "x", Some(Service::ConfluentCloud)),
            ("proxy:9092", "lkc-12ab", Some(Service::ConfluentCloud)),
            ("Shop.servicebus.windows.net.:9093", "x", Some(Service::EventHubs)),
            ("b-1.shop.c2.kafka.eu-west-1.amazonaws.com:9092", "x", None),
            ("confluent.cloud.example:9092", "x", None),
        ] {
            let topology = Topology { cluster_id: Some(cluster_id.into()), ..Topology::default() };
            assert_eq!(recognise(&Settings::plaintext(server).unwrap(), &topology), expected);
        }
    }
}
