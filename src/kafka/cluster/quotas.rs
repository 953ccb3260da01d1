//! Looks up the quotas that apply to this client, where the cluster tells.

use std::net::IpAddr;

use kafka_protocol::messages::DescribeClientQuotasRequest;

use super::Cluster;
use crate::kafka::config::{Sasl, Settings};
use crate::kafka::protocol::responses::{ClientQuota, ClientQuotas};
use crate::kafka::protocol::{Connection, source_addresses};

/// Each is a limit on one broker, and may be shared with other clients.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Quotas {
    /// Bytes a second.
    pub read_rate: Option<f64>,
    /// New connections a second from this host.
    pub connect_rate: Option<f64>,
}

impl Cluster {
    /// It takes DescribeConfigs on the cluster. What is not told is left out.
    pub fn quotas(&mut self) -> Quotas {
        let describe = async |connection: &mut Connection| match connection.offers::<ClientQuotas>()
        {
            true => connection.call(&DescribeClientQuotasRequest::default()).await,
            false => Ok(ClientQuotas(Vec::new())),
        };
        let Ok(ClientQuotas(all)) = self.request_any(describe) else { return Quotas::default() };
        Quotas {
            read_rate: read_rate(&all, user(&self.settings), &self.settings.client_id),
            connect_rate: connect_rate(&all, &Vec::from_iter(source_addresses())),
        }
    }
}

/// `None` where the broker takes the name from a certificate, a token or a ticket.
fn user(settings: &Settings) -> Option<&str> {
    match &settings.sasl {
        Some(Sasl::Password { user, .. }) => Some(&user.0),
        None if settings.tls.is_none() => Some("ANONYMOUS"),
        _ => None,
    }
}

/// The value of `key` for just that entity.
fn limit(all: &[ClientQuota], key: &str, entity: &[(&str, Option<&str>)]) -> Option<f64> {
    let is_it = |quota: &&ClientQuota| {
        entity.iter().all(|&(kind, name)| quota.entity.get(kind).map(String::as_str) == name)
    };
    all.iter().filter(is_it).find_map(|quota| quota.limits.get(key).copied().filter(|&it| it > 0.0))
}

/// The first that is set, in Kafka's order: a name before the default, and the user before the client id.
fn read_rate(all: &[ClientQuota], user: Option<&str>, client_id: &str) -> Option<f64> {
    const KEY: &str = "consumer_byte_rate";
    let names_user = |quota: &ClientQuota| {
        quota.limits.contains_key(KEY) && quota.entity.get("user").is_some_and(|it| !it.is_empty())
    };
    if user.is_none() && all.iter().any(names_user) {
        return None;
    }
    let users = user.map(Some).into_iter().chain([Some(""), None]);
    users
        .flat_map(|user| [Some(client_id), Some(""), None].map(|client| (user, client)))
        .find_map(|(user, client)| limit(all, KEY, &[("user", user), ("client-id", client)]))
}

fn connect_rate(all: &[ClientQuota], own: &[IpAddr]) -> Option<f64> {
    let names = own.iter().map(IpAddr::to_string).chain([String::new()]);
    names.into_iter().find_map(|ip| limit(all, "connection_creation_rate", &[("ip", Some(&ip))]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(entity: &[(&str, &str)], key: &str, limit: f64) -> ClientQuota {
        let entity = entity.iter().map(|&(kind, name)| (kind.into(), name.into())).collect();
        ClientQuota { entity, limits: [(key.into(), limit)].into() }
    }

    #[test]
    fn a_quota_on_the_user_applies_whatever_the_client_id() {
        let reads = |entity: &[_], limit| quota(entity, "consumer_byte_rate", limit);
        let all = [
            reads(&[("client-id", "")], 1.0),
            reads(&[("client-id", "tool")], 2.0),
            reads(&[("user", "app")], 3.0),
            reads(&[("user", "app"), ("client-id", "batch")], 4.0),
            quota(&[("user", "other")], "producer_byte_rate", 5.0),
        ];
        for (user, client_id, expected) in [
            (Some("other"), "any", Some(1.0)),
            (Some("other"), "tool", Some(2.0)),
            (Some("app"), "tool", Some(3.0)),
            (Some("app"), "batch", Some(4.0)),
            (None, "tool", None),
        ] {
            assert_eq!(read_rate(&all, user, client_id), expected, "{user:?} {client_id}");
        }
        assert_eq!(read_rate(&all[..2], None, "tool"), Some(2.0));
    }

    #[test]
    fn the_quota_of_this_address_comes_before_the_default() {
        let all = [("", 9.0), ("127.0.0.2", 3.0)]
            .map(|(ip, limit)| quota(&[("ip", ip)], "connection_creation_rate", limit));
        let rates = [1, 2].map(|last| connect_rate(&all, &[[127, 0, 0, last].into()]));
        assert_eq!(rates, [Some(9.0), Some(3.0)]);
    }
}
