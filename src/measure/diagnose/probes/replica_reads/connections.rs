//! The connections on which the rounds read from one broker.

use std::time::Duration;

use crate::kafka::protocol::{ProtocolError, SocketOptions, pace};
use crate::measure::diagnose::limiter::{Held, Use};
use crate::measure::diagnose::probes::{Context, REQUEST_TIMEOUT};
use crate::model::{Broker, lock};
use crate::system::clock::{self, Instant};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Ordinary,
    /// Its receive buffer stays small, so the broker sends a large batch only as fast as we read it.
    Paced,
}

#[derive(Default)]
pub struct Connections {
    ordinary: Option<Held>,
    paced: Option<Held>,
}

impl Connections {
    pub fn get(&mut self, kind: Kind) -> &mut Held {
        let connection = match kind {
            Kind::Ordinary => &mut self.ordinary,
            Kind::Paced => &mut self.paced,
        };
        connection.as_mut().expect("a failure ends the round")
    }

    pub fn is_open(&self) -> bool {
        self.ordinary.is_some()
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }

    pub fn close_if_wanted_back(&mut self) {
        for connection in [&mut self.ordinary, &mut self.paced] {
            connection.take_if(|connection| connection.is_wanted_back());
        }
    }

    /// Goes on with fresh ones.
    pub fn replace(&mut self, ordinary: Held) {
        *self = Self { ordinary: Some(ordinary), paced: None };
    }

    /// Opens the ordinary one. It fails with [`ProtocolError::Released`] where the limits leave no room.
    pub async fn open(
        &mut self,
        context: &Context<'_>,
        broker: &Broker,
    ) -> Result<(), ProtocolError> {
        // The other brokers' rounds wait meanwhile.
        if !context.limiter(broker.id).has_room(Use::Rounds, Duration::ZERO) {
            return Err(ProtocolError::Released);
        }
        self.replace(connect(context, broker, Use::Rounds, None).await?);
        Ok(())
    }

    /// The kind for a large batch: the paced one, unless the limits leave no room for it.
    pub async fn open_paced(
        &mut self,
        context: &Context<'_>,
        broker: &Broker,
        is_far: bool,
    ) -> Result<Kind, ProtocolError> {
        if self.paced.is_none() {
            if !context.limiter(broker.id).has_room(Use::PacedReads, REQUEST_TIMEOUT) {
                return Ok(Kind::Ordinary);
            }
            let buffer = pace::RECEIVE_BUFFER << u32::from(is_far);
            match connect(context, broker, Use::PacedReads, Some(buffer)).await {
                Err(ProtocolError::Released) => return Ok(Kind::Ordinary),
                connected => self.paced = Some(connected?),
            }
        }
        Ok(Kind::Paced)
    }
}

async fn connect(
    context: &Context<'_>,
    broker: &Broker,
    purpose: Use,
    receive_buffer: Option<u32>,
) -> Result<Held, ProtocolError> {
    let turn = context.limiter(broker.id).turn_or_yield(purpose);
    let turn = clock::timeout(REQUEST_TIMEOUT, turn).await.ok_or(ProtocolError::Released)??;
    let start = Instant::now();
    let socket = SocketOptions { receive_buffer, ..SocketOptions::default() };
    let connection =
        turn.connect(context.settings, &broker.address, REQUEST_TIMEOUT, socket).await?;
    let stats = context.recorder.stats(broker.id);
    let waits = &mut lock(&stats).waits;
    waits.connections += 1;
    waits.connect_s += start.elapsed().into();
    if connection.is_wanted_back() { Err(ProtocolError::Released) } else { Ok(connection) }
}
