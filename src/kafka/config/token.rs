//! OAUTHBEARER tokens, from a file or from a command, renewed before they expire.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use rdkafka::client::OAuthToken;

use super::Secret;
use crate::kafka::config::source::expand;
use crate::kafka::files;
use crate::kafka::limits;
use crate::model::lock;

/// Stands for the command in saved command lines, since it may hold a secret.
pub const COMMAND_PLACEHOLDER: &str = "${env:OAUTH_TOKEN_COMMAND}";
/// How long a token without an expiry is assumed to last. Amazon MSK's tokens last 15 minutes.
const DEFAULT_LIFETIME_MS: i64 = 300_000;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum Origin {
    File(PathBuf),
    Command(Secret),
    /// Kafka's unsigned tokens for development, with this subject.
    Unsecured(Secret),
}

#[derive(Debug, Clone)]
pub struct Token {
    pub value: Secret,
    /// In Unix time.
    pub expires_ms: i64,
}

#[derive(Debug)]
pub struct TokenSource {
    origin: Origin,
    pub extensions: Vec<(String, Secret)>,
    /// With the time at which to renew it.
    cached: Mutex<Option<(Token, i64)>>,
}

impl TokenSource {
    pub(super) fn new(origin: Origin, extensions: Vec<(String, Secret)>) -> Self {
        Self { origin, extensions, cached: Mutex::default() }
    }

    /// A token for the `rdkafka` crate's refresh callback, which cannot carry extensions.
    pub fn for_librdkafka(source: Option<&Self>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let Token { value, expires_ms } = source.ok_or("no token was given")?.token()?;
        Ok(OAuthToken {
            token: value.0,
            principal_name: env!("CARGO_PKG_NAME").into(),
            lifetime_ms: expires_ms,
        })
    }

    pub fn token(&self) -> Result<Token, String> {
        let mut cached = lock(&self.cached);
        let now = jiff::Timestamp::now().as_millisecond();
        if let Some((token, _)) = cached.as_ref().filter(|(_, renew_at)| now < *renew_at) {
            return Ok(token.clone());
        }
        let text = match &self.origin {
            Origin::File(path) => {
                files::text(path, files::MAX_SETTINGS_BYTES).map_err(|e| e.to_string())?
            }
            Origin::Command(Secret(command)) => {
                output_of(command).map_err(|why| format!("--oauth-token-command {why}"))?
            }
            Origin::Unsecured(Secret(subject)) => {
                let claims = serde_json::json!({"sub": subject, "iat": now / 1000, "exp": now / 1000 + 3600});
                format!(
                    "{}.{}.",
                    BASE64.encode(r#"{"alg":"none"}"#),
                    BASE64.encode(claims.to_string())
                )
            }
        };
        let value = token_in(&text)
            .ok_or("the OAuth token must be one word, or JSON with an access_token")?;
        let expires_ms = expiry_ms(&value).unwrap_or(now + DEFAULT_LIFETIME_MS);
        if expires_ms <= now {
            return Err("the OAuth token has expired; obtain a new one".into());
        }
        let token = Token { value: Secret(value), expires_ms };
        *cached = Some((token.clone(), now + (expires_ms - now) / 2));
        Ok(token)
    }
}

fn token_in(text: &str) -> Option<String> {
    let json = serde_json::from_str::<serde_json::Value>(text).ok();
    let token = json.as_ref().and_then(|json| json["access_token"].as_str()).unwrap_or(text).trim();
    let legal = |c: char| c.is_ascii_alphanumeric() || "-._~+/=".contains(c);
    (!token.is_empty() && token.chars().all(legal)).then(|| token.into())
}

fn expiry_ms(jwt: &str) -> Option<i64> {
    let claims = BASE64.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()?;
    Some((seconds.clamp(0.0, 1e12) * 1000.0) as i64)
}

/// What the command prints to stderr is dropped, since it may hold secrets.
fn output_of(command: &str) -> Result<String, String> {
    let command =
        if command == COMMAND_PLACEHOLDER { expand(command)? } else { command.to_owned() };
    let mut shell = Command::new("sh");
    shell.args(["-c", &command]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = shell.spawn().map_err(|e| format!("cannot start: {e}"))?;
    let (mut stdout, (send, receive)) =
        (child.stdout.take().expect("piped"), std::sync::mpsc::channel());
    limits::spawn("token", move || {
        let mut text = String::new();
        let _ = (&mut stdout).take(files::MAX_SETTINGS_BYTES).read_to_string(&mut text);
        let _ = send.send(text);
    })
    .map_err(|e| format!("cannot start: {e}"))?;
    let text = receive.recv_timeout(COMMAND_TIMEOUT).inspect_err(|_| drop(child.kill()));
    match (text, child.wait()) {
        (Ok(text), Ok(status)) if status.success() => Ok(text),
        (Ok(_), Ok(status)) => Err(format!("failed ({status}); run it in a shell to see why")),
        _ => Err(format!("did not end within {}", crate::model::text::duration(COMMAND_TIMEOUT))),
    }
}
