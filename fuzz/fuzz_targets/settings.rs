//! Properties files, JAAS lines and Java key stores.
#![no_main]

use fetchscope::internals::{jaas, jks, properties};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let _ = properties::parse(&text);
    let _ = jaas::parse(&text);
    let _ = jks::parse(data, None);
    let _ = jks::recover(data, "password");
});
