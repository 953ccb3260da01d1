//! Amazon MSK's token: a URL that is signed with AWS Signature Version 4.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::{SignedDuration, Timestamp};
use openssl::error::ErrorStack;
use openssl::sha::sha256;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::Credential;

use super::Token;
use super::aws::{Credentials, hmac};
use crate::kafka::config::Variables;
use crate::kafka::config::login_module::LoginModule;
use crate::model::Address;
use crate::model::error::{Error, Result, failed, usage};
use crate::system::files;

const LIFETIME: SignedDuration = SignedDuration::from_secs(900);
const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug)]
pub struct MskSigner {
    pub region: String,
    credentials: Credentials,
}

impl MskSigner {
    pub fn new(login: &LoginModule, bootstrap: &[Address], variables: &Variables) -> Result<Self> {
        let credentials = Credentials::new(login, variables);
        let region = match bootstrap.iter().find_map(|address| region_in(&address.host)) {
            Some(region) => Some(region),
            // AWS_REGION is where this host runs, and such a cluster is often elsewhere.
            None if login.get("awsMskRegionProvider").is_some() => {
                return Err(usage!(
                    "{}: awsMskRegionProvider names a Java class, which fetchscope cannot run; use a \
                     broker's own name, which holds the region, or remove the option and set AWS_REGION",
                    login.place
                ));
            }
            None => credentials.configured_region()?,
        };
        let region = region.filter(|region| is_region(region)).ok_or_else(|| {
            usage!(
                "MSK's IAM login needs the cluster's region, and the broker's name does not hold \
                 it; set AWS_REGION to one such as us-east-1, or use --oauth-token-command"
            )
        })?;
        Ok(Self { region, credentials })
    }

    pub fn token(&self) -> Result<Token> {
        let credential = self.credentials.obtain(&self.region)?;
        let keys = [&credential.access_key_id, &credential.secret_access_key];
        let mut keys = keys.into_iter().chain(&credential.session_token);
        keys.try_for_each(|key| files::require_decoded(key))
            .map_err(|why| usage!("an AWS key {why}"))?;
        let now = Timestamp::now();
        let value = sign(&credential, &self.region, now, USER_AGENT)
            .map_err(|_| failed!("OpenSSL cannot compute AWS's signature"))?;
        let ends = credential.expires_in.and_then(|at| Timestamp::from_second(at.as_second()).ok());
        // The signature counts from a whole second.
        let expires =
            (now + LIFETIME - SignedDuration::from_secs(1)).min(ends.unwrap_or(Timestamp::MAX));
        Token::new(&value, expires)
            .map_err(|_| Error::Login("AWS's credentials have expired; renew them".into()))
    }
}

/// The region in a name such as `b-1.orders.a1b2c3.c2.kafka.us-east-1.amazonaws.com`.
fn region_in(host: &str) -> Option<String> {
    let host = host.to_lowercase();
    let labels = Vec::from_iter(host.split('.'));
    let mut pairs = labels.windows(2).rev();
    pairs.find(|pair| pair[0].starts_with("kafka") && is_region(pair[1])).map(|pair| pair[1].into())
}

fn is_region(text: &str) -> bool {
    let Some((words, number)) = text.rsplit_once('-') else { return false };
    number.parse::<u8>().is_ok()
        && words.contains('-')
        && words.chars().all(|c| c.is_ascii_lowercase() || c == '-')
}

/// `reqsign` presigns URLs only with an unsigned payload, and MSK wants the hash of an empty one.
fn sign(
    credential: &Credential,
    region: &str,
    now: Timestamp,
    user_agent: &str,
) -> Result<String, ErrorStack> {
    const ALGORITHM: &str = "AWS4-HMAC-SHA256";
    let host = format!("kafka.{region}.amazonaws.com");
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let scope_parts = [&time[..8], region, "kafka-cluster", "aws4_request"];
    let scope = scope_parts.join("/");
    let pair = |name: &str, value: &str| format!("{name}={}", utf8_percent_encode(value, ESCAPED));
    let mut query = vec![
        pair("Action", "kafka-cluster:Connect"),
        pair("X-Amz-Algorithm", ALGORITHM),
        pair("X-Amz-Credential", &format!("{}/{scope}", credential.access_key_id)),
        pair("X-Amz-Date", &time),
        pair("X-Amz-Expires", &LIFETIME.as_secs().to_string()),
        pair("X-Amz-SignedHeaders", "host"),
    ];
    query.extend(credential.session_token.iter().map(|token| pair("X-Amz-Security-Token", token)));
    let mut sorted = query.clone();
    sorted.sort();
    let request =
        format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", sorted.join("&"), hex(&sha256(b"")));
    let to_sign = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex(&sha256(request.as_bytes())));
    let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let digest = openssl::hash::MessageDigest::sha256();
    let mut steps = scope_parts.into_iter().chain([to_sign.as_str()]);
    let signature = steps.try_fold(secret, |key, text| hmac(digest, &key, text.as_bytes()))?;
    query.extend([pair("X-Amz-Signature", &hex(&signature)), pair("User-Agent", user_agent)]);
    Ok(BASE64.encode(format!("https://{host}/?{}", query.join("&"))))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tokens are those of `aws-msk-iam-sasl-signer-python` 1.0.2 with this clock and these keys.
    #[test]
    fn the_token_equals_that_of_awss_own_signer() {
        let expected = include_str!("aws_signer_tokens.txt").lines();
        let inputs = [
            ("us-east-1", "AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", None),
            ("cn-north-1", "ASIAEXAMPLE", "secret", Some("Fwo/G+ZX Iv==~_.-")),
        ];
        let ours = inputs.map(|(region, id, secret, session_token)| {
            let credential = Credential {
                access_key_id: id.into(),
                secret_access_key: secret.into(),
                session_token: session_token.map(String::from),
                expires_in: None,
            };
            let now = "2026-01-02T03:04:05Z".parse().unwrap();
            sign(&credential, region, now, "aws-msk-iam-sasl-signer-python/1.0.2").unwrap()
        });
        assert_eq!(Vec::from(ours), Vec::from_iter(expected));
    }

    #[test]
    fn the_region_is_read_from_a_brokers_name() {
        for (host, region) in [
            ("b-1.orders.a1b2c3.c2.kafka.us-east-1.amazonaws.com", Some("us-east-1")),
            ("boot-a1.c3.kafka-serverless.EU-central-1.amazonaws.com.", Some("eu-central-1")),
            ("b-2.kafka.my-own-1.c4.kafka.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("b-1.x.y.c1.kafka.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("kafka.prod-1.example.com", None),
            ("localhost", None),
        ] {
            assert_eq!(region_in(host).as_deref(), region, "{host}");
        }
    }
}
