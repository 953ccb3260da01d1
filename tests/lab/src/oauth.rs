//! An OAuth server that signs tokens, and the brokers' settings for checking them.

use std::time::SystemTime;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD as BASE64};
use openssl::hash::MessageDigest;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Signer;
use openssl::ssl::{SslAcceptor, SslMethod};
use serde_json::json;

use crate::{HttpRequest, HttpServer, Lab, PASSWORD};

impl Lab {
    pub(crate) fn make_token_key(&self) {
        let key = Rsa::generate(2048).unwrap();
        let keys = json!({"keys": [{
            "kty": "RSA", "kid": "lab", "use": "sig", "alg": "RS256",
            "n": BASE64.encode(key.n().to_vec()), "e": BASE64.encode(key.e().to_vec()),
        }]});
        std::fs::write(self.directory().join("jwks.json"), keys.to_string()).unwrap();
        std::fs::write(self.directory().join("token.key"), key.private_key_to_pem().unwrap())
            .unwrap();
    }

    pub(crate) fn jwks_url(&self) -> String {
        format!("file:{}/jwks.json", self.directory().display())
    }

    pub(crate) fn oauth_properties(&self) -> String {
        let settings = [
            "enabled.mechanisms=OAUTHBEARER",
            &format!("oauthbearer.jwks.endpoint.url={}", self.jwks_url()),
            "oauthbearer.expected.audience=kafka",
            "oauthbearer.expected.issuer=lab",
            "oauthbearer.clock.skew.seconds=0",
        ];
        let prefix = "listener.name.oauth.oauthbearer.sasl";
        String::from_iter(settings.map(|setting| format!("listener.name.oauth.sasl.{setting}\n")))
            + &format!(
                "{prefix}.server.callback.handler.class=TokenValidator
                {prefix}.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;\n"
            )
    }

    /// An HTTPS server with the brokers' certificate. It gives the client `admin` tokens for the
    /// scope `kafka`, which the listener [`Oauth`](crate::Listener::Oauth) takes.
    pub fn token_server(&self, lifetime_s: u64) -> HttpServer {
        let read = |name| std::fs::read(self.directory().join(name)).unwrap();
        let store = Pkcs12::from_der(&read("broker.p12")).unwrap().parse2(PASSWORD).unwrap();
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        tls.set_private_key(&store.pkey.unwrap()).unwrap();
        tls.set_certificate(&store.cert.unwrap()).unwrap();
        store.ca.into_iter().flatten().for_each(|link| tls.add_extra_chain_cert(link).unwrap());
        let key = PKey::private_key_from_pem(&read("token.key")).unwrap();
        HttpServer::start_with(Some(tls.build()), move |request| respond(request, &key, lifetime_s))
    }
}

fn respond(request: &HttpRequest, key: &PKey<Private>, lifetime_s: u64) -> (u16, String) {
    let refusal = |error, why| json!({"error": error, "error_description": why}).to_string();
    let has = |field| request.body.split('&').any(|given| given == field);
    let login = format!("Basic {}", STANDARD.encode(format!("admin:{PASSWORD}")));
    if request.header("authorization") != login {
        return (401, refusal("invalid_client", "Invalid client credentials"));
    } else if !has("grant_type=client_credentials") || !has("scope=kafka") {
        return (400, refusal("invalid_scope", "Unknown grant or scope"));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": "lab"});
    let claims = json!({
        "iss": "lab", "aud": "kafka", "sub": "admin", "scope": "kafka",
        "iat": now, "exp": now + lifetime_s,
    });
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    let mut signer = Signer::new(MessageDigest::sha256(), key).unwrap();
    let signature = BASE64.encode(signer.sign_oneshot_to_vec(signed.as_bytes()).unwrap());
    let token = format!("{signed}.{signature}");
    (
        200,
        json!({"access_token": token, "token_type": "Bearer", "expires_in": lifetime_s})
            .to_string(),
    )
}
