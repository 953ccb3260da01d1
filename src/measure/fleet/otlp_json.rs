//! Reads the parts of an OTLP request that we use, in every spelling of protobuf's JSON.
//!
//! A number may stand in quotes, a field may have its name from the `.proto` file, and `null` is a
//! field's default. The reader of `opentelemetry-proto` drops such values without an error.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{self as common, any_value};
use opentelemetry_proto::tonic::metrics::v1::{self as metrics, number_data_point};
use opentelemetry_proto::tonic::resource::v1 as resource;
use serde::Deserialize;

type List<T> = Option<Vec<T>>;

#[derive(Deserialize)]
struct Request {
    #[serde(alias = "resourceMetrics")]
    resource_metrics: List<ResourceMetrics>,
}

#[derive(Deserialize)]
struct ResourceMetrics {
    resource: Option<Resource>,
    #[serde(alias = "scopeMetrics")]
    scope_metrics: List<ScopeMetrics>,
}

#[derive(Deserialize)]
struct Resource {
    attributes: List<Attribute>,
}

#[derive(Deserialize)]
struct ScopeMetrics {
    metrics: List<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    name: Option<String>,
    gauge: Option<Points>,
    sum: Option<Points>,
}

#[derive(Deserialize)]
struct Points {
    #[serde(alias = "dataPoints")]
    data_points: List<Point>,
}

#[derive(Deserialize)]
struct Point {
    attributes: List<Attribute>,
    #[serde(alias = "asDouble")]
    as_double: Option<Number>,
    #[serde(alias = "asInt")]
    as_int: Option<Number>,
    flags: Option<Number>,
}

#[derive(Deserialize)]
struct Attribute {
    key: Option<String>,
    value: Option<AttributeValue>,
}

#[derive(Deserialize)]
struct AttributeValue {
    #[serde(alias = "stringValue")]
    string_value: Option<String>,
    #[serde(alias = "intValue")]
    int_value: Option<Number>,
}

#[derive(Deserialize)]
#[serde(try_from = "Spelling")]
struct Number(f64);

#[derive(Deserialize)]
#[serde(untagged)]
enum Spelling {
    Bare(f64),
    /// Also `NaN`, `Infinity` and `-Infinity`.
    Quoted(String),
}

impl TryFrom<Spelling> for Number {
    type Error = std::num::ParseFloatError;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        match spelling {
            Spelling::Bare(number) => Ok(Self(number)),
            Spelling::Quoted(text) => text.parse().map(Self),
        }
    }
}

pub fn parse(body: &[u8]) -> Option<ExportMetricsServiceRequest> {
    let request: Request = serde_json::from_slice(body).ok()?;
    Some(ExportMetricsServiceRequest { resource_metrics: each(request.resource_metrics, resource) })
}

fn each<T, U>(list: List<T>, convert: fn(T) -> U) -> Vec<U> {
    list.into_iter().flatten().map(convert).collect()
}

fn resource(given: ResourceMetrics) -> metrics::ResourceMetrics {
    let attributes = each(given.resource.and_then(|resource| resource.attributes), attribute);
    let scope = |scope: ScopeMetrics| metrics::ScopeMetrics {
        metrics: each(scope.metrics, metric),
        ..Default::default()
    };
    metrics::ResourceMetrics {
        resource: Some(resource::Resource { attributes, ..Default::default() }),
        scope_metrics: each(given.scope_metrics, scope),
        ..Default::default()
    }
}

/// A sum is read as a gauge is.
fn metric(given: Metric) -> metrics::Metric {
    let gauge = |points: Points| metrics::Gauge { data_points: each(points.data_points, point) };
    metrics::Metric {
        name: given.name.unwrap_or_default(),
        data: given.gauge.or(given.sum).map(gauge).map(metrics::metric::Data::Gauge),
        ..Default::default()
    }
}

fn point(given: Point) -> metrics::NumberDataPoint {
    let value = given.as_double.or(given.as_int);
    metrics::NumberDataPoint {
        attributes: each(given.attributes, attribute),
        value: value.map(|Number(value)| number_data_point::Value::AsDouble(value)),
        flags: given.flags.map_or(0, |Number(flags)| flags as u32),
        ..Default::default()
    }
}

fn attribute(given: Attribute) -> common::KeyValue {
    let value = given.value.and_then(|value| {
        let number =
            value.int_value.map(|Number(number)| any_value::Value::IntValue(number as i64));
        value.string_value.map(any_value::Value::StringValue).or(number)
    });
    common::KeyValue {
        key: given.key.unwrap_or_default(),
        value: Some(common::AnyValue { value }),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(names: [&str; 4], point: &str) -> Option<ExportMetricsServiceRequest> {
        let [resources, scopes, points, int] = names;
        let node = format!(r#"{{"key":"node_id","value":{{"{int}":"2"}}}}"#);
        let gauge = format!(r#"{{"{points}":[{{{point},"attributes":[{node}]}}]}}"#);
        let scope = format!(r#"{{"metrics":[{{"name":"m","unit":null,"gauge":{gauge}}}]}}"#);
        parse(format!(r#"{{"{resources}":[{{"resource":null,"{scopes}":[{scope}]}}]}}"#).as_bytes())
    }

    #[test]
    fn every_spelling_gives_the_same_request_and_a_word_is_no_number() {
        let camel = ["resourceMetrics", "scopeMetrics", "dataPoints", "intValue"];
        let snake = ["resource_metrics", "scope_metrics", "data_points", "int_value"];
        let plain = push(camel, r#""asDouble":40"#).unwrap();
        for point in
            [r#""asDouble":"40.0""#, r#""as_double":"4e1""#, r#""asInt":"40","flags":null"#]
        {
            assert_eq!(
                [push(camel, point).unwrap(), push(snake, point).unwrap()],
                [plain.clone(), plain.clone()]
            );
        }
        assert_ne!(push(camel, r#""asDouble":"41""#).unwrap(), plain);
        assert_eq!(push(camel, r#""asDouble":"slow""#), None);
    }
}
