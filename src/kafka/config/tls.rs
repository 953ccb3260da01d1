//! Loads the TLS settings once, so that both engines trust and present the same certificates.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use base64::Engine as _;
use openssl::error::ErrorStack;
use openssl::ssl::{ConnectConfiguration, SslConnector, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use rdkafka::ClientConfig;
use tempfile::NamedTempFile;

use super::Secret;
use super::stores::{self, Identity};
use crate::kafka::config::source::Source;
use crate::model::error::{Result, usage};

#[derive(Debug)]
pub struct Tls {
    /// One for each key of the key store, or one without a key.
    contexts: Vec<Context>,
    /// The one that the brokers accept. Until that is known, the first is used.
    chosen: OnceLock<usize>,
    checks_host: bool,
    /// Whether it limits versions or cipher suites in a way that librdkafka has no setting for.
    pub(super) exceeds_librdkafka: bool,
    librdkafka: Vec<(&'static str, Secret)>,
    /// Holds only public certificates, for as long as librdkafka may read them.
    _anchors: Option<NamedTempFile>,
}

#[derive(Debug, Clone)]
struct Context {
    connector: SslConnector,
    /// The key and its chain, in PEM.
    identity: Option<(Secret, String)>,
}

impl Tls {
    pub(super) fn load(source: &mut Source) -> Result<Self> {
        let trusted = stores::trusted(source)?;
        let identities = stores::identities(source)?;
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
        let mut librdkafka = vec![
            ("enable.ssl.certificate.verification", verifies.to_string()),
            (
                "ssl.endpoint.identification.algorithm",
                if checks_host { "https" } else { "none" }.into(),
            ),
        ];
        librdkafka.extend(tls12_suites.clone().map(|list| ("ssl.cipher.suites", list)));
        let context = |identity: Option<&Identity>| {
            let mut builder = SslConnector::builder(SslMethod::tls_client())?;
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
            }
            let mut in_pem = None;
            if let Some((key, chain)) = identity.filter(|(_, chain)| !chain.is_empty()) {
                builder.set_certificate(&chain[0])?;
                chain[1..]
                    .iter()
                    .try_for_each(|link| builder.add_extra_chain_cert(link.clone()))?;
                builder.set_private_key(key)?;
                builder.check_private_key()?;
                let key = String::from_utf8_lossy(&key.private_key_to_pem_pkcs8()?).into_owned();
                in_pem = Some((Secret(key), pem(chain)?));
            }
            Ok(Context { connector: builder.build(), identity: in_pem })
        };
        let keys = identities.iter().map(Some).chain(identities.is_empty().then_some(None));
        let contexts = keys.map(context).collect::<Result<_, _>>().map_err(failed)?;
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
            contexts,
            chosen: OnceLock::new(),
            checks_host,
            exceeds_librdkafka: tls13_suites.is_some() || newest != SslVersion::TLS1_3,
            librdkafka: librdkafka.map(|(key, value)| (key, Secret(value))).collect(),
            _anchors: anchors,
        })
    }

    /// While it is not known which of several keys the brokers accept: these settings with each key
    /// alone, for our own connections.
    pub fn keys_to_try(&self) -> Vec<Arc<Self>> {
        let is_open = self.contexts.len() > 1 && self.chosen.get().is_none();
        let alone = |context: &Context| Self {
            contexts: vec![context.clone()],
            chosen: OnceLock::new(),
            librdkafka: Vec::new(),
            _anchors: None,
            ..*self
        };
        self.contexts.iter().filter(|_| is_open).map(alone).map(Arc::new).collect()
    }

    /// Has both engines present the key at this place in [`Tls::keys_to_try`].
    pub fn choose_key(&self, index: usize) {
        self.chosen.get_or_init(|| index);
    }

    fn context(&self) -> &Context {
        &self.contexts[self.chosen.get().copied().unwrap_or(0)]
    }

    pub fn session(&self) -> Result<ConnectConfiguration, ErrorStack> {
        Ok(self.context().connector.configure()?.verify_hostname(self.checks_host))
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        for (key, value) in &self.librdkafka {
            config.set(*key, &value.0);
        }
        if let Some((key, chain)) = &self.context().identity {
            config.set("ssl.key.pem", &key.0).set("ssl.certificate.pem", chain);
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
