use lab::{HttpRequest, HttpServer};

use super::*;

const CONFIG: &str = "\
[profile role]
role_arn = arn:aws:iam::123456789012:role/first
source_profile = keys
[profile second]
role_arn = arn:aws:iam::123456789012:role/second
source_profile = role
external_id = outside
[profile pod]
role_arn = arn:aws:iam::123456789012:role/web
web_identity_token_file = HOME/identity
[profile instance]
role_arn = arn:aws:iam::123456789012:role/first
credential_source = Ec2InstanceMetadata
[profile process]
credential_process = cat HOME/credentials.json
[profile garbled]
credential_process = echo \"{}Hunter2\"
[profile circle]
role_arn = arn:aws:iam::123456789012:role/first
source_profile = circle
[profile denied]
role_arn = arn:aws:iam::123456789012:role/denied
source_profile = keys
";

fn json(id: &str) -> String {
    format!(
        r#"{{"Version": 1, "Code": "Success", "AccessKeyId": "{id}", "SecretAccessKey": "key",
            "Token": "session", "Expiration": "2100-01-01T00:00:00Z"}}"#
    )
}

/// STS, the instance's metadata and a container's endpoint. The id of a role's key names the role,
/// and the key that asked for it.
fn respond(request: &HttpRequest) -> (u16, String) {
    let text = format!("{}&{}", request.target, request.body);
    let field = |name: &str| text.split(['?', '&']).find_map(|pair| pair.strip_prefix(name));
    let Some(action) = field("Action=") else {
        return match request.target.rsplit('/').next() {
            Some("token" | "") => (200, "name".into()),
            Some("name") => (200, json("instance")),
            _ => (200, json("container")),
        };
    };
    let role = field("RoleArn=").and_then(|arn| arn.rsplit("%2F").next()).unwrap();
    if role == "denied" {
        let error = "<Error><Code>AccessDenied</Code><Message>not for Hunter2</Message></Error>";
        return (403, format!("<ErrorResponse>{error}</ErrorResponse>"));
    }
    let signer = request.header("authorization").split(['=', '/']).nth(1);
    let by = signer.or(field("WebIdentityToken=")).unwrap().trim_end_matches('_');
    let id = format!("{role}{}_by_{by}", field("ExternalId=").unwrap_or(""));
    let credentials = format!(
        "<Credentials><AccessKeyId>{id:_<16}</AccessKeyId><SecretAccessKey>key</SecretAccessKey>\
         <SessionToken>session</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
    );
    (
        200,
        format!(
            "<{action}Response><{action}Result>{credentials}</{action}Result></{action}Response>"
        ),
    )
}

/// The id of the key that the chain ends at. Both lists are `name=value` with spaces between.
fn key_id(options: &str, variables: &str) -> Result<String, String> {
    let server = HttpServer::start(respond);
    let directory = tempfile::tempdir().unwrap();
    let home = directory.path().to_str().unwrap();
    std::fs::create_dir(directory.path().join(".aws")).unwrap();
    let keys = "\u{feff}[keys]\r\naws_access_key_id = keys\r\naws_secret_access_key = Hunter2\r\n";
    for (name, text) in [
        (".aws/config", CONFIG.replace("HOME", home)),
        (".aws/credentials", keys.into()),
        ("identity", "jwt".into()),
        ("credentials.json", json("process")),
    ] {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let pairs = |list: &str| -> Vec<(String, String)> {
        let pairs = list.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(k, v)| (k.into(), v.replace("DIR", home).replace("MOCK", &server.url)))
            .collect()
    };
    let mocks = "HOME=DIR AWS_ENDPOINT_URL=MOCK AWS_EC2_METADATA_SERVICE_ENDPOINT=MOCK";
    let variables = Variables::from_iter(pairs(&format!("{mocks} {variables}")));
    let login =
        LoginModule { options: pairs(options).into_iter().collect(), ..LoginModule::default() };
    let credential = Credentials::new(&login, &variables).obtain("eu-west-1");
    credential.map(|c| c.access_key_id.trim_end_matches('_').into()).map_err(|e| e.to_string())
}

#[test]
fn each_source_of_the_chain_is_used_in_its_order() {
    let keys = "AWS_ACCESS_KEY_ID=environment AWS_SECRET_ACCESS_KEY=key AWS_PROFILE=keys";
    let web =
        "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/web AWS_WEB_IDENTITY_TOKEN_FILE=DIR/identity";
    let role = "awsRoleArn=arn:aws:iam::123456789012:role/own";
    for (options, variables, id) in [
        ("", keys, "environment"),
        ("", web, "web_by_jwt"),
        ("", "AWS_PROFILE=keys", "keys"),
        ("", "AWS_CONTAINER_CREDENTIALS_FULL_URI=MOCK/task", "container"),
        ("", "", "instance"),
        ("awsProfileName=keys", keys, "keys"),
        ("awsProfileName=absent", keys, "environment"),
        ("awsProfileName=process", "", "process"),
        ("awsProfileName=second", "", "secondoutside_by_first_by_keys"),
        ("awsProfileName=pod", "", "web_by_jwt"),
        ("awsProfileName=instance", "", "first_by_instance"),
        (role, keys, "own_by_environment"),
        (
            &format!("{role} awsRoleAccessKeyId=given awsRoleSecretAccessKey=key"),
            keys,
            "own_by_given",
        ),
    ] {
        assert_eq!(key_id(options, variables).as_deref(), Ok(id), "{options} {variables}");
    }
}

#[test]
fn a_failure_ends_the_chain_with_its_reason() {
    for (variables, why) in [
        ("AWS_PROFILE=denied", "AccessDenied: not for [hidden]"),
        ("AWS_PROFILE=circle", "no source_profile or credential_source that leads to"),
        ("AWS_PROFILE=absent", "AWS_PROFILE has no credentials"),
        ("AWS_PROFILE=garbled", "from profile garbled: failed to parse"),
        ("AWS_EC2_METADATA_DISABLED=true", "found no AWS credentials"),
    ] {
        let error = key_id("", variables).unwrap_err();
        assert!(error.contains(why) && !error.contains("Hunter2"), "{error}");
    }
}

#[test]
fn an_option_that_limits_the_chain_is_not_passed_over() {
    let keys = "AWS_ACCESS_KEY_ID=other AWS_SECRET_ACCESS_KEY=key";
    for (options, why) in [
        ("awsProfileName=missing awsAddDefaultProviders=false", "allows only awsProfileName"),
        ("awsRoleArn=arn:aws:iam::123456789012:role/first awsShouldUseFips=true", "FIPS"),
    ] {
        let error = key_id(options, keys).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}
