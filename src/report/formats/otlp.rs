//! Metrics as the protobuf body of an OTLP export request.

use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint,
    ResourceMetrics, ScopeMetrics, Sum, number_data_point,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::report::metrics::{Family, Kind, Series, bounds};

/// Counters and histograms are cumulative: they cover the time from `started` to `now`.
pub fn request(
    families: &[Family],
    resource: &[(String, String)],
    started: Timestamp,
    now: Timestamp,
) -> Vec<u8> {
    let scope_metrics = ScopeMetrics {
        scope: Some(InstrumentationScope {
            name: env!("CARGO_PKG_NAME").into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Default::default()
        }),
        metrics: families.iter().map(|family| metric(family, started, now)).collect(),
        ..Default::default()
    };
    let resource_metrics = ResourceMetrics {
        resource: Some(Resource {
            attributes: resource.iter().map(|(key, value)| attribute(key, value)).collect(),
            ..Default::default()
        }),
        scope_metrics: vec![scope_metrics],
        ..Default::default()
    };
    ExportMetricsServiceRequest { resource_metrics: vec![resource_metrics] }.encode_to_vec()
}

fn metric(family: &Family, started: Timestamp, now: Timestamp) -> Metric {
    let start_time_unix_nano = started.as_nanosecond() as u64;
    let time_unix_nano = now.as_nanosecond() as u64;
    let number = |series: &Series| NumberDataPoint {
        attributes: attributes(series),
        start_time_unix_nano,
        time_unix_nano,
        value: Some(number_data_point::Value::AsDouble(series.value)),
        ..Default::default()
    };
    let histogram = |series: &Series| HistogramDataPoint {
        attributes: attributes(series),
        start_time_unix_nano,
        time_unix_nano,
        count: series.buckets.iter().sum(),
        sum: Some(series.value),
        bucket_counts: series.buckets.clone(),
        explicit_bounds: bounds().collect(),
        ..Default::default()
    };
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let series = family.series.iter();
    let data = match family.kind {
        Kind::Gauge => Data::Gauge(Gauge { data_points: series.map(number).collect() }),
        Kind::Counter => Data::Sum(Sum {
            data_points: series.map(number).collect(),
            aggregation_temporality,
            is_monotonic: true,
        }),
        Kind::Histogram => Data::Histogram(Histogram {
            data_points: series.map(histogram).collect(),
            aggregation_temporality,
        }),
    };
    Metric {
        name: format!("fetchscope.{}", family.name),
        description: family.help.into(),
        unit: family.unit.into(),
        data: Some(data),
        ..Default::default()
    }
}

fn attributes(series: &Series) -> Vec<KeyValue> {
    series.labels.iter().map(|((_, key), value)| attribute(key, value)).collect()
}

fn attribute(key: &str, value: &str) -> KeyValue {
    let value = AnyValue { value: Some(any_value::Value::StringValue(value.into())) };
    KeyValue { key: key.into(), value: Some(value), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{Shape, perf_run};
    use crate::report::metrics::of_run;

    #[test]
    fn a_request_decodes_to_the_figures_of_the_run() {
        let run = perf_run(&[Shape::steady(4.0), Shape::steady(40.0)]);
        let resource = [("service.name".to_owned(), "canary".to_owned())];
        let at = |second| Timestamp::from_second(second).unwrap();
        let bytes = request(&of_run(&run), &resource, at(1), at(2));

        let decoded = ExportMetricsServiceRequest::decode(&bytes[..]).unwrap();
        let [sent] = &decoded.resource_metrics[..] else { panic!("{decoded:?}") };
        let resource = sent.resource.as_ref().unwrap();
        assert_eq!(resource.attributes, [attribute("service.name", "canary")]);
        let data = |name: &str| {
            let metric = sent.scope_metrics[0].metrics.iter().find(|metric| metric.name == name);
            metric.unwrap().data.clone().unwrap()
        };
        let broker = &run.brokers[1];

        let Data::Histogram(times) = data("fetchscope.fetch.duration") else { panic!() };
        let point = &times.data_points[1];
        assert_eq!(times.aggregation_temporality(), AggregationTemporality::Cumulative);
        assert_eq!(point.count, broker.fetch_ms.count());
        assert_eq!(point.bucket_counts.len(), point.explicit_bounds.len() + 1);
        assert_eq!(point.start_time_unix_nano, 1_000_000_000);
        assert_eq!(point.time_unix_nano, 2_000_000_000);
        let id = attribute("kafka.broker.id", &broker.broker.id.to_string());
        assert!(point.attributes.contains(&id));

        let Data::Sum(records) = data("fetchscope.fetch.records") else { panic!() };
        let read = number_data_point::Value::AsDouble(broker.volume.records as f64);
        assert!(records.is_monotonic);
        assert_eq!(records.data_points[1].value, Some(read));

        assert!(matches!(data("fetchscope.verdict"), Data::Gauge(_)));
    }
}
