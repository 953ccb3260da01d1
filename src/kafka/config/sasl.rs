//! Loads the SASL mechanism and its credentials.

use std::sync::Arc;

use rdkafka::ClientConfig;

use super::login_module::LoginModule;
use super::source::{Source, expand};
use super::token::{self, TokenSource};
use super::{Secret, SettingsInput, secrets};
use crate::model::Address;
use crate::model::error::{Result, usage};
use crate::system::files;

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

/// Keys that make a login without any JAAS login module.
const CREDENTIAL_KEYS: [&str; 5] = [
    "sasl.password",
    "sasl.kerberos.keytab",
    "sasl.kerberos.principal",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.id",
];

impl Sasl {
    pub(super) fn load(
        source: &mut Source,
        given: &SettingsInput,
        bootstrap: &[Address],
    ) -> Result<Self> {
        let mechanism = source.choice(&["sasl.mechanism", "sasl.mechanisms"], &MECHANISMS)?;
        let login = login_module(source, given, mechanism)?;
        login.options.iter().try_for_each(|(option, value)| source.protect(option, value))?;
        let mut credential = |key, option| -> Result<_> {
            Ok(login.or_own(source.take(&[key])?, option).map(Secret))
        };
        let user = credential("sasl.username", "username")?;
        let password = credential("sasl.password", "password")?;
        password.iter().for_each(|password| secrets::remember(&password.0));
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
                    "this sasl.mechanism needs a user name and a password: in sasl.jaas.config, in \
                     sasl.username and sasl.password, or in a JAAS file given by --jaas-config"
                )),
            },
            Some(kind @ (Mechanism::Bearer | Mechanism::MskIam)) => {
                let is_msk = kind == Mechanism::MskIam;
                token::load(source, given, &login, is_msk, bootstrap).map(Self::Bearer)
            }
            Some(Mechanism::Kerberos) | None => {
                require_keytab_path(source, &login)?;
                kerberos(source, login, service)
            }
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

fn login_module(
    source: &mut Source,
    given: &SettingsInput,
    mechanism: Option<Mechanism>,
) -> Result<LoginModule> {
    let kind = match mechanism {
        Some(Mechanism::Password(None)) => "PlainLoginModule",
        Some(Mechanism::Password(Some(_))) => "ScramLoginModule",
        Some(Mechanism::Bearer) => "OAuthBearerLoginModule",
        Some(Mechanism::MskIam) => "IAMLoginModule",
        Some(Mechanism::Kerberos) | None => "Krb5LoginModule",
    };
    let module = if let Some(path) = &given.jaas_file {
        source.take_raw(&["sasl.jaas.config"]);
        Some(LoginModule { overrides: true, ..LoginModule::of_file(path, kind, &given.variables)? })
    } else if let Some(module) = LoginModule::of_line(source)? {
        Some(module)
    } else if given.has_token()
        || CREDENTIAL_KEYS.iter().any(|key| source.peek(key).is_some())
        || source.peek(token::URL_KEY).is_some_and(|url| url.starts_with("file:"))
    {
        None
    } else {
        // On a broker's host, `KAFKA_OPTS` may name a file that is only for the broker.
        let needs_module = matches!(mechanism, Some(Mechanism::Password(_) | Mechanism::Bearer));
        match LoginModule::of_kafka_opts(kind, &given.variables) {
            Err(why) if !needs_module => {
                tracing::warn!("{why}");
                None
            }
            module => module?,
        }
    };
    Ok(module
        .inspect(|m| tracing::info!("the login module is from {}", m.place))
        .unwrap_or_default())
}

/// The Kerberos library would quote a keytab's content that stands in the place of its path.
fn require_keytab_path(source: &Source, login: &LoginModule) -> Result<()> {
    let given = source.peek("sasl.kerberos.keytab").or(login.get("keyTab"));
    let is_path = |value: &str| {
        let path = files::path_in(value).or(value.strip_prefix("FILE:")).unwrap_or(value);
        files::may_show(path.as_ref())
    };
    match given.and_then(|value| expand(value).ok()) {
        Some(value) if !is_path(&value) => {
            Err(usage!("the keytab is no file on this host; give its path, and not its content"))
        }
        _ => Ok(()),
    }
}

#[cfg(not(feature = "kerberos"))]
fn kerberos(_: &mut Source, _: LoginModule, _: Option<String>) -> Result<Sasl> {
    Err(usage!(
        "sasl.mechanism is GSSAPI, which is also its default, and this build has no Kerberos; set \
         another mechanism, or install fetchscope with `--features kerberos`"
    ))
}

#[cfg(feature = "kerberos")]
fn kerberos(source: &mut Source, mut login: LoginModule, service: Option<String>) -> Result<Sasl> {
    let mut setting = |key, option| -> Result<_> {
        Ok(source.take(&[key])?.map(|entry| entry.value).or(login.options.remove(option)))
    };
    let principal = setting("sasl.kerberos.principal", "principal")?.map(Secret);
    let keytab = setting("sasl.kerberos.keytab", "keyTab")?;
    let service = service.or(login.options.remove("serviceName")).unwrap_or("kafka".into());
    super::kerberos::use_credentials(keytab.as_deref(), login.options.get("ticketCache"));
    Ok(Sasl::Kerberos { service, principal })
}
