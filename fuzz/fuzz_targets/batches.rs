//! Record batches and their codecs. The input is laid over a sound batch, so that it gets past the header.
#![no_main]

use fetchscope::internals::{CountRange, RecordCounter, TestBatch};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [codec, from, changes @ ..] = data else { return };
    let mut batch = TestBatch { codec: codec % 5, ..TestBatch::dense(0, 8) }.encode();
    batch.resize(batch.len().max(changes.len()), 0);
    batch.iter_mut().zip(changes).for_each(|(byte, change)| *byte ^= change);
    let range = CountRange {
        from: (*from % 8).into(),
        end: i64::MAX,
        max_records: u64::from(*from / 8) + 1,
    };
    for decode in [false, true] {
        if let Ok(counted) = RecordCounter::new(decode).count(&batch, &[], range) {
            assert!(counted.records <= range.max_records && counted.next_offset >= range.from);
        }
    }
    // This decompresses without checking the CRC first.
    let _ = RecordCounter::new(false).first_record(&batch, &[], range.from..range.end);
});
