//! What `diagnose` measured on its many short connections, as it is saved.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Millis, Read, Seconds};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    FromBroker,
    ToBroker,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::FromBroker, Self::ToBroker];
}

/// One fresh connection. A source port that comes again was bound again, to repeat what it showed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Flow {
    pub broker: BrokerId,
    pub source_port: u16,
    /// Since the start of the run.
    pub at_s: Seconds,
    pub setup: Setup,
    /// The fastest of its pings.
    pub ping: Option<Millis>,
    /// The kernel's shortest round trip.
    pub rtt: Option<Millis>,
    /// Whether both ends agreed on TCP's window scaling.
    pub window_scaling: Option<bool>,
    /// The bytes that the broker was last ready to receive.
    pub broker_window: Option<u32>,
    /// Of cached records.
    pub read: Option<Read>,
    pub upload: Option<Upload>,
    /// Why it could not be set up, or stalled.
    pub problem: Option<String>,
    /// More transfers on the same connection: after a loss, and where handshakes are too costly for
    /// many flows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<Transfers>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Transfers {
    pub read: Option<Read>,
    pub upload: Option<Upload>,
}

impl Flow {
    /// The first flow on each port. Only ports that looked bad are bound again, so the others are
    /// no fair sample.
    pub fn on_fresh_ports<'a>(
        flows: impl IntoIterator<Item = &'a Self>,
    ) -> impl Iterator<Item = &'a Self> {
        let mut seen = BTreeSet::new();
        flows.into_iter().filter(move |flow| seen.insert((flow.broker, flow.source_port)))
    }

    /// Without DNS, since the resolver is this host's. `None` if it never got as far as a ping.
    pub fn setup_time(&self) -> Option<Millis> {
        let Setup { tcp, tls, first_request, login, .. } = self.setup;
        self.ping.map(|_| [tcp, tls, first_request, login].into_iter().flatten().sum())
    }

    /// Its first transfers, and their repeats.
    pub fn transfers(&self) -> impl Iterator<Item = Transfers> {
        let first = Transfers { read: self.read, upload: self.upload };
        std::iter::once(first).chain(self.repeats.iter().copied())
    }

    /// The time of its first upload, less that of a ping.
    pub fn upload_time(&self) -> Option<Millis> {
        Some((self.upload?.total - self.ping?).max(Millis::ZERO))
    }

    pub fn reads(&self) -> impl Iterator<Item = Read> {
        self.transfers().filter_map(|transfers| transfers.read)
    }

    /// The packets of each of its uploads.
    pub fn sent_packets(&self) -> impl Iterator<Item = SentPackets> {
        self.transfers().filter_map(|transfers| transfers.upload?.packets)
    }

    /// The time of its first transfer in one direction.
    pub fn transfer(&self, direction: Direction) -> Option<Millis> {
        match direction {
            Direction::FromBroker => self.read.map(|read| read.total),
            Direction::ToBroker => self.upload.map(|upload| upload.total),
        }
    }
}

/// The time of each step of opening a connection; `null` if it was not needed or not reached.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Setup {
    pub dns: Option<Millis>,
    pub tcp: Option<Millis>,
    pub tls: Option<Millis>,
    pub first_request: Option<Millis>,
    pub login: Option<Millis>,
}

impl Setup {
    /// What the steps took beyond their round trips. Most of it is the broker's cryptography.
    pub fn work(self) -> Option<Millis> {
        let steps = [(self.tls, 2.0), (self.first_request, 1.0), (self.login, 3.0)];
        let tcp = self.tcp.filter(|_| self.first_request.is_some())?;
        let beyond =
            steps.into_iter().filter_map(|(time, round_trips)| Some(time? - tcp * round_trips));
        Some(beyond.sum::<Millis>().max(Millis::ZERO))
    }
}

/// A ping that was padded to a large size, so that this host's kernel counts the loss.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub bytes: u32,
    pub total: Millis,
    /// The kernel's counts, which only Linux gives.
    pub packets: Option<SentPackets>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct SentPackets {
    /// With the retransmitted ones.
    pub sent: u32,
    pub retransmitted: u32,
    /// Those that the broker's kernel said it got twice.
    pub duplicates: u32,
    /// How often some were seen to arrive out of order without any being lost.
    pub reorderings: u32,
}

impl SentPackets {
    pub fn lost(self) -> u32 {
        self.retransmitted.saturating_sub(self.duplicates)
    }
}

/// Whether a transfer got through in packets of one size.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct MtuTrial {
    pub broker: BrokerId,
    pub direction: Direction,
    /// With the IP and TCP headers.
    pub packet_bytes: u32,
    pub passed: bool,
}

impl MtuTrial {
    pub fn largest_passed<'a>(
        trials: impl IntoIterator<Item = &'a Self>,
        direction: Direction,
    ) -> Option<u32> {
        let passed =
            trials.into_iter().filter(|trial| trial.direction == direction && trial.passed);
        passed.map(|trial| trial.packet_bytes).max()
    }

    /// The largest size that passed in each direction that was tried.
    pub fn path_mtu(trials: &[&Self]) -> Option<u32> {
        Direction::BOTH
            .into_iter()
            .filter_map(|way| Self::largest_passed(trials.iter().copied(), way))
            .min()
    }
}

#[cfg(test)]
impl Flow {
    /// A healthy one, on a path with a round trip of 0.2 ms.
    pub fn example(broker: i32, source_port: u16, at_s: Seconds) -> Self {
        const PACKETS: u32 = 181;
        let read = Read {
            bytes: 256 << 10,
            first_byte: Millis(0.5),
            total: Millis(2.0),
            packets: Some(PACKETS),
            out_of_order: Some(0),
            in_order: Some(PACKETS),
            ..Read::default()
        };
        let packets = Some(SentPackets { sent: PACKETS, ..SentPackets::default() });
        Self {
            broker: BrokerId(broker),
            source_port,
            at_s,
            setup: Setup {
                tcp: Some(Millis(0.25)),
                first_request: Some(Millis(0.6)),
                ..Setup::default()
            },
            ping: Some(Millis(0.3)),
            rtt: Some(Millis(0.2)),
            window_scaling: Some(true),
            broker_window: Some(100 << 10),
            read: Some(read),
            upload: Some(Upload { bytes: 256 << 10, total: Millis(2.0), packets }),
            problem: None,
            repeats: Vec::new(),
        }
    }
}
