//! One connection to one broker, which sends one request at a time and times its response.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BufMut;
use jiff::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Message, StrBytes};

use super::opening_log::OpeningLog;
use super::packet_order::{HoleFinder, PacketOrder};
use super::peak_rate::PeakRate;
use super::responses::{Api, ApiVersions, Response, is_flexible};
use super::stream::{self, SocketOptions, Stream};
use super::tcp_info::PacketSize;
use super::versions::Versions;
use super::{ProtocolError, TcpInfo, error_name, pace, ping, string};
use crate::kafka::config::Settings;
use crate::kafka::reader::{Malformed, Reader};
use crate::model::{Address, Millis, Setup};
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
    /// The whole response with its size prefix.
    pub bytes: u64,
    /// Whether this process stood still meanwhile. The times are then too short to be of use.
    pub spans_pause: bool,
    /// After [`Connection::watch_packet_order`], where the kernel tells.
    pub packet_order: Option<PacketOrder>,
    /// Likewise: the bytes a second at which its fastest part arrived.
    pub peak_rate: Option<f64>,
}

/// How far the opening of a connection has come.
#[derive(Debug, Default)]
pub struct Opening {
    pub times: Setup,
    /// Once TCP has connected, where the kernel tells.
    pub packet_size: Option<PacketSize>,
    /// Once the broker has shown its certificate.
    pub certificate_expires: Option<Timestamp>,
}

pub struct Connection {
    pub(super) stream: Stream,
    pub(super) settings: Settings,
    pub(super) address: Address,
    /// When to log in again, if the broker limits a session's life. That runs on while we are paused.
    pub(super) reauthenticate_at: Option<std::time::Instant>,
    /// Until when the broker has asked us to wait, for a quota.
    pub(super) throttled_until: Option<Instant>,
    client_id: StrBytes,
    versions: Versions,
    correlation_id: i32,
    watches_packet_order: bool,
    paces_next_response: bool,
    socket_options: SocketOptions,
    pub(super) request: Vec<u8>,
    /// For the bytes of a response that are only looked at.
    pub(super) scratch: Vec<u8>,
    /// Only grows, so that steady reading neither allocates nor clears memory.
    pub(super) response: Vec<u8>,
}

impl Connection {
    /// Connects and agrees on versions, all within `timeout`.
    pub async fn open(
        settings: &Settings,
        address: &Address,
        timeout: Duration,
    ) -> Result<Self, ProtocolError> {
        Self::open_with(
            settings,
            address,
            timeout,
            SocketOptions::default(),
            &mut Opening::default(),
        )
        .await
    }

    /// Notes each step in `opening`, which so tells of a failed attempt too.
    pub async fn open_with(
        settings: &Settings,
        address: &Address,
        timeout: Duration,
        options: SocketOptions,
        opening: &mut Opening,
    ) -> Result<Self, ProtocolError> {
        Self::open_watched(settings, address, timeout, options, opening, || ()).await
    }

    /// Also calls `on_connect` once TCP has connected. From then on the broker counts the connection.
    pub async fn open_watched(
        settings: &Settings,
        address: &Address,
        timeout: Duration,
        options: SocketOptions,
        opening: &mut Opening,
        on_connect: impl FnOnce(),
    ) -> Result<Self, ProtocolError> {
        let log = OpeningLog::new(address);
        let opened =
            Self::open_in_steps(settings, address, timeout, options, opening, on_connect, &log)
                .await;
        opened.inspect_err(|why| log.failure(why))
    }

    async fn open_in_steps(
        settings: &Settings,
        address: &Address,
        timeout: Duration,
        options: SocketOptions,
        opening: &mut Opening,
        on_connect: impl FnOnce(),
        log: &OpeningLog<'_>,
    ) -> Result<Self, ProtocolError> {
        let mut step_began = Instant::now();
        let deadline = step_began + timeout;
        let mut step_time = || {
            let began = std::mem::replace(&mut step_began, Instant::now());
            Some(Millis::from(step_began - began))
        };
        let resolved = clock::timeout_at(deadline, stream::resolve(address)).await;
        let resolved = resolved.ok_or(ProtocolError::Resolve(io::ErrorKind::TimedOut.into()))??;
        opening.times.dns = step_time();
        log.step(format_args!("resolved to {resolved:?}"), opening.times.dns);
        let dialled =
            clock::timeout_at(deadline, stream::dial(resolved, settings.socket_buffer, options));
        let socket = dialled.await.ok_or(ProtocolError::ConnectTimeout(timeout))??;
        opening.times.tcp = step_time();
        log.step("TCP connected", opening.times.tcp);
        opening.packet_size = PacketSize::of(&socket);
        on_connect();
        let open = async {
            let mut connection = Self {
                stream: Stream::over(
                    socket,
                    settings,
                    &address.host,
                    &mut opening.certificate_expires,
                )
                .await?,
                settings: settings.clone(),
                address: address.clone(),
                reauthenticate_at: None,
                throttled_until: None,
                client_id: string(&settings.client_id),
                versions: Versions::default(),
                correlation_id: 0,
                watches_packet_order: false,
                paces_next_response: false,
                socket_options: options,
                request: Vec::new(),
                scratch: Vec::new(),
                response: Vec::new(),
            };
            opening.times.tls = step_time().filter(|_| settings.tls.is_some());
            log.step("TLS handshake done", opening.times.tls);
            connection.negotiate().await.map_err(|why| match why {
                ProtocolError::Lost(_) => ProtocolError::Hangup(
                    "it closed the connection before any Kafka response, as a TLS or HTTP port or a \
                     proxy without its broker does; check the port, security.protocol, and whether \
                     this host has reached max.connections.per.ip",
                ),
                _ => why,
            })?;
            opening.times.first_request = step_time();
            log.step("API versions agreed", opening.times.first_request);
            if let Some(sasl) = &settings.sasl {
                connection.log_in(sasl).await.inspect_err(|why| {
                    if let ProtocolError::Login(_) = why {
                        settings.login_failures.add_one();
                    }
                })?;
                opening.times.login = step_time();
                log.step(format_args!("logged in with {}", sasl.mechanism()), opening.times.login);
            }
            Ok(connection)
        };
        clock::timeout_at(deadline, open).await.ok_or(ProtocolError::Timeout(timeout))?
    }

    async fn negotiate(&mut self) -> Result<(), ProtocolError> {
        // A broker that lacks version 3 says so in the encoding of version 0.
        let (_, body) =
            self.exchange(&ApiVersions::API, &ping::introduction(), ping::TAGGED_VERSION).await?;
        let supported = if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes())
        {
            let request = ApiVersionsRequest::default();
            ApiVersions::parse(self.exchange(&ApiVersions::API, &request, 0).await?.1, 0)?
        } else {
            ApiVersions::parse(body, ping::TAGGED_VERSION)?
        };
        if supported.error != 0 {
            let why = error_name(supported.error);
            return Err(ProtocolError::Refused(format!("the broker refused ApiVersions: {why}")));
        }
        self.note_throttle(supported.throttle_ms);
        self.versions = Versions(supported.versions);
        Ok(())
    }

    /// Checks whether a listener closed the connection because it requires SASL. Such a listener
    /// closes it on any other request, without giving a reason.
    pub async fn why_closed(
        settings: &Settings,
        address: &Address,
        timeout: Duration,
    ) -> Option<ProtocolError> {
        if settings.sasl.is_some() {
            return None;
        }
        let offered =
            Self::open(settings, address, timeout).await.ok()?.sasl_handshake("?").await.ok()??;
        let protocol = if settings.tls.is_some() { "SASL_SSL" } else { "SASL_PLAINTEXT" };
        Some(ProtocolError::Login(format!(
            "this listener needs SASL ({offered}); set security.protocol to {protocol}, with \
             sasl.mechanism and sasl.jaas.config"
        )))
    }

    /// How much longer the broker has asked us to wait, for a quota. It would hold the next request
    /// back for that time, so a caller that times requests waits first.
    pub fn throttle_left(&self) -> Option<Duration> {
        self.throttled_until.map(Instant::remaining).filter(|left| !left.is_zero())
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.stream.socket().peer_addr()
    }

    pub fn tcp_info(&self) -> Option<TcpInfo> {
        TcpInfo::of(self.stream.socket())
    }

    pub fn packet_size(&self) -> Option<PacketSize> {
        PacketSize::of(self.stream.socket())
    }

    /// Has each later response's timing tell of missing packets and of its peak rate, for a system call after each read.
    pub fn watch_packet_order(&mut self) {
        self.watches_packet_order = true;
    }

    /// Has the next response read [slowly](pace) if it is large. Its timing then says nothing of the broker.
    pub fn pace_next_response(&mut self) {
        self.paces_next_response = true;
    }

    /// Has large responses cost less CPU. Only their first and last bytes are then timed.
    pub fn for_bulk_reads(self) -> Self {
        Self { stream: self.stream.into_bulk(), ..self }
    }

    /// Trades the buffer that holds the last response for another.
    pub fn swap_buffer(&mut self, other: Vec<u8>) -> Vec<u8> {
        std::mem::replace(&mut self.response, other)
    }

    /// The version of `api` that this connection uses.
    pub fn version(&self, api: &Api) -> Result<i16, ProtocolError> {
        self.versions.pick(api)
    }

    /// The newest version of each request that the broker offers, by the request's key.
    pub fn newest_versions(&self) -> impl Iterator<Item = (i16, i16)> {
        self.versions.0.iter().map(|(&key, versions)| (key, *versions.end()))
    }

    pub fn offers<R: Response>(&self) -> bool {
        self.version(&R::API).is_ok()
    }

    /// Sends `request` and parses its response.
    pub async fn call<R: Response>(&mut self, request: &R::Request) -> Result<R, ProtocolError> {
        Ok(self.timed_call(request).await?.1)
    }

    pub(super) async fn timed_call<R: Response>(
        &mut self,
        request: &R::Request,
    ) -> Result<(Timing, R), ProtocolError> {
        self.renew_login().await?;
        self.call_without_reauth(request).await
    }

    pub(super) async fn call_without_reauth<R: Response>(
        &mut self,
        request: &R::Request,
    ) -> Result<(Timing, R), ProtocolError> {
        let version = self.version(&R::API)?;
        let (timing, body) = self.exchange(&R::API, request, version).await?;
        Ok((timing, R::parse(body, version)?))
    }

    /// Logs in again when that is due, before the next request's clock starts.
    pub async fn renew_login(&mut self) -> Result<(), ProtocolError> {
        /// Callers have shorter timeouts of their own.
        const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
        let is_due = self.reauthenticate_at.is_some_and(|at| std::time::Instant::now() >= at);
        let Some(sasl) = self.settings.sasl.as_ref().filter(|_| is_due).cloned() else {
            return Ok(());
        };
        let renew = async {
            match self.log_in(&sasl).await {
                // A broker refuses a new principal on an old connection, as after a token with
                // another subject, and a second login within a second, as with a token near its end.
                // Only a fresh connection shows whether the credentials are good.
                Err(
                    ProtocolError::Login(_) | ProtocolError::Lost(_) | ProtocolError::Refused(_),
                ) => {
                    // The old connection still holds its source port.
                    let options = SocketOptions { source_port: None, ..self.socket_options };
                    let opening = &mut Opening::default();
                    let mut fresh = Self::open_with(
                        &self.settings,
                        &self.address,
                        RECONNECT_TIMEOUT,
                        options,
                        opening,
                    )
                    .await?;
                    fresh.watches_packet_order = self.watches_packet_order;
                    *self = if self.stream.can_discard() { fresh.for_bulk_reads() } else { fresh };
                    Ok(())
                }
                renewed => renewed,
            }
        };
        Box::pin(renew).await
    }

    /// Sends `request` and returns the response's bytes after its header.
    ///
    /// The connection is of no further use after an error, or when this future is dropped early.
    pub(super) async fn exchange<R: Encodable + HeaderVersion + Message>(
        &mut self,
        api: &Api,
        request: &R,
        version: i16,
    ) -> Result<(Timing, &[u8]), ProtocolError> {
        self.encode(api, request, version)?;
        let before = self.watches_packet_order.then(|| self.tcp_info()).flatten();
        let mark = clock::Mark::now();
        let sent = Instant::now();
        self.stream.write_all(&self.request).await?;
        let mut timing = self.read_response(sent, before).await?;
        timing.spans_pause = clock::Mark::now().spoils(mark, timing.total);
        let mut body = Reader(&self.response[PREFIX..timing.bytes as usize]);
        // A client reads ApiVersions before it knows the broker's versions, so that has no tags.
        if is_flexible::<R>(version) && api.key != ApiVersions::API.key {
            body.skip_tags()?;
        }
        Ok((timing, body.0))
    }

    pub(super) fn encode<R: Encodable + HeaderVersion + Message>(
        &mut self,
        api: &Api,
        request: &R,
        version: i16,
    ) -> Result<(), ProtocolError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(api.key)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        // We use a version that `kafka-protocol` lacks only if it changed nothing but the response,
        // so the request is encoded in the newest version that the crate has.
        self.request.clear();
        self.request.put_i32(0);
        header
            .encode(&mut self.request, R::header_version(version))
            .and_then(|()| request.encode(&mut self.request, version.min(R::VERSIONS.max)))
            .map_err(|e| ProtocolError::Refused(format!("cannot encode the request: {e}")))?;
        let size = (self.request.len() - 4) as i32;
        self.request[..4].copy_from_slice(&size.to_be_bytes());
        Ok(())
    }

    async fn read_response(
        &mut self,
        sent: Instant,
        before: Option<TcpInfo>,
    ) -> Result<Timing, ProtocolError> {
        let mut holes = before.map(HoleFinder::new);
        let round_trip = before.map_or(Duration::ZERO, |before| before.min_rtt);
        let mut peak = before.map(|before| PeakRate::new(round_trip, before.bytes_received));
        let is_paced = std::mem::take(&mut self.paces_next_response);
        let mut filled = 0;
        let mut size = None;
        let mut first_byte = None;
        let mut longest_gap = Duration::ZERO;
        let mut total = Duration::ZERO;
        while size.is_none_or(|size| filled < size) {
            let wanted = size.unwrap_or(FIRST_READ);
            if self.response.len() < wanted && self.response.len() <= filled.max(FIRST_READ) {
                // Memory follows the bytes that arrived, not the size that was claimed.
                limits::grow(&mut self.response, wanted.min((filled * 2).max(1 << 21)))?;
            }
            let mut room = wanted.min(self.response.len());
            if let Some((due, end)) = pace::next_step(filled, wanted).filter(|_| is_paced) {
                clock::sleep_until(sent + due).await;
                room = room.min(end);
            }
            let read = self
                .stream
                .read_of(&mut self.response[filled..room], size.map_or(1, |size| size - filled))
                .await?;
            let now = sent.elapsed();
            if read == 0 {
                return Err(self.eof_error(filled));
            }
            if first_byte.is_some() {
                longest_gap = longest_gap.max(now - total);
            }
            first_byte.get_or_insert(now);
            filled += read;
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
        Ok(Timing {
            sent,
            first_byte,
            total,
            longest_gap,
            bytes: filled as u64,
            spans_pause: false,
            packet_order,
            peak_rate: peak.filter(|_| is_in_order).and_then(|peak| peak.bytes_per_s()),
        })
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
