//! Reads the body of an OTLP export request into the store.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{DataPointFlags, NumberDataPoint, number_data_point};
use prost::Message;

use super::names::{Labels, MetricName};
use super::{Store, otlp_json};

/// Before and after decompression. A decoded push can take a hundred times its size.
pub const MAX_PUSH_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Why a request was not taken.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("not HTTP/1.1; send OTLP over plain HTTP, without gRPC or TLS")]
    NotHttp,
    #[error("not a POST to /v1/metrics")]
    WrongTarget,
    #[error("neither application/x-protobuf nor application/json")]
    ContentType,
    #[error("compressed with something other than gzip")]
    Compression,
    #[error("larger than {} MiB; lower the collector's send_batch_max_size", MAX_PUSH_BYTES >> 20)]
    TooLarge,
    #[error("not sent whole in time")]
    TooSlow,
    #[error("too many large pushes at once; send it again")]
    Busy,
    #[error("not a valid OTLP metrics request")]
    Malformed,
    #[error("more clients or series than the limits allow")]
    OverLimit,
}

pub fn gunzip(body: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut plain = Vec::new();
    let mut limited = MultiGzDecoder::new(body).take(MAX_PUSH_BYTES as u64 + 1);
    limited.read_to_end(&mut plain).map_err(|_| Refusal::Malformed)?;
    if plain.len() > MAX_PUSH_BYTES { Err(Refusal::TooLarge) } else { Ok(plain) }
}

/// All values get the time of their arrival, since the clients' clocks may differ.
pub fn read(body: &[u8], encoding: Encoding, at: f64, store: &mut Store) -> Result<(), Refusal> {
    let request = match encoding {
        Encoding::Protobuf => ExportMetricsServiceRequest::decode(body).ok(),
        Encoding::Json => otlp_json::parse(body),
    };
    let mut outcome = Ok(());
    for resource in request.ok_or(Refusal::Malformed)?.resource_metrics {
        let attributes = resource.resource.map(|resource| resource.attributes).unwrap_or_default();
        // On a resource, a node's id is that of the broker that forwarded the push.
        let shared = Labels { broker: None, ..with_attributes(Labels::default(), &attributes) };
        for metric in resource.scope_metrics.into_iter().flat_map(|scope| scope.metrics) {
            let Some(name) = MetricName::parse(&metric.name) else { continue };
            let points = match metric.data {
                Some(Data::Gauge(gauge)) => gauge.data_points,
                Some(Data::Sum(sum)) => sum.data_points,
                // Clients send all the metrics that we use as gauges or sums.
                _ if name.metric.is_some() => {
                    outcome = Err(Refusal::Malformed);
                    continue;
                }
                _ => vec![NumberDataPoint::default()],
            };
            for point in points {
                let is_recorded = point.flags & DataPointFlags::NoRecordedValueMask as u32 == 0;
                let value = point.value.filter(|_| is_recorded).map(|value| match value {
                    number_data_point::Value::AsDouble(number) => (at, number),
                    number_data_point::Value::AsInt(number) => (at, number as f64),
                });
                let labels = with_attributes(shared.clone(), &point.attributes);
                if !store.add(name, &labels, value.as_slice()) {
                    outcome = Err(Refusal::OverLimit);
                }
            }
        }
    }
    outcome
}

fn with_attributes(mut labels: Labels, attributes: &[KeyValue]) -> Labels {
    for KeyValue { key, value, .. } in attributes {
        match value.as_ref().and_then(|value| value.value.as_ref()) {
            Some(any_value::Value::StringValue(text)) => labels.set(key, text),
            Some(any_value::Value::IntValue(number)) => labels.set(key, &number.to_string()),
            _ => {}
        }
    }
    labels
}
