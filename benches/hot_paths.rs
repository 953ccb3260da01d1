//! The work between two fetches: `cargo bench --features internals --bench hot_paths`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fetchscope::internals::{Batches, CountRange, RecordCounter, TestBatch};

fn counting(criterion: &mut Criterion) {
    const BATCHES: i64 = 16;
    const RECORDS: i64 = 3000;
    let mut group = criterion.benchmark_group("count");
    group.throughput(Throughput::Elements((BATCHES * RECORDS) as u64));
    let ways = [("headers", 0), ("none", 0), ("gzip", 1), ("snappy", 2), ("lz4", 3), ("zstd", 4)];
    for (name, codec) in ways {
        let batch = |i| TestBatch { codec, ..TestBatch::dense(i * RECORDS, RECORDS) }.encode();
        let (data, mut counter) =
            (Vec::from_iter((0..BATCHES).flat_map(batch)), RecordCounter::new(name != "headers"));
        let all = CountRange { from: 0, end: i64::MAX, max_records: u64::MAX };
        group.bench_function(name, |bencher| {
            bencher.iter(|| counter.count(std::hint::black_box(&data), &[], all).unwrap())
        });
    }
    group.finish();
}

fn checksum(criterion: &mut Criterion) {
    let data = TestBatch::dense(0, 3000).encode();
    let batch = Batches(&data).next().unwrap().unwrap();
    let mut group = criterion.benchmark_group("crc32c");
    group.throughput(Throughput::Bytes(data.len() as u64));
    group.bench_function("batch", |bencher| {
        bencher.iter(|| std::hint::black_box(&batch).verify().unwrap())
    });
    group.finish();
}

criterion_group!(benches, counting, checksum);
criterion_main!(benches);
