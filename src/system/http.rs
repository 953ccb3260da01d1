//! HTTP clients, for token servers, collectors and Prometheus. No message shows a URL or a header.

use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Proxy, ProxyProtocol};

#[derive(Default)]
pub struct Options<'a> {
    pub roots: &'a [X509],
    /// Our key and its chain, for mutual TLS.
    pub identity: Option<(&'a PKey<Private>, &'a [X509])>,
    pub connect_timeout: Option<Duration>,
    /// Of a whole request.
    pub timeout: Option<Duration>,
    pub proxy: Option<Proxy>,
}

/// Why one request failed, in words that are safe to show.
pub struct Failure {
    pub why: String,
    pub is_retryable: bool,
}

pub fn parse_url(url: &str) -> Option<Uri> {
    url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
}

/// The part of a URL that may be shown.
pub fn host_and_port(url: &Uri) -> String {
    let port = url.port_u16().map(|port| format!(":{port}"));
    format!("{}{}", url.host().unwrap_or_default(), port.unwrap_or_default())
}

pub fn agent(options: Options) -> Agent {
    let convert = |certificates: &[X509]| -> Vec<_> {
        let ders = certificates.iter().filter_map(|one| one.to_der().ok());
        ders.map(|der| Certificate::from_der(&der).to_owned()).collect()
    };
    let identity = options.identity.and_then(|(key, chain)| {
        let key = PrivateKey::from_pem(&key.private_key_to_pem_pkcs8().ok()?).ok()?;
        Some(ClientCert::new_with_certs(&convert(chain), key))
    });
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::new_with_certs(&convert(options.roots)))
        .client_cert(identity);
    Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(options.connect_timeout)
        .timeout_global(options.timeout)
        .proxy(options.proxy)
        // A redirect would take the headers to another host.
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

/// The proxy that the environment names for the URL's scheme. Loopback is never proxied.
pub fn proxy(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let either_case = |name: &str| variable(&name.to_uppercase()).or(variable(name));
    let given = either_case(&format!("{}_proxy", url.scheme_str()?))
        .or_else(|| either_case("all_proxy"))?;
    let listed = either_case("no_proxy").unwrap_or_default().replace("*.", ".");
    let exempt = format!("localhost,127.0.0.0/8,::1,{listed}");
    if let Ok(matcher) = Matcher::builder().all(&given).no(exempt).build_strict() {
        matcher.intercept(url)?;
    }
    let is_http =
        |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    let proxy = Proxy::new(&given).ok().filter(is_http);
    if proxy.is_none() {
        tracing::warn!("the proxy in the environment is no http or https URL, and is passed over");
    }
    proxy
}

/// `tls_advice` says where the trusted certificates are set.
pub fn transport_failure(error: ureq::Error, tls_advice: &str) -> Failure {
    let (why, is_retryable) = match error {
        ureq::Error::Io(error) => (error.kind().to_string(), true),
        ureq::Error::Timeout(_) => ("it did not respond in time".into(), true),
        ureq::Error::HostNotFound => ("its host name does not resolve".into(), true),
        ureq::Error::ConnectProxyFailed(_) => ("the proxy did not connect to it".into(), true),
        ureq::Error::NativeTls(_) | ureq::Error::Tls(_) => {
            (format!("TLS failed; {tls_advice}"), false)
        }
        _ => ("it cannot be reached, or does not speak HTTP".into(), false),
    };
    Failure { why, is_retryable }
}

/// The header holds seconds or a date.
pub fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    const LONGEST: Duration = Duration::from_secs(600);
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    let until_date = || {
        let at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        at.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    text.parse().ok().map(Duration::from_secs).or_else(until_date).map(|time| time.min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_serves_only_its_own_scheme() {
        let variables = [
            ("HTTPS_PROXY", "http://proxy:3128"),
            ("no_proxy", "other, *.svc"),
            ("ALL_PROXY", "socks5://proxy"),
        ];
        let variable = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.into());
        for (url, is_proxied) in [
            ("http://collector", false),
            ("https://collector", true),
            ("https://collector.svc", false),
            ("https://collectorsvc", true),
            ("https://[::1]:4318", false),
        ] {
            assert_eq!(proxy(&url.parse().unwrap(), variable).is_some(), is_proxied, "{url}");
        }
    }

    #[test]
    fn no_proxy_takes_networks_and_names_in_any_case() {
        let variable = |name: &str| match name {
            "ALL_PROXY" => Some("me:secret@proxy:3128".into()),
            "NO_PROXY" => Some("10.0.0.0/8, fd00::/8,Example.com".into()),
            _ => None,
        };
        for (url, is_proxied) in [
            ("http://10.1.2.3:4318", false),
            ("http://11.1.2.3:4318", true),
            ("https://[fd00::7]", false),
            ("https://login.example.com", false),
            ("http://127.0.0.2", false),
            ("http://localhost:9090", false),
        ] {
            let proxy = proxy(&url.parse().unwrap(), variable);
            assert_eq!(proxy.is_some(), is_proxied, "{url}");
            assert!(proxy.is_none_or(|proxy| proxy.password() == Some("secret")));
        }
    }

    #[test]
    fn only_the_host_and_the_port_of_a_url_are_shown() {
        let url = parse_url("https://me:secret@login.example:8443/secret?key=secret").unwrap();
        assert_eq!(host_and_port(&url), "login.example:8443");
    }
}
