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
        ("consumer.security.protocol=SSL".into(), "without their prefix"),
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
        (oauth("") + "sasl.oauthbearer.assertion.file=a", "signed assertion"),
        (oauth("oauth.token.endpoint.uri=\"http://a\" oauth.client.id=a"), "oauth.client.secret"),
        (oauth("clientId=a clientSecret=b").replace("http:", "ftp:"), "an http or https URL"),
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
