use super::*;

fn load(file: &str, overrides: &[&str], given: SettingsInput) -> Result<Settings, String> {
    let path = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&path, format!("bootstrap.servers=file:1\n{file}")).unwrap();
    let overrides = overrides.iter().map(|&text| Secret(text.into())).collect();
    Settings::load(&SettingsInput { file: Some(path.path().into()), overrides, ..given })
        .map_err(|e| e.to_string())
}

fn of(file: &str) -> Result<Settings, String> {
    load(file, &[], SettingsInput::default())
}

const SASL: &str = "security.protocol=sasl_plaintext\n";

#[test]
fn flags_beat_overrides_which_beat_the_file() {
    let flag = SettingsInput { client_id: Some("flag".into()), ..SettingsInput::default() };
    let id = |overrides, given| load("client.id=file", overrides, given).unwrap().client_id;
    assert_eq!(id(&[], SettingsInput::default()), "file");
    assert_eq!(id(&["client.id=x"], SettingsInput::default()), "x");
    assert_eq!(id(&["client.id=x"], flag), "flag");
    load("security.protocol=SSL\nssl.provider=FIPS", &["ssl.provider="], SettingsInput::default())
        .unwrap();
    let aliased = load("", &["metadata.broker.list=x:2"], SettingsInput::default()).unwrap();
    assert_eq!(aliased.bootstrap_list(), "x:2");
}

#[test]
fn an_applications_file_is_translated_and_its_group_left_alone() {
    let settings = of(&format!(
        "{SASL}sasl.mechanism: scram-sha-512 \nsasl.jaas.config=a.Scram required \\\n username=\"u\" password=\"p\";\n\
         group.id=app\ngroup.instance.id=app-1\nenable.auto.commit=true\nmax.poll.records=5\nmy.own.key=1\n\
         isolation.level=READ_COMMITTED\nmax.partition.fetch.bytes=4096\nreceive.buffer.bytes=-1\ncheck.crcs=true"
    ))
    .unwrap();
    let config = settings.librdkafka(&[]);
    let keys = [
        "sasl.mechanism",
        "sasl.password",
        "check.crcs",
        "group.id",
        "group.instance.id",
        "enable.auto.commit",
    ];
    assert_eq!(
        keys.map(|key| config.get(key)),
        [Some("SCRAM-SHA-512"), Some("p"), Some("true"), None, None, None]
    );
    assert_eq!(
        (settings.options.fetch_size, settings.options.isolation_level),
        (4096, Isolation::ReadCommitted)
    );
    assert_eq!((settings.socket_buffer, settings.warnings), (None, vec![]));
}

#[test]
fn a_reserved_key_is_passed_over_with_the_prefix_of_topics_too() {
    let config = of("topic.auto.offset.reset=earliest").unwrap().librdkafka(&[]);
    assert_eq!(config.get("topic.auto.offset.reset"), None);
}

#[test]
fn a_typo_gets_a_suggestion_and_in_a_security_key_it_is_an_error() {
    assert!(
        of("clientid=a").unwrap().warnings[0]
            .contains("line 2: clientid is unknown and passed over; did you mean client.id?")
    );
    assert!(of("securty.protocol=SSL").unwrap_err().contains("did you mean security.protocol?"));
    assert!(
        of("ssl.truststore.location=a").unwrap().warnings[0]
            .contains("unless security.protocol is SSL")
    );
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let plain = format!("{SASL}sasl.mechanism=PLAIN\nsasl.username=u\n");
    let oauth = |options: &str| {
        format!(
            "{SASL}sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=M required {options};\n\
             sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:1\n"
        )
    };
    for (file, why) in [
        ("security.protocol=TLS".into(), "must be one of PLAINTEXT, SSL"),
        ("security.protocol=SSL\nssl.engine.factory.class=a.B".into(), "cannot honour"),
        ("security.protocol=SSL\nssl.keystore.type=PKCS11".into(), "one of JKS"),
        ("security.protocol=SSL\nssl.enabled.protocols=TLSv1".into(), "must allow TLSv1.2"),
        ("security.protocol=SSL\nssl.ca.location=/nonexistent".into(), "cannot read /nonexistent"),
        ("producer.security.protocol=SSL".into(), "without their prefix"),
        ("security.protocol=\"SSL\"".into(), "SASL_SSL, without quotes"),
        (
            "security.protocol=SSL\nssl.ca.location=/nonexistent\nssl.truststore.location=".into(),
            "cannot read",
        ),
        ("config.providers.v.class=a.Vault\nclient.id=${v:a:b}".into(), "config provider"),
        ("config.providers.aB.class=a.Vault\nclient.id=${aB:a:b}".into(), "config provider"),
        ("client.id=a\\u0000".into(), "NUL"),
        (plain.clone(), "needs a user name and a password"),
        (format!("{plain}sasl.password=${{env:UNSET_IN_TESTS}}"), "variable UNSET_IN_TESTS"),
        (
            format!("{plain}sasl.password=p\nsasl.client.callback.handler.class=a.B"),
            "cannot honour",
        ),
        (format!("{SASL}sasl.mechanism=AWS_MSK_IAM"), "set AWS_REGION"),
        (oauth(""), "needs clientId and clientSecret"),
        (oauth("clientId=a"), "needs its secret"),
        (oauth("clientId=a clientSecret=b extension_a1=x"), "letters alone"),
        (
            oauth("clientId=a clientSecret=b") + "sasl.oauthbearer.assertion.claim.iss=a",
            "signed assertion",
        ),
        (
            oauth("clientId=a clientSecret=b") + "sasl.oauthbearer.jwt.retriever.class=a.B",
            "a class that",
        ),
        (
            format!(
                "{SASL}sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=M required awsMskRegionProvider=a.B;"
            ),
            "awsMskRegionProvider names a Java class",
        ),
        (oauth("oauth.token.endpoint.uri=\"http://a\" oauth.client.id=a"), "oauth.client.secret"),
        (oauth("clientId=a clientSecret=b").replace("http:", "ftp:"), "an http or https URL"),
        (format!("{SASL}sasl.kerberos.keytab=BQIAAABH"), "its path, and not its content"),
        #[cfg(not(feature = "kerberos"))]
        (SASL.into(), "--features kerberos"),
    ] {
        let error = of(&file).unwrap_err();
        assert!(error.contains(why), "{file}: {error}");
    }
}

#[test]
fn secrets_come_from_the_environment_and_stay_out_of_the_flags() {
    let jaas = "sasl.jaas.config=M required username=\"${env:CARGO_PKG_NAME}\" password=\"old\";";
    let settings = load(
        &format!("{SASL}{jaas}"),
        &["sasl.mechanism=PLAIN", "sasl.password=hunter2"],
        SettingsInput::default(),
    )
    .unwrap();
    let config = settings.librdkafka(&[]);
    assert_eq!(
        ["sasl.username", "sasl.password"].map(|key| config.get(key).unwrap()),
        ["fetchscope", "hunter2"]
    );
    assert_eq!(
        settings.flags[4..],
        ["-X", "sasl.mechanism=PLAIN", "-X", "sasl.password=${env:SASL_PASSWORD}"]
    );
    assert!(!format!("{settings:?}").contains("hunter2"));
}

#[test]
fn a_command_gives_the_token_or_its_exit_code() {
    let token = |command: &str| {
        let given = SettingsInput {
            token_command: Some(Secret(command.into())),
            ..SettingsInput::default()
        };
        let settings = load(&format!("{SASL}sasl.mechanism=AWS_MSK_IAM"), &[], given)?;
        Ok::<_, String>(settings.tokens().unwrap().current().unwrap().unwrap().value.0)
    };
    assert_eq!(token("echo abc").unwrap(), "abc");
    assert_eq!(token(r#"echo '{"access_token": "a.b.c"}'"#).unwrap(), "a.b.c");
    assert!(token("exit 7").unwrap_err().contains("exit status: 7"));
    assert!(token("echo a.eyJleHAiOjF9.c").unwrap_err().contains("has expired"));
}

#[test]
fn a_jaas_file_gives_the_module_of_the_mechanism_unless_the_settings_have_their_own() {
    let jaas = tempfile::NamedTempFile::new().unwrap();
    let text = "KafkaServer { a.ScramLoginModule required username=broker password=b; };\n\
        KafkaClient {\n a.PlainLoginModule required username=plain password=\"${pw}\";\n\
        a.ScramLoginModule required username=scram password=s;\n};";
    std::fs::write(&jaas, text).unwrap();
    let options = |path: &str| SettingsInput {
        variables: [(
            "KAFKA_OPTS",
            format!("-Xmx1g -Dpw=p -Djava.security.auth.login.config={path}"),
        )]
        .into_iter()
        .collect(),
        ..SettingsInput::default()
    };
    let login = |file: &str, given| {
        let config = load(&format!("{SASL}sasl.mechanism={file}"), &[], given)?.librdkafka(&[]);
        Ok::<_, String>(
            ["sasl.username", "sasl.password"].map(|key| config.get(key).unwrap()).join(":"),
        )
    };
    let path = jaas.path().to_str().unwrap();
    let own = "PLAIN\nsasl.jaas.config=M required username=own password=o;";
    assert_eq!(login("PLAIN", options(path)).unwrap(), "plain:p");
    assert_eq!(login("SCRAM-SHA-256", options(&format!("=file:{path}"))).unwrap(), "scram:s");
    assert_eq!(login(own, options("/nonexistent")).unwrap(), "own:o");
    let flag = SettingsInput { jaas_file: Some(path.into()), ..options("/nonexistent") };
    assert_eq!(login(own, flag).unwrap(), "plain:p");
    assert!(
        login("PLAIN", options("/nonexistent")).unwrap_err().contains("in KAFKA_OPTS: cannot read")
    );
}

fn of_named(
    name: &str,
    text: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
) -> Result<Settings, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    std::fs::write(&path, text).unwrap();
    let variables = variables.iter().copied().collect();
    Settings::load(&SettingsInput { file: Some(path), variables, ..SettingsInput::default() })
        .map_err(|e| e.to_string())
}

#[test]
fn what_a_frameworks_file_sets_or_implies_for_its_consumer_is_used() {
    for file in [
        "consumer.isolation.level=read_committed\nisolation.level=read_uncommitted",
        "consumer.override.isolation.level=read_committed\nconsumer.isolation.level=read_uncommitted",
        "main.consumer.isolation.level=read_committed",
        "processing.guarantee=exactly_once_v2\nisolation.level=read_uncommitted",
        "ksql.streams.processing.guarantee=exactly_once_v2",
        "kafka.isolation.level=read_committed",
        "properties.isolation.level=read_committed",
        "mp.messaging.incoming.orders.isolation.level=read_committed",
        "group.id=app\nenable.partition.eof=false",
    ] {
        let settings = of(file).unwrap();
        assert_eq!(settings.options.isolation_level, Isolation::ReadCommitted, "{file}");
        assert_eq!(settings.warnings, [""; 0], "{file}");
        let overridden =
            load(file, &["isolation.level=read_uncommitted"], SettingsInput::default());
        assert_eq!(overridden.unwrap().options.isolation_level, Isolation::ReadUncommitted);
    }
    let spring = "spring.kafka.bootstrap-servers=a:1\n\
        spring.kafka.streams.properties.processing.guarantee=exactly_once_v2";
    let settings = of_named("application.properties", spring, &[]).unwrap();
    assert_eq!(settings.options.isolation_level, Isolation::ReadCommitted);

    let worker =
        of("consumer.bootstrap.servers=own:2\nconsumer.max.partition.fetch.bytes=4096").unwrap();
    assert_eq!((&*worker.bootstrap_list(), worker.options.fetch_size), ("own:2", 4096));
}

#[test]
fn what_a_file_sets_and_we_do_not_use_is_named() {
    for (file, named) in [
        (
            "east.consumer.isolation.level=read_committed",
            "east.consumer.isolation.level is not used",
        ),
        ("kafka.bootstrap.servers=other:1", "kafka.bootstrap.servers is not used"),
        ("east.bootstrap.servers=east:1", "-X bootstrap.servers=VALUE"),
        (
            "kafka.consumers.a.isolation.level=read_committed\nkafka.consumers.b.group.id=b",
            "kafka.consumers.a.isolation.level is not used",
        ),
        ("consumer.fetch.min.bytes=9\nclient.rack=a", "the file's client.rack and fetch.min.bytes"),
    ] {
        let settings = of(file).unwrap();
        assert!(settings.warnings.concat().contains(named), "{:?}", settings.warnings);
        assert_eq!(settings.options.isolation_level, Isolation::ReadUncommitted);
    }
    let spring = "spring:\n  kafka.bootstrap-servers: ${app.bootstrap-servers}\n\
        app: {bootstrap-servers: 'a:1', reader.isolationLevel: READ_COMMITTED}";
    let warnings = of_named("application.yml", spring, &[]).unwrap().warnings;
    assert!(
        warnings.len() == 1 && warnings[0].contains("app.reader.isolationlevel"),
        "{warnings:?}"
    );
}

#[test]
fn an_applications_client_id_and_so_its_quota_are_left_to_it() {
    let file = "client.id=app\ngroup.id=app";
    let settings = of(file).unwrap();
    assert_eq!(settings.client_id, "fetchscope");
    assert!(settings.warnings[0].contains("line 2: client.id is not used"));
    let asked = load(file, &["client.id=app"], SettingsInput::default()).unwrap();
    assert_eq!((&*asked.client_id, asked.warnings), ("app", vec![]));
}

#[test]
fn the_files_of_micronaut_and_quarkus_log_in() {
    let micronaut = "micronaut:\n  application.name: shop\nkafka:\n  bootstrap:\n    \
        servers: ${ADDRESS:`base:1`}\n  security.protocol: \"SASL_PLAINTEXT\"\n  sasl:\n    mechanism: PLAIN\n    \
        jaas.config: 'M required username=\"u\" password=\"${PASSWORD}\";'\n";
    let quarkus = "%prod.kafka.bootstrap.servers=prod:1\n%dev.kafka.bootstrap.servers=dev:1\n\
        kafka.bootstrap.servers=base:1\nkafka.security.protocol=SASL_PLAINTEXT\nkafka.sasl.mechanism=PLAIN\n\
        kafka.sasl.jaas.config=M required username=u password=${PASSWORD};";
    let flat = "bootstrap.servers: 'base:1'\nsecurity.protocol: \"SASL_PLAINTEXT\" # comment\n\
        sasl: {mechanism: PLAIN, username: u, password: p}";
    let password = ("PASSWORD", "p");
    let other_files = ("QUARKUS_CONFIG_LOCATIONS", "/etc/app.properties");
    let error = of_named("application.properties", quarkus, &[password, other_files]).unwrap_err();
    assert!(error.to_string().contains("QUARKUS_CONFIG_LOCATIONS names other files"), "{error}");
    let in_dev = format!("quarkus.profile=dev\n{quarkus}");
    for (name, text, variable, address) in [
        ("application.properties", in_dev.as_str(), password, "dev:1"),
        ("application.yml", micronaut, password, "base:1"),
        ("pasted", micronaut, ("KAFKA_BOOTSTRAP_SERVERS", "variable:1"), "variable:1"),
        ("application.properties", quarkus, password, "prod:1"),
        ("application.properties", quarkus, ("QUARKUS_PROFILE", "test"), "base:1"),
        ("client.yaml", flat, password, "base:1"),
    ] {
        let settings = of_named(name, text, &[password, variable]).unwrap();
        let config = settings.librdkafka(&[]);
        assert_eq!(
            ["bootstrap.servers", "security.protocol", "sasl.password"].map(|key| config.get(key)),
            [address, "sasl_plaintext", "p"].map(Some),
            "{name}"
        );
        assert_eq!(settings.warnings, [""; 0]);
    }
    let other = of_named("pod.yaml", "spec:\n  security.protocol: \"SSL\"", &[]).unwrap_err();
    assert!(other.contains("is YAML without a Kafka client's settings"), "{other}");
}

#[test]
fn a_byte_that_is_not_utf_8_stops_a_run_only_in_a_value_that_is_used() {
    let latin_1 = |text: String| Vec::from_iter(text.chars().map(|c| c as u8));
    let base =
        format!("# café\nbootstrap.servers=a:1\nmy.title=café\n{SASL}sasl.mechanism=PLAIN\n");
    let load = |login: &str| of_named("client.properties", latin_1(format!("{base}{login}")), &[]);
    let settings = load("sasl.username=u\nsasl.password=caf\\u00e9").unwrap();
    assert_eq!(settings.librdkafka(&[]).get("sasl.password"), Some("café"));

    let other = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&other, latin_1("pw=café".into())).unwrap();
    for login in [
        "sasl.username=u\nsasl.password=café",
        "sasl.jaas.config=M required username=u password=\"café\";",
        &format!("sasl.username=u\nsasl.password=${{file:{}:pw}}", other.path().display()),
    ] {
        let error = load(login).unwrap_err();
        assert!(error.contains("not in UTF-8") && !error.contains("caf"), "{error}");
    }
    std::fs::write(
        &other,
        latin_1("KafkaClient { M required username=u password=\"café\"; };".into()),
    )
    .unwrap();
    let option = format!("-Djava.security.auth.login.config={}", other.path().display());
    let error = of_named("client.properties", &base, &[("KAFKA_OPTS", &option)]).unwrap_err();
    assert!(error.contains("not in UTF-8"), "{error}");
}

#[test]
fn a_consumers_fetch_settings_count_only_where_we_read_as_it_does() {
    let file =
        "group.id=app\nfetch.wait.max.ms=70\nclient.rack=a\nsocket.receive.buffer.bytes=8192";
    let plain = of(file).unwrap();
    assert!(plain.warnings[0].contains("lag --why") && plain.socket_buffer == Some(8192));
    let given = SettingsInput { reads_as_consumer: true, ..SettingsInput::default() };
    let settings = load(file, &["fetch.min.bytes=9"], given).unwrap();
    assert!(settings.warnings.is_empty() && settings.socket_buffer.is_none());
    let consumer = settings.consumer.with_defaults(None);
    let fetch = consumer.fetch;
    assert_eq!((fetch.max_wait_ms, fetch.min_bytes, fetch.receive_buffer), (70, 9, Some(8192)));
    assert_eq!(consumer.assumed, ["max.partition.fetch.bytes=1048576", "fetch.max.bytes=52428800"]);
    let tuned = consumer.properties_for(&[crate::model::Tuning::TunedBuffer]);
    assert_eq!(tuned, ["socket.receive.buffer.bytes=0"]);
}

#[test]
fn only_a_java_applications_silent_file_has_javas_buffer() {
    for (file, expected) in [
        ("group.id=app", true),
        ("group.id=app\nreceive.buffer.bytes=-1", false),
        ("group.id=app\nenable.partition.eof=true", false),
        ("client.id=tool", false),
    ] {
        assert_eq!(of(file).unwrap().consumer.has_javas_buffer(), expected, "{file}");
    }
}
