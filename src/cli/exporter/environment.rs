//! OpenTelemetry's environment variables.
//!
//! A pod's variables may be meant for another program. So one that is of no use here gets at most a
//! warning, and never fails a measurement. No value is shown.

use std::collections::BTreeMap;
use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue, Uri};

use super::collector::{parse_header, with_path};
use crate::cli::console;
use crate::system::http::parse_url;

const GRPC_PORT: u16 = 4317;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// Looks a variable up. An empty one counts as unset.
pub struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

fn pass_over(variable: &str, why: &str) {
    console::warning(&format!("{variable} {why}, and is passed over"));
}

/// Parses a `key=value,key=value` list, whose values are percent-encoded. A malformed item gives `None`.
fn pairs(list: &str) -> impl Iterator<Item = Option<(String, String)>> {
    list.split(',').filter(|item| !item.trim().is_empty()).map(|item| {
        let (key, value) = item.split_once('=')?;
        let value = percent_encoding::percent_decode_str(value.trim()).decode_utf8().ok()?;
        Some((key.trim().into(), value.into()))
    })
}

impl Environment<'_> {
    fn otlp(&self, name: &str) -> Option<String> {
        self.0(&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"))
            .or(self.0(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    pub fn has_endpoint(&self) -> bool {
        self.otlp("ENDPOINT").is_some()
    }

    /// `None` unless metrics are to go to an OTLP/HTTP endpoint.
    pub fn endpoint(&self) -> Option<Uri> {
        const NAME: &str = "the OTLP endpoint in the environment";
        let is_disabled = self.0("OTEL_SDK_DISABLED")
            .is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let exports_otlp = self.0("OTEL_METRICS_EXPORTER").is_none_or(|names| {
            names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"))
        });
        let protocol = self.otlp("PROTOCOL").map(|name| name.trim().to_lowercase());
        if is_disabled || !exports_otlp || protocol.as_deref() == Some("grpc") {
            return None;
        }
        let given = self.0("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT")
            .or(self.0("OTEL_EXPORTER_OTLP_ENDPOINT").map(|base| with_path(base.trim())))?;
        match parse_url(given.trim()) {
            None => pass_over(NAME, "is no http or https URL"),
            Some(url) if url.port_u16() == Some(GRPC_PORT) && protocol.is_none() => {
                pass_over(
                    NAME,
                    "has gRPC's port 4317 where fetchscope needs HTTP's, which is 4318",
                );
            }
            url => return url,
        }
        None
    }

    pub fn headers(&self) -> Vec<(HeaderName, HeaderValue)> {
        let list = self.otlp("HEADERS").unwrap_or_default();
        let headers: Vec<_> = pairs(&list)
            .map(|pair| pair.and_then(|(name, value)| parse_header(&name, &value)))
            .collect();
        if headers.contains(&None) {
            pass_over("an item of OTEL_EXPORTER_OTLP_HEADERS", "is not NAME=VALUE");
        }
        headers.into_iter().flatten().collect()
    }

    pub fn resource(&self) -> Vec<(String, String)> {
        let mut resource = BTreeMap::from([
            ("service.name".to_owned(), env!("CARGO_PKG_NAME").to_owned()),
            ("service.instance.id".to_owned(), format!("{:032x}", fastrand::u128(..))),
            ("service.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ]);
        resource.extend(pairs(&self.0("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()).flatten());
        resource.extend(self.0("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        resource.into_iter().collect()
    }

    pub fn certificate(&self) -> Option<String> {
        self.otlp("CERTIFICATE")
    }

    /// Of one request. 0 means none.
    pub fn timeout(&self) -> Option<Duration> {
        let timeout = milliseconds("OTEL_EXPORTER_OTLP_TIMEOUT", self.otlp("TIMEOUT"));
        Some(timeout.unwrap_or(DEFAULT_TIMEOUT)).filter(|time| !time.is_zero())
    }

    pub fn interval(&self) -> Duration {
        const NAME: &str = "OTEL_METRIC_EXPORT_INTERVAL";
        milliseconds(NAME, self.0(NAME)).unwrap_or(DEFAULT_INTERVAL).max(Duration::from_millis(100))
    }
}

fn milliseconds(variable: &str, value: Option<String>) -> Option<Duration> {
    let number = value?.trim().parse::<u32>();
    let number = number.inspect_err(|_| pass_over(variable, "is no number of milliseconds"));
    Some(Duration::from_millis(number.ok()?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(variables: &[(&str, &str)], read: impl FnOnce(&Environment) -> T) -> T {
        read(&Environment(&|name| {
            variables.iter().find(|(known, _)| name == *known).map(|v| v.1.into())
        }))
    }

    #[test]
    fn an_endpoint_that_is_meant_for_something_else_is_passed_over() {
        let at = |url| ("OTEL_EXPORTER_OTLP_ENDPOINT", url);
        let http = at("http://collector:4318");
        for (variables, is_used) in [
            (&[http][..], true),
            (&[at("http://collector:4317")], false),
            (
                &[at("http://collector:4317"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")],
                true,
            ),
            (&[at("collector:4318")], false),
            (&[http, ("OTEL_SDK_DISABLED", "TRUE")], false),
            (&[http, ("OTEL_METRICS_EXPORTER", "prometheus")], false),
            (&[http, ("OTEL_METRICS_EXPORTER", "console,otlp")], true),
        ] {
            assert_eq!(
                with(variables, |environment| environment.endpoint()).is_some(),
                is_used,
                "{variables:?}"
            );
        }
    }
}
