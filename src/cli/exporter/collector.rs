//! Pushes metrics over OTLP/HTTP. Neither the URL nor a header's value is ever shown.

use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;
use ureq::http::{HeaderName, HeaderValue, Uri};

use super::environment::Environment;
use crate::kafka::config::{Secret, certificates, expand};
use crate::model::error::{Result, usage};
use crate::model::text;
use crate::report::formats::otlp;
use crate::report::metrics::Family;
use crate::system::http::{self, Failure, parse_url, retry_after};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// The limit that the protocol recommends.
const MAX_RESPONSE_BYTES: u64 = 4 << 20;

pub struct Collector {
    agent: ureq::Agent,
    url: Uri,
    headers: Vec<(HeaderName, HeaderValue)>,
    resource: Vec<(String, String)>,
    started: jiff::Timestamp,
    /// The collector has asked for no request before this.
    not_before: Instant,
    pub interval: Duration,
}

/// The URL for metrics at a collector's `base`.
pub fn with_path(base: &str) -> String {
    match base.trim_end_matches('/') {
        whole if whole.ends_with("/v1/metrics") || whole.contains('?') => whole.to_owned(),
        base => format!("{base}/v1/metrics"),
    }
}

pub fn parse_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    name.parse().ok().zip(value.parse().ok())
}

impl Collector {
    /// Takes each setting from its flag, or else from the environment. Gives `None` if neither
    /// names an endpoint.
    pub fn new(
        endpoint: Option<&Secret>,
        header_flags: &[Secret],
        interval: Option<Duration>,
        environment: &Environment,
    ) -> Result<Option<Self>> {
        let url = match endpoint {
            Some(Secret(flag)) => parse_url(&with_path(flag)).ok_or(usage!(
                "--otlp-endpoint must be an http or https URL, such as http://localhost:4318"
            ))?,
            None if let Some(url) = environment.endpoint() => url,
            None if header_flags.is_empty() || environment.has_endpoint() => return Ok(None),
            None => return Err(usage!("--otlp-header needs --otlp-endpoint")),
        };
        let mut headers = environment.headers();
        for Secret(text) in header_flags {
            let malformed = || usage!("an OTLP header must be NAME=VALUE on one line");
            let (name, value) = text.split_once(['=', ':']).ok_or_else(malformed)?;
            let value = expand(value.trim()).map_err(|why| usage!("--otlp-header {why}"))?;
            let (name, value) = parse_header(name.trim(), &value).ok_or_else(malformed)?;
            headers.retain(|(known, _)| *known != name);
            headers.push((name, value));
        }
        Ok(Some(Self {
            agent: agent(&url, environment),
            url,
            headers,
            resource: environment.resource(),
            started: jiff::Timestamp::now(),
            not_before: Instant::now(),
            interval: interval.unwrap_or_else(|| environment.interval()),
        }))
    }

    /// Sends one export request, and sends it again within `retry_for` where the protocol allows
    /// that. `wait` passes the time until the next try, and returns whether to make it. The error is
    /// a reason that is safe to show.
    pub fn push(
        &mut self,
        families: &[Family],
        retry_for: Duration,
        wait: impl Fn(Duration) -> bool,
    ) -> Result<(), String> {
        let deadline = Instant::now() + retry_for;
        let body = otlp::request(families, &self.resource, self.started, jiff::Timestamp::now());
        let mut why = "it has asked for a longer pause".to_owned();
        let mut backoff = FIRST_BACKOFF;
        let mut retry_at = Instant::now();
        while retry_at.max(self.not_before) < deadline {
            let pause = retry_at.max(self.not_before).saturating_duration_since(Instant::now());
            if !pause.is_zero() && !wait(pause) {
                break;
            }
            match self.send(&body) {
                Ok(()) => return Ok(()),
                Err(failure) if failure.is_retryable => why = failure.why,
                Err(failure) => return Err(failure.why),
            }
            retry_at = Instant::now() + backoff.mul_f64(0.8 + 0.4 * fastrand::f64());
            backoff *= 2;
        }
        Err(why)
    }

    fn send(&mut self, body: &[u8]) -> Result<(), Failure> {
        let request = self.agent.post(&self.url).content_type("application/x-protobuf");
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request
            .send(body)
            .map_err(|e| http::transport_failure(e, "see OTEL_EXPORTER_OTLP_CERTIFICATE"))?;
        let status = response.status();
        if !status.is_success() {
            self.not_before = Instant::now() + retry_after(&response).unwrap_or_default();
            let is_retryable = matches!(status.as_u16(), 429 | 502 | 503 | 504);
            return Err(Failure { why: format!("it responded with {status}"), is_retryable });
        }
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec();
        let decoded = ExportMetricsServiceResponse::decode(&body.unwrap_or_default()[..]);
        match decoded.ok().and_then(|response| response.partial_success) {
            Some(partial) if partial.rejected_data_points > 0 => {
                let rejected = text::counted(partial.rejected_data_points as u64, "data point");
                let why = format!("it rejected {rejected}{}", self.quoted(&partial.error_message));
                Err(Failure { why, is_retryable: false })
            }
            _ => Ok(()),
        }
    }

    /// The start of a collector's message, unless it repeats any part of a header or the URL's query.
    fn quoted(&self, message: &str) -> String {
        let values = self.headers.iter().filter_map(|(_, value)| value.to_str().ok());
        let mut secrets =
            values.chain(self.url.query()).flat_map(|text| text.split([' ', '&', '=']));
        match message.is_empty()
            || secrets.any(|secret| secret.len() > 3 && message.contains(secret))
        {
            true => String::new(),
            false => format!(", saying: {message:.300}"),
        }
    }
}

fn agent(url: &Uri, environment: &Environment) -> ureq::Agent {
    let roots = match url.scheme_str() {
        Some("https") => certificates(environment.certificate().as_deref()),
        _ => Vec::new(),
    };
    http::agent(http::Options {
        roots: &roots,
        timeout: environment.timeout(),
        proxy: http::proxy(url, environment.0),
        ..http::Options::default()
    })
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
            &Environment(&variable),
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
