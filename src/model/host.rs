//! The host that measured.

use core::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Seconds;

/// The host that measured, and its load.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    /// `null` in a merged result.
    #[serde(default)]
    pub name: Option<String>,
    /// Those from which it connected to brokers.
    #[serde(default)]
    pub addresses: Vec<HostAddress>,
    pub cores: u32,
    /// This process's CPU time while it measured.
    pub cpu_s: Seconds,
    /// For how long this process stood still. That time is in no other figure.
    #[serde(default)]
    pub paused_s: Seconds,
    /// The share of the time in which the cores were not idle, whoever had them. Linux only.
    pub busy_share: Option<f64>,
    /// The share of the time in which a hypervisor kept the cores from this host. Linux only.
    pub stolen_share: Option<f64>,
    /// The network interface that came closest to its speed, where Linux states one.
    pub link: Option<Link>,
    /// The CPU limit of this process's cgroup, if it was used up. Linux only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_limit: Option<CpuLimit>,
}

/// Requests during which it stopped this process are in no broker's time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CpuLimit {
    pub cores: f64,
    /// The share of its periods in which it was used up.
    pub throttled_share: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HostAddress {
    pub address: IpAddr,
    pub interface: Option<String>,
}

impl Host {
    /// `app-7 (10.0.1.9, eth0)`, if the result names its host.
    pub fn description(&self) -> Option<String> {
        let name = self.name.as_ref()?;
        let addresses = Vec::from_iter(self.addresses.iter().map(|own| match &own.interface {
            Some(interface) => format!("{}, {interface}", own.address),
            None => own.address.to_string(),
        }));
        Some(match addresses.is_empty() {
            true => name.clone(),
            false => format!("{name} ({})", addresses.join("; ")),
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub name: String,
    pub speed_mbit: u64,
    /// All that it received while we measured, ours or not.
    pub received_bytes: u64,
}
