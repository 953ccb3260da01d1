//! Token commands that stand in for the login handlers of cloud vendors.

use crate::model::Address;
use crate::model::error::{Error, usage};

/// Google's brokers take the access token within an unsigned JWT that names the account.
const GOOGLE: &str = concat!(
    r#"b() { base64 | tr -d "\n=" | tr /+ _-; }; t=$(gcloud auth print-access-token) && "#,
    r#"a=$(gcloud config get-value account) && n=$(date +%s) && "#,
    r#"echo $(printf "{\"typ\":\"JWT\",\"alg\":\"GOOG_OAUTH2_TOKEN\"}" | b)."#,
    r#"$(printf "{\"exp\":%s,\"iss\":\"Google\",\"iat\":%s,\"scope\":\"kafka\",\"sub\":\"%s\"}" "#,
    r#"$((n + 300)) $n "$a" | b).$(printf %s "$t" | b)"#
);

/// The key goes through a pipe, which keeps it out of the list of processes.
const IBM: &str = concat!(
    r#"printf "grant_type=urn:ibm:params:oauth:grant-type:apikey&apikey=%s" "$IBMCLOUD_API_KEY" | "#,
    "curl -sf -d @- https://iam.cloud.ibm.com/identity/token"
);

const EVENT_HUBS: &str = ".servicebus.windows.net";

/// The error for a handler that only Java has. `classes` names the login module and its handlers.
pub fn advice(classes: &str, bootstrap: &[Address]) -> Option<Error> {
    let classes = classes.to_lowercase();
    let is_plain =
        |host: &&str| host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    let mut hosts = bootstrap.iter().map(|address| address.host.as_str());
    let namespace = hosts.find(|host| host.ends_with(EVENT_HUBS)).filter(is_plain);
    let (vendor, first, command) = if classes.contains("com.google.") {
        ("Google", "Log in with `gcloud auth login`", GOOGLE.to_owned())
    } else if classes.contains("com.ibm.") {
        ("IBM", "Put the API key into IBMCLOUD_API_KEY", IBM.to_owned())
    } else if classes.contains("azure") || namespace.is_some() {
        let host = namespace.map_or(format!("NAMESPACE{EVENT_HUBS}"), String::from);
        let command = format!(
            "az account get-access-token --resource https://{host} --query accessToken -o tsv"
        );
        ("Azure", "Log in with `az login`", command)
    } else {
        return None;
    };
    Some(usage!(
        "fetchscope lacks {vendor}'s login handler, but can take its token from a command. {first}, \
         and add: --oauth-token-command '{command}'"
    ))
}
