//! Looks up the quotas that apply to this client and to a group's members, where the cluster tells.

use std::net::IpAddr;

use kafka_protocol::messages::DescribeClientQuotasRequest;

use super::Cluster;
use crate::kafka::config::{Sasl, Settings};
use crate::kafka::protocol::responses::{ClientQuota, ClientQuotas};
use crate::kafka::protocol::{Connection, source_addresses};
use crate::model::error::Result;
use crate::model::{BrokerId, QuotaEntity, ReadQuota};

const READ_RATE: &str = "consumer_byte_rate";
const REQUEST_TIME: &str = "request_percentage";

/// Each is a limit on one broker, and may be shared with other clients.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Quotas {
    /// Bytes a second.
    pub read_rate: Option<f64>,
    /// New connections a second from this host.
    pub connect_rate: Option<f64>,
}

/// The quotas on the reads of an application.
pub struct ReadQuotas {
    /// `None` if the cluster does not tell.
    all: Option<Vec<ClientQuota>>,
    settings: Settings,
}

impl ReadQuotas {
    pub fn of(&self, client_id: &str) -> Option<ReadQuota> {
        read_quota(self.all.as_deref()?, self.user(), client_id)
    }

    /// The one that all clients of its user share.
    pub fn of_user(&self) -> Option<ReadQuota> {
        self.of("").filter(|quota| quota.client_id.is_none())
    }

    /// Kafka does not tell a member's user. It is ours if the file is the application's, or nobody logs in.
    fn user(&self) -> Option<&str> {
        let Settings { consumer, sasl, .. } = &self.settings;
        user(&self.settings).filter(|_| consumer.is_applications || sasl.is_none())
    }

    /// Whether our requests may take from a quota of those clients.
    pub fn may_be_shared<'a>(&self, mut client_ids: impl Iterator<Item = &'a str>) -> bool {
        let has_our_id = client_ids.any(|id| id == self.settings.client_id);
        let is_shared = |quota: &ClientQuota| {
            [READ_RATE, REQUEST_TIME].iter().any(|&key| quota.limits.contains_key(key))
                && (has_our_id || !quota.entity.contains_key("client-id"))
        };
        self.all.as_ref().is_none_or(|all| all.iter().any(is_shared))
    }

    /// Whether the application can have no other quota than these.
    pub fn are_complete(&self, knows_client_ids: bool) -> bool {
        let is_its_login = self.user().is_some() && self.settings.consumer.is_applications;
        let is_unknown = |quota: &ClientQuota| {
            let is_by_id =
                quota.entity.contains_key("client-id") && quota.limits.contains_key(READ_RATE);
            is_by_id && !knows_client_ids
                || !is_its_login && named_user(quota).is_some_and(|name| Some(name) != self.user())
        };
        self.all.as_ref().is_some_and(|all| !all.iter().any(is_unknown))
    }
}

impl Cluster {
    /// It takes DescribeConfigs on the cluster. What is not told is left out.
    pub fn quotas(&mut self) -> Quotas {
        let Some(all) = self.describe_quotas() else { return Quotas::default() };
        let read_quota = read_quota(&all, user(&self.settings), &self.settings.client_id);
        Quotas {
            read_rate: read_quota.map(|quota| quota.bytes_per_s),
            connect_rate: connect_rate(&all, &Vec::from_iter(source_addresses())),
        }
    }

    pub fn read_quotas(&mut self) -> ReadQuotas {
        ReadQuotas { all: self.describe_quotas(), settings: self.settings.clone() }
    }

    /// Whether the broker throttles that client just now, if it logs in as we do.
    pub fn is_throttling(&mut self, broker: BrokerId, client_id: &str) -> Result<bool> {
        let ask =
            async |connection: &mut Connection, _: &()| connection.is_throttling(client_id).await;
        let is_throttling = self.request_each([(broker, ())], ask)?.remove(0).1 == Ok(true);
        if is_throttling {
            // The broker holds back the next request on it.
            self.connections.remove(&broker);
        }
        Ok(is_throttling)
    }

    fn describe_quotas(&mut self) -> Option<Vec<ClientQuota>> {
        let describe = async |connection: &mut Connection| match connection.offers::<ClientQuotas>()
        {
            true => connection.call(&DescribeClientQuotasRequest::default()).await,
            false => Ok(ClientQuotas(None)),
        };
        self.request_any(describe).ok()?.0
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

/// The user whose reads it limits, unless that is the default.
fn named_user(quota: &ClientQuota) -> Option<&str> {
    let name = quota.entity.get("user").filter(|_| quota.limits.contains_key(READ_RATE))?;
    Some(name.as_str()).filter(|name| !name.is_empty())
}

/// The first that is set, in Kafka's order: a name before the default, and the user before the client id.
fn read_quota(all: &[ClientQuota], user: Option<&str>, client_id: &str) -> Option<ReadQuota> {
    if user.is_none() && all.iter().any(|quota| named_user(quota).is_some()) {
        return None;
    }
    let entity =
        |name: &str| if name.is_empty() { QuotaEntity::Default } else { QuotaEntity::Named };
    let users = user.map(Some).into_iter().chain([Some(""), None]);
    users.flat_map(|user| [Some(client_id), Some(""), None].map(|client| (user, client))).find_map(
        |(user, client)| {
            let bytes_per_s = limit(all, READ_RATE, &[("user", user), ("client-id", client)])?;
            Some(ReadQuota { bytes_per_s, user: user.map(entity), client_id: client.map(entity) })
        },
    )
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
        let read_rate = |all, user, id| read_quota(all, user, id).map(|quota| quota.bytes_per_s);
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
