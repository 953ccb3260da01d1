//! `ExportMetricsServiceRequest` in protobuf. The numbers are the fields of `metrics.proto`.

use jiff::Timestamp;

use crate::report::metrics::{Family, Kind, Series, bounds};

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut value: usize) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(self, field: usize, value: usize) -> Self {
        self.varint(field << 3).varint(value)
    }

    fn fixed(self, field: usize, value: u64) -> Self {
        let mut message = self.varint(field << 3 | 1);
        message.0.extend(value.to_le_bytes());
        message
    }

    fn bytes(self, field: usize, value: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(field << 3 | 2).varint(value.as_ref().len());
        message.0.extend(value.as_ref());
        message
    }

    fn each(self, field: usize, messages: impl IntoIterator<Item = Message>) -> Self {
        messages.into_iter().fold(self, |all, one| all.bytes(field, one.0))
    }
}

fn new() -> Message {
    Message::default()
}

fn attribute(key: &str, value: &str) -> Message {
    new().bytes(1, key).each(2, [new().bytes(1, value)])
}

pub fn request(
    families: &[Family],
    resource: &[(String, String)],
    started: Timestamp,
    now: Timestamp,
) -> Vec<u8> {
    const CUMULATIVE: usize = 2;
    let point = |series: &Series, attributes_field| {
        let attributes = series.labels.iter().map(|((_, key), value)| attribute(key, value));
        new()
            .each(attributes_field, attributes)
            .fixed(2, started.as_nanosecond() as u64)
            .fixed(3, now.as_nanosecond() as u64)
    };
    let number = |series: &Series| point(series, 7).fixed(4, series.value.to_bits());
    let histogram = |series: &Series| {
        point(series, 9)
            .fixed(4, series.buckets.iter().sum())
            .fixed(5, series.value.to_bits())
            .bytes(6, Vec::from_iter(series.buckets.iter().flat_map(|count| count.to_le_bytes())))
            .bytes(7, Vec::from_iter(bounds().flat_map(f64::to_le_bytes)))
    };
    let metric = |family: &Family| {
        let series = family.series.iter();
        let (field, data) = match family.kind {
            Kind::Gauge => (5, new().each(1, series.map(number))),
            Kind::Counter => {
                (7, new().each(1, series.map(number)).number(2, CUMULATIVE).number(3, 1))
            }
            Kind::Histogram => (9, new().each(1, series.map(histogram)).number(2, CUMULATIVE)),
        };
        new()
            .bytes(1, format!("fetchscope.{}", family.name))
            .bytes(2, family.help)
            .bytes(3, family.unit)
            .each(field, [data])
    };
    let scope = new().bytes(1, env!("CARGO_PKG_NAME")).bytes(2, env!("CARGO_PKG_VERSION"));
    let resource = new().each(1, resource.iter().map(|(key, value)| attribute(key, value)));
    let scoped = new().each(1, [scope]).each(2, families.iter().map(metric));
    new().each(1, [new().each(1, [resource]).each(2, [scoped])]).0
}
