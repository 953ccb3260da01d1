//! Scenario files, Spark's offsets, lists and date patterns.
#![no_main]

use fetchscope::internals::{DateFormat, Scenario, lists, spark_offsets};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Scenario::parse(text, "fuzz", Default::default());
    let _ = spark_offsets::parse::parse([text]);
    let _ = lists::ids(text);
    let _ = lists::offsets(text);
    let _ = text.parse::<DateFormat>();
});
