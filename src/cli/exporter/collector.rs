//! Pushes metrics over OTLP/HTTP. Neither the URL nor a header's value is ever shown.

use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};

use crate::kafka::config::{Secret, certificates, expand};
use crate::model::error::{Result, usage};
use crate::report::formats::otlp;
use crate::report::metrics::Family;

pub struct Collector {
    agent: ureq::Agent,
    url: Uri,
    headers: Vec<(HeaderName, HeaderValue)>,
    resource: Vec<(String, String)>,
    started: jiff::Timestamp,
    pub interval: Duration,
}

/// Parses the `key=value,key=value` lists of OpenTelemetry's environment variables, whose values
/// are percent-encoded. A malformed item gives `None`.
fn pairs(list: &str) -> impl Iterator<Item = Option<(String, String)>> {
    list.split(',').filter(|item| !item.trim().is_empty()).map(|item| {
        let (key, value) = item.split_once('=')?;
        Some((
            key.trim().into(),
            percent_encoding::percent_decode_str(value.trim()).decode_utf8().ok()?.into(),
        ))
    })
}

impl Collector {
    /// Takes each setting from its flag, or else from OpenTelemetry's environment variables, which
    /// `variable` looks up. Gives `None` if neither names an endpoint.
    pub fn new(
        endpoint: Option<&Secret>,
        headers: &[Secret],
        interval: Option<Duration>,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let otlp_variable = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"))
                .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let with_path = |base: String| match base.trim_end_matches('/') {
            whole if whole.ends_with("/v1/metrics") || whole.contains('?') => whole.to_owned(),
            base => format!("{base}/v1/metrics"),
        };
        let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|v| v == "true")
            || variable("OTEL_METRICS_EXPORTER").is_some_and(|v| v == "none");
        let inherited = variable("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT")
            .or(variable("OTEL_EXPORTER_OTLP_ENDPOINT").map(with_path));
        // A pod's variables may be meant for another program, and must not fail a measurement.
        let inherited = inherited.filter(|_| {
            !disabled && otlp_variable("PROTOCOL").is_none_or(|protocol| protocol != "grpc")
        });
        let valid = |url: String| {
            url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        };
        let url = match (endpoint, inherited.and_then(valid)) {
            (Some(Secret(flag)), _) => valid(with_path(flag.clone())).ok_or(usage!(
                "--otlp-endpoint must be an http or https URL, such as http://localhost:4318"
            ))?,
            (None, Some(url)) => url,
            (None, None) if headers.is_empty() => return Ok(None),
            (None, None) => return Err(usage!("--otlp-header needs --otlp-endpoint")),
        };

        let from_flags = headers.iter().map(|Secret(text)| {
            let (name, value) = text.split_once(['=', ':'])?;
            Some((name.trim().to_owned(), expand(value.trim()).ok()?))
        });
        let from_environment = otlp_variable("HEADERS").unwrap_or_default();
        let mut headers = Vec::new();
        for pair in pairs(&from_environment).chain(from_flags) {
            let header = pair.and_then(|(name, value)| {
                name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok())
            });
            let (name, value) = header.ok_or(usage!(
                "an OTLP header must be NAME=VALUE on one line, and any ${{env:NAME}} \
                 in it must be set"
            ))?;
            headers.retain(|(known, _)| *known != name);
            headers.push((name, value));
        }
        let mut resource = std::collections::BTreeMap::from([
            ("service.name".to_owned(), env!("CARGO_PKG_NAME").to_owned()),
            ("service.instance.id".to_owned(), format!("{:032x}", fastrand::u128(..))),
            ("service.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ]);
        resource.extend(pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()).flatten());
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));

        let milliseconds = |text: Option<String>| {
            Some(Duration::from_millis(text?.parse::<u32>().ok()?.max(100).into()))
        };
        let roots = if url.scheme_str() == Some("https") {
            certificates(otlp_variable("CERTIFICATE").as_deref())
        } else {
            Vec::new()
        };
        let roots: Vec<_> = roots
            .iter()
            .filter_map(|root| Some(Certificate::from_der(&root.to_der().ok()?).to_owned()))
            .collect();
        let agent = ureq::Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .provider(TlsProvider::NativeTls)
                    .root_certs(RootCerts::new_with_certs(&roots))
                    .build(),
            )
            .timeout_global(
                milliseconds(otlp_variable("TIMEOUT")).or(Some(Duration::from_secs(10))),
            )
            // A redirect would take the headers to another host.
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
        let interval = interval
            .or(milliseconds(variable("OTEL_METRIC_EXPORT_INTERVAL")))
            .unwrap_or(Duration::from_secs(10));
        let agent = agent.build().into();
        let resource = resource.into_iter().collect();
        Ok(Some(Self { agent, url, headers, resource, started: jiff::Timestamp::now(), interval }))
    }

    /// Sends one export request. The error is a reason that is safe to show.
    pub fn push(&self, families: &[Family]) -> Result<(), String> {
        let request = self.agent.post(&self.url).content_type("application/x-protobuf");
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match request.send(otlp::request(
            families,
            &self.resource,
            self.started,
            jiff::Timestamp::now(),
        )) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it responded with {}", response.status())),
            Err(ureq::Error::Io(error)) => Err(error.kind().to_string()),
            Err(ureq::Error::Timeout(_)) => Err("it did not respond in time".into()),
            Err(ureq::Error::NativeTls(_) | ureq::Error::Tls(_)) => {
                Err("TLS failed; see OTEL_EXPORTER_OTLP_CERTIFICATE".into())
            }
            Err(_) => Err("it cannot be reached, or does not speak HTTP".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collector(
        endpoint: Option<&str>,
        header: Option<&str>,
        variables: &[(&str, &str)],
    ) -> Option<Collector> {
        let variable = |name: &str| {
            variables
                .iter()
                .find(|(known, _)| name == format!("OTEL_EXPORTER_OTLP_{known}"))
                .map(|v| v.1.into())
        };
        let secret = |text: &str| Secret(text.into());
        Collector::new(
            endpoint.map(secret).as_ref(),
            header.map(secret).as_slice(),
            None,
            &variable,
        )
        .unwrap()
    }

    #[test]
    fn flags_override_the_environment() {
        let variables = [("ENDPOINT", "http://a:4318/base/"), ("HEADERS", "x=1%202,key=old")];
        let inherited = collector(None, Some("Key: new="), &variables).unwrap();
        assert_eq!(inherited.url, "http://a:4318/base/v1/metrics");
        assert_eq!(
            Vec::from_iter(inherited.headers.iter().map(|h| h.1.to_str().unwrap())),
            ["1 2", "new="]
        );
        assert_eq!(
            collector(Some("http://b/v1/metrics"), None, &variables).unwrap().url,
            "http://b/v1/metrics"
        );
        assert_eq!(
            collector(None, None, &[("METRICS_ENDPOINT", "http://c/own")]).unwrap().url,
            "http://c/own"
        );
        assert!(collector(None, None, &[variables[0], ("PROTOCOL", "grpc")]).is_none());
    }
}
