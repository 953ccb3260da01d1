//! One connection to one broker, which sends one request at a time and times its response.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BufMut;
use kafka_protocol::messages::RequestHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Message, StrBytes};

use super::responses::{Api, ApiVersions, Response, is_flexible};
use super::stream::{SocketOptions, Stream};
use super::tcp_info::PacketSize;
use super::timed_read::PREFIX;
use super::versions::Versions;
use super::{Opening, ProtocolError, TcpInfo, Timing, string};
use crate::kafka::config::Settings;
use crate::kafka::reader::Reader;
use crate::model::Address;
use crate::system::clock::Instant;

pub struct Connection {
    pub(super) stream: Stream,
    pub(super) settings: Settings,
    pub(super) address: Address,
    /// When to log in again, if the broker limits a session's life. That runs on while we are paused.
    pub(super) reauthenticate_at: Option<std::time::Instant>,
    /// Until when the broker has asked us to wait, for a quota.
    pub(super) throttled_until: Option<Instant>,
    pub(super) client_id: StrBytes,
    pub(super) rack: StrBytes,
    pub(super) versions: Versions,
    pub(super) correlation_id: i32,
    pub(super) watches_packet_order: bool,
    socket_options: SocketOptions,
    pub(super) request: Vec<u8>,
    /// For the bytes of a response that are only looked at.
    pub(super) scratch: Vec<u8>,
    /// Only grows, so that steady reading neither allocates nor clears memory.
    pub(super) response: Vec<u8>,
}

impl Connection {
    /// It has yet to agree on versions and to log in.
    pub(super) fn over(
        stream: Stream,
        settings: &Settings,
        address: &Address,
        socket_options: SocketOptions,
    ) -> Self {
        Self {
            stream,
            settings: settings.clone(),
            address: address.clone(),
            reauthenticate_at: None,
            throttled_until: None,
            client_id: string(&settings.client_id),
            rack: StrBytes::default(),
            versions: Versions::default(),
            correlation_id: 0,
            watches_packet_order: false,
            socket_options,
            request: Vec::new(),
            scratch: Vec::new(),
            response: Vec::new(),
        }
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

    /// Sets the `client.rack` of the fetches that are made as a consumer's.
    pub fn set_rack(&mut self, rack: &str) {
        self.rack = string(rack);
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

    pub(super) fn is_login_due(&self) -> bool {
        self.reauthenticate_at.is_some_and(|at| std::time::Instant::now() >= at)
    }

    /// Logs in again when that is due, before the next request's clock starts.
    pub async fn renew_login(&mut self) -> Result<(), ProtocolError> {
        /// Callers have shorter timeouts of their own.
        const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
        let is_due = self.is_login_due();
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
                    fresh.rack = self.rack.clone();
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
        let (timing, size) = self.send_and_read(None).await?;
        let mut body = Reader(&self.response[PREFIX..size]);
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
}
