//! Keeps secrets out of the text that others wrote: librdkafka's log, and the responses of servers.
//!
//! Our own messages never quote a value, and do not depend on this.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::model::lock;

/// A shorter value is a part of too many words.
const MIN_BYTES: usize = 3;
/// A watch of many days obtains ever more tokens, and the oldest have long expired.
const MAX_TEMPORARY: usize = 256;

static CONFIGURED: Mutex<Vec<String>> = Mutex::new(Vec::new());
static TEMPORARY: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());

/// Text that no output shows.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret")
    }
}

/// Has [`hide`] cover a secret from the settings.
pub fn remember(secret: &str) {
    lock(&CONFIGURED).extend(spellings(secret));
}

/// Has [`hide`] cover a token, or a credential that is renewed.
pub fn remember_temporary(secret: &str) {
    let mut known = lock(&TEMPORARY);
    for spelling in spellings(secret) {
        known.retain(|older| *older != spelling);
        known.push_front(spelling);
    }
    known.truncate(MAX_TEMPORARY);
}

/// As it is, and as a form or a URL carries it.
fn spellings(secret: &str) -> impl Iterator<Item = String> {
    let encoded = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [secret.to_owned(), encoded].into_iter().filter(|_| secret.len() >= MIN_BYTES)
}

pub fn hide(text: &str) -> String {
    let configured = lock(&CONFIGURED);
    let temporary = lock(&TEMPORARY);
    let mut found =
        Vec::from_iter(configured.iter().chain(&*temporary).filter(|known| text.contains(*known)));
    // A secret that is a part of another must not leave the rest of that one standing.
    found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    found.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
}

/// The start of a server's text, on one line and without any secret.
pub fn quote(text: &str) -> String {
    format!("{:.300}", hide(text).split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_and_also_when_it_is_encoded() {
        remember("Zq7");
        remember("Zq7 &tail");
        assert_eq!(quote("bad\n Zq7 &tail in a=Zq7+%26tail"), "bad [hidden] in a=[hidden]");
    }
}
