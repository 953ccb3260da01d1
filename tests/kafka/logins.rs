//! Logins with signed OAuth tokens, MSK's tokens, JAAS files and Spring's settings.

use std::process::Command;

use lab::PASSWORD;

use super::secure::{Secure, TRUST, scram, secure};
use super::*;

const OAUTH: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n";
const MODULE: &str = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.\
    OAuthBearerLoginModule required";
const LIFETIME_S: u64 = 4;

fn kip_768(url: &str) -> String {
    format!(
        "{OAUTH}sasl.oauthbearer.token.endpoint.url={url}\nsasl.login.callback.handler.class=\
         org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         {MODULE} extension_logicalCluster=\"c1\" \\\n ssl.truststore.location=\"DIR/trust.jks\" \
         clientId=\"admin\" clientSecret=\"SECRET\" scope=\"kafka\";\n"
    )
}

/// Has Kafka's own tool read the topic, with these options for its JVM.
fn java_reads(secure: &Secure, listener: Listener, properties: &str, option: &str) {
    let line = format!("{} --topic orders --num-records 6000", secure.flags(listener, properties));
    let mut tool = secure.lab.tool("ConsumerPerformance", &line);
    let printed = lab::run(tool.env("JDK_JAVA_OPTIONS", option));
    assert!(printed.contains(", 6000, "), "{properties}\n{printed}");
}

fn command(secure: &Secure, listener: Listener, properties: &str, line: &str) -> Command {
    fetchscope()
        .command(&format!("{line} -vv --format json {}", secure.flags(listener, properties)))
}

/// The result of a run that must succeed, and show neither the password nor a token.
fn result(running: Running) -> Value {
    let finished = running.wait();
    let warnings =
        Vec::from_iter(finished.stderr.lines().filter(|line| line.starts_with("warning")));
    assert_eq!(finished.code, Some(0), "{warnings:?} in {finished}");
    let all = format!("{}{}", finished.stdout, finished.stderr);
    // The beginnings of the lab's tokens and of MSK's.
    for secret in ["eyJhbGciOiJSUzI1", "aHR0cHM6Ly9rYWZr", PASSWORD] {
        assert_eq!(all.lines().find(|line| line.contains(secret)), None);
    }
    finished.json()
}

#[test]
fn signed_tokens_are_renewed_from_the_very_files_that_javas_handlers_accept() {
    let secure = secure();
    let later_keys = |url: &str| {
        kip_768(url).replace("clientId=\"admin\" clientSecret=\"SECRET\" scope=\"kafka\"", "")
            + "sasl.oauthbearer.client.credentials.client.id=admin\n\
               sasl.oauthbearer.client.credentials.client.secret=SECRET\nsasl.oauthbearer.scope=kafka"
    };
    let strimzi = |url: &str| {
        format!(
            "{OAUTH}sasl.login.callback.handler.class=\
             io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n\
             {MODULE} oauth.token.endpoint.uri=\"{url}\" oauth.client.id=\"admin\" \
             oauth.client.secret=\"SECRET\" oauth.scope=\"kafka\" oauth.sasl.extension.logicalCluster=\"c1\" \
             oauth.ssl.truststore.location=\"DIR/trust.p12\" oauth.ssl.truststore.password=\"SECRET\" \
             oauth.ssl.truststore.type=\"PKCS12\";"
        )
    };
    let files: [&dyn Fn(&str) -> String; 3] = [&kip_768, &later_keys, &strimzi];
    for (number, file) in files.into_iter().enumerate() {
        let server = secure.lab.token_server(LIFETIME_S);
        let url = format!("{}/token", server.url);
        let properties = file(&url);
        java_reads(
            &secure,
            Listener::Oauth,
            &properties,
            &format!("-D{}={url}", lab::ALLOWED_URLS),
        );
        let asked_by_java = server.requests().len();
        let read = |flags: &str| {
            let line = format!("perf --topic orders --duration {}s {flags}", 3 * LIFETIME_S);
            Running::start(&mut command(&secure, Listener::Oauth, &properties, &line))
        };
        let group = format!("--rate 200KiB --group tokens-{number} --commit");
        let runs = ["--engine client --loop", "--engine wire --loop", &group].map(read).map(result);
        for run in &runs {
            // From the first fetch to the last record.
            assert!(lab::number(&run["totals"]["elapsed_s"]) > 2.0 * LIFETIME_S as f64);
            assert_eq!(rows(&run["partitions"], "outcome"), ["complete", "complete"]);
        }
        assert!(server.requests().len() - asked_by_java >= 3 * runs.len());
    }
}

#[test]
fn every_command_logs_in_with_librdkafkas_oauth_keys_and_each_refusal_is_named() {
    let secure = secure();
    let server = secure.lab.token_server(60);
    let properties = format!(
        "{OAUTH}sasl.oauthbearer.method=oidc\nsasl.oauthbearer.token.endpoint.url={}\n\
         sasl.oauthbearer.client.id=admin\nsasl.oauthbearer.client.secret=SECRET\nhttps.ca.location=root.pem\n\
         sasl.oauthbearer.scope=kafka\nsasl.oauthbearer.extensions=logicalCluster=c1",
        server.url
    );
    secure.both_engines_read(Listener::Oauth, &properties, "");
    for line in ["lag", "seed --topic by-token --messages 10"] {
        result(Running::start(&mut command(&secure, Listener::Oauth, &properties, line)));
    }
    let line = "diagnose --topic orders --duration 2s --format json";
    let diagnosis = secure.run(Listener::Oauth, &properties, line).json();
    assert!(lab::number(&diagnosis["totals"]["records"]) > 0.0);
    secure.lab.delete_topic("by-token");
    for (from, to, why) in [
        ("=SECRET", "=SECRET!", "saying \"invalid_client: Invalid client credentials\""),
        ("scope=kafka", "scope=other", "invalid_scope"),
        ("https.ca.location=root.pem", "", "its root must be in ssl.truststore.location"),
        ("=c1", "=c2", "the broker refused"),
    ] {
        secure
            .run(Listener::Oauth, &properties.replace(from, to), "perf -t orders -vv")
            .exits(1)
            .says(why);
    }
    let unsigned =
        format!("{OAUTH}{MODULE} unsecuredLoginStringClaim_sub=admin extension_logicalCluster=c1;");
    secure
        .run(Listener::Oauth, &unsigned, "perf -t orders")
        .exits(1)
        .says("refused the OAuth token");
}

#[test]
fn both_of_awss_files_send_msks_token_on_both_engines() {
    let secure = secure();
    let package = "software.amazon.msk.auth.iam";
    for (id, login) in [
        (
            "OWN",
            format!(
                "sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config={package}.IAMLoginModule required;\n\
                 sasl.client.callback.handler.class={package}.IAMClientCallbackHandler"
            ),
        ),
        (
            "BEARER",
            format!(
                "sasl.mechanism=OAUTHBEARER\n{MODULE};\n\
                 sasl.login.callback.handler.class={package}.IAMOAuthBearerLoginCallbackHandler"
            ),
        ),
    ] {
        for engine in ENGINES {
            let properties = format!("security.protocol=SASL_PLAINTEXT\n{login}");
            let mut command =
                command(&secure, Listener::Oauth, &properties, &format!("perf -t orders {engine}"));
            command.envs([
                ("AWS_REGION", "eu-west-1"),
                ("AWS_ACCESS_KEY_ID", id),
                ("AWS_SECRET_ACCESS_KEY", PASSWORD),
            ]);
            assert_eq!(result(Running::start(&mut command))["totals"]["payload_bytes"], 6_000_000);
        }
        let url = format!(
            "msk https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect\
             &X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={id}%2F"
        );
        assert!(secure.lab.log(1).contains(&url));
    }
}

#[test]
fn a_jaas_file_works_as_it_does_for_java() {
    let secure = secure();
    let path = secure.lab.directory().join("jaas.conf");
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule required";
    let text = format!(
        "// As kept\nKafkaClient {{\n  {module}\n  username=\"admin\"\n  password=\"{PASSWORD}\";\n}};\n"
    );
    std::fs::write(&path, text).unwrap();
    let properties = format!("security.protocol=SASL_SSL\n{TRUST}sasl.mechanism=SCRAM-SHA-512");
    let option = format!("-Djava.security.auth.login.config={}", path.display());
    java_reads(&secure, Listener::SaslTls, &properties, &option);
    secure.both_engines_read(
        Listener::SaslTls,
        &properties,
        &format!("--jaas-config {}", path.display()),
    );
    let mut command = command(&secure, Listener::SaslTls, &properties, "perf -t orders");
    result(Running::start(command.env("KAFKA_OPTS", option)));
}

#[test]
fn a_spring_applications_file_logs_in_and_its_group_is_left_alone() {
    let secure = secure();
    secure.lab.commit("billing", ORDERS, &[5, 7]);
    let yaml = "spring:\n  kafka:\n    bootstrap-servers: ${KAFKA_ADDRESS:localhost:1}\n    \
        security.protocol: SASL_SSL\n    ssl:\n      trust-store-location: classpath:trust.p12\n      \
        trust-store-password: SECRET\n    properties:\n      sasl.mechanism: SCRAM-SHA-512\n      \
        \"[sasl.jaas.config]\": ${KAFKA_JAAS}\n    consumer:\n      group-id: billing\n      \
        enable-auto-commit: true\n      properties.group.id: billing\n";
    let jaas = format!("a.ScramLoginModule required username='admin' password='{PASSWORD}';");
    let variables =
        [("KAFKA_ADDRESS", secure.lab.address(Listener::SaslTls, 1)), ("KAFKA_JAAS", jaas)];
    let run = |line: &str| {
        let line =
            format!("{line} -vv --format json --command-config {}", secure.file(yaml).display());
        result(Running::start(fetchscope().command(&line).envs(variables.clone())))
    };
    for engine in ENGINES {
        assert_eq!(run(&format!("perf -t orders {engine}"))["totals"]["payload_bytes"], 6_000_000);
    }
    assert_eq!(rows(&run("lag --group billing")["partitions"], "backlog"), [2995, 2993]);
}

#[test]
fn the_log_has_each_step_of_a_secured_connection_and_each_key_that_is_tried() {
    let secure = secure();
    let finished = secure.run(Listener::SaslTls, &scram(512, "admin"), "perf -t orders -vv");
    for step in [
        "TCP connected in ",
        "TLS handshake done in ",
        "logged in with SCRAM-SHA-512 in ",
        "librdkafka SASL",
    ] {
        finished.exits(0).says(step);
    }
    for store in ["two.jks", "two.pkcs12"] {
        let properties = format!(
            "security.protocol=SSL\n{TRUST}ssl.keystore.location=DIR/{store}\nssl.keystore.password=SECRET"
        );
        secure
            .run(Listener::Mutual, &properties, "perf -t orders -vv")
            .exits(0)
            .says("trying key 2 of the 2");
    }
}
