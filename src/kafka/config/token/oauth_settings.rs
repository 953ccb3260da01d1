//! Reads how to ask an OAuth server, from the keys of Kafka and librdkafka or from Strimzi's options.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::oauth::{Field, TokenServer};
use super::origin::Origin;
use crate::kafka::config::login_module::LoginModule;
use crate::kafka::config::source::{Entry, Source};
use crate::kafka::config::{Secret, Variables, secrets, stores};
use crate::model::error::{Result, usage};
use crate::system::{files, http};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const CLIENT_GRANT: &str = "client_credentials";
const ASSERTION_FILE: &str = "sasl.oauthbearer.assertion.file";

/// `None` if no client is named.
pub fn of_kafka(
    url: &Entry,
    source: &mut Source,
    login: &LoginModule,
    variables: &Variables,
) -> Result<Option<TokenServer>> {
    let mut setting = |keys: &[&str], option| -> Result<_> {
        Ok(login.or_own(source.take(keys)?, option).filter(|value| !value.is_empty()))
    };
    let id = setting(
        &["sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"],
        "clientId",
    )?;
    let secret = setting(
        &["sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"],
        "clientSecret",
    )?;
    let scope = setting(&["sasl.oauthbearer.scope"], "scope")?;
    let grant = grant(source)?;
    let (authorization, mut form) = match assertion_file(source)? {
        Some(assertion) if grant == JWT_GRANT => (None, vec![("assertion", assertion)]),
        // As in Kafka's client, an assertion goes before a secret.
        Some(assertion) => {
            let kind = ("client_assertion_type", Field::Text(JWT_ASSERTION.into()));
            let id = id.map(|id| ("client_id", Field::Text(id)));
            (None, [kind, ("client_assertion", assertion)].into_iter().chain(id).collect())
        }
        None if grant == JWT_GRANT => {
            return Err(usage!(
                "the JWT bearer grant needs {ASSERTION_FILE}; or use --oauth-token-command"
            ));
        }
        None => {
            let Some(id) = id else { return Ok(None) };
            let secret = secret.ok_or_else(|| {
                usage!(
                    "the OAuth client needs its secret: clientSecret in sasl.jaas.config, or \
                     sasl.oauthbearer.client.credentials.client.secret"
                )
            })?;
            let choices = [("true", true), ("false", false)];
            let encodes = source.choice(&["sasl.oauthbearer.header.urlencode"], &choices)?;
            (Some(basic(&id, &secret, encodes.unwrap_or(false))), Vec::new())
        }
    };
    form.insert(0, ("grant_type", Field::Text(grant.into())));
    form.extend(scope.map(|scope| ("scope", Field::Text(scope.trim().into()))));

    let options = login.options.iter().filter(|(key, _)| key.starts_with("ssl."));
    let mut tls = Vec::from_iter(options.map(|(key, value)| Entry::new(key, value, &login.place)));
    for (theirs, ours) in [("https.ca.location", "ssl.ca.location"), ("https.ca.pem", "ssl.ca.pem")]
    {
        tls.extend(source.take(&[theirs])?.map(|entry| Entry { key: ours.into(), ..entry }));
    }
    Ok(Some(TokenServer {
        authorization,
        form,
        trust_setting: "ssl.truststore.location within sasl.jaas.config, or in https.ca.location",
        ..server(url, tls, source, variables)?
    }))
}

/// Kafka's client chooses it by a class, and librdkafka by name.
fn grant(source: &mut Source) -> Result<&'static str> {
    let grants = [(CLIENT_GRANT, CLIENT_GRANT), (JWT_GRANT, JWT_GRANT)];
    let named = source.choice(&["sasl.oauthbearer.grant.type"], &grants)?;
    let Some(class) = source.take(&["sasl.oauthbearer.jwt.retriever.class"])? else {
        return Ok(named.unwrap_or(CLIENT_GRANT));
    };
    match class.value.strip_prefix("org.apache.kafka.common.security.oauthbearer.") {
        Some("JwtBearerJwtRetriever") => Ok(JWT_GRANT),
        Some("DefaultJwtRetriever" | "ClientCredentialsJwtRetriever") => Ok(CLIENT_GRANT),
        _ => Err(class
            .error("names a class that fetchscope lacks; give a token with --oauth-token-command")),
    }
}

/// An assertion that another program has signed. We sign none ourselves.
fn assertion_file(source: &mut Source) -> Result<Option<Field>> {
    if let Some(file) = source.take(&[ASSERTION_FILE])? {
        return Ok(Some(Field::File(source.path(&file))));
    }
    let signs = |entry: &&Entry| {
        let name = entry.key.strip_prefix("sasl.oauthbearer.assertion.").unwrap_or_default();
        (name == "claim.iss" || name.starts_with("private.key.")) && !entry.value.is_empty()
    };
    source.entries.iter().find(signs).map_or(Ok(None), |entry| {
        Err(entry.error(format!(
            "asks for a signed assertion, which goes before any client secret, and fetchscope cannot \
             sign one; give it in {ASSERTION_FILE}, or a token with --oauth-token-command"
        )))
    })
}

/// A server without any credentials yet. `tls` holds its own `ssl.*` settings.
fn server(
    url: &Entry,
    mut tls: Vec<Entry>,
    source: &mut Source,
    variables: &Variables,
) -> Result<TokenServer> {
    let url = http::parse_url(&url.value).ok_or_else(|| url.must_be("an http or https URL"))?;
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let login = url.authority().and_then(|it| it.as_str().rsplit_once('@')?.0.split_once(':'));
    for (_name, secret) in pairs.chain(login) {
        secrets::remember(secret);
    }
    let mut time = |key| -> Result<_> {
        Ok(source.number(&[key], 0..=i32::MAX)?.map(|ms| Duration::from_millis(ms as u64)))
    };
    let connect = time("sasl.login.connect.timeout.ms")?.filter(|time| !time.is_zero());
    let read = time("sasl.login.read.timeout.ms")?.filter(|time| !time.is_zero());
    let first_backoff = time("sasl.login.retry.backoff.ms")?.unwrap_or(Duration::from_millis(100));
    let retry_for = time("sasl.login.retry.backoff.max.ms")?.unwrap_or(DEFAULT_TIMEOUT);
    let mut roots = Vec::new();
    let mut identities = Vec::new();
    if url.scheme_str() == Some("https") {
        // Without a store of its own, Java trusts the server by the JVM's store.
        if !tls.iter().any(|entry| entry.key.contains("truststore") || entry.key.contains(".ca.")) {
            for (key, property) in [("location", ""), ("password", "Password")] {
                let value = variables.java_property(&format!("javax.net.ssl.trustStore{property}"));
                let key = format!("ssl.truststore.{key}");
                tls.extend(value.map(|value| Entry::new(&key, &value, "KAFKA_OPTS")));
            }
        }
        let mut tls = source.with_entries(tls);
        roots = stores::trusted(&mut tls)?;
        identities = stores::identities(&mut tls)?;
    }
    let agent = http::agent(http::Options {
        roots: &roots,
        identity: identities.first().map(|(key, chain)| (key, &chain[..])),
        connect_timeout: Some(connect.unwrap_or(DEFAULT_TIMEOUT)),
        timeout: Some(connect.unwrap_or_default() + read.unwrap_or(DEFAULT_TIMEOUT)),
        proxy: http::proxy(&url, |name| variables.get(name).map(String::from)),
    });
    Ok(TokenServer {
        agent,
        url,
        authorization: None,
        form: Vec::new(),
        first_backoff: first_backoff.max(Duration::from_millis(10)),
        retry_for,
        trust_setting: "",
    })
}

/// RFC 6749 has both parts URL-encoded first. Strimzi does that, and Kafka only when asked to.
fn basic(id: &str, secret: &str, encodes: bool) -> Secret {
    let part = |text: &str| match encodes {
        true => form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        false => text.to_owned(),
    };
    let pair = BASE64.encode(format!("{}:{}", part(id.trim()), part(secret.trim())));
    secrets::remember(secret.trim());
    secrets::remember(&pair);
    Secret(format!("Basic {pair}"))
}

/// The `oauth.*` options of Strimzi's login handler.
pub struct Strimzi<'a> {
    login: &'a LoginModule,
    /// As with the handler itself, a variable such as `OAUTH_CLIENT_SECRET` overrides an option.
    reads_variables: bool,
    variables: &'a Variables,
}

impl<'a> Strimzi<'a> {
    pub fn new(login: &'a LoginModule, is_handler: bool, variables: &'a Variables) -> Self {
        Self { login, reads_variables: is_handler, variables }
    }

    /// The option `oauth.{name}`.
    fn entry(&self, name: &str) -> Option<Entry> {
        let key = format!("oauth.{name}");
        let variable = key.to_uppercase().replace('.', "_");
        let outside = [
            (self.variables.java_property(&key), "KAFKA_OPTS"),
            (self.variables.get(&variable).map(String::from), &variable),
        ];
        let mut outside = outside.into_iter().filter(|_| self.reads_variables);
        outside
            .find_map(|(value, place)| Some(Entry::new(&key, &value?, place)))
            .or_else(|| Some(Entry::new(&key, self.login.get(&key)?, &self.login.place)))
    }

    /// Refuses a variable that is not UTF-8, and protects the files that variables name.
    fn check_variables(&self, source: &Source) -> Result<()> {
        let own = |(name, _): &(&str, &str)| self.reads_variables && name.starts_with("OAUTH_");
        self.variables.iter().filter(own).try_for_each(|(name, value)| {
            files::require_decoded(value).map_err(|why| usage!("{name} {why}"))?;
            source.protect(name, value)
        })
    }

    fn text(&self, name: &str) -> Option<String> {
        self.entry(name).map(|entry| entry.value)
    }

    /// A secret that is given as it is, or in a file.
    fn secret(&self, name: &str, source: &Source) -> Option<Field> {
        let file = self.entry(&format!("{name}.location")).map(|entry| source.path(&entry));
        let text = self.text(name).inspect(|text| secrets::remember(text));
        file.map(Field::File).or(text.map(Field::Text))
    }

    /// `None` if these options name neither a token nor a server.
    pub fn origin(&self, source: &mut Source) -> Result<Option<Origin>> {
        self.check_variables(source)?;
        match self.secret("access.token", source) {
            Some(Field::File(path)) => return Ok(Some(Origin::File(path))),
            Some(Field::Text(token)) => return Ok(Some(Origin::Given(Secret(token)))),
            None => {}
        }
        let Some(url) = self.entry("token.endpoint.uri") else { return Ok(None) };
        let id = self.text("client.id").ok_or_else(|| url.error("needs oauth.client.id"))?;
        let authorization = self.text("client.secret").map(|secret| basic(&id, &secret, true));
        let assertion = self.secret("client.assertion", source);
        let user = self.text("password.grant.username");
        let password = self.secret("password.grant.password", source);
        let (grant, mut form) = if let Some(token) = self.secret("refresh.token", source) {
            ("refresh_token".into(), vec![("refresh_token", token)])
        } else if let Some((user, password)) = user.zip(password) {
            ("password".into(), vec![("username", Field::Text(user)), ("password", password)])
        } else if authorization.is_some() || assertion.is_some() {
            let grant = self.text("client.credentials.grant.type");
            (grant.unwrap_or("client_credentials".into()), Vec::new())
        } else {
            return Err(url.error("needs oauth.client.secret or oauth.refresh.token"));
        };
        form.insert(0, ("grant_type", Field::Text(grant)));
        if authorization.is_none() {
            form.push(("client_id", Field::Text(id)));
            if let Some(assertion) = assertion {
                let kind = self.text("client.assertion.type").unwrap_or(JWT_ASSERTION.into());
                form.push(("client_assertion", assertion));
                form.push(("client_assertion_type", Field::Text(kind)));
            }
        }
        for name in ["scope", "audience"] {
            form.extend(self.text(name).map(|value| (name, Field::Text(value))));
        }
        let tls = ["location", "password", "type", "certificates"].into_iter().filter_map(|part| {
            let key = format!("ssl.truststore.{part}");
            self.entry(&key).map(|entry| Entry { key, ..entry })
        });
        Ok(Some(Origin::Server(Box::new(TokenServer {
            authorization,
            form,
            trust_setting: "oauth.ssl.truststore.location",
            ..server(&url, tls.collect(), source, self.variables)?
        }))))
    }
}
