//! Asks an OAuth server for a token.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::{StatusCode, Uri};

use super::Token;
use crate::kafka::config::{Secret, secrets};
use crate::model::error::{Error, Result, failed, usage};
use crate::system::{files, http};

const MAX_RESPONSE_BYTES: u64 = 1 << 20;

pub struct TokenServer {
    pub agent: ureq::Agent,
    pub url: Uri,
    pub authorization: Option<Secret>,
    pub form: Vec<(&'static str, Field)>,
    pub first_backoff: Duration,
    /// For how long a failed request is tried again.
    pub retry_for: Duration,
    /// The setting that names the server's trust store.
    pub trust_setting: &'static str,
}

pub enum Field {
    Text(String),
    /// It is read for each request, since another program renews it.
    File(PathBuf),
}

impl fmt::Display for TokenServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the OAuth server at {}", http::host_and_port(&self.url))
    }
}

impl fmt::Debug for TokenServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A failed request, with the least time until another if that may succeed.
type Attempt = Result<Token, (Error, Option<Duration>)>;

impl TokenServer {
    pub fn request(&self) -> Result<Token> {
        let body = self.body()?;
        let deadline = Instant::now() + self.retry_for;
        let mut backoff = self.first_backoff;
        loop {
            tracing::info!("asking {self} for a token");
            match self.send(&body) {
                Ok(token) => return Ok(token),
                Err((error, Some(wait))) if Instant::now() + wait.max(backoff) < deadline => {
                    tracing::info!("{error}; trying again");
                    std::thread::sleep(wait.max(backoff));
                    backoff *= 2;
                }
                Err((error, _)) => return Err(error),
            }
        }
    }

    fn body(&self) -> Result<String> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        for (name, field) in &self.form {
            match field {
                Field::Text(text) => form.append_pair(name, text),
                Field::File(path) => {
                    let text = files::text(path, files::MAX_SETTINGS_BYTES)?;
                    files::require_decoded(&text)
                        .map_err(|why| usage!("{} {why}", path.display()))?;
                    secrets::remember_temporary(text.trim());
                    form.append_pair(name, text.trim())
                }
            };
        }
        Ok(form.finish())
    }

    fn send(&self, body: &str) -> Attempt {
        let unreachable = |error| {
            let advice = format!(
                "its certificate must be valid for that name, and its root must be in {}",
                self.trust_setting
            );
            let http::Failure { why, is_retryable } = http::transport_failure(error, &advice);
            (
                failed!("cannot get a token from {self}: {why}"),
                is_retryable.then_some(Duration::ZERO),
            )
        };
        let mut request = self
            .agent
            .post(&self.url)
            .header("accept", "application/json")
            .content_type("application/x-www-form-urlencoded");
        if let Some(Secret(value)) = &self.authorization {
            request = request.header("authorization", value);
        }
        let mut response = request.send(body).map_err(unreachable)?;
        let text = response
            .body_mut()
            .with_config()
            .limit(MAX_RESPONSE_BYTES)
            .lossy_utf8(true)
            .read_to_string();
        let text = text.map_err(unreachable)?;
        let json = serde_json::from_str::<Value>(&text).unwrap_or_default();
        let status = response.status();
        if status.is_success() && json["access_token"].is_string() {
            return Token::parse(&text).map_err(|why| (failed!("from {self}, {why}"), None));
        }
        let said = reason(&json, if status.is_success() { "" } else { &text });
        let said = said.map(|said| format!(", saying \"{said}\"")).unwrap_or_default();
        Err(match status {
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => (
                failed!("cannot get a token from {self}: it responded with {status}{said}"),
                Some(http::retry_after(&response).unwrap_or_default()),
            ),
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let why = format!(
                    "{self} refused to give a token ({status}){said}; check the client id, its \
                     secret and the scope"
                );
                (Error::Login(why), None)
            }
            _ => (
                failed!(
                    "{self} responded with {status} and no access_token{said}; check that the URL \
                     is that of its token endpoint"
                ),
                None,
            ),
        })
    }
}

/// The reason in the fields of RFC 6749, in those that Okta and others use, or in plain text.
fn reason(json: &Value, text: &str) -> Option<String> {
    let keys = ["error", "error_description", "errorCode", "errorSummary", "message"];
    let fields = keys.iter().filter_map(|key| json[key].as_str()).collect::<Vec<_>>().join(": ");
    let is_plain = json.is_null() && !text.trim_start().starts_with(['<', '{']);
    Some(secrets::quote(if is_plain { text } else { &fields })).filter(|said| !said.is_empty())
}
