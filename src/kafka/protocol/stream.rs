//! A socket to a broker, in plaintext or in TLS.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::select_ok;
use jiff::Timestamp;
use openssl::asn1::Asn1Time;
use openssl::ssl::{ErrorCode, SslRef};
use openssl::x509::X509VerifyResult;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_openssl::SslStream;

use super::{ProtocolError, bulk_socket};
use crate::kafka::config::{LoginFailures, Settings, Tls, tls_reason};
use crate::model::Address;
use crate::model::lock;
use crate::system::limits::Exhausted;

pub enum Stream {
    Plain(TcpStream),
    /// Plaintext that wakes its reader seldom, with the socket's present low-water mark.
    Bulk(TcpStream, usize),
    /// With where to count a refusal, which under TLS 1.3 comes only after the handshake.
    Tls(SslStream<TcpStream>, LoginFailures),
}

impl Stream {
    /// Makes the TLS handshake with `host`, if the settings ask for one. `expires` gets the last moment of
    /// its certificate, also if that is rejected.
    pub async fn over(
        socket: TcpStream,
        settings: &Settings,
        host: &str,
        expires: &mut Option<Timestamp>,
    ) -> Result<Self, ProtocolError> {
        match &settings.tls {
            None => Ok(Self::Plain(socket)),
            Some(tls) => {
                let failures = settings.login_failures.clone();
                // A certificate has an absolute name without its final dot.
                let host = host.strip_suffix('.').unwrap_or(host);
                Ok(Self::Tls(handshake(tls, host, socket, &failures, expires).await?, failures))
            }
        }
    }

    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) | Self::Bulk(socket, _) => socket,
            Self::Tls(stream, _) => stream.get_ref(),
        }
    }

    /// Gives up knowing when each packet came, for fewer wake-ups.
    pub fn into_bulk(self) -> Self {
        match self {
            Self::Plain(socket) if bulk_socket::IS_AVAILABLE => Self::Bulk(socket, 1),
            other => other,
        }
    }

    pub fn can_discard(&self) -> bool {
        matches!(self, Self::Bulk(..))
    }

    /// Drops up to `bytes` of the `expected` that are sure to come, if it [can](Self::can_discard).
    pub async fn discard(&mut self, bytes: usize, expected: usize) -> Result<usize, ProtocolError> {
        let Self::Bulk(socket, mark) = self else { unreachable!("the caller has checked") };
        let discard = || socket.try_io(Interest::READABLE, || bulk_socket::discard(socket, bytes));
        Ok(when_readable(socket, mark, expected, discard).await?)
    }

    /// Reads some of the `expected` bytes that are sure to come.
    pub async fn read_of(
        &mut self,
        buffer: &mut [u8],
        expected: usize,
    ) -> Result<usize, ProtocolError> {
        match self {
            Self::Plain(socket) => Ok(socket.read(buffer).await?),
            Self::Bulk(socket, mark) => {
                Ok(when_readable(socket, mark, expected, || socket.try_read(buffer)).await?)
            }
            Self::Tls(stream, failures) => {
                stream.read(buffer).await.map_err(|error| io_error(error, failures))
            }
        }
    }

    /// Waits until it has read or written something. It may be dropped early.
    pub async fn read_or_write(
        &mut self,
        buffer: &mut [u8],
        bytes: &[u8],
    ) -> Result<Moved, ProtocolError> {
        match self {
            Self::Plain(socket) | Self::Bulk(socket, _) => Ok(either(socket, buffer, bytes).await?),
            Self::Tls(stream, failures) => {
                either(stream, buffer, bytes).await.map_err(|error| io_error(error, failures))
            }
        }
    }

    pub async fn write_all(&mut self, bytes: &[u8]) -> Result<(), ProtocolError> {
        match self {
            Self::Plain(socket) | Self::Bulk(socket, _) => Ok(socket.write_all(bytes).await?),
            Self::Tls(stream, failures) => match stream.write_all(bytes).await {
                Ok(()) => Ok(()),
                // The broker may have said why before it closed the connection.
                Err(error) => {
                    Err(io_error(stream.read(&mut [0]).await.err().unwrap_or(error), failures))
                }
            },
        }
    }
}

pub enum Moved {
    Read(usize),
    Written(usize),
}

async fn either(
    stream: impl AsyncRead + AsyncWrite,
    buffer: &mut [u8],
    bytes: &[u8],
) -> io::Result<Moved> {
    let (mut input, mut output) = tokio::io::split(stream);
    tokio::select! {
        biased;
        read = input.read(buffer) => read.map(Moved::Read),
        written = output.write(bytes), if !bytes.is_empty() => written.map(Moved::Written),
    }
}

/// Repeats `attempt` until it has bytes. The last of the `expected` ones always wakes it, so that the
/// times of a response's first and last byte stay true.
async fn when_readable(
    socket: &TcpStream,
    mark: &mut usize,
    expected: usize,
    mut attempt: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    /// What has piled up by the last byte is still to be read, and counts in the response's time.
    const MAX_MARK: usize = 256 << 10;
    loop {
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome,
        }
        let wanted = expected.min(MAX_MARK);
        if std::mem::replace(mark, wanted) != wanted {
            bulk_socket::set_low_water_mark(socket, wanted)?;
        }
        socket.readable().await?;
    }
}

/// The host's addresses, of which there is at least one.
pub async fn resolve(address: &Address) -> Result<Vec<SocketAddr>, ProtocolError> {
    let found = lookup_host((address.host.as_str(), address.port)).await;
    let found: Vec<SocketAddr> = found
        .map_err(|error| {
            // The resolver reports a name as unknown when it cannot open its files or its socket.
            Exhausted::now()
                .map_or_else(|| ProtocolError::of_io(error, ProtocolError::Resolve), Into::into)
        })?
        .collect();
    if found.is_empty() {
        return Err(ProtocolError::Resolve(io::ErrorKind::NotFound.into()));
    }
    Ok(found)
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SocketOptions {
    /// It may be one that an earlier connection has just left.
    pub source_port: Option<u16>,
    /// The most data in one packet, either way. Only Linux applies it.
    pub max_segment: Option<u32>,
    /// In place of the one in the settings. The kernel then does not enlarge it.
    pub receive_buffer: Option<u32>,
}

/// Connects to whichever of a host's addresses accepts first.
pub async fn dial(
    mut found: Vec<SocketAddr>,
    buffer: Option<u32>,
    options: SocketOptions,
) -> Result<TcpStream, ProtocolError> {
    const ATTEMPT_DELAY: Duration = Duration::from_millis(100);
    let is_ipv4_only = found.iter().all(SocketAddr::is_ipv4);
    found.sort_by_key(|address| address.is_ipv6());
    let attempts = found.into_iter().zip(0..).map(|(address, rank)| {
        Box::pin(async move {
            if rank > 0 {
                tokio::time::sleep(ATTEMPT_DELAY * rank).await;
            }
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            if let Some(size) = options.receive_buffer.or(buffer) {
                socket.set_recv_buffer_size(size)?;
            }
            if let Some(size) = options.max_segment.filter(|_| cfg!(target_os = "linux")) {
                SockRef::from(&socket).set_tcp_mss(size)?;
            }
            if let Some(port) = options.source_port {
                let any: IpAddr =
                    if address.is_ipv4() { [0u8; 4].into() } else { [0u8; 16].into() };
                socket.set_reuseaddr(true)?;
                socket.bind((any, port).into())?;
            }
            socket.connect(address).await
        })
    });
    let (stream, _) = select_ok(attempts).await.map_err(|error| match error.kind() {
        // For IPv6 it mostly means that this host has no such address.
        io::ErrorKind::AddrNotAvailable if is_ipv4_only && options.source_port.is_none() => {
            Exhausted::Ports.into()
        }
        _ => ProtocolError::of_io(error, ProtocolError::Connect),
    })?;
    stream.set_nodelay(true)?;
    lock(&SOURCE_ADDRESSES).extend(stream.local_addr().map(|local| local.ip()));
    Ok(stream)
}

static SOURCE_ADDRESSES: Mutex<BTreeSet<IpAddr>> = Mutex::new(BTreeSet::new());

/// The addresses of this host from which this process has connected to brokers.
pub fn source_addresses() -> BTreeSet<IpAddr> {
    lock(&SOURCE_ADDRESSES).clone()
}

async fn handshake(
    tls: &Tls,
    host: &str,
    socket: TcpStream,
    failures: &LoginFailures,
    expires: &mut Option<Timestamp>,
) -> Result<SslStream<TcpStream>, ProtocolError> {
    let stream = tls.session().and_then(|session| SslStream::new(session.into_ssl(host)?, socket));
    let mut stream = stream
        .map_err(|e| ProtocolError::Refused(format!("TLS cannot start: {}", tls_reason(&e))))?;
    let connected = Pin::new(&mut stream).connect().await;
    *expires = expiry(stream.ssl());
    let Err(error) = connected else { return Ok(stream) };
    if let Some(why) = certificate_error(stream.ssl(), host) {
        failures.add_one();
        return Err(ProtocolError::Certificate(why));
    }
    Err(match error.ssl_error().map(tls_reason) {
        Some(reason) if error.code() == ErrorCode::SSL && !reason.contains("eof") => {
            handshake_error(reason, failures)
        }
        _ => ProtocolError::Hangup(
            "it closed the connection during the TLS handshake, as a plaintext listener does; if \
             this port has no TLS, set security.protocol to PLAINTEXT or SASL_PLAINTEXT",
        ),
    })
}

/// That of the broker's own certificate. The others that it sends may be no part of the trusted chain.
fn expiry(ssl: &SslRef) -> Option<Timestamp> {
    let own = ssl.peer_cert_chain()?.iter().next()?;
    let since_1970 = Asn1Time::from_unix(0).ok()?.diff(own.not_after()).ok()?;
    Timestamp::from_second(i64::from(since_1970.days) * 86_400 + i64::from(since_1970.secs)).ok()
}

/// Why we rejected the broker's certificate, if we did.
fn certificate_error(ssl: &SslRef, host: &str) -> Option<String> {
    // OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH.
    const MISMATCHES: [i32; 2] = [62, 64];
    // X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED.
    const OUT_OF_DATE: [i32; 2] = [9, 10];
    // OpenSSL keeps a result even where it is told not to act on it.
    if ssl.verify_mode() == openssl::ssl::SslVerifyMode::NONE {
        return None;
    }
    let result = Some(ssl.verify_result()).filter(|&result| result != X509VerifyResult::OK)?;
    Some(if MISMATCHES.contains(&result.as_raw()) {
        format!(
            "its certificate is not valid for the host name {host}; connect by a name that is in \
             the certificate, or set ssl.endpoint.identification.algorithm to nothing"
        )
    } else if OUT_OF_DATE.contains(&result.as_raw()) {
        format!("its certificate is out of date ({result}); renew it, or check this host's clock")
    } else {
        format!(
            "its certificate is not trusted ({result}); point ssl.truststore.location or \
             ssl.ca.location at the certificate of the authority that signed it"
        )
    })
}

/// Under TLS 1.3 a broker rejects our certificate only after the handshake, so a failed read or
/// write may be that rejection.
fn io_error(error: io::Error, failures: &LoginFailures) -> ProtocolError {
    let tls = error.get_ref().and_then(|inner| inner.downcast_ref::<openssl::ssl::Error>());
    match tls.and_then(|tls| tls.ssl_error()).map(tls_reason) {
        Some(reason) if reason.contains("alert") => handshake_error(reason, failures),
        _ => error.into(),
    }
}

fn handshake_error(reason: &str, failures: &LoginFailures) -> ProtocolError {
    /// OpenSSL's reasons for a response that is no TLS record.
    const NOT_TLS: [&str; 3] =
        ["wrong version number", "packet length too long", "record layer failure"];
    failures.add_one();
    ProtocolError::Refused(if reason.contains("certificate") || reason.contains("unknown ca") {
        format!(
            "it wants a client certificate that it trusts ({reason}); set ssl.keystore.location \
             and ssl.keystore.password"
        )
    } else if reason.contains("alert") {
        format!(
            "it refused the TLS handshake ({reason}); check ssl.enabled.protocols and \
             ssl.cipher.suites, and whether it wants a client certificate in ssl.keystore.location"
        )
    } else if !NOT_TLS.contains(&reason) {
        format!(
            "the TLS handshake failed ({reason}); check ssl.enabled.protocols and ssl.cipher.suites"
        )
    } else {
        format!(
            "this port does not speak TLS ({reason}), and may be an HTTP port; check the port in \
             --bootstrap-server, and security.protocol"
        )
    })
}
