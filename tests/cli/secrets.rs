//! A secret is planted in every kind of setting, and must show in nothing that comes out.

use super::*;

const SECRET: &str = "Planted-9c1e";

#[test]
fn no_setting_leaks_into_any_output() {
    let (cluster, directory) = (Embedded::start(), tempfile::tempdir().unwrap());
    let file = directory.path().join("client.properties");
    let (tls, sasl) =
        ("security.protocol=SSL\n", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n");
    let check = |properties: &str, flags: &str| {
        std::fs::write(&file, properties.replace("SECRET", SECRET)).unwrap();
        let flags = format!(
            "--command-config {} --messages 3 {}",
            file.display(),
            flags.replace("SECRET", SECRET)
        );
        let finished = cluster.perf(&flags);
        let all = format!("{}{}", finished.stdout, finished.stderr).to_lowercase();
        assert!(!all.contains(&SECRET.to_lowercase()) && !all.contains("panicked"), "{finished}");
        finished.code
    };
    let keys = "sasl.password sasl.username sasl.jaas.config ssl.key.password ssl.keystore.password \
        ssl.truststore.password ssl.keystore.key ssl.key.pem ssl.ca.pem ssl.keystore.certificate.chain \
        sasl.oauthbearer.client.secret sasl.oauthbearer.config sasl.oauthbearer.token.endpoint.url \
        basic.auth.user.info security.protocol sasl.mechanism isolation.level check.crcs \
        receive.buffer.bytes ssl.keystore.type some.unknown.key sasl.pasword";
    let mut measured = 0;
    for key in keys.split_whitespace() {
        for base in ["", tls, sasl] {
            check(&format!("{base}{key}=SECRET"), "--format json");
        }
        measured += u32::from(check("", &format!("-X {key}=SECRET --format json")) == Some(0));
    }
    assert!(measured > 10, "the saved results must be searched too");
    for properties in [
        "SECRET",
        "password=\"SECRET\";",
        "sasl.password=\\uSECRET",
        "bootstrap.servers=me:SECRET@host:1",
        &format!("{sasl}sasl.jaas.config=M required password=\"SECRET"),
        &format!("{sasl}sasl.jaas.config=M SECRET password=SECRET!;"),
        &format!("{sasl}sasl.jaas.config=M required username=u password=\"SECRET\";"),
        &format!("{tls}ssl.keystore.location=-----BEGIN PRIVATE KEY----- SECRET"),
    ] {
        check(properties, "");
    }
    let oauth = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
    for flags in ["-X SECRET", "-X sasl.password=a SECRET", "-X sasl.password=SECRET --format csv"]
    {
        check("", flags);
    }
    for command in ["echo SECRET", "echo SECRET >&2; exit 1", "echo SECRET SECRET"] {
        check(oauth, &format!("--oauth-token-command '{command}'"));
    }
}
