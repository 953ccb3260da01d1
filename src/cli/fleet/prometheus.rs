//! The flags that say which Prometheus to ask, how to log in, and for what.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::cli::flags::connection::secret;
use crate::cli::flags::values;
use crate::kafka::config::{Secret, Variables, certificates, expand, secrets};
use crate::measure::fleet::{Prometheus, Store};
use crate::model::error::{Result, failed, usage};
use crate::system::limits;
use crate::system::runtime::runtime;
use crate::system::stop::Stop;

const TOKEN_VARIABLE: &str = "FETCHSCOPE_PROMETHEUS_TOKEN";
const LOGIN_VARIABLE: &str = "FETCHSCOPE_PROMETHEUS_LOGIN";
const HEADER_FORM: &str = "write --prometheus-header as 'NAME: VALUE', on one line";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Prometheus")]
pub struct PrometheusArgs {
    /// Ask this Prometheus, which already holds the telemetry
    #[arg(long, value_name = "URL", value_parser = secret)]
    prometheus: Option<Secret>,
    /// The end of the time to look at, such as 2026-12-25T06:00:00Z or 2h for so long ago
    /// [default: now]
    #[arg(long, value_name = "TIME", value_parser = values::time_or_ago)]
    at: Option<Timestamp>,
    /// Label matchers that choose the series, such as 'cluster="prod"'
    #[arg(long, value_name = "MATCHERS")]
    selector: Option<String>,
    /// A bearer token [env: FETCHSCOPE_PROMETHEUS_TOKEN]
    #[arg(long, value_name = "TOKEN", value_parser = secret)]
    prometheus_token: Option<Secret>,
    /// A basic login [env: FETCHSCOPE_PROMETHEUS_LOGIN]
    #[arg(long, value_name = "USER:PASSWORD", value_parser = secret, conflicts_with = "prometheus_token")]
    prometheus_login: Option<Secret>,
    /// A header for each query, such as 'X-Scope-OrgID: prod'; repeat it for more. The value may be
    /// ${env:NAME}
    #[arg(long, value_name = "NAME: VALUE", value_parser = secret)]
    prometheus_header: Vec<Secret>,
    /// The certificates to trust, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    prometheus_ca: Option<String>,
}

pub struct Query {
    server: Prometheus,
    pub from: Timestamp,
    pub to: Timestamp,
    window: Duration,
    selector: String,
}

impl PrometheusArgs {
    /// `None` without `--prometheus`.
    pub fn query(&self, window: Duration) -> Result<Option<Query>> {
        let Some(Secret(url)) = &self.prometheus else { return Ok(None) };
        let ca_file = self.prometheus_ca.as_deref();
        if let Some(path) = ca_file.filter(|_| certificates(ca_file).is_empty()) {
            return Err(usage!("{path} is no readable PEM certificate; check --prometheus-ca"));
        }
        let server = Prometheus::new(url.trim(), self.headers()?, ca_file).ok_or(usage!(
            "--prometheus must be an http or https URL, such as http://localhost:9090"
        ))?;
        let to = self.at.unwrap_or_else(Timestamp::now);
        let from = to.checked_sub(window).map_err(|_| usage!("--at is too long ago"))?;
        let selector = self.selector.as_deref().unwrap_or_default().trim().trim_matches(['{', '}']);
        Ok(Some(Query { server, from, to, window, selector: selector.into() }))
    }

    pub fn is_of_the_past(&self) -> bool {
        self.at.is_some()
    }

    fn headers(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for Secret(given) in &self.prometheus_header {
            // `NAME=VALUE` is the form of --otlp-header. A name holds neither sign.
            let (name, value) = given.split_once([':', '=']).ok_or(usage!("{HEADER_FORM}"))?;
            let value = expand(value.trim()).map_err(|why| usage!("--prometheus-header {why}"))?;
            secrets::remember(&value);
            // A server may repeat only what follows a scheme such as Bearer.
            secrets::remember(value.split_once(' ').map_or("", |(_, credentials)| credentials));
            let name: HeaderName = name.trim().parse().map_err(|_| usage!("{HEADER_FORM}"))?;
            headers.append(name, value.parse().map_err(|_| usage!("{HEADER_FORM}"))?);
        }
        if !headers.contains_key(AUTHORIZATION) {
            headers.extend(self.authorization()?.map(|login| (AUTHORIZATION, login)));
        } else if self.prometheus_token.is_some() || self.prometheus_login.is_some() {
            return Err(usage!(
                "--prometheus-header sets Authorization; leave --prometheus-token and --prometheus-login out"
            ));
        }
        Ok(headers)
    }

    /// A flag goes before both variables.
    fn authorization(&self) -> Result<Option<HeaderValue>> {
        let variables = Variables::of_process();
        let variable = |name| variables.get(name).map(|value| Secret(value.into()));
        let (token, login) = match (&self.prometheus_token, &self.prometheus_login) {
            (None, None) => (variable(TOKEN_VARIABLE), variable(LOGIN_VARIABLE)),
            (token, login) => (token.clone(), login.clone()),
        };
        let expanded = |Secret(text): &Secret| {
            expand(text.trim()).map_err(|why| usage!("the login for Prometheus {why}"))
        };
        let (scheme, credentials) = match (token, login) {
            (Some(token), _) => ("Bearer", expanded(&token)?.trim_start_matches("Bearer ").into()),
            (None, Some(login)) => {
                let login = expanded(&login)?;
                let (_, password) = login
                    .split_once(':')
                    .ok_or(usage!("write --prometheus-login as USER:PASSWORD"))?;
                secrets::remember(password);
                ("Basic", BASE64_STANDARD.encode(&login))
            }
            (None, None) => return Ok(None),
        };
        secrets::remember(&credentials);
        let header = format!("{scheme} {credentials}").parse();
        header.map(Some).map_err(|_| usage!("--prometheus-token must be one line of text"))
    }
}

impl Query {
    pub fn address(&self) -> String {
        self.server.address()
    }

    /// The requests block, so they have a thread that a stop can leave behind.
    pub fn read(self, stop: &Stop) -> Result<Store> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        limits::spawn("prometheus", move || {
            let _ = sender.send(self.server.read(self.to, self.window, &self.selector));
        })?;
        let received = runtime()?.block_on(stop.or(receiver))?;
        received.map_err(|_| failed!("fetchscope itself failed in a query; please report this"))?
    }
}
