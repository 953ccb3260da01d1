//! Serves `/metrics` over HTTP. A slow or silent scraper does not delay the others.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::model::error::{Result, usage};
use crate::system::limits;
use crate::system::runtime::runtime;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Serves until the process ends, and returns the address that it listens on.
pub fn serve(
    address: SocketAddr,
    text: impl Fn() -> String + Send + Sync + 'static,
) -> Result<SocketAddr> {
    let runtime = runtime()?;
    let text = Arc::new(text);
    let refuse = |e| usage!("cannot listen on {address}: {e}; give --metrics-listen another port");
    let listener = runtime.block_on(TcpListener::bind(address)).map_err(refuse)?;
    let bound = listener.local_addr().map_err(refuse)?;
    let accept = async move {
        let client_limit = Arc::new(Semaphore::new(MAX_CLIENTS));
        while let Ok(permit) = client_limit.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let text = text.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(respond(&request, &*text)))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(MAX_REQUEST_BYTES)
                .serve_connection(TokioIo::new(client), service);
            tokio::spawn(async move {
                let _ = tokio::time::timeout(REQUEST_TIMEOUT, connection).await;
                drop(permit);
            });
        }
    };
    limits::spawn("metrics", move || runtime.block_on(accept))?;
    Ok(bound)
}

fn respond(request: &Request<Incoming>, text: &impl Fn() -> String) -> Response<Full<Bytes>> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, text()),
        _ => (StatusCode::NOT_FOUND, "The metrics are at GET /metrics.\n".into()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(TEXT_FORMAT));
    response
}
