//! SASL authentication: the handshake, PLAIN, SCRAM and OAUTHBEARER.

use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::{pkcs5::pbkdf2_hmac, pkey::PKey, sign::Signer};

use super::responses::{SaslAuthenticated, SaslMechanisms};
use super::{Connection, ProtocolError, error_name, string};
use crate::kafka::config::{Sasl, Scram, Token, TokenSource};
use crate::kafka::reader::Malformed;
use crate::model::text;

impl Connection {
    /// Proposes `mechanism`. Returns `None` if the listener accepts it, or else those that it
    /// offers.
    pub(super) async fn sasl_handshake(
        &mut self,
        mechanism: &str,
    ) -> Result<Option<String>, ProtocolError> {
        let (_, response) = self
            .call_without_reauth::<SaslMechanisms>(
                &SaslHandshakeRequest::default().with_mechanism(string(mechanism)),
            )
            .await?;
        match ResponseError::try_from_code(response.error) {
            None => Ok(None),
            Some(ResponseError::UnsupportedSaslMechanism) => Ok(Some(text::list(response.offered))),
            Some(_) => Err(ProtocolError::Refused(
                "this listener does not use SASL; set security.protocol to PLAINTEXT or SSL".into(),
            )),
        }
    }

    pub(super) async fn log_in(&mut self, sasl: &Sasl) -> Result<(), ProtocolError> {
        if let Some(offered) = self.sasl_handshake(sasl.mechanism()).await? {
            let ours = sasl.mechanism();
            return Err(ProtocolError::Login(format!(
                "this listener offers {offered}, not {ours}; set sasl.mechanism"
            )));
        }
        match sasl {
            Sasl::Password { scram: None, user, password } => {
                self.authenticate(format!("\0{}\0{}", user.0, password.0)).await?;
            }
            Sasl::Password { scram: Some(kind), user, password } => {
                let mut nonce = [0; 24];
                openssl::rand::rand_bytes(&mut nonce).map_err(openssl_error)?;
                let user = user.0.replace('=', "=3D").replace(',', "=2C");
                let nonce = BASE64.encode(nonce);
                let first = format!("n={user},r={nonce}");
                let challenge =
                    String::from_utf8_lossy(&self.authenticate(format!("n,,{first}")).await?)
                        .into_owned();
                let (proof, expected) = scram(*kind, &password.0, &nonce, &first, &challenge)?;
                if !self.authenticate(proof).await?.starts_with(expected.as_bytes()) {
                    return Err(ProtocolError::Login(
                        "the broker could not prove that it knows the password".into(),
                    ));
                }
            }
            Sasl::Bearer(source) => {
                let token = valid_token(source).await?;
                let more: String =
                    source.extensions.iter().map(|(k, v)| format!("{k}={}\x01", v.0)).collect();
                if !self
                    .authenticate(format!("n,,\x01auth=Bearer {}\x01{more}\x01", token.value.0))
                    .await?
                    .is_empty()
                {
                    return Err(ProtocolError::Login(
                        "the broker refused the OAuth token; check its issuer, audience and expiry"
                            .into(),
                    ));
                }
            }
            #[cfg(feature = "kerberos")]
            Sasl::Kerberos { service, principal } => {
                self.kerberos(service, principal.as_ref()).await?
            }
        }
        Ok(())
    }

    /// One SaslAuthenticate exchange. The broker's error message is dropped, since it may repeat a
    /// secret.
    pub(super) async fn authenticate(
        &mut self,
        bytes: impl Into<Vec<u8>>,
    ) -> Result<Vec<u8>, ProtocolError> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(bytes.into().into());
        let sent = Instant::now();
        let (_, response) = self.call_without_reauth::<SaslAuthenticated>(&request).await?;
        if response.is_rate_limited {
            return Err(ProtocolError::TooManyLogins);
        } else if response.error != 0 {
            let advice = match self.settings.sasl {
                _ if response.error != ResponseError::SaslAuthenticationFailed.code() => {
                    "the broker's log says why"
                }
                Some(Sasl::Password { .. }) => {
                    "the user name or the password in sasl.jaas.config, or in sasl.username and \
                     sasl.password, is wrong, or the credential is not one for this sasl.mechanism"
                }
                _ => "the broker refused the token or the ticket, and its log says why",
            };
            return Err(ProtocolError::Login(format!("{}; {advice}", error_name(response.error))));
        }
        // The first request after a session's end would close the connection.
        let lifetime_ms = u64::try_from(response.session_lifetime_ms).ok().filter(|&ms| ms > 0);
        self.reauthenticate_at =
            lifetime_ms.and_then(|ms| sent.checked_add(Duration::from_millis(ms).mul_f64(0.8)));
        Ok(response.challenge)
    }
}

/// After this host has slept, the next token may still be on its way.
async fn valid_token(source: &TokenSource) -> Result<Token, ProtocolError> {
    const MAX_WAIT: Duration = Duration::from_secs(1);
    let began = Instant::now();
    while began.elapsed() < MAX_WAIT {
        match source.current() {
            Some(outcome) => return outcome.map_err(|why| ProtocolError::Login(why.to_string())),
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
    Err(ProtocolError::Login("the token has expired, and its renewal has not ended yet".into()))
}

fn openssl_error(_: ErrorStack) -> ProtocolError {
    ProtocolError::Refused("OpenSSL cannot compute SCRAM's hashes".into())
}

/// The client's final message of RFC 5802, and the response that the server must give.
fn scram(
    kind: Scram,
    password: &str,
    nonce: &str,
    first: &str,
    challenge: &str,
) -> Result<(String, String), ProtocolError> {
    let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
    let nonce = field("r=").filter(|joint| joint.starts_with(nonce));
    let salt = field("s=").and_then(|salt| BASE64.decode(salt).ok());
    let rounds =
        field("i=").and_then(|n| n.parse().ok()).filter(|n| (4096..=1_000_000).contains(n));
    let ((nonce, salt), rounds) =
        nonce.zip(salt).zip(rounds).ok_or(Malformed::from("the SCRAM challenge is unsound"))?;
    let digest = match kind {
        Scram::Sha256 => MessageDigest::sha256(),
        Scram::Sha512 => MessageDigest::sha512(),
    };
    let hmac = |key: &[u8], text: &str| {
        Signer::new(digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(text.as_bytes())
    };
    let compute = || {
        let mut salted = vec![0; digest.size()];
        pbkdf2_hmac(password.as_bytes(), &salt, rounds, digest, &mut salted)?;
        let last = format!("c=biws,r={nonce}");
        let client_key = hmac(&salted, "Client Key")?;
        let exchange = format!("{first},{challenge},{last}");
        let signature = hmac(&hash(digest, &client_key)?, &exchange)?;
        let proof: Vec<u8> = client_key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
        let theirs = hmac(&hmac(&salted, "Server Key")?, &exchange)?;
        Ok((format!("{last},p={}", BASE64.encode(proof)), format!("v={}", BASE64.encode(theirs))))
    };
    compute().map_err(openssl_error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scram_gives_the_example_of_rfc_7677_and_refuses_a_foreign_nonce() {
        let nonce = "rOprNGfwEbeRWgbNEkqO";
        let first = "n=user,r=rOprNGfwEbeRWgbNEkqO";
        let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let (proof, expected) = scram(Scram::Sha256, "pencil", nonce, first, challenge).unwrap();
        assert!(proof.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(expected, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(scram(Scram::Sha256, "pencil", "another", first, challenge).is_err());
    }
}
