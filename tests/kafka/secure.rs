//! Secured listeners, with the very properties files that Kafka's own tool accepts.

use std::path::PathBuf;

use lab::PASSWORD;

use super::*;

static SECURE: LazyLock<Lab> = LazyLock::new(|| {
    let lab = Lab::start(Options { brokers: 2, secure: true, ..Options::default() });
    lab.filled(ORDERS, 2, 2, 3000, 1000);
    lab.acls("--add --allow-principal User:reader --operation Read --topic orders");
    lab.filled("hidden", 1, 1, 10, 10);
    lab.acls("--add --allow-principal User:reader --operation Describe --topic hidden");
    lab
});

pub struct Secure {
    pub lab: &'static Lab,
    _turn: MutexGuard<'static, ()>,
}

pub fn secure() -> Secure {
    let secure = Secure { _turn: turn(), lab: &SECURE };
    secure.lab.enter();
    secure
}

pub const TRUST: &str = "ssl.truststore.location=DIR/trust.jks\nssl.truststore.password=SECRET\n";

pub fn scram(bits: u32, user: &str) -> String {
    format!(
        "security.protocol=SASL_SSL\n{TRUST}sasl.mechanism=SCRAM-SHA-{bits}\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  \
         username=\"{user}\" \\\n  password=\"SECRET\";\n"
    )
}

impl Secure {
    pub fn file(&self, text: &str) -> PathBuf {
        let (directory, path) =
            (self.lab.directory(), self.lab.directory().join("client.properties"));
        let text = text.replace("DIR", &directory.to_string_lossy()).replace("SECRET", PASSWORD);
        std::fs::write(&path, text).unwrap();
        path
    }

    pub fn flags(&self, listener: Listener, properties: &str) -> String {
        let (servers, file) = (self.lab.address(listener, 1), self.file(properties));
        format!("--bootstrap-server {servers} --command-config {}", file.display())
    }

    /// No run here may show the password, however it ends.
    pub fn run(&self, listener: Listener, properties: &str, line: &str) -> Finished {
        let finished = fetchscope().run(&format!("{line} {}", self.flags(listener, properties)));
        assert!(
            !finished.stdout.contains(PASSWORD) && !finished.stderr.contains(PASSWORD),
            "{finished}"
        );
        finished
    }

    pub fn both_engines_read(&self, listener: Listener, properties: &str, more: &str) {
        for engine in ENGINES {
            let line = format!("perf --topic orders --format json {engine} {more}");
            let finished = self.run(listener, properties, &line);
            assert_eq!(
                finished.exits(0).json()["totals"]["payload_bytes"],
                6_000_000,
                "{properties}"
            );
            assert!(!finished.stderr.contains("passed over"), "{finished}");
        }
    }

    /// A PEM file as a properties file folds it.
    fn inline(&self, name: &str) -> String {
        let text = std::fs::read_to_string(self.lab.directory().join(name)).unwrap();
        // Java finds a second certificate only after a real line break.
        text.lines().collect::<Vec<_>>().join(" \\\n ").replace(" -----BEGIN", " \\n-----BEGIN")
    }
}

#[test]
fn every_file_that_javas_tool_accepts_works_on_both_engines() {
    let secure = secure();
    let (tls, modules) =
        ("security.protocol=SSL\n", "sasl.jaas.config=org.apache.kafka.common.security");
    let store = |name| {
        format!("{tls}{TRUST}ssl.keystore.location=DIR/{name}\nssl.keystore.password=SECRET\n")
    };
    let [ca, chain, key] = ["root.pem", "client.pem", "client.key"].map(|name| secure.inline(name));
    for (listener, properties) in [
        (
            Listener::Tls,
            format!("{tls}ssl.truststore.location=DIR/trust.p12\nssl.truststore.password=SECRET"),
        ),
        (
            Listener::Tls,
            format!(
                "{tls}ssl.truststore.type=PEM\nssl.truststore.location=DIR/middle.pem\nssl.protocol=TLSv1.2"
            ),
        ),
        (Listener::Mutual, store("client.jks") + "ssl.key.password=SECRET-key"),
        (Listener::Mutual, store("client.p12") + "ssl.keystore.type=PKCS12"),
        (Listener::Mutual, store("legacy.p12")),
        (Listener::Mutual, store("two.jks")),
        (Listener::Mutual, store("two.pkcs12")),
        (
            Listener::Mutual,
            format!(
                "{tls}ssl.truststore.type=PEM\nssl.keystore.type=PEM\nssl.truststore.certificates={ca}\n\
                 ssl.keystore.certificate.chain={chain}\nssl.keystore.key={key}\nssl.key.password=SECRET"
            ),
        ),
        (
            Listener::Sasl,
            format!(
                "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
                 {modules}.plain.PlainLoginModule required username='admin' password=SECRET;"
            ),
        ),
        (Listener::SaslTls, scram(256, "admin")),
        (Listener::SaslTls, scram(512, "admin")),
        (
            Listener::SaslTls,
            format!(
                "security.protocol=SASL_SSL\n{TRUST}sasl.mechanism=OAUTHBEARER\n{modules}.oauthbearer.\
                 OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"admin\";"
            ),
        ),
    ] {
        let line =
            format!("{} --topic orders --num-records 6000", secure.flags(listener, &properties));
        let javas = lab::run(&mut secure.lab.tool("ConsumerPerformance", &line));
        assert!(javas.contains(", 6000, "), "{properties}\n{javas}");
        secure.both_engines_read(listener, &properties, "");
    }
}

#[test]
fn an_applications_file_needs_only_read_for_perf_and_diagnose() {
    let secure = secure();
    let file = format!(
        "\u{feff}! as kept\r\n{}ssl.endpoint.identification.algorithm=\r\nmax.poll.records : 500 \r\n\
         receive.buffer.bytes=-1\r\ngroup.id=orders-service\r\nenable.auto.commit=true\r\n",
        scram(512, "reader")
            .replace("DIR/", "")
            .replace("SASL_SSL", "sasl_ssl")
            .replace('\n', "\r\n")
    );
    secure.both_engines_read(Listener::SaslTls, &file, "");
    let run = secure.run(Listener::SaslTls, &file, "diagnose --duration 3s --format json").json();
    let topics = rows(&run["ladder"]["rounds"], "topic");
    assert!(!topics.is_empty() && topics.iter().all(|topic| topic == ORDERS));
}

#[test]
fn librdkafkas_keys_tokens_and_the_systems_roots_work_too() {
    let secure = secure();
    let pem = "security.protocol=ssl\nssl.ca.location=DIR/root.pem\n";
    let own =
        format!("{pem}ssl.certificate.location=DIR/client.pem\nssl.key.location=DIR/plain.key");
    secure.both_engines_read(Listener::Mutual, &own, "");

    // Unsigned, for "admin", until the year 2100.
    let token = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhZG1pbiIsImV4cCI6NDEwMjQ0NDgwMH0.";
    let path = secure.lab.directory().join("token");
    std::fs::write(&path, token).unwrap();
    let oauth = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
    secure.both_engines_read(
        Listener::Sasl,
        oauth,
        &format!("--oauth-token-file {}", path.display()),
    );
    secure.both_engines_read(
        Listener::Sasl,
        oauth,
        &format!("--oauth-token-command 'echo {token} # {PASSWORD}'"),
    );

    for engine in ENGINES {
        let flags = secure.flags(Listener::Tls, "security.protocol=SSL");
        let mut command = fetchscope().command(&format!("{flags} --topic orders {engine}"));
        Running::start(command.env("SSL_CERT_FILE", secure.lab.directory().join("root.pem")))
            .wait()
            .exits(0);
    }
}

#[test]
fn a_long_run_logs_in_again_on_the_same_connection() {
    let secure = secure();
    for engine in ENGINES {
        let line = format!("perf --topic orders --duration 5s --loop --format json {engine}");
        let run = secure.run(Listener::SaslTls, &scram(256, "reader"), &line).exits(0).json();
        let waits = rows(&run["brokers"], "waits");
        assert!(waits.iter().all(|waits| waits["connections"] == 1), "{engine} {waits:?}");
    }
}

#[test]
fn a_load_logs_in_again_and_needs_only_the_documented_rights() {
    let secure = secure();
    let rights = "--operation Create --operation Write --operation Read --operation Delete";
    secure.lab.acls(&format!("--add --allow-principal User:stranger {rights} --topic scratch"));
    let file = secure.lab.directory().join("load.toml");
    let step =
        "kind = 'load'\nlatency_budget = '500ms'\nrate = '1MB/s'\nduration = '5s'\nwarmup = '0s'";
    std::fs::write(&file, format!("[[step]]\n{step}\nproducers = 2\nreaders = 1")).unwrap();
    let line = format!("run {} --brokers 1 --scratch-topic scratch", file.display());
    let run =
        |flags| secure.run(Listener::SaslTls, &scram(256, "stranger"), &format!("{line} {flags}"));
    run("").exits(2).says("--max-bytes");
    run("--max-bytes 20MB").exits(0).prints("0 lost and 0 repeated, of 5,000");
}

#[test]
fn each_mistake_is_named_with_its_setting() {
    let secure = secure();
    let tls = format!("security.protocol=SSL\n{TRUST}");
    let wrong = |from, to| scram(512, "reader").replace(from, to);
    for (listener, properties, why) in [
        (Listener::Tls, String::new(), "speaks TLS and we sent plaintext"),
        (Listener::Direct, tls.clone(), "set security.protocol to PLAINTEXT"),
        (Listener::Sasl, String::new(), "needs SASL"),
        (Listener::SaslTls, tls.clone(), "set security.protocol to SASL_SSL"),
        (Listener::Tls, scram(512, "reader"), "does not use SASL"),
        (Listener::Tls, "security.protocol=SSL".into(), "certificate is not trusted"),
        (Listener::Mutual, tls.clone(), "ssl.keystore.location"),
        (Listener::SaslTls, wrong("password=\"SECRET", "password=\"SECRET!"), "password"),
        (Listener::SaslTls, scram(512, "stranger"), "--operation Read --topic orders"),
    ] {
        secure.run(listener, &properties, "perf --topic orders").exits(1).says(why);
    }
    secure
        .run(Listener::Misadvertised, "", "perf --topic orders")
        .exits(1)
        .says("advertised.listeners");
    let by_name = secure.flags(Listener::Tls, &tls).replace("127.0.0.1", "localhost");
    fetchscope()
        .run(&format!("{by_name} --topic orders"))
        .exits(1)
        .says("not valid for the host name localhost");
    fetchscope()
        .run(&format!("{by_name} --topic orders -X ssl.endpoint.identification.algorithm="))
        .exits(0);
    secure
        .run(Listener::Tls, &tls.replace("SECRET", "SECRET!"), "perf --topic orders")
        .exits(2)
        .says("password is wrong");
    for line in
        ["perf --topic hidden", "perf --topic hidden --engine wire", "diagnose --topic hidden"]
    {
        secure
            .run(Listener::SaslTls, &scram(512, "reader"), line)
            .exits(1)
            .says("--operation Read --topic hidden");
    }
    let joins =
        secure.run(Listener::SaslTls, &scram(512, "reader"), "perf --topic orders --group g");
    joins.exits(1).says("--operation Read --group g");
}

#[cfg(feature = "kerberos")]
#[test]
fn kerberos_works_with_javas_keytab_settings() {
    let _turn = turn();
    let lab =
        Lab::start(Options { brokers: 1, secure: true, kerberos: true, ..Options::default() });
    lab.filled(ORDERS, 1, 1, 100, 10);
    let (directory, file) = (lab.directory().display(), lab.directory().join("client.properties"));
    let properties = format!(
        "security.protocol=SASL_PLAINTEXT\nsasl.kerberos.service.name=kafka\n\
         sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true \
         keyTab=\"{directory}/admin.keytab\" principal=\"admin@LAB\";"
    );
    std::fs::write(&file, properties).unwrap();
    for engine in ENGINES {
        let line = format!(
            "-b {} --command-config {} -t orders {engine}",
            lab.address(Listener::Sasl, 1),
            file.display()
        );
        let mut command = fetchscope().command(&line);
        Running::start(command.env("KRB5_CONFIG", lab.krb5_config()))
            .wait()
            .exits(0)
            .prints("Read 100 records");
    }
}

#[test]
fn a_cipher_suite_of_tls_1_2_alone_connects() {
    let secure = secure();
    let suite = "ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384";
    secure.both_engines_read(Listener::Tls, &format!("security.protocol=SSL\n{TRUST}{suite}"), "");
}

#[test]
fn a_listener_that_is_advertised_with_a_trailing_dot_connects() {
    let secure = secure();
    let hosts = secure.lab.directory().join("hosts");
    std::fs::write(&hosts, "127.0.0.1 broker.lab.\n").unwrap();
    let flags = secure.flags(Listener::Dotted, &format!("security.protocol=SSL\n{TRUST}"));
    for engine in ENGINES {
        // The name resolves only in this mount namespace.
        let script = format!(
            "mount --bind {} /etc/hosts && exec \"$0\" perf --topic orders {flags} {engine}",
            hosts.display()
        );
        let mut unshare = std::process::Command::new("unshare");
        let running =
            Running::start(unshare.args(["--mount", "sh", "-c", &script]).arg(fetchscope().0));
        running.wait().exits(0).prints("Read 6,000 records");
    }
}

#[test]
fn a_login_that_is_renewed_under_another_name_goes_on_on_a_new_connection() {
    let secure = secure();
    let script = secure.lab.directory().join("token.sh");
    // Each token is for the other of two users, and is replaced after two seconds.
    let text = r#"
        if rm "$0.turn" 2>/dev/null; then user=reader; else user=admin; touch "$0.turn"; fi
        part() { printf %s "$1" | base64 -w0 | tr '+/' '-_' | tr -d =; }
        now=$(date +%s)
        echo "$(part '{"alg":"none"}').$(part "{\"sub\":\"$user\",\"iat\":$now,\"exp\":$((now + 4))}")."
    "#;
    std::fs::write(&script, text).unwrap();
    let properties = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
    let token =
        format!("--topic orders --format json --oauth-token-command 'sh {}'", script.display());
    for engine in ENGINES {
        secure
            .run(Listener::Sasl, properties, &format!("perf --loop --duration 5s {engine} {token}"))
            .exits(0);
    }
    let run =
        secure.run(Listener::Sasl, properties, &format!("diagnose --duration 6s {token}")).json();
    assert_eq!(rows(&run["ladder"]["pulses"], "problem"), [Value::Null, Value::Null]);
}

#[test]
fn missing_rights_shorten_the_lag_of_all_groups() {
    let secure = secure();
    let (lab, reader) = (secure.lab, scram(512, "reader"));
    lab.filled("private", 1, 1, 10, 10);
    for group in ["visible", "invisible"] {
        lab.commit(group, "hidden", &[4]);
        lab.commit(group, "private", &[0]);
    }
    lab.acls("--add --allow-principal User:reader --operation Describe --group visible");
    // Another test may have left a group that is behind by all of the orders.
    let finished = secure.run(Listener::SaslTls, &reader, "lag --format json --page 10000");
    let lag = finished.exits(0).json();
    let groups = rows(&lag["groups"], "group");
    assert!(
        groups.contains(&"visible".into()) && !groups.contains(&"invisible".into()),
        "{finished}"
    );
    assert!(!rows(&lag["partitions"], "topic").contains(&"private".into()), "{finished}");
    lab.delete_topic("private");
}

#[test]
fn why_needs_only_the_rights_of_a_consumer() {
    let secure = secure();
    secure.lab.commit("modest", ORDERS, &[0, 0]);
    secure.lab.acls("--add --allow-principal User:reader --operation Read --group modest");
    let line = "lag --group modest --why --for 2s --format json";
    let finished = secure.run(Listener::SaslTls, &scram(512, "reader"), line);
    let group = &finished.exits(0).json()["groups"][0];
    let has_rate = group["rates"]["allowed_per_s"].as_f64() > Some(0.0);
    assert!(has_rate && group["samples"]["knows_quotas"] == false, "{finished}");
}

#[test]
fn an_expired_certificate_leads_the_headline_and_the_advice() {
    let (secure, tls) = (secure(), format!("security.protocol=SSL\n{TRUST}"));
    let perf = ENGINES.map(|engine| format!("perf --timeout 3s {engine}"));
    for command in perf.into_iter().chain(["diagnose --duration 3s".into()]) {
        let line = format!("{command} --topic orders --format json");
        let finished = secure.run(Listener::Expired, &tls, &line);
        let run = finished.json();
        let [summary, advice] =
            [&run["verdict"]["summary"], &run["verdict"]["findings"][0]["check"]]
                .map(|text| text.as_str().unwrap_or_default());
        assert!(accused(&run) == [2] && summary.contains("expired"), "{finished}");
        assert!(
            advice.starts_with("its certificate") && !summary.contains("not respond"),
            "{finished}"
        );
    }
}

#[test]
fn a_certificate_is_a_warning_until_its_date_and_then_a_finding_without_a_move_of_leaders() {
    let secure = secure();
    for (verifies, named, warned_of) in [(true, &[2][..], &[1][..]), (false, &[], &[1, 2])] {
        let tls = format!(
            "security.protocol=SSL\nenable.ssl.certificate.verification={verifies}\n{TRUST}"
        );
        let finished = secure.run(
            Listener::Expired,
            &tls,
            "diagnose --duration 3s --topic orders --format json",
        );
        let run = finished.json();
        let findings = run["verdict"]["findings"].as_array().unwrap().iter();
        let expired = findings.filter(|it| it["cause"] == "certificate").map(|it| &it["broker"]);
        assert!(expired.eq(named) && (!verifies || run["leader_move"].is_null()), "{finished}");
        let warnings = run["warnings"].as_array().unwrap().iter();
        let messages = warnings.filter(|it| it["code"] == "certificate").map(|it| &it["message"]);
        let brokers =
            messages.map(|it| it.as_str().unwrap().split(' ').nth(1).unwrap().parse::<i32>());
        assert_eq!(Vec::from_iter(brokers.flatten()), warned_of, "{}", run["warnings"]);
    }
}
