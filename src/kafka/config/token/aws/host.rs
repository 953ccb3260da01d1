//! Gives `reqsign` this host's files, programs, environment, HTTP and cryptography.
//!
//! All of it blocks, which only the thread that renews tokens has to bear.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use bytes::Bytes;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv,
};
use ureq::http::{Request, Response};

use crate::kafka::config::token::command;
use crate::kafka::config::{Variables, certificates, secrets};
use crate::system::{files, http};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Off AWS, the address of the instance's metadata often drops packets.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_RESPONSE_BYTES: u64 = 1 << 20;

type Hmac = std::result::Result<Vec<u8>, ErrorStack>;

#[derive(Debug, Clone)]
struct Host(Variables);

pub fn context(variables: &Variables) -> Context {
    let host = Host(variables.clone());
    let environment = StaticEnv {
        home_dir: variables.get("HOME").map(Into::into),
        envs: variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
    };
    Context::new()
        .with_env(environment)
        .with_file_read(host.clone())
        .with_http_send(host.clone())
        .with_command_execute(host.clone())
        .with_crypto(host)
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        if !files::may_show(Path::new(path)) {
            // `reqsign` would quote it.
            secrets::remember_temporary(path);
        }
        let text = files::text(Path::new(path), files::MAX_SETTINGS_BYTES);
        text.map(String::into_bytes).map_err(|why| Error::config_invalid(why.to_string()))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let url = request.uri().clone();
        // Only the endpoints of the instance and of the container speak plain HTTP.
        let is_remote = url.scheme_str() == Some("https");
        let roots = if is_remote { certificates(self.0.get("AWS_CA_BUNDLE")) } else { Vec::new() };
        let variable = |name: &str| self.0.get(name).map(String::from);
        let agent = http::agent(http::Options {
            roots: &roots,
            identity: None,
            connect_timeout: (!is_remote).then_some(METADATA_CONNECT_TIMEOUT),
            timeout: Some(TIMEOUT),
            proxy: is_remote.then(|| http::proxy(&url, variable)).flatten(),
        });
        let failed = |error| {
            let why = http::transport_failure(error, "see AWS_CA_BUNDLE").why;
            let why = format!("{}: {why}", http::host_and_port(&url));
            tracing::info!("{why}");
            Error::unexpected(why)
        };
        let (head, body) = request.into_parts();
        let response = match head.method == "GET" {
            true => agent.run(Request::from_parts(head, ())),
            false => agent.run(Request::from_parts(head, &body[..])),
        };
        let (head, body) = response.map_err(failed)?.into_parts();
        let body =
            body.into_with_config().limit(MAX_RESPONSE_BYTES).read_to_vec().map_err(failed)?;
        Ok(Response::from_parts(head, body.into()))
    }
}

impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let stdout = command::output_of(Command::new(program).args(args))
            .map_err(|why| Error::unexpected(format!("its credential_process {why}")))?;
        Ok(CommandOutput { status: 0, stdout: stdout.into_bytes(), stderr: Vec::new() })
    }
}

pub fn hmac(digest: MessageDigest, key: &[u8], input: &[u8]) -> Hmac {
    openssl::sign::Signer::new(digest, &*PKey::hmac(key)?)?.sign_oneshot_to_vec(input)
}

fn sized<const N: usize>(code: Hmac) -> Result<[u8; N]> {
    let code = code.ok().and_then(|code| code.try_into().ok());
    code.ok_or_else(|| Error::unexpected("OpenSSL cannot compute an HMAC"))
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac(MessageDigest::sha1(), key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac(MessageDigest::sha256(), key, input))
    }
}
