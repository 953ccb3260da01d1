//! Decides from the settings where the tokens come from.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use super::msk::MskSigner;
use super::oauth::TokenServer;
use super::oauth_settings::{self, Strimzi};
use super::{Token, TokenSource, command, vendors};
use crate::kafka::config::login_module::LoginModule;
use crate::kafka::config::source::{Entry, Source};
use crate::kafka::config::{Secret, SettingsInput, secrets};
use crate::model::Address;
use crate::model::error::{Result, usage};
use crate::system::files;

pub const URL_KEY: &str = "sasl.oauthbearer.token.endpoint.url";

#[derive(Debug)]
pub enum Origin {
    File(PathBuf),
    Command(Secret),
    /// The token itself.
    Given(Secret),
    /// Kafka's unsigned tokens for development, with this subject.
    Unsecured(Secret),
    Server(Box<TokenServer>),
    Msk(Box<MskSigner>),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(&files::shown(path)),
            Self::Command(_) => f.write_str("the token command"),
            Self::Given(_) | Self::Unsecured(_) => f.write_str("the login module"),
            Self::Server(server) => write!(f, "{server}"),
            Self::Msk(signer) => write!(f, "AWS's credentials, for region {},", signer.region),
        }
    }
}

impl Origin {
    pub fn obtain(&self) -> Result<Token> {
        match self {
            Self::File(path) => Token::parse(&files::text(path, files::MAX_SETTINGS_BYTES)?),
            Self::Command(Secret(line)) => Token::parse(
                &command::output_of_shell(line)
                    .map_err(|why| usage!("--oauth-token-command {why}"))?,
            ),
            Self::Given(Secret(token)) => Token::parse(token),
            Self::Unsecured(Secret(subject)) => {
                let now = jiff::Timestamp::now().as_second();
                let claims = serde_json::json!({"sub": subject, "iat": now, "exp": now + 3600});
                let header = BASE64.encode(r#"{"alg":"none"}"#);
                Token::parse(&format!("{header}.{}.", BASE64.encode(claims.to_string())))
            }
            Self::Server(server) => server.request(),
            Self::Msk(signer) => signer.token(),
        }
    }
}

/// A token that needs no server is obtained at once, since its lack is a mistake in the settings.
pub fn load(
    source: &mut Source,
    given: &SettingsInput,
    login: &LoginModule,
    is_msk: bool,
    bootstrap: &[Address],
) -> Result<Arc<TokenSource>> {
    let is_handler = |key: &str| key.ends_with(".callback.handler.class");
    let handlers = source.entries.iter().filter(|entry| is_handler(&entry.key));
    let classes = handlers.fold(login.class.clone(), |all, entry| all + " " + &entry.value);
    let strimzi = Strimzi::new(login, classes.contains("io.strimzi."), &given.variables);
    let url = source.take(&[URL_KEY])?;
    let file = url.as_ref().and_then(|url| files::path_in(&url.value)).map(PathBuf::from);
    let subject = login.get("unsecuredLoginStringClaim_sub").filter(|_| url.is_none());
    let origin = if let Some(command) = &given.token_command {
        Origin::Command(command.clone())
    } else if let Some(path) = given.token_file.clone().or(file) {
        Origin::File(path)
    } else if is_msk || classes.contains("software.amazon.msk.") {
        Origin::Msk(Box::new(MskSigner::new(login, bootstrap, &given.variables)?))
    } else if let Some(origin) = strimzi.origin(source)? {
        origin
    } else if let Some(url) = &url
        && let Some(server) = oauth_settings::of_kafka(url, source, login, &given.variables)?
    {
        let is_foreign = |entry: &&Entry| {
            is_handler(&entry.key)
                && !entry.value.is_empty()
                && !entry.value.starts_with("org.apache.kafka.")
        };
        if let Some(entry) = source.entries.iter().find(is_foreign) {
            let why = "names a class that fetchscope lacks; it asks for the token as Kafka's handler does";
            tracing::warn!("{}", entry.error(why));
        }
        Origin::Server(Box::new(server))
    } else if let Some(subject) = subject {
        Origin::Unsecured(Secret(subject.into()))
    } else {
        return Err(vendors::advice(&classes, bootstrap).unwrap_or_else(|| {
            let lacks = match url {
                Some(_) => "clientId and clientSecret in sasl.jaas.config".to_owned(),
                None => format!("{URL_KEY} with a client id and its secret"),
            };
            usage!(
                "OAUTHBEARER needs {lacks}, or a token from --oauth-token-file or \
                 --oauth-token-command"
            )
        }));
    };
    let extensions = extensions(source, login)?;
    // The rest of these keys say how to obtain a token, or how a broker checks one.
    source.entries.retain(|e| !is_handler(&e.key) && !e.key.starts_with("sasl.oauthbearer."));
    let needs_server = matches!(origin, Origin::Server(_) | Origin::Msk(_));
    let tokens = Arc::new(TokenSource { origin, extensions, state: Default::default() });
    if !needs_server {
        tokens.start(&given.stop)?;
    }
    Ok(tokens)
}

fn extensions(source: &mut Source, login: &LoginModule) -> Result<Vec<(String, Secret)>> {
    const PREFIXES: [&str; 3] = ["extension_", "unsecuredLoginExtension_", "oauth.sasl.extension."];
    let list = source.take(&["sasl.oauthbearer.extensions"])?.map(|entry| entry.value);
    let listed =
        list.iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    let in_login = login.options.iter().filter_map(|(key, value)| {
        Some((PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix))?, value.as_str()))
    });
    let checked = |(key, value): (&str, &str)| {
        let key = key.trim();
        let is_name =
            !key.is_empty() && key != "auth" && key.chars().all(|c| c.is_ascii_alphabetic());
        if !is_name || !value.chars().all(|c| c.is_ascii_graphic() || " \t\r\n".contains(c)) {
            return Err(usage!(
                "an OAuth extension needs a name of letters alone, other than auth, and a value in ASCII"
            ));
        }
        secrets::remember(value);
        Ok((key.into(), Secret(value.into())))
    };
    listed.chain(in_login).map(checked).collect()
}
