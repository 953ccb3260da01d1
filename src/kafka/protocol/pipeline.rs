//! Produce requests that are sent without waiting for the last response, as a producer's are.

use std::time::Duration;

use bytes::Bytes;

use super::responses::{Produced, Response};
use super::stream::Moved;
use super::timed_read::PREFIX;
use super::write_path::produce_request;
use super::{Connection, ProtocolError};
use crate::kafka::reader::{Malformed, Reader};
use crate::model::{Acks, TopicPartition};

/// As in Java's producer.
const MAX_IN_FLIGHT: i32 = 5;
/// Far above a response for one partition.
const BUFFER_BYTES: usize = 4096;

/// The connection is of no further use if this is dropped with requests in flight.
pub struct Pipeline<'a> {
    connection: &'a mut Connection,
    /// How much of the last request is still to be written.
    unwritten: usize,
    in_flight: i32,
    received: Box<[u8; BUFFER_BYTES]>,
    filled: usize,
}

impl<'a> Pipeline<'a> {
    pub fn new(connection: &'a mut Connection) -> Self {
        let received = Box::new([0; BUFFER_BYTES]);
        Self { connection, unwritten: 0, in_flight: 0, received, filled: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.in_flight == 0
            || self.in_flight < MAX_IN_FLIGHT
                && self.unwritten == 0
                && !self.connection.is_login_due()
    }

    /// Queues a request if it [has room](Self::has_room). [`Self::progress`] writes it.
    pub async fn send(
        &mut self,
        id: &TopicPartition,
        batch: Bytes,
        acks: Acks,
        timeout: Duration,
    ) -> Result<(), ProtocolError> {
        if self.in_flight == 0 {
            self.connection.renew_login().await?;
        }
        let version = self.connection.version(&Produced::API)?;
        let request = produce_request(id, batch, acks, timeout);
        self.connection.encode(&Produced::API, &request, version)?;
        self.unwritten = self.connection.request.len();
        self.in_flight += 1;
        Ok(())
    }

    /// Waits for the oldest request's response, or until the newest is written. It may be dropped early.
    pub async fn progress(&mut self) -> Result<Option<Produced>, ProtocolError> {
        loop {
            if let Some(response) = self.take_response()? {
                return Ok(Some(response));
            }
            let Connection { stream, request, .. } = &mut *self.connection;
            let rest = &request[request.len() - self.unwritten..];
            match stream.read_or_write(&mut self.received[self.filled..], rest).await? {
                Moved::Read(0) => return Err(self.connection.eof_error(0)),
                Moved::Read(bytes) => self.filled += bytes,
                Moved::Written(bytes) => {
                    self.unwritten -= bytes;
                    if self.unwritten == 0 {
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn take_response(&mut self) -> Result<Option<Produced>, ProtocolError> {
        if self.filled < PREFIX {
            return Ok(None);
        }
        let mut prefix = Reader(&self.received[..PREFIX]);
        let size = usize::try_from(prefix.i32()?).unwrap_or(0) + 4;
        let oldest = self.connection.correlation_id.wrapping_sub(self.in_flight - 1);
        let is_awaited = self.in_flight > i32::from(self.unwritten > 0);
        if !is_awaited || prefix.i32()? != oldest || !(PREFIX..=BUFFER_BYTES).contains(&size) {
            return Err(Malformed::from("it is no response to the oldest request").into());
        } else if self.filled < size {
            return Ok(None);
        }
        let version = self.connection.version(&Produced::API)?;
        let response = Produced::parse(&self.received[PREFIX..size], version)?;
        self.received.copy_within(size..self.filled, 0);
        self.filled -= size;
        self.in_flight -= 1;
        self.connection.note_throttle(response.throttle_ms);
        Ok(Some(response))
    }
}
