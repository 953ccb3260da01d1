//! An HTTP server on loopback, whose responses a test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use openssl::ssl::SslAcceptor;

#[derive(Debug, Clone)]
pub struct HttpRequest {
    /// Such as `POST /token`.
    pub target: String,
    /// With their names in lower case.
    headers: Vec<(String, String)>,
    pub body: String,
}

impl HttpRequest {
    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }
}

/// It serves until the process ends.
pub struct HttpServer {
    /// Without a path.
    pub url: String,
    requests: Arc<Mutex<Vec<HttpRequest>>>,
}

impl HttpServer {
    /// `respond` gives the status and the body.
    pub fn start(respond: impl Fn(&HttpRequest) -> (u16, String) + Send + Sync + 'static) -> Self {
        Self::start_with(None, respond)
    }

    pub(crate) fn start_with(
        tls: Option<SslAcceptor>,
        respond: impl Fn(&HttpRequest) -> (u16, String) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let respond = Arc::new(move |request: HttpRequest| {
            seen.lock().unwrap().push(request.clone());
            respond(&request)
        });
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tls = tls.clone();
                let respond = respond.clone();
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(client).ok()?, &*respond),
                    None => serve(client, &*respond),
                });
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<HttpRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(client: impl Read + Write, respond: &dyn Fn(HttpRequest) -> (u16, String)) -> Option<()> {
    let mut client = BufReader::new(client);
    let mut head = (&mut client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = head.next()?.rsplit_once(' ')?.0.into();
    let header =
        |line: String| line.split_once(':').map(|(n, v)| (n.to_lowercase(), v.trim().into()));
    let mut request =
        HttpRequest { target, headers: head.filter_map(header).collect(), body: String::new() };
    let length = request.header("content-length").parse().unwrap_or(0);
    (&mut client).take(length).read_to_string(&mut request.body).ok()?;
    let (status, body) = respond(request);
    let response = format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    client.get_mut().write_all(response.as_bytes()).ok()
}
