//! Asks Prometheus for the client telemetry that it holds. No message shows the URL, a login or a header.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use ureq::http::{HeaderMap, StatusCode, Uri};

use super::Store;
use super::names::{Labels, METRICS, MetricName, PREFIX, ROLES, UNITS};
use crate::kafka::config::{certificates, secrets};
use crate::model::error::{Error, Result, failed, usage};
use crate::system::http;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 128 << 20;
const ASK_FOR_LESS: &str = "ask for less with --for or --selector";

pub struct Prometheus {
    agent: ureq::Agent,
    url: Uri,
    headers: HeaderMap,
}

#[derive(Deserialize)]
struct QueryResponse {
    data: Option<QueryData>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics sets it when some of its storage nodes did not respond.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct QueryData {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    /// Times in seconds, and numbers as text.
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Prometheus {
    /// `None` if `base` is no http or https URL. `ca_file` takes the place of the system's roots.
    pub fn new(base: &str, headers: HeaderMap, ca_file: Option<&str>) -> Option<Self> {
        let url = query_url(base)?;
        let login = url.authority()?.as_str().rsplit_once('@');
        if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
            secrets::remember(password);
        }
        let roots = match url.scheme_str() {
            Some("https") => certificates(ca_file),
            _ => Vec::new(),
        };
        let agent = http::agent(http::Options {
            roots: &roots,
            connect_timeout: Some(CONNECT_TIMEOUT),
            timeout: Some(TIMEOUT),
            proxy: http::proxy(&url, |name| std::env::var(name).ok().filter(|v| !v.is_empty())),
            ..http::Options::default()
        });
        Some(Self { agent, url, headers })
    }

    pub fn address(&self) -> String {
        http::host_and_port(&self.url)
    }

    /// Reads the `window` before `end`. `selector` holds more label matchers, or is empty.
    pub fn read(&self, end: Timestamp, window: Duration, selector: &str) -> Result<Store> {
        let range = |names: &str| {
            let names = format!(".*{PREFIX}{names}").replace('_', "[._]");
            format!("{{__name__=~\"{names}\",{selector}}}[{}ms]", window.as_millis())
        };
        let mut store = Store::default();
        let used = format!("({})({})?", METRICS.map(|(name, _)| name).join("|"), UNITS.join("|"));
        for series in self.query(&range(&used), end, &mut store)? {
            let name = series.metric.get("__name__").and_then(|name| MetricName::parse(name));
            if let Some(name) = name {
                add(name, &series, &mut store);
            }
        }
        // A client belongs in the inventory whichever of its metrics the subscription asks for.
        for (start, role) in ROLES {
            let all = range(&format!("{start}.*"));
            let query =
                format!("group without (node_id, topic, partition) (last_over_time({all}))");
            for series in self.query(&query, end, &mut store)? {
                add(MetricName { role, metric: None }, &series, &mut store);
            }
        }
        Ok(store)
    }

    fn query(&self, query: &str, at: Timestamp, store: &mut Store) -> Result<Vec<Series>> {
        tracing::info!("asking Prometheus for {query}");
        let address = self.address();
        let mut request =
            self.agent.get(&self.url).query("query", query).query("time", at.to_string());
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let transport = |error| match error {
            ureq::Error::BodyExceedsLimit(_) => failed!(
                "Prometheus at {address} sent more than {} MiB; {ASK_FOR_LESS}",
                MAX_RESPONSE_BYTES >> 20
            ),
            error => failed!(
                "cannot query Prometheus at {address}: {}; check --prometheus",
                http::transport_failure(error, "give its CA with --prometheus-ca").why
            ),
        };
        let mut response = request.call().map_err(transport)?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec();
        match serde_json::from_slice(&body.map_err(transport)?) {
            Ok(QueryResponse { data: Some(data), error: None, warnings, is_partial })
                if status.is_success() =>
            {
                let warnings = warnings.iter().flatten().take(3).map(|it| secrets::quote(it));
                let partial = is_partial.then(|| "it marks its response as partial".into());
                store.intake.source_warnings.extend(warnings.chain(partial));
                Ok(data.result)
            }
            other => Err(refusal(&address, status, other.ok().and_then(|response| response.error))),
        }
    }
}

fn refusal(address: &str, status: StatusCode, message: Option<String>) -> Error {
    match (status.as_u16(), message.as_deref().map(secrets::quote)) {
        (401 | 403, _) => Error::Login(format!(
            "Prometheus at {address} responded with {status}; give a valid --prometheus-token or \
             --prometheus-login, or name the tenant as in --prometheus-header 'X-Scope-OrgID: NAME'"
        )),
        (400, Some(why)) => usage!(
            "Prometheus at {address} rejected the query ({why}); write --selector as in \
             'cluster=\"prod\"', and use Prometheus 2.26 or newer"
        ),
        (_, Some(why)) => failed!("Prometheus at {address} failed ({why}); {ASK_FOR_LESS}"),
        (_, None) => failed!(
            "{address} responded with {status}, and not as Prometheus does; give --prometheus the \
             URL that comes before /api/v1/query"
        ),
    }
}

/// The URL of the query API, also from that of the API itself or of the web page.
fn query_url(base: &str) -> Option<Uri> {
    let (base, parameters) = base.split_at(base.find('?').unwrap_or(base.len()));
    let base = base.trim_end_matches('/');
    let (base, parameters) = match base.strip_suffix("/graph") {
        Some(base) => (base, ""),
        None => (base.trim_end_matches("/query").trim_end_matches("/api/v1"), parameters),
    };
    http::parse_url(&format!("{base}/api/v1/query{parameters}"))
}

fn add(name: MetricName, series: &Series, store: &mut Store) {
    let mut labels = Labels::default();
    for (key, value) in &series.metric {
        labels.set(key, value);
    }
    let values = series.values.iter().filter_map(|(at, text)| Some((*at, text.parse().ok()?)));
    store.add(name, &labels, &Vec::from_iter(values));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_may_be_that_of_the_server_its_api_or_its_web_page() {
        for base in ["", "/", "/api/v1", "/api/v1/query", "/graph?g0.expr=up"] {
            let url = query_url(&format!("http://metrics:9090/prom{base}")).unwrap();
            assert_eq!(url, "http://metrics:9090/prom/api/v1/query");
        }
        assert_eq!(query_url("localhost:9090"), None);
    }
}
