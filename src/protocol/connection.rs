//! One connection to one broker: a request goes out, and its answer comes back timed.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use futures_util::future::select_ok;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};

use super::versions::Versions;
use super::{Malformed, ProtocolError, TcpInfo, error_name, string};
use crate::settings::Settings;
use crate::types::Address;

/// The largest answer that we take from a broker.
pub const MAX_RESPONSE: usize = 1 << 30;

/// The size and the correlation id, with which every answer starts.
const PREFIX: usize = 8;

/// The clock readings of one request. All count from just before it was written.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub sent: Instant,
    pub first_byte: Duration,
    /// Until the last byte was read; no parsing is included.
    pub total: Duration,
    /// The longest silence after the first byte.
    pub longest_gap: Duration,
    /// The whole answer with its size prefix.
    pub bytes: u64,
}

pub struct Connection {
    stream: TcpStream,
    client_id: StrBytes,
    versions: Versions,
    correlation_id: i32,
    request: Vec<u8>,
    /// Only grows, so that steady reading neither allocates nor clears memory.
    response: Vec<u8>,
}

impl Connection {
    /// Connects and agrees on versions, all within `limit`.
    pub async fn open(
        settings: &Settings,
        address: &Address,
        limit: Duration,
    ) -> Result<Self, ProtocolError> {
        let open = async {
            let mut connection = Self {
                stream: dial(address).await?,
                client_id: string(&settings.client_id),
                versions: Versions::default(),
                correlation_id: 0,
                request: Vec::new(),
                response: Vec::new(),
            };
            connection.negotiate().await?;
            Ok(connection)
        };
        tokio::time::timeout(limit, open).await.map_err(|_| ProtocolError::Timeout(limit))?
    }

    async fn negotiate(&mut self) -> Result<(), ProtocolError> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(string(env!("CARGO_PKG_NAME")))
            .with_client_software_version(string(env!("CARGO_PKG_VERSION")));
        // A broker that lacks version 3 says so in the encoding of version 0.
        let (_, body) = self.exchange(&request, 3).await?;
        let offer = if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes()) {
            decode::<ApiVersionsRequest>(
                self.exchange(&ApiVersionsRequest::default(), 0).await?.1,
                0,
            )?
        } else {
            decode::<ApiVersionsRequest>(body, 3)?
        };
        if offer.error_code != 0 {
            let why = error_name(offer.error_code);
            return Err(ProtocolError::Refused(format!("the broker refused ApiVersions: {why}")));
        }
        self.versions = Versions::new(&offer);
        Ok(())
    }

    /// The smallest request that a broker's request handlers answer.
    pub async fn ping(&mut self) -> Result<Timing, ProtocolError> {
        Ok(self.exchange(&ApiVersionsRequest::default(), 0).await?.0)
    }

    pub fn peer(&self) -> io::Result<SocketAddr> {
        self.stream.peer_addr()
    }

    pub fn tcp_info(&self) -> Option<TcpInfo> {
        TcpInfo::of(&self.stream)
    }

    /// The version in which `R` is spoken on this connection.
    pub fn version<R: Request>(&self) -> Result<i16, ProtocolError> {
        self.versions.pick(R::KEY)
    }

    /// Sends `request` and decodes its answer.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ProtocolError> {
        let version = self.version::<R>()?;
        let (_, body) = self.exchange(request, version).await?;
        Ok(decode::<R>(body, version)?)
    }

    /// Sends `request` and returns the answer's bytes after the response header.
    ///
    /// The connection is of no further use after an error, or when this future is dropped early.
    pub async fn exchange<R: Request>(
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
        self.request.clear();
        self.request.put_i32(0);
        header
            .encode(&mut self.request, R::header_version(version))
            .and_then(|()| request.encode(&mut self.request, version))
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
                return Err(self.cut_short(filled));
            }
            if first_byte.is_some() {
                longest_gap = longest_gap.max(now - total);
            }
            first_byte.get_or_insert(now);
            (filled, total) = (filled + read, now);
            if size.is_none() && filled >= PREFIX {
                size = Some(self.frame_size(filled)?);
            }
        }
        let first_byte = first_byte.unwrap_or(total);
        Ok(Timing { sent, first_byte, total, longest_gap, bytes: filled as u64 })
    }

    /// The size of the answer, after checking that it is a Kafka answer to our request.
    fn frame_size(&self, filled: usize) -> Result<usize, ProtocolError> {
        let word = |at: usize| i32::from_be_bytes(std::array::from_fn(|i| self.response[at + i]));
        if word(4) != self.correlation_id {
            return Err(foreign(&self.response[..filled]));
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

    fn cut_short(&self, filled: usize) -> ProtocolError {
        if self.correlation_id == 1 && (1..PREFIX).contains(&filled) {
            return foreign(&self.response[..filled]);
        }
        io::Error::new(io::ErrorKind::UnexpectedEof, "the broker closed it").into()
    }
}

/// Opens a TCP connection to whichever of the host's addresses answers first.
async fn dial(address: &Address) -> Result<TcpStream, ProtocolError> {
    const HEAD_START: Duration = Duration::from_millis(100);
    let found = lookup_host((address.host.as_str(), address.port)).await;
    let mut found: Vec<_> = found.map_err(ProtocolError::Resolve)?.collect();
    if found.is_empty() {
        return Err(ProtocolError::Resolve(io::ErrorKind::NotFound.into()));
    }
    found.sort_by_key(|address| address.is_ipv6());
    let attempts = found.into_iter().zip(0..).map(|(address, rank)| {
        Box::pin(async move {
            if rank > 0 {
                tokio::time::sleep(HEAD_START * rank).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = select_ok(attempts).await.map_err(ProtocolError::Connect)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn decode<R: Request>(body: &[u8], version: i16) -> Result<R::Response, Malformed> {
    R::Response::decode(&mut Bytes::copy_from_slice(body), version)
        .map_err(|e| Malformed(e.to_string()))
}

/// Recognises what answered in place of Kafka.
fn foreign(answer: &[u8]) -> ProtocolError {
    ProtocolError::Refused(
        match answer {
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
