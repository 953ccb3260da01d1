//! Opens a connection step by step: DNS, TCP, TLS, versions and the login.

use std::io;
use std::time::Duration;

use jiff::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiVersionsRequest;

use super::opening_log::OpeningLog;
use super::responses::{ApiVersions, Response};
use super::stream::{self, SocketOptions, Stream};
use super::tcp_info::PacketSize;
use super::versions::Versions;
use super::{Connection, ProtocolError, error_name, ping};
use crate::kafka::config::Settings;
use crate::model::{Address, Millis, Setup};
use crate::system::clock::{self, Instant};

/// How far the opening of a connection has come.
#[derive(Debug, Default)]
pub struct Opening {
    pub times: Setup,
    /// Once TCP has connected, where the kernel tells.
    pub packet_size: Option<PacketSize>,
    /// Once the broker has shown its certificate.
    pub certificate_expires: Option<Timestamp>,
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
            let expires = &mut opening.certificate_expires;
            let stream = Stream::over(socket, settings, &address.host, expires).await?;
            let mut connection = Self::over(stream, settings, address, options);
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
}
