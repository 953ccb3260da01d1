//! AWS's chain of credentials. `reqsign` speaks to each source; the order is decided here, since
//! its own chain goes on after a failure and never says why.

mod host;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider,
    ProcessCredentialProvider, Profile, RequestSigner, SSOCredentialProvider, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};

pub use host::hmac;

use crate::kafka::config::login_module::LoginModule;
use crate::kafka::config::{Secret, Variables, secrets};
use crate::model::error::{Error, Result, usage};
use crate::system::runtime::runtime;

const SESSION_NAME: &str = env!("CARGO_PKG_NAME");
/// The most profiles in a row of which each takes its credentials from the next.
const MAX_SOURCE_PROFILES: usize = 8;

#[derive(Debug)]
pub struct Credentials {
    /// The options of AWS's login module.
    options: BTreeMap<String, Secret>,
    variables: Variables,
}

/// One walk along the chain.
struct Chain<'a> {
    context: Context,
    variables: &'a Variables,
    sts_region: &'a str,
}

struct Role<'a> {
    arn: &'a str,
    session_name: Option<&'a str>,
    external_id: Option<&'a str>,
}

impl Credentials {
    pub fn new(login: &LoginModule, variables: &Variables) -> Self {
        let options = login.options.iter().filter(|(_, value)| !value.is_empty());
        let options = options.map(|(key, value)| (key.clone(), Secret(value.clone()))).collect();
        Self { options, variables: variables.clone() }
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(|value| value.0.as_str())
    }

    fn chain<'a>(&'a self, sts_region: &'a str) -> Chain<'a> {
        Chain { context: host::context(&self.variables), variables: &self.variables, sts_region }
    }

    /// The region in the environment or in the profile.
    pub fn configured_region(&self) -> Result<Option<String>> {
        let profile = self.chain("").profile(self.option("awsProfileName"))?;
        Ok(profile.region().map(String::from))
    }

    /// As in AWS's login module, a profile goes before a role, and both before the standard chain.
    pub fn obtain(&self, region: &str) -> Result<Credential> {
        let chain = self.chain(self.option("awsStsRegion").unwrap_or(region));
        let is = |name, word| self.option(name).is_some_and(|it| it.eq_ignore_ascii_case(word));
        if let Some(name) = self.option("awsProfileName") {
            match chain.of_profile(Some(name), 0)? {
                Some(credential) => return Ok(credential),
                None => tracing::warn!(
                    "the profile in awsProfileName has no credentials on this host, and is passed over"
                ),
            }
        }
        let Some(arn) = self.option("awsRoleArn") else {
            return match is("awsAddDefaultProviders", "false") {
                true => Err(usage!(
                    "awsAddDefaultProviders=false allows only awsProfileName and awsRoleArn, and \
                     neither gives credentials on this host"
                )),
                false => chain.standard(),
            };
        };
        if is("awsShouldUseFips", "true") {
            return Err(usage!(
                "awsShouldUseFips asks for STS's FIPS endpoint, which fetchscope does not use; give \
                 a token with --oauth-token-command"
            ));
        }
        let own_keys = keys(
            self.option("awsRoleAccessKeyId"),
            self.option("awsRoleSecretAccessKey"),
            self.option("awsRoleSessionToken"),
        );
        let role = Role {
            arn,
            session_name: self.option("awsRoleSessionName"),
            external_id: self.option("awsRoleExternalId"),
        };
        chain.assume(&role, own_keys.map_or_else(|| chain.standard(), Ok)?)
    }
}

impl Chain<'_> {
    fn standard(&self) -> Result<Credential> {
        if let Some(credential) = self.of_environment()? {
            return Ok(credential);
        }
        let web_identity = self
            .variables
            .get("AWS_ROLE_ARN")
            .zip(self.variables.get("AWS_WEB_IDENTITY_TOKEN_FILE"));
        if let Some((arn, file)) = web_identity {
            let session_name = self.variables.get("AWS_ROLE_SESSION_NAME");
            return self.of_web_identity(&Role { arn, session_name, external_id: None }, file);
        }
        if let Some(credential) = self.of_profile(None, 0)? {
            return Ok(credential);
        }
        if self.variables.get("AWS_PROFILE").is_some_and(|name| name != "default") {
            return Err(usage!(
                "the profile in AWS_PROFILE has no credentials in ~/.aws/config or ~/.aws/credentials"
            ));
        }
        if let Some(credential) = self.of_container()? {
            return Ok(credential);
        }
        let of_instance = self.of_instance();
        let why = of_instance.as_ref().err().map(|why| format!(" ({why})")).unwrap_or_default();
        of_instance.ok().flatten().ok_or_else(|| {
            usage!(
                "MSK's IAM login found no AWS credentials in the environment, a profile, a container \
                 or the instance's metadata{why}; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or use --oauth-token-command"
            )
        })
    }

    fn of_environment(&self) -> Result<Option<Credential>> {
        self.ask("the environment", EnvCredentialProvider::new())
    }

    fn of_container(&self) -> Result<Option<Credential>> {
        self.ask("the container's endpoint", ECSCredentialProvider::new())
    }

    fn of_instance(&self) -> Result<Option<Credential>> {
        self.ask("the instance's metadata", IMDSv2CredentialProvider::new())
    }

    /// Without a name, the one in `AWS_PROFILE` or the default one.
    fn profile(&self, name: Option<&str>) -> Result<Profile> {
        let config = name.into_iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        runtime()?.block_on(config.load(&self.context)).map_err(|_| {
            usage!(
                "AWS's config or credentials file is not valid INI; `aws configure list` says why"
            )
        })
    }

    fn of_profile(&self, name: Option<&str>, depth: usize) -> Result<Option<Credential>> {
        let profile = self.profile(name)?;
        let get = |key| profile.get(key).filter(|value| !value.is_empty());
        let described = format!("profile {}", profile.name());
        let own_keys =
            keys(get("aws_access_key_id"), get("aws_secret_access_key"), get("aws_session_token"));
        // A profile that is another's source stops at its own keys.
        let Some(arn) = get("role_arn").filter(|_| depth == 0 || own_keys.is_none()) else {
            if own_keys.is_some() {
                tracing::info!("AWS's credentials are from {described}");
                return Ok(own_keys);
            } else if let Some(command) = get("credential_process") {
                return self
                    .ask(&described, ProcessCredentialProvider::new().with_command(command));
            }
            let sso = SSOCredentialProvider::new().with_profile(profile.name());
            return self.ask(&format!("the SSO login of {described}"), sso);
        };
        if get("mfa_serial").is_some() {
            return Err(usage!(
                "AWS's {described} asks for an MFA code; first run \
                 `eval $(aws configure export-credentials --format env)` for it"
            ));
        }
        let role =
            Role { arn, session_name: get("role_session_name"), external_id: get("external_id") };
        if let Some(file) = get("web_identity_token_file") {
            return self.of_web_identity(&role, file).map(Some);
        }
        let source = match (get("source_profile"), get("credential_source")) {
            (Some(name), _) if depth < MAX_SOURCE_PROFILES => {
                self.of_profile(Some(name), depth + 1)?
            }
            (None, Some("Environment")) => self.of_environment()?,
            (None, Some("EcsContainer")) => self.of_container()?,
            (None, Some("Ec2InstanceMetadata")) => self.of_instance()?,
            _ => None,
        };
        let source = source.ok_or_else(|| {
            usage!(
                "AWS's {described} has a role_arn, but no source_profile or credential_source that \
                 leads to credentials"
            )
        })?;
        self.assume(&role, source).map(Some)
    }

    fn of_web_identity(&self, role: &Role, file: &str) -> Result<Credential> {
        let provider =
            AssumeRoleWithWebIdentityCredentialProvider::with_config(role.arn.into(), file.into())
                .with_role_session_name(role.session_name.unwrap_or(SESSION_NAME).into())
                .with_region(self.sts_region.into())
                .with_regional_sts_endpoint();
        self.ask_sts("STS, for the web identity's role", provider)
    }

    fn assume(&self, role: &Role, source: Credential) -> Result<Credential> {
        let keys = StaticCredentialProvider::new(&source.access_key_id, &source.secret_access_key);
        let keys =
            source.session_token.iter().fold(keys, |keys, token| keys.with_session_token(token));
        let signer =
            Signer::new(self.context.clone(), keys, RequestSigner::new("sts", self.sts_region));
        let mut provider = AssumeRoleCredentialProvider::new(role.arn.into(), signer)
            .with_role_session_name(role.session_name.unwrap_or(SESSION_NAME).into())
            .with_region(self.sts_region.into())
            .with_regional_sts_endpoint();
        if let Some(id) = role.external_id {
            secrets::remember_temporary(id);
            provider = provider.with_external_id(id.into());
        }
        self.ask_sts("STS, for the role to assume", provider)
    }

    fn ask_sts(
        &self,
        source: &str,
        provider: impl ProvideCredential<Credential = Credential>,
    ) -> Result<Credential> {
        self.ask(source, provider)?
            .ok_or_else(|| Error::Login(format!("{source} gave no credentials")))
    }

    fn ask(
        &self,
        source: &str,
        provider: impl ProvideCredential<Credential = Credential>,
    ) -> Result<Option<Credential>> {
        let found =
            runtime()?.block_on(provider.provide_credential(&self.context)).map_err(|error| {
                Error::Login(format!(
                    "cannot get AWS credentials from {source}: {}",
                    reason(&error)
                ))
            })?;
        Ok(found.inspect(|credential| {
            remember(credential);
            tracing::info!("AWS's credentials are from {source}");
        }))
    }
}

fn keys(id: Option<&str>, secret: Option<&str>, token: Option<&str>) -> Option<Credential> {
    let credential = Credential {
        access_key_id: id?.into(),
        secret_access_key: secret?.into(),
        session_token: token.map(String::from),
        expires_in: None,
    };
    remember(&credential);
    Some(credential)
}

fn remember(credential: &Credential) {
    secrets::remember_temporary(&credential.secret_access_key);
    credential.session_token.iter().for_each(|token| secrets::remember_temporary(token));
}

fn reason(error: &reqsign_core::Error) -> String {
    let message = error.to_string();
    // A parser's message may quote the credentials that it could not read.
    if message.starts_with("failed to parse") {
        return message.split(':').next().unwrap_or_default().into();
    }
    let cause = std::error::Error::source(error).map(|cause| format!(": {cause}"));
    secrets::quote(&(message + &cause.unwrap_or_default()))
}
