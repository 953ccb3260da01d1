//! OAUTHBEARER tokens. A thread of their own obtains and renews them, so that no thread that times
//! a request ever waits for a command or a server.

mod aws;
mod command;
mod msk;
mod oauth;
mod oauth_settings;
#[cfg(test)]
mod oauth_tests;
mod origin;
mod vendors;

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::{SignedDuration, Timestamp};

pub use command::PLACEHOLDER as COMMAND_PLACEHOLDER;
pub(super) use origin::{URL_KEY, load};

use super::{Secret, secrets};
use crate::model::error::{Error, Result, catch_panic, usage};
use crate::model::{lock, text};
use crate::system::stop::Stop;
use crate::system::{files, limits};
use origin::Origin;

/// How long a token without an expiry is assumed to last. Amazon MSK's tokens last 15 minutes.
const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const MIN_RENEWAL_INTERVAL: SignedDuration = SignedDuration::from_millis(500);
const MAX_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
/// How often the thread looks at the wall clock, which runs on while the host sleeps.
const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone)]
pub struct Token {
    pub value: Secret,
    pub expires: Timestamp,
}

#[derive(Debug)]
pub struct TokenSource {
    origin: Origin,
    pub extensions: Vec<(String, Secret)>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    has_started: bool,
    token: Option<Token>,
    /// How many tokens have been obtained.
    count: u64,
    /// Why the latest attempt failed, if it did.
    failure: Option<Error>,
}

impl TokenSource {
    /// Starts the renewals, and waits for the first token.
    pub fn start(self: &Arc<Self>, stop: &Stop) -> Result<()> {
        if !std::mem::replace(&mut lock(&self.state).has_started, true) {
            let source = Arc::downgrade(self);
            limits::spawn("token", move || keep_renewing(&source))?;
        }
        loop {
            match self.current() {
                Some(outcome) => return outcome.map(drop),
                None => stop.sleep(Duration::from_millis(2))?,
            }
        }
    }

    pub fn is_msk_iam(&self) -> bool {
        matches!(self.origin, Origin::Msk(_))
    }

    /// A valid token, or why there is none. `None` while one is being obtained.
    pub fn current(&self) -> Option<Result<Token>> {
        let state = lock(&self.state);
        let valid = state.token.clone().filter(|token| token.expires > Timestamp::now());
        valid.map(Ok).or_else(|| state.failure.clone().map(Err))
    }

    /// The latest token, unless it is the one that `seen` counts up to.
    pub fn newer_than(&self, seen: &mut u64) -> Option<Token> {
        let state = lock(&self.state);
        let is_newer = std::mem::replace(seen, state.count) != state.count;
        state.token.as_ref().filter(|_| is_newer).cloned()
    }

    /// Returns the expiry of the new token.
    fn renew(&self) -> Option<Timestamp> {
        let began = Instant::now();
        let outcome = catch_panic(|| self.origin.obtain()).flatten();
        let mut state = lock(&self.state);
        match outcome {
            Ok(token) => {
                let expires = token.expires;
                state.token = Some(token);
                state.count += 1;
                state.failure = None;
                drop(state);
                let took = text::seconds(began.elapsed().into());
                tracing::info!(
                    "obtained a token from {} in {took}; it lasts until {expires:.0}",
                    self.origin
                );
                Some(expires)
            }
            Err(error) => {
                let is_first_in_a_row = state.failure.replace(error.clone()).is_none();
                let expires = state.token.as_ref().map(|token| token.expires);
                drop(state);
                match expires.filter(|_| is_first_in_a_row) {
                    Some(expires) => {
                        tracing::warn!(
                            "cannot renew the token, which lasts until {expires:.0}: {error}"
                        );
                    }
                    None => tracing::info!("no token: {error}"),
                }
                None
            }
        }
    }
}

/// Renews at half of each token's life, for as long as anything uses the source.
fn keep_renewing(source: &Weak<TokenSource>) {
    let mut due = Timestamp::MIN;
    let mut backoff = MIN_RENEWAL_INTERVAL;
    while let Some(source) = source.upgrade() {
        if Timestamp::now() >= due {
            let expires = source.renew();
            let now = Timestamp::now();
            backoff =
                if expires.is_some() { MIN_RENEWAL_INTERVAL } else { backoff * 2 }.min(MAX_BACKOFF);
            let half_life = expires.map(|expires| expires.duration_since(now) / 2);
            due = now + half_life.unwrap_or_default().max(backoff);
        }
        drop(source);
        std::thread::sleep(TICK);
    }
}

impl Token {
    /// The token in a word of text, or in the JSON response of an OAuth server.
    fn parse(text: &str) -> Result<Self> {
        let json = serde_json::from_str::<serde_json::Value>(text).unwrap_or_default();
        let value = json["access_token"].as_str().unwrap_or(text).trim();
        let legal = |c: char| c.is_ascii_alphanumeric() || "-._~+/=".contains(c);
        files::require_decoded(value).map_err(|why| usage!("the OAuth token {why}"))?;
        if value.is_empty() || !value.chars().all(legal) {
            return Err(usage!("the OAuth token must be one word, or JSON with an access_token"));
        }
        let now = Timestamp::now();
        // Some servers put the number in quotes.
        let stated = &json["expires_in"];
        let seconds = stated.as_f64().or_else(|| stated.as_str()?.parse().ok());
        let lifetime =
            seconds.and_then(|s| SignedDuration::try_from_secs_f64(s.clamp(0.0, 1e9)).ok());
        Self::new(value, expiry(value).unwrap_or(now + lifetime.unwrap_or(DEFAULT_LIFETIME)))
    }

    fn new(value: &str, expires: Timestamp) -> Result<Self> {
        secrets::remember_temporary(value);
        if expires <= Timestamp::now() {
            return Err(usage!(
                "the OAuth token has expired; obtain a new one, or check this host's clock"
            ));
        }
        Ok(Self { value: Secret(value.into()), expires })
    }
}

fn expiry(jwt: &str) -> Option<Timestamp> {
    /// In the year 5138. A later time may be beyond what a timestamp holds.
    const LATEST_SECOND: f64 = 1e11;
    let claims = BASE64.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_millisecond((seconds.clamp(0.0, LATEST_SECOND) * 1000.0) as i64).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_lasts_as_it_says_or_else_as_its_server_says() {
        let minutes = |text: &str| {
            let left = Token::parse(text).unwrap().expires.duration_since(Timestamp::now());
            (left.as_secs_f64() / 60.0).round()
        };
        assert_eq!(minutes("opaque\n"), 5.0);
        assert_eq!(minutes(r#"{"access_token": "opaque", "expires_in": 3600}"#), 60.0);
        assert_eq!(minutes(r#"{"access_token": "opaque", "expires_in": "120"}"#), 2.0);
        let claims = format!(r#"{{"exp": {}}}"#, Timestamp::now().as_second() + 600);
        let jwt = format!("a.{}.c", BASE64.encode(claims));
        assert_eq!(minutes(&format!(r#"{{"access_token": "{jwt}", "expires_in": 1}}"#)), 10.0);
        assert!(minutes(&format!("a.{}.c", BASE64.encode(r#"{"exp": 1e300}"#))) > 1e6);
    }
}
