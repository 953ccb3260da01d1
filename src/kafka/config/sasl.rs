//! Loads the SASL mechanism and its credentials.

use std::sync::Arc;

use rdkafka::ClientConfig;

use super::{Secret, SettingsInput, jaas};
use crate::kafka::config::source::{Source, expand};
use crate::kafka::config::token::{Origin, TokenSource};
use crate::model::error::{Result, usage};

#[derive(Debug, Clone)]
pub enum Sasl {
    Password {
        scram: Option<Scram>,
        user: Secret,
        password: Secret,
    },
    Bearer(Arc<TokenSource>),
    #[cfg(feature = "kerberos")]
    Kerberos {
        service: String,
        principal: Option<Secret>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scram {
    Sha256,
    Sha512,
}

#[derive(Clone, Copy, PartialEq)]
enum Mechanism {
    Password(Option<Scram>),
    Bearer,
    MskIam,
    Kerberos,
}

const MECHANISMS: [(&str, Mechanism); 6] = [
    ("PLAIN", Mechanism::Password(None)),
    ("SCRAM-SHA-256", Mechanism::Password(Some(Scram::Sha256))),
    ("SCRAM-SHA-512", Mechanism::Password(Some(Scram::Sha512))),
    ("OAUTHBEARER", Mechanism::Bearer),
    ("AWS_MSK_IAM", Mechanism::MskIam),
    ("GSSAPI", Mechanism::Kerberos),
];

const TOKEN_HINT: &str = "give a token with --oauth-token-file or --oauth-token-command";

impl Sasl {
    pub(super) fn load(source: &mut Source, given: &SettingsInput) -> Result<Self> {
        let mechanism = source.choice(&["sasl.mechanism", "sasl.mechanisms"], &MECHANISMS)?;
        let (mut login, login_overrides) = login(source)?;
        let mut credential = |key, option| -> Result<_> {
            let own = source.take(&[key])?;
            let in_login = login.options.remove(option);
            let own = own.filter(|own| own.overrides || !login_overrides || in_login.is_none());
            Ok(own.map(|entry| entry.value).or(in_login).map(Secret))
        };
        let user = credential("sasl.username", "username")?;
        let password = credential("sasl.password", "password")?;
        let service = source.take(&["sasl.kerberos.service.name"])?.map(|entry| entry.value);
        match mechanism {
            None if user.is_some() => Err(usage!(
                "set sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, as the broker has it"
            )),
            Some(Mechanism::Password(_))
                if login
                    .options
                    .get("tokenauth")
                    .is_some_and(|v| v.eq_ignore_ascii_case("true")) =>
            {
                Err(usage!(
                    "sasl.jaas.config asks for a delegation token, which fetchscope cannot use"
                ))
            }
            Some(Mechanism::Password(scram)) => match user.zip(password) {
                Some((user, password)) => Ok(Self::Password { scram, user, password }),
                None => Err(usage!(
                    "this sasl.mechanism needs a user name and a password, in sasl.jaas.config or \
                     in sasl.username and sasl.password"
                )),
            },
            Some(kind @ (Mechanism::Bearer | Mechanism::MskIam)) => {
                bearer(source, given, login, kind)
            }
            Some(Mechanism::Kerberos) | None => kerberos(source, login, service),
        }
    }

    pub fn mechanism(&self) -> &'static str {
        let kind = match self {
            Self::Password { scram, .. } => Mechanism::Password(*scram),
            Self::Bearer(_) => Mechanism::Bearer,
            #[cfg(feature = "kerberos")]
            Self::Kerberos { .. } => Mechanism::Kerberos,
        };
        MECHANISMS.iter().find(|(_, known)| *known == kind).expect("all are listed").0
    }

    pub(super) fn configure(&self, config: &mut ClientConfig) {
        config.set("sasl.mechanism", self.mechanism());
        match self {
            Self::Password { user, password, .. } => {
                config.set("sasl.username", &user.0).set("sasl.password", &password.0);
            }
            Self::Bearer(_) => {}
            #[cfg(feature = "kerberos")]
            Self::Kerberos { service, .. } => {
                // The ticket that our own connection obtained serves librdkafka too.
                config.set("sasl.kerberos.service.name", service);
                config.set("sasl.kerberos.min.time.before.relogin", "0");
            }
        }
    }
}

/// The JAAS line, and whether it came from `-X`.
fn login(source: &mut Source) -> Result<(jaas::Login, bool)> {
    let Some(entry) = source.take_raw(&["sasl.jaas.config"]).filter(|e| !e.value.is_empty()) else {
        return Ok(Default::default());
    };
    // Options are expanded after parsing, so a secret from the environment needs no escapes.
    let login = match jaas::parse(&entry.value) {
        Ok(mut login) => {
            for value in login.options.values_mut() {
                *value = expand(value).map_err(|why| entry.error(why))?;
            }
            login
        }
        Err(_) => {
            let line = expand(&entry.value).map_err(|why| entry.error(why))?;
            jaas::parse(&line).map_err(|why| entry.error(why))?
        }
    };
    Ok((login, entry.overrides))
}

fn bearer(
    source: &mut Source,
    given: &SettingsInput,
    login: jaas::Login,
    kind: Mechanism,
) -> Result<Sasl> {
    let url = source.take(&["sasl.oauthbearer.token.endpoint.url"])?;
    let file = url.as_ref().and_then(|url| url.value.strip_prefix("file:"));
    let file = file.map(|path| path.strip_prefix("//").unwrap_or(path).into());
    let subject = login.options.get("unsecuredLoginStringClaim_sub");
    let origin = match (&given.token_command, given.token_file.clone().or(file), subject) {
        (Some(command), ..) => Origin::Command(command.clone()),
        (_, Some(path), _) => Origin::File(path),
        (_, _, Some(subject)) if url.is_none() => Origin::Unsecured(Secret(subject.clone())),
        _ if kind == Mechanism::MskIam => {
            return Err(usage!(
                "fetchscope cannot sign for AWS_MSK_IAM itself; {TOKEN_HINT} from AWS's signer"
            ));
        }
        _ => return Err(usage!("fetchscope does not ask an OAuth server itself; {TOKEN_HINT}")),
    };
    // These keys say how to obtain a token, which we already have.
    let obtains = |key: &str| {
        key.starts_with("sasl.oauthbearer.") || key.ends_with(".callback.handler.class")
    };
    let extensions = source.take(&["sasl.oauthbearer.extensions"])?.map(|entry| entry.value);
    source.entries.retain(|entry| !obtains(&entry.key));
    let listed =
        extensions.iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    let in_login = login.options.iter().filter_map(|(key, value)| {
        Some((
            key.strip_prefix("extension_").or(key.strip_prefix("unsecuredLoginExtension_"))?,
            value.as_str(),
        ))
    });
    let extensions =
        listed.chain(in_login).map(|(key, value)| (key.trim().into(), Secret(value.into())));
    let tokens = TokenSource::new(origin, extensions.collect());
    tokens.token().map_err(|why| usage!("{why}"))?;
    Ok(Sasl::Bearer(Arc::new(tokens)))
}

#[cfg(not(feature = "kerberos"))]
fn kerberos(_: &mut Source, _: jaas::Login, _: Option<String>) -> Result<Sasl> {
    Err(usage!(
        "sasl.mechanism is GSSAPI, which is also its default, and this build has no Kerberos; set \
         another mechanism, or install fetchscope with `--features kerberos`"
    ))
}

#[cfg(feature = "kerberos")]
fn kerberos(source: &mut Source, mut login: jaas::Login, service: Option<String>) -> Result<Sasl> {
    let mut setting = |key, option| -> Result<_> {
        Ok(source.take(&[key])?.map(|entry| entry.value).or(login.options.remove(option)))
    };
    let principal = setting("sasl.kerberos.principal", "principal")?.map(Secret);
    let keytab = setting("sasl.kerberos.keytab", "keyTab")?;
    let service = service.or(login.options.remove("serviceName")).unwrap_or("kafka".into());
    super::kerberos::use_credentials(keytab.as_deref(), login.options.get("ticketCache"));
    Ok(Sasl::Kerberos { service, principal })
}
