//! Certificates and keys from PEM, PKCS#12 and JKS. The content tells the format, as in Java.

use std::path::Path;
use std::sync::LazyLock;

use base64::Engine as _;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::{X509, X509VerifyResult};

use super::{jks, pkcs12, secrets};
use crate::kafka::config::source::{Entry, Source};
use crate::model::error::{Result, usage};
use crate::system::files;

#[derive(Default)]
struct Contents {
    /// The key's own certificate comes first.
    certificates: Vec<X509>,
    key: Option<PKey<Private>>,
    /// Of a store with several keys, those after the first.
    other_keys: Vec<Identity>,
}

/// A key and its chain of certificates, which starts with the key's own.
pub type Identity = (PKey<Private>, Vec<X509>);

/// Each key of a store may cost a connection to try.
const MAX_KEYS: usize = 32;

#[derive(Clone, Copy, Default)]
struct Passwords<'a> {
    store: Option<&'a str>,
    /// `None` if no key is wanted.
    key: Option<&'a str>,
}

const TYPES: [(&str, ()); 4] = [("JKS", ()), ("PKCS12", ()), ("PEM", ()), ("JCEKS", ())];

/// The trust store's certificates, or else the system's.
pub fn trusted(source: &mut Source) -> Result<Vec<X509>> {
    source.choice(&["ssl.truststore.type"], &TYPES)?;
    let password = source.take(&["ssl.truststore.password"])?.map(|entry| entry.value);
    let names =
        ["ssl.truststore.location", "ssl.ca.location", "ssl.truststore.certificates", "ssl.ca.pem"];
    let Some(entry) = source.take(&names)?.filter(|entry| entry.value != "probe") else {
        return Ok(certificates(None));
    };
    let certificates = match source.path(&entry) {
        path if path.is_dir() => read_pem_certificates(&path),
        _ => {
            open(source, &entry, Passwords { store: password.as_deref(), key: None })?.certificates
        }
    };
    if certificates.is_empty() {
        return Err(entry.error("holds no certificate"));
    }
    Ok(certificates)
}

/// The certificates at `path`, or else the system's roots, which the bundled OpenSSL cannot find by
/// itself.
pub fn certificates(path: Option<&str>) -> Vec<X509> {
    let found = openssl_probe::probe();
    let mut system =
        found.cert_file.iter().chain(&found.cert_dir).map(|at| read_pem_certificates(at));
    path.map(|path| read_pem_certificates(path.as_ref()))
        .or_else(|| system.find(|all| !all.is_empty()))
        .unwrap_or_default()
}

/// The certificates in a PEM file, or in a directory of them.
fn read_pem_certificates(path: &Path) -> Vec<X509> {
    let files = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files
        .chain([path.to_owned()])
        .filter_map(|file| files::bytes(&file, files::MAX_SETTINGS_BYTES).ok());
    files.flat_map(|text| X509::stack_from_pem(&text).unwrap_or_default()).collect()
}

/// The keys that we could present for mutual TLS.
pub fn identities(source: &mut Source) -> Result<Vec<Identity>> {
    source.choice(&["ssl.keystore.type"], &TYPES)?;
    let store = source.take(&["ssl.keystore.password"])?.map(|entry| entry.value);
    let key = source.take(&["ssl.key.password"])?.map(|entry| entry.value);
    store.iter().chain(&key).for_each(|password| secrets::remember(password));
    let passwords = Passwords {
        store: store.as_deref(),
        key: key.as_deref().or(store.as_deref()).or(Some("")),
    };
    let keys = source.take(&[
        "ssl.keystore.location",
        "ssl.key.location",
        "ssl.keystore.key",
        "ssl.key.pem",
    ])?;
    let chain = source.take(&[
        "ssl.certificate.location",
        "ssl.keystore.certificate.chain",
        "ssl.certificate.pem",
    ])?;
    let Some(keys) = keys else {
        return chain.map_or(Ok(Vec::new()), |chain| {
            Err(chain.error("needs its key, in ssl.keystore.key or ssl.key.location"))
        });
    };
    let mut contents = open(source, &keys, passwords)?;
    if let Some(chain) = chain {
        contents.certificates = open(source, &chain, Passwords::default())?.certificates;
    }
    match contents {
        Contents { key: None, .. } => Err(keys.error("holds no private key")),
        Contents { certificates, .. } if certificates.is_empty() => Err(keys.error(
            "needs its certificate, in ssl.keystore.certificate.chain or ssl.certificate.location",
        )),
        Contents { key: Some(key), certificates, other_keys } => {
            Ok([(key, certificates)].into_iter().chain(other_keys).collect())
        }
    }
}

fn open(source: &Source, entry: &Entry, passwords: Passwords) -> Result<Contents> {
    if !entry.key.ends_with(".location") {
        return parse_pem(&entry.value, passwords)
            .map_err(|why| entry.error(format!("cannot be used: {why}")));
    } else if entry.value.contains("-----") || entry.value.len() > 1024 {
        return Err(entry.must_be("the path of a file, and not its content"));
    }
    let path = source.path(entry);
    let file = files::bytes(&path, files::MAX_SETTINGS_BYTES)
        .map_err(|e| usage!("{}: {}: {e}", entry.place, entry.key))?;
    parse(&file, passwords)
        .map_err(|why| entry.error(format!("names {}, but {why}", path.display())))
}

fn parse(file: &[u8], passwords: Passwords) -> Result<Contents, &'static str> {
    if [passwords.store, passwords.key].iter().flatten().any(|password| password.contains('\0')) {
        Err("a password cannot hold a NUL")
    } else if file.starts_with(&jks::MAGIC) || file.starts_with(&jks::JCEKS_MAGIC) {
        parse_jks(file, passwords)
    } else if let Ok(store) = Pkcs12::from_der(file) {
        // Java 8's keytool protects certificates with RC2.
        static LEGACY: LazyLock<Option<Provider>> =
            LazyLock::new(|| Provider::try_load(None, "legacy", true).ok());
        LazyLock::force(&LEGACY);
        let opened = store
            .parse2(passwords.store.unwrap_or(""))
            .map_err(|_| "its password is wrong or missing")?;
        let certificates =
            Vec::from_iter(opened.cert.into_iter().chain(opened.ca.into_iter().flatten()));
        let several = passwords.key.and(several_keys(file, passwords.store, &certificates));
        Ok(several.unwrap_or(Contents { certificates, key: opened.pkey, other_keys: Vec::new() }))
    } else if let Ok(certificate) = X509::from_der(file) {
        Ok(Contents { certificates: vec![certificate], ..Contents::default() })
    } else {
        parse_pem(&String::from_utf8_lossy(file), passwords)
    }
}

impl Contents {
    fn of_keys(mut identities: impl Iterator<Item = Identity>) -> Option<Self> {
        let (key, certificates) = identities.next()?;
        Some(Self { certificates, key: Some(key), other_keys: identities.collect() })
    }
}

/// The keys of a PKCS#12 store, if it has more than one.
fn several_keys(file: &[u8], password: Option<&str>, certificates: &[X509]) -> Option<Contents> {
    let encrypted = Some(pkcs12::encrypted_keys(file)).filter(|keys| keys.len() > 1)?;
    Contents::of_keys(encrypted.into_iter().take(MAX_KEYS).filter_map(|der| {
        let password = password.unwrap_or_default().as_bytes();
        let key = PKey::private_key_from_pkcs8_passphrase(der, password).ok()?;
        let is_own = |one: &&X509| one.public_key().is_ok_and(|public| public.public_eq(&key));
        let mut chain = vec![certificates.iter().find(is_own)?.clone()];
        while let Some(issuer) = certificates.iter().find(|one| {
            one.issued(&chain[chain.len() - 1]) == X509VerifyResult::OK && !chain.contains(one)
        }) {
            chain.push(issuer.clone());
        }
        Some((key, chain))
    }))
}

fn parse_jks(file: &[u8], passwords: Passwords) -> Result<Contents, &'static str> {
    let store = jks::parse(file, passwords.store)?;
    let certificates = |ders: &[&[u8]]| {
        let parsed = ders.iter().map(|der| X509::from_der(der)).collect::<Result<Vec<_>, _>>();
        parsed.map_err(|_| "a certificate in it is damaged")
    };
    let Some(password) = passwords.key.filter(|_| !store.keys.is_empty()) else {
        let mut ders = store.trusted;
        ders.extend(store.keys.iter().filter_map(|(_, chain)| chain.first()));
        return Ok(Contents { certificates: certificates(&ders)?, ..Contents::default() });
    };
    if file.starts_with(&jks::JCEKS_MAGIC) {
        return Err("keys in JCEKS are not read; convert it with `keytool -importkeystore`");
    }
    let mut identities = Vec::new();
    for (protected, chain) in store.keys.iter().take(MAX_KEYS) {
        // Each key may have a password of its own.
        if let Some(der) = jks::recover(protected, password) {
            let key = PKey::private_key_from_pkcs8(&der).map_err(|_| "its key is damaged")?;
            identities.push((key, certificates(chain)?));
        }
    }
    Contents::of_keys(identities.into_iter()).ok_or("ssl.key.password does not open its key")
}

/// Properties files fold PEM onto one line, so white space is ignored.
fn parse_pem(text: &str, passwords: Passwords) -> Result<Contents, &'static str> {
    let mut contents = Contents::default();
    let blocks: Vec<_> =
        text.split("-----BEGIN ").skip(1).filter_map(|block| block.split_once("-----")).collect();
    for &(label, rest) in &blocks {
        let body = rest.split_once("-----END").ok_or("a PEM block has no END line")?.0;
        let packed: String = body.replace("\\n", "").split_whitespace().collect();
        if label == "CERTIFICATE" {
            let der = base64::engine::general_purpose::STANDARD.decode(packed).unwrap_or_default();
            contents
                .certificates
                .push(X509::from_der(&der).map_err(|_| "a certificate in it is damaged")?);
        } else if let Some(password) = passwords.key.filter(|_| label.ends_with("PRIVATE KEY")) {
            let lines = packed.as_bytes().chunks(64).map(String::from_utf8_lossy);
            let body = if body.contains("Proc-Type:") {
                body.trim().into()
            } else {
                lines.collect::<Vec<_>>().join("\n")
            };
            let block = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
            let fill = |buffer: &mut [u8]| {
                Ok(std::io::Write::write(&mut &mut *buffer, password.as_bytes()).unwrap_or(0))
            };
            let key = PKey::private_key_from_pem_callback(block.as_bytes(), fill);
            contents.key =
                Some(key.map_err(|_| "its key is damaged, or ssl.key.password does not open it")?);
        }
    }
    if blocks.is_empty() { Err("it is neither PEM, PKCS#12 nor JKS") } else { Ok(contents) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_jumble_of_pem_yields_a_key(
            parts in prop::collection::vec(prop::sample::select(
                &["-----BEGIN ", "-----END ", "-----", "CERTIFICATE", "PRIVATE KEY", "MIIB", "é", "\n", "Proc-Type:"][..]
            ), 0..14),
        ) {
            let parsed = parse(parts.concat().as_bytes(), Passwords { store: None, key: Some("x") });
            prop_assert!(!parsed.is_ok_and(|found| found.key.is_some() || !found.certificates.is_empty()));
        }
    }
}
