//! An OTLP/HTTP server for metrics. A slow, silent or huge request does not hold up the others.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::Store;
use super::otlp::{self, Encoding, MAX_PUSH_BYTES, Refusal};
use crate::model::error::{Result, usage};
use crate::model::{lock, unix_time};
use crate::system::runtime::{LocalRuntime, runtime};
use crate::system::stop::Stop;

const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// Of all bodies that are being received.
const MAX_BUFFERED_BYTES: usize = 16 * MAX_PUSH_BYTES;
/// A connection is closed when no request's head has arrived for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Receiver {
    listener: TcpListener,
    pub address: SocketAddr,
    runtime: LocalRuntime,
}

struct Shared {
    store: Mutex<Store>,
    buffer_space: Semaphore,
}

impl Receiver {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let runtime = runtime()?;
        let refuse = |e| usage!("cannot listen on {address}: {e}; give --otlp-listen another port");
        let listener = runtime.block_on(TcpListener::bind(address)).map_err(refuse)?;
        Ok(Self { address: listener.local_addr().map_err(refuse)?, listener, runtime })
    }

    /// Takes pushes for `duration`, or until the stop.
    pub fn receive(self, duration: Duration, stop: &Stop) -> Store {
        let shared = Arc::new(Shared {
            store: Mutex::default(),
            buffer_space: Semaphore::new(MAX_BUFFERED_BYTES),
        });
        let accept = async {
            let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
            while let Ok(permit) = connections.clone().acquire_owned().await {
                let Ok((client, _)) = self.listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let shared = shared.clone();
                tokio::spawn(async move {
                    serve(client, &shared).await;
                    drop(permit);
                });
            }
        };
        let _ =
            self.runtime.block_on(async { tokio::time::timeout(duration, stop.or(accept)).await });
        std::mem::take(&mut *lock(&shared.store))
    }
}

async fn serve(client: TcpStream, shared: &Shared) {
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .half_close(true)
        .serve_connection(TokioIo::new(client), service_fn(|request| respond(request, shared)))
        .await;
    if served.is_err_and(|error| error.is_parse()) {
        count_refusal(Refusal::NotHttp, shared);
    }
}

fn count_refusal(refusal: Refusal, shared: &Shared) {
    let intake = &mut lock(&shared.store).intake;
    *intake.refused.entry(refusal.to_string()).or_default() += 1;
    let is_lost = !matches!(refusal, Refusal::NotHttp | Refusal::WrongTarget | Refusal::Busy);
    intake.lost_pushes += u64::from(is_lost);
}

async fn respond(
    request: Request<Incoming>,
    shared: &Shared,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, content_type, body) = match take(request, shared).await {
        Ok(Encoding::Protobuf) => (StatusCode::OK, "application/x-protobuf", String::new()),
        Ok(Encoding::Json) => (StatusCode::OK, "application/json", "{}".into()),
        Err(refusal) => {
            count_refusal(refusal, shared);
            (status(refusal), "text/plain", format!("Refused: {refusal}.\n"))
        }
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    Ok(response)
}

/// Of these, a collector sends a push again only after 503.
fn status(refusal: Refusal) -> StatusCode {
    match refusal {
        Refusal::NotHttp | Refusal::Malformed => StatusCode::BAD_REQUEST,
        Refusal::WrongTarget => StatusCode::NOT_FOUND,
        Refusal::ContentType | Refusal::Compression => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Refusal::TooLarge | Refusal::OverLimit => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
        Refusal::Busy => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn take(request: Request<Incoming>, shared: &Shared) -> Result<Encoding, Refusal> {
    if request.method() != Method::POST || request.uri().path() != "/v1/metrics" {
        return Err(Refusal::WrongTarget);
    }
    let header = |name| {
        let value = request.headers().get(name).and_then(|value| value.to_str().ok());
        value.and_then(|value| value.split(';').next()).unwrap_or("").trim().to_ascii_lowercase()
    };
    let encoding = match &*header(CONTENT_TYPE) {
        "application/x-protobuf" | "application/protobuf" => Encoding::Protobuf,
        "application/json" => Encoding::Json,
        _ => return Err(Refusal::ContentType),
    };
    let is_gzip = match &*header(CONTENT_ENCODING) {
        "" | "identity" => false,
        "gzip" => true,
        _ => return Err(Refusal::Compression),
    };
    let reading = read_body(request.into_body(), &shared.buffer_space);
    let body =
        tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(|_| Refusal::TooSlow)??;
    let body = if is_gzip { otlp::gunzip(&body)? } else { body };
    let mut store = lock(&shared.store);
    otlp::read(&body, encoding, unix_time(jiff::Timestamp::now()).0, &mut store)?;
    store.intake.pushes += 1;
    Ok(encoding)
}

async fn read_body(mut body: Incoming, buffer_space: &Semaphore) -> Result<Vec<u8>, Refusal> {
    if body.size_hint().lower() > MAX_PUSH_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let reserve = |bytes: usize| buffer_space.try_acquire_many(bytes as u32).or(Err(Refusal::Busy));
    let mut reserved = reserve(0)?;
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|_| Refusal::Malformed)?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > MAX_PUSH_BYTES {
            return Err(Refusal::TooLarge);
        }
        reserved.merge(reserve(data.len())?);
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}
