//! Reads a response, and times its arrival.

use std::io;
use std::time::Duration;

use super::pace::{self, Cut};
use super::packet_order::{HoleFinder, PacketOrder};
use super::peak_rate::PeakRate;
use super::{Connection, ProtocolError, TcpInfo};
use crate::kafka::reader::Malformed;
use crate::system::clock::{self, Instant};
use crate::system::limits;

/// The largest response that we accept from a broker.
pub const MAX_RESPONSE: usize = 1 << 30;

/// The size and the correlation id, with which every response starts.
pub(super) const PREFIX: usize = 8;
/// How much is read before a response's size is known.
pub(super) const FIRST_READ: usize = 4096;

/// The timing of one request. `first_byte` and `total` count from just before it was written.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub sent: Instant,
    pub first_byte: Duration,
    /// Until the last byte was read; no parsing is included.
    pub total: Duration,
    /// The longest wait between two reads, after the first byte. It means nothing
    /// [for bulk reads](Connection::for_bulk_reads).
    pub longest_gap: Duration,
    /// The response with its size prefix, up to any [cut](Cut).
    pub bytes: u64,
    /// Whether this process stood still meanwhile. The times are then too short to be of use.
    pub spans_pause: bool,
    /// After [`Connection::watch_packet_order`], where the kernel tells.
    pub packet_order: Option<PacketOrder>,
    /// Likewise: the bytes a second at which its fastest part arrived.
    pub peak_rate: Option<f64>,
}

impl Connection {
    /// Sends the encoded request, and reads its response up to the `cut`. Also returns the whole size.
    pub(super) async fn send_and_read(
        &mut self,
        cut: Option<Cut>,
    ) -> Result<(Timing, usize), ProtocolError> {
        let before = self.watches_packet_order.then(|| self.tcp_info()).flatten();
        let mark = clock::Mark::now();
        let sent = Instant::now();
        self.stream.write_all(&self.request).await?;
        let (timing, size) = self.read_response(sent, before, cut).await?;
        Ok((Timing { spans_pause: clock::Mark::now().spoils(mark, timing.total), ..timing }, size))
    }

    async fn read_response(
        &mut self,
        sent: Instant,
        before: Option<TcpInfo>,
        cut: Option<Cut>,
    ) -> Result<(Timing, usize), ProtocolError> {
        let mut holes = before.map(HoleFinder::new);
        let round_trip = before.map_or(Duration::ZERO, |before| before.min_rtt);
        let mut peak = before.map(|before| PeakRate::new(round_trip, before.bytes_received));
        let end_of = |size| cut.map_or(size, |cut| cut.end(size));
        let mut filled = 0;
        let mut size = None;
        let mut first_byte = None;
        let mut longest_gap = Duration::ZERO;
        let mut total = Duration::ZERO;
        while size.is_none_or(|size| filled < end_of(size)) {
            filled += self.read_some(filled, size.map(end_of)).await?;
            let now = sent.elapsed();
            if first_byte.is_some() {
                longest_gap = longest_gap.max(now - total);
            }
            first_byte.get_or_insert(now);
            if let Some((holes, peak)) = holes.as_mut().zip(peak.as_mut()) {
                let counts = self.tcp_info();
                if let Some(counts) = counts {
                    let during = now..sent.elapsed();
                    peak.note(during, counts.bytes_received, counts.received_segment);
                }
                // No response can begin before a round trip is over.
                let wait = now.saturating_sub(total.max(round_trip));
                holes.note_read(wait, filled as u64, counts);
            }
            total = now;
            if size.is_none() && filled >= PREFIX {
                size = Some(self.frame_size(filled)?);
            }
        }
        let first_byte = first_byte.unwrap_or(total);
        let packet_order = holes.and_then(|holes| Some(holes.finish(self.tcp_info()?)));
        // The bytes behind a gap are all counted when it is filled.
        let is_in_order = packet_order.is_some_and(|order| order.out_of_order == 0);
        let timing = Timing {
            sent,
            first_byte,
            total,
            longest_gap,
            bytes: filled as u64,
            spans_pause: false,
            packet_order,
            peak_rate: peak.filter(|_| is_in_order).and_then(|peak| peak.bytes_per_s()),
        };
        Ok((timing, size.unwrap_or(filled)))
    }

    /// Reads what follows the `timed` part of a response of `size`. Returns the longest wait for a step.
    pub(super) async fn read_rest(
        &mut self,
        timed: Timing,
        size: usize,
        is_paced: bool,
    ) -> Result<Duration, ProtocolError> {
        let (mut filled, mut longest_wait) = (timed.bytes as usize, Duration::ZERO);
        let mut due = Instant::now().max(timed.sent + pace::CAP_PERIODS);
        while filled < size {
            if is_paced {
                clock::sleep_until(due).await;
            }
            let (began, end) = (Instant::now(), size.min(filled + pace::STEP));
            while filled < end {
                filled += self.read_some(filled, Some(end)).await?;
            }
            longest_wait = longest_wait.max(began.elapsed());
            due = (due + pace::interval(size)).max(Instant::now());
        }
        Ok(longest_wait)
    }

    /// Adds to the `filled` bytes of the response, but not past `end`, if that many are sure to come.
    async fn read_some(
        &mut self,
        filled: usize,
        end: Option<usize>,
    ) -> Result<usize, ProtocolError> {
        let wanted = end.unwrap_or(FIRST_READ);
        if self.response.len() < wanted && self.response.len() <= filled.max(FIRST_READ) {
            // Memory follows the bytes that arrived, not the size that was claimed.
            limits::grow(&mut self.response, wanted.min((filled * 2).max(1 << 21)))?;
        }
        let room = wanted.min(self.response.len());
        let expected = end.map_or(1, |end| end - filled);
        match self.stream.read_of(&mut self.response[filled..room], expected).await? {
            0 => Err(self.eof_error(filled)),
            read => Ok(read),
        }
    }

    /// The size of the response, after checking that it is a Kafka response to our request.
    pub(super) fn frame_size(&self, filled: usize) -> Result<usize, ProtocolError> {
        let word = |at: usize| i32::from_be_bytes(std::array::from_fn(|i| self.response[at + i]));
        if word(4) != self.correlation_id {
            return Err(not_kafka(&self.response[..PREFIX]));
        }
        match usize::try_from(word(0)).map(|size| size + 4) {
            Ok(size) if size > MAX_RESPONSE => {
                Err(Malformed(format!("it claims {size} bytes, and the limit is {MAX_RESPONSE}"))
                    .into())
            }
            Ok(size) if size >= filled => Ok(size),
            _ => Err(Malformed::from("it is longer than its size says").into()),
        }
    }

    pub(super) fn eof_error(&self, filled: usize) -> ProtocolError {
        if self.correlation_id == 1 && (1..PREFIX).contains(&filled) {
            return not_kafka(&self.response[..filled]);
        }
        io::Error::new(io::ErrorKind::UnexpectedEof, "the broker closed it").into()
    }
}

/// Recognises what responded in place of Kafka.
fn not_kafka(response: &[u8]) -> ProtocolError {
    ProtocolError::Refused(
        match response {
            [0x15 | 0x16, 0x03, ..] => {
                "this port speaks TLS and we sent plaintext; set security.protocol to SSL or \
                 SASL_SSL"
            }
            [b'H', b'T', b'T', b'P', ..] | [b'<', ..] => {
                "this port speaks HTTP, not Kafka; point --bootstrap-server at a broker's \
                 listener, not at a REST proxy, a schema registry or a web page"
            }
            _ => "this port does not speak Kafka; check the port in --bootstrap-server",
        }
        .into(),
    )
}
