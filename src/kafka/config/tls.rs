//! Loads the TLS settings once, so that both engines trust and present the same certificates.

use std::io::Write;

use base64::Engine as _;
use openssl::error::ErrorStack;
use openssl::ssl::{ConnectConfiguration, SslConnector, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use rdkafka::ClientConfig;
use tempfile::NamedTempFile;

use super::{Secret, stores};
use crate::kafka::config::source::Source;
use crate::model::error::{Result, usage};

#[derive(Debug)]
pub struct Tls {
    connector: SslConnector,
    checks_host: bool,
    /// Whether it limits versions or cipher suites in a way that librdkafka has no setting for.
    pub(super) exceeds_librdkafka: bool,
    librdkafka: Vec<(&'static str, Secret)>,
    /// Holds only public certificates, for as long as librdkafka may read them.
    _anchors: Option<NamedTempFile>,
}

impl Tls {
    pub(super) fn load(source: &mut Source) -> Result<Self> {
        let trusted = stores::trusted(source)?;
        let identity = stores::identity(source)?;
        let verifies = [("true", true), ("false", false)];
        let verifies =
            source.choice(&["enable.ssl.certificate.verification"], &verifies)?.unwrap_or(true);
        let algorithm = source.take_raw(&["ssl.endpoint.identification.algorithm"]);
        let checks_host = match algorithm.map(|entry| entry.expanded()).transpose()? {
            None => verifies,
            Some(entry) => match entry.value.to_lowercase().as_str() {
                "https" => verifies,
                "" | "none" | "\"\"" => false,
                _ => {
                    return Err(entry.must_be("https, or empty to skip the check of the host name"));
                }
            },
        };
        let (tls13_suites, tls12_suites) = cipher_suites(source)?;
        let (oldest, newest) = versions(source, tls13_suites.as_deref(), tls12_suites.as_deref())?;
        let [tls13_suites, tls12_suites] =
            [tls13_suites, tls12_suites].map(|list| list.filter(|list| !list.is_empty()));
        let failed =
            |e: ErrorStack| usage!("the TLS settings do not work together: {}", reason(&e));
        let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(failed)?;
        let mut librdkafka = vec![
            ("enable.ssl.certificate.verification", verifies.to_string()),
            (
                "ssl.endpoint.identification.algorithm",
                if checks_host { "https" } else { "none" }.into(),
            ),
        ];
        let mut build = || {
            let mut store = X509StoreBuilder::new()?;
            trusted.iter().try_for_each(|certificate| store.add_cert(certificate.clone()))?;
            // Java trusts every certificate in a trust store, and not only roots.
            store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
            builder.set_cert_store(store.build());
            builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
            builder.set_min_proto_version(Some(oldest))?;
            builder.set_max_proto_version(Some(newest))?;
            builder.set_read_ahead(true);
            if let Some(list) = &tls13_suites {
                builder.set_ciphersuites(list)?;
            }
            if let Some(list) = &tls12_suites {
                builder.set_cipher_list(list)?;
                librdkafka.push(("ssl.cipher.suites", list.clone()));
            }
            if let Some((key, chain)) = &identity {
                builder.set_certificate(&chain[0])?;
                chain[1..]
                    .iter()
                    .try_for_each(|link| builder.add_extra_chain_cert(link.clone()))?;
                builder.set_private_key(key)?;
                builder.check_private_key()?;
                let key = String::from_utf8_lossy(&key.private_key_to_pem_pkcs8()?).into_owned();
                librdkafka.extend([("ssl.key.pem", key), ("ssl.certificate.pem", pem(chain)?)]);
            }
            Ok(())
        };
        build().map_err(failed)?;
        let is_root = |certificate: &X509| certificate.issued(certificate) == X509VerifyResult::OK;
        let anchors = (!trusted.iter().all(is_root)).then(|| anchors(&trusted)).transpose();
        let anchors =
            anchors.map_err(|e| usage!("cannot write the trusted certificates to TMPDIR: {e}"))?;
        librdkafka.push(match &anchors {
            Some(file) => ("ssl.ca.location", file.path().display().to_string()),
            None => ("ssl.ca.pem", pem(&trusted).map_err(failed)?),
        });
        let librdkafka = librdkafka.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(Self {
            connector: builder.build(),
            checks_host,
            exceeds_librdkafka: tls13_suites.is_some() || newest != SslVersion::TLS1_3,
            librdkafka: librdkafka.map(|(key, value)| (key, Secret(value))).collect(),
            _anchors: anchors,
        })
    }

    pub fn session(&self) -> Result<ConnectConfiguration, ErrorStack> {
        Ok(self.connector.configure()?.verify_hostname(self.checks_host))
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        for (key, value) in &self.librdkafka {
            config.set(*key, &value.0);
        }
    }
}

/// OpenSSL's first reason, without its file names and data.
pub fn reason(stack: &ErrorStack) -> &'static str {
    stack.errors().iter().find_map(|error| error.reason()).unwrap_or("no reason given")
}

fn pem(certificates: &[X509]) -> Result<String, ErrorStack> {
    certificates
        .iter()
        .map(|one| Ok(String::from_utf8_lossy(&one.to_pem()?).into_owned()))
        .collect()
}

/// Writes `trusted` to a file, each marked as a trust anchor. librdkafka accepts a certificate that
/// is not a root as an anchor only with that mark, and reads the mark only from a file.
fn anchors(trusted: &[X509]) -> std::io::Result<NamedTempFile> {
    const TRUSTED_FOR_SERVERS: &[u8] = b"\x30\x0c\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01";
    let mut file = NamedTempFile::with_prefix("fetchscope-")?;
    for certificate in trusted {
        let marked = [&certificate.to_der()?, TRUSTED_FOR_SERVERS].concat();
        writeln!(file, "-----BEGIN TRUSTED CERTIFICATE-----")?;
        for line in marked.chunks(48) {
            writeln!(file, "{}", base64::engine::general_purpose::STANDARD.encode(line))?;
        }
        writeln!(file, "-----END TRUSTED CERTIFICATE-----")?;
    }
    Ok(file)
}

/// The oldest and the newest version that the settings allow. As in Java, one without any cipher
/// suite is left out.
fn versions(
    source: &mut Source,
    tls13_suites: Option<&str>,
    tls12_suites: Option<&str>,
) -> Result<(SslVersion, SslVersion)> {
    let newest = [("TLS", true), ("TLSv1.3", true), ("TLSv1.2", false), ("SSL", true)];
    let may_be_13 = source.choice(&["ssl.protocol"], &newest)?.unwrap_or(true);
    let enabled = source.take(&["ssl.enabled.protocols"])?;
    let allows =
        |name: &str| enabled.as_ref().is_none_or(|e| e.value.to_lowercase().contains(name));
    let tls12 = allows("tlsv1.2") && tls12_suites != Some("");
    let tls13 = allows("tlsv1.3") && may_be_13 && tls13_suites != Some("");
    match (tls12, tls13) {
        (true, true) => Ok((SslVersion::TLS1_2, SslVersion::TLS1_3)),
        (true, false) => Ok((SslVersion::TLS1_2, SslVersion::TLS1_2)),
        (false, true) => Ok((SslVersion::TLS1_3, SslVersion::TLS1_3)),
        (false, false) => Err(usage!(
            "ssl.enabled.protocols and ssl.protocol must allow TLSv1.2 or TLSv1.3, and ssl.cipher.suites must hold a suite of that version"
        )),
    }
}

/// OpenSSL's lists for TLS 1.3 and for 1.2, from Java's names or from its own. `None` allows all.
fn cipher_suites(source: &mut Source) -> Result<(Option<String>, Option<String>)> {
    let Some(entry) = source.take(&["ssl.cipher.suites"])? else { return Ok((None, None)) };
    if !entry.value.starts_with("TLS_") {
        return Ok((None, Some(entry.value)));
    }
    let names = entry.value.split(',').map(str::trim).filter(|name| !name.ends_with("_SCSV"));
    let (old, new): (Vec<_>, Vec<_>) = names.partition(|name| name.contains("_WITH_"));
    let translate = |name: &&str| {
        let name =
            name.trim_start_matches("TLS_").trim_start_matches("RSA_WITH_").replace("_WITH", "");
        let name =
            name.replace("AES_", "AES").replace("_CBC", "").replace("POLY1305_SHA256", "POLY1305");
        name.replace('_', "-")
    };
    Ok((Some(new.join(":")), Some(old.iter().map(translate).collect::<Vec<_>>().join(":"))))
}
