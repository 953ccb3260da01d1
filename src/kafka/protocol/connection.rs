//! One connection to one broker, which sends one request at a time and times its response.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use super::{ProtocolError, TcpInfo, error_name, string};
use crate::kafka::config::{LoginFailures, Sasl, Settings};
use crate::kafka::protocol::stream::Stream;
use crate::kafka::protocol::versions::Versions;
use crate::kafka::reader::Malformed;
use crate::model::Address;

/// The largest response that we accept from a broker.
pub const MAX_RESPONSE: usize = 1 << 30;

/// The size and the correlation id, with which every response starts.
const PREFIX: usize = 8;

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
}

pub struct Connection {
    stream: Stream,
    #[cfg(feature = "kerberos")]
    pub(super) host: String,
    sasl: Option<Sasl>,
    pub(super) login_failures: LoginFailures,
    /// When to log in again, if the broker limits a session's life.
    pub(super) reauthenticate_at: Option<Instant>,
    client_id: StrBytes,
    versions: Versions,
    correlation_id: i32,
    request: Vec<u8>,
    /// Only grows, so that steady reading neither allocates nor clears memory.
    response: Vec<u8>,
}

impl Connection {
    /// Connects and agrees on versions, all within `timeout`.
    pub async fn open(
        settings: &Settings,
        address: &Address,
        timeout: Duration,
    ) -> Result<Self, ProtocolError> {
        let open = async {
            let mut connection = Self {
                stream: Stream::open(settings, address).await?,
                #[cfg(feature = "kerberos")]
                host: address.host.clone(),
                sasl: settings.sasl.clone(),
                login_failures: settings.login_failures.clone(),
                reauthenticate_at: None,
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
                connection.log_in(sasl).await?;
            }
            Ok(connection)
        };
        tokio::time::timeout(timeout, open).await.map_err(|_| ProtocolError::Timeout(timeout))?
    }

    async fn negotiate(&mut self) -> Result<(), ProtocolError> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(string(env!("CARGO_PKG_NAME")))
            .with_client_software_version(string(env!("CARGO_PKG_VERSION")));
        // A broker that lacks version 3 says so in the encoding of version 0.
        let (_, body) = self.exchange_without_reauth(&request, 3).await?;
        let supported = if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes())
        {
            decode::<ApiVersionsRequest>(
                self.exchange_without_reauth(&ApiVersionsRequest::default(), 0).await?.1,
                0,
            )?
        } else {
            decode::<ApiVersionsRequest>(body, 3)?
        };
        if supported.error_code != 0 {
            let why = error_name(supported.error_code);
            return Err(ProtocolError::Refused(format!("the broker refused ApiVersions: {why}")));
        }
        self.versions = Versions::new(&supported);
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
        Ok(self.exchange(&ApiVersionsRequest::default(), 0).await?.0)
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.stream.socket().peer_addr()
    }

    pub fn tcp_info(&self) -> Option<TcpInfo> {
        TcpInfo::of(self.stream.socket())
    }

    /// The version of `R` that this connection uses.
    pub fn version<R: Request>(&self) -> Result<i16, ProtocolError> {
        self.versions.pick(R::KEY)
    }

    /// Sends `request` and decodes its response.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ProtocolError> {
        self.reauthenticate().await?;
        self.call_without_reauth(request).await
    }

    pub(super) async fn call_without_reauth<R: Request>(
        &mut self,
        request: &R,
    ) -> Result<R::Response, ProtocolError> {
        let version = self.version::<R>()?;
        let (_, body) = self.exchange_without_reauth(request, version).await?;
        Ok(decode::<R>(body, version)?)
    }

    /// Logs in again when that is due, before the next request's clock starts.
    async fn reauthenticate(&mut self) -> Result<(), ProtocolError> {
        match self
            .reauthenticate_at
            .filter(|&at| Instant::now() >= at)
            .and_then(|_| self.sasl.clone())
        {
            Some(sasl) => Box::pin(self.log_in(&sasl)).await,
            None => Ok(()),
        }
    }

    /// Sends `request` and returns the response's bytes after its header.
    ///
    /// The connection is of no further use after an error, or when this future is dropped early.
    pub async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<(Timing, &[u8]), ProtocolError> {
        self.reauthenticate().await?;
        self.exchange_without_reauth(request, version).await
    }

    async fn exchange_without_reauth<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<(Timing, &[u8]), ProtocolError> {
        self.encode(request, version)?;
        let sent = Instant::now();
        self.stream.write_all(&self.request).await?;
        let timing = self.read_response(sent).await?;
        let mut body = &self.response[4..timing.bytes as usize];
        ResponseHeader::decode(&mut body, R::Response::header_version(version))
            .map_err(|e| Malformed(e.to_string()))?;
        Ok((timing, body))
    }

    fn encode<R: Request>(&mut self, request: &R, version: i16) -> Result<(), ProtocolError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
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
                self.response.resize(wanted.min((filled * 2).max(1 << 21)), 0);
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
        Ok(Timing { sent, first_byte, total, longest_gap, bytes: filled as u64 })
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

fn decode<R: Request>(body: &[u8], version: i16) -> Result<R::Response, Malformed> {
    R::Response::decode(&mut Bytes::copy_from_slice(body), version)
        .map_err(|e| Malformed(e.to_string()))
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
