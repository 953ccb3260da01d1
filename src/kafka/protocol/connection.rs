//! One connection to one broker, which sends one request at a time and times its response.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BufMut;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Message, StrBytes};

use super::responses::{Api, ApiVersions, Response, is_flexible};
use super::stream::{self, Stream};
use super::versions::Versions;
use super::{ProtocolError, TcpInfo, error_name, string};
use crate::kafka::clock::{self, Instant};
use crate::kafka::config::Settings;
use crate::kafka::limits;
use crate::kafka::reader::{Malformed, Reader};
use crate::model::Address;

/// The largest response that we accept from a broker.
pub const MAX_RESPONSE: usize = 1 << 30;

/// The size and the correlation id, with which every response starts.
pub(super) const PREFIX: usize = 8;

/// The timing of one request. `first_byte` and `total` count from just before it was written.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub sent: Instant,
    pub first_byte: Duration,
    /// Until the last byte was read; no parsing is included.
    pub total: Duration,
    /// The longest wait between two reads, after the first byte.
    pub longest_gap: Duration,
    /// The whole response with its size prefix.
    pub bytes: u64,
    /// Whether this process stood still meanwhile. The times are then too short to be of use.
    pub spans_pause: bool,
}

pub struct Connection {
    stream: Stream,
    pub(super) settings: Settings,
    pub(super) address: Address,
    /// When to log in again, if the broker limits a session's life. That runs on while we are paused.
    pub(super) reauthenticate_at: Option<std::time::Instant>,
    /// Until when the broker has asked us to wait, for a quota.
    pub(super) throttled_until: Option<Instant>,
    client_id: StrBytes,
    versions: Versions,
    correlation_id: i32,
    request: Vec<u8>,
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
        let deadline = Instant::now() + timeout;
        let resolved = clock::timeout_at(deadline, stream::resolve(address)).await;
        let resolved = resolved.ok_or(ProtocolError::Resolve(io::ErrorKind::TimedOut.into()))??;
        let dialled = clock::timeout_at(deadline, stream::dial(resolved, settings.socket_buffer));
        let socket = dialled.await.ok_or(ProtocolError::ConnectTimeout(timeout))??;
        let open = async {
            let mut connection = Self {
                stream: Stream::over(socket, settings, &address.host).await?,
                settings: settings.clone(),
                address: address.clone(),
                reauthenticate_at: None,
                throttled_until: None,
                client_id: string(&settings.client_id),
                versions: Versions::default(),
                correlation_id: 0,
                request: Vec::new(),
                response: Vec::new(),
            };
            connection.negotiate().await.map_err(|why| match why {
                ProtocolError::Lost(_) => ProtocolError::Hangup(
                    "it closed the connection without a word of Kafka, as a TLS or HTTP port or a \
                     proxy without its broker does; check the port, and security.protocol",
                ),
                _ => why,
            })?;
            if let Some(sasl) = &settings.sasl {
                connection.log_in(sasl).await.inspect_err(|why| {
                    if let ProtocolError::Login(_) = why {
                        settings.login_failures.add_one();
                    }
                })?;
            }
            Ok(connection)
        };
        clock::timeout_at(deadline, open).await.ok_or(ProtocolError::Timeout(timeout))?
    }

    async fn negotiate(&mut self) -> Result<(), ProtocolError> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(string(env!("CARGO_PKG_NAME")))
            .with_client_software_version(string(env!("CARGO_PKG_VERSION")));
        // A broker that lacks version 3 says so in the encoding of version 0.
        let (_, body) = self.exchange(&ApiVersions::API, &request, 3).await?;
        let supported = if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes())
        {
            let request = ApiVersionsRequest::default();
            ApiVersions::parse(self.exchange(&ApiVersions::API, &request, 0).await?.1, 0)?
        } else {
            ApiVersions::parse(body, 3)?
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

    /// Sends the smallest request that goes through a broker's request handlers.
    pub async fn ping(&mut self) -> Result<Timing, ProtocolError> {
        self.renew_login().await?;
        // Version 0 has no throttle time, and version 3 has the broker list its features.
        let version = self.version(&ApiVersions::API).unwrap_or(0).min(2);
        let request = ApiVersionsRequest::default();
        let (timing, body) = self.exchange(&ApiVersions::API, &request, version).await?;
        let throttle_ms = ApiVersions::parse(body, version)?.throttle_ms;
        self.note_throttle(throttle_ms);
        Ok(timing)
    }

    fn note_throttle(&mut self, ms: i32) {
        let time = u64::try_from(ms).ok().filter(|&ms| ms > 0).map(Duration::from_millis);
        self.throttled_until = time.map(|time| Instant::now() + time);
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

    /// The version of `api` that this connection uses.
    pub fn version(&self, api: &Api) -> Result<i16, ProtocolError> {
        self.versions.pick(api)
    }

    pub fn offers<R: Response>(&self) -> bool {
        self.version(&R::API).is_ok()
    }

    /// Sends `request` and parses its response.
    pub async fn call<R: Response>(&mut self, request: &R::Request) -> Result<R, ProtocolError> {
        self.renew_login().await?;
        self.call_without_reauth(request).await
    }

    pub(super) async fn call_without_reauth<R: Response>(
        &mut self,
        request: &R::Request,
    ) -> Result<R, ProtocolError> {
        let version = self.version(&R::API)?;
        let (_, body) = self.exchange(&R::API, request, version).await?;
        Ok(R::parse(body, version)?)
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
                // another subject. Only a fresh connection shows whether the credentials are good.
                Err(ProtocolError::Login(_) | ProtocolError::Lost(_)) => {
                    *self = Self::open(&self.settings, &self.address, RECONNECT_TIMEOUT).await?;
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
        let paused_before = clock::paused();
        let sent = Instant::now();
        self.stream.write_all(&self.request).await?;
        let mut timing = self.read_response(sent).await?;
        timing.spans_pause = clock::paused() > paused_before;
        let mut body = Reader(&self.response[PREFIX..timing.bytes as usize]);
        // A client reads ApiVersions before it knows the broker's versions, so that has no tags.
        if is_flexible::<R>(version) && api.key != ApiVersions::API.key {
            body.skip_tags()?;
        }
        Ok((timing, body.0))
    }

    fn encode<R: Encodable + HeaderVersion + Message>(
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

    async fn read_response(&mut self, sent: Instant) -> Result<Timing, ProtocolError> {
        const FIRST_READ: usize = 4096;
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
            let room = wanted.min(self.response.len());
            let read = self.stream.read(&mut self.response[filled..room]).await?;
            let now = sent.elapsed();
            if read == 0 {
                return Err(self.eof_error(filled));
            }
            if first_byte.is_some() {
                longest_gap = longest_gap.max(now - total);
            }
            first_byte.get_or_insert(now);
            filled += read;
            total = now;
            if size.is_none() && filled >= PREFIX {
                size = Some(self.frame_size(filled)?);
            }
        }
        let first_byte = first_byte.unwrap_or(total);
        Ok(Timing {
            sent,
            first_byte,
            total,
            longest_gap,
            bytes: filled as u64,
            spans_pause: false,
        })
    }

    /// The size of the response, after checking that it is a Kafka response to our request.
    fn frame_size(&self, filled: usize) -> Result<usize, ProtocolError> {
        let word = |at: usize| i32::from_be_bytes(std::array::from_fn(|i| self.response[at + i]));
        if word(4) != self.correlation_id {
            return Err(not_kafka(&self.response[..filled]));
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

    fn eof_error(&self, filled: usize) -> ProtocolError {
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
