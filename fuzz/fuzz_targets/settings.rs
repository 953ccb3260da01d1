//! Properties files, YAML, JAAS and Java key stores.
#![no_main]

use fetchscope::internals::{jaas, jks, pkcs12, properties, yaml};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let _ = properties::parse(&text);
    let _ = jaas::parse(&text);
    let _ = jaas::parse_file(&text);
    let _ = yaml::parse(&text);
    let _ = pkcs12::encrypted_keys(data);
    let _ = jks::parse(data, None);
    let _ = jks::recover(data, "password");
});
