//! Serves `/metrics` over HTTP. A slow or silent scraper does not delay the others.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::kafka::limits;
use crate::kafka::runtime::runtime;
use crate::model::error::{Result, usage};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: u64 = 16 << 10;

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
            tokio::spawn(async move {
                let _ = tokio::time::timeout(REQUEST_TIMEOUT, respond(client, &*text)).await;
                drop(permit);
            });
        }
    };
    limits::spawn("metrics", move || runtime.block_on(accept))?;
    Ok(bound)
}

async fn respond(mut client: TcpStream, text: &(dyn Fn() -> String + Sync)) -> std::io::Result<()> {
    let mut lines = BufReader::new((&mut client).take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let mut words = request.split([' ', '?']);
    let method = words.next();
    let path = words.next();
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics")) => ("200 OK", text()),
        _ => ("404 Not Found", "The metrics are at GET /metrics.\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.write_all((head + if method == Some("HEAD") { "" } else { &body }).as_bytes()).await
}
