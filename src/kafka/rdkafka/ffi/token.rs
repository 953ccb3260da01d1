//! Hands each new OAuth token to a librdkafka client.
//!
//! librdkafka would ask for one only near the end of the last one's life, and after a failure not
//! again for 10 s. The `rdkafka` crate's callback also cannot carry extensions.

use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex};

use rdkafka::ClientContext;
use rdkafka::bindings as c;

use crate::kafka::config::{Settings, TokenSource};
use crate::model::lock;

pub struct TokenFeed {
    source: Option<Arc<TokenSource>>,
    /// How many of the source's tokens the client has seen.
    seen: Mutex<u64>,
}

impl TokenFeed {
    pub fn new(settings: &Settings) -> Self {
        Self { source: settings.tokens(), seen: Mutex::new(0) }
    }

    pub fn update(&self, client: &rdkafka::client::Client<impl ClientContext>) {
        // SAFETY: the client is borrowed, and so alive.
        unsafe { self.update_raw(client.native_ptr()) };
    }

    /// # Safety
    /// `client` is valid for the call.
    pub(super) unsafe fn update_raw(&self, client: *mut c::rd_kafka_t) {
        let Some(source) = &self.source else { return };
        let Some(token) = source.newer_than(&mut lock(&self.seen)) else { return };
        let c_text = |text: &str| CString::new(text).unwrap_or_default();
        let value = c_text(&token.value.0);
        let extensions =
            source.extensions.iter().flat_map(|(key, value)| [c_text(key), c_text(&value.0)]);
        let extensions = Vec::from_iter(extensions);
        let mut pointers = Vec::from_iter(extensions.iter().map(|text| text.as_ptr()));
        let mut error = [0 as c_char; 256];
        // SAFETY: the caller guarantees `client`. The strings outlive the call and are copied, and
        // both arrays have the stated lengths.
        let code = unsafe {
            c::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                token.expires.as_millisecond(),
                c"fetchscope".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                error.as_mut_ptr(),
                error.len(),
            )
        };
        // Its own text may quote the token or an extension.
        if code != super::NO_ERROR {
            tracing::warn!(
                "librdkafka refuses the OAuth token; check its expiry and its extensions, or use --engine wire"
            );
        }
    }
}
