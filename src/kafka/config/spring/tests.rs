use proptest::prelude::*;

use super::*;
use crate::kafka::config::Secret;
use crate::model::testing::seeded;

/// Writes the files, reads the first, and gives each entry as `key=value`.
fn translate(
    files: &[(&str, &str)],
    variables: &[(&str, &str)],
    overrides: &[&str],
) -> Result<Vec<String>, String> {
    let directory = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
    let given = SettingsInput {
        variables: variables.iter().copied().collect(),
        overrides: overrides.iter().map(|&text| Secret(text.into())).collect(),
        ..SettingsInput::default()
    };
    let entries = read(&directory.path().join(files[0].0), files[0].1, &given);
    let entries = entries.map_err(|e| e.to_string())?.ok_or("not Spring's")?;
    let shown = |entry: Entry| {
        let value = entry.unresolved.unwrap_or(entry.value);
        format!("{}={}", entry.key, value.replace(directory.path().to_str().unwrap(), "DIR"))
    };
    Ok(entries.into_iter().map(shown).collect())
}

fn of_yaml(text: &str) -> Result<Vec<String>, String> {
    translate(&[("application.yml", text)], &[], &[])
}

#[test]
fn both_syntaxes_and_all_spellings_give_the_same_keys() {
    let properties = "spring.kafka.bootstrapServers[0]=a:1\nspring.kafka.bootstrapServers[1]=b:2\n\
        spring.kafka.security.protocol=SSL\nspring.kafka.ssl.trust_store_location=classpath:/t.jks\n\
        spring.kafka.ssl.trust-store-password=012345\nspring.kafka.properties[sasl.mechanism]=PLAIN\n\
        spring.kafka.consumer.group-id=billing\nspring.kafka.consumer.isolation-level=read-committed\n\
        spring.kafka.consumer.ssl.key-store-location=file:///k.p12\nspring.kafka.producer.client-id=p";
    let yaml = "version: @project.version@\nstore: &store\n  trust-store-password: 012345\n  \
        trust-store-location: old\nspring:\n  kafka:\n    bootstrap-servers:\n      - a:1\n      - b:2\n    \
        security.protocol: SSL # comment\n    ssl:\n      trust-store-location: classpath:t.jks\n      <<: *store\n    \
        properties:\n      \"[sasl.mechanism]\": PLAIN\n    consumer: {group-id: billing, \
        isolation-level: read_committed, ssl.key-store-location: 'file:/k.p12'}\n";
    let expected = [
        "bootstrap.servers=a:1,b:2",
        "security.protocol=SSL",
        "ssl.truststore.location=DIR/t.jks",
        "ssl.truststore.password=012345",
        "sasl.mechanism=PLAIN",
        "isolation.level=read_committed",
        "ssl.keystore.location=/k.p12",
    ];
    assert_eq!(translate(&[("application.properties", properties)], &[], &[]).unwrap(), expected);
    assert_eq!(of_yaml(yaml).unwrap(), expected);
    assert_eq!(translate(&[("pasted", &yaml.replace('\n', "\r\n"))], &[], &[]).unwrap(), expected);
}

#[test]
fn placeholders_come_from_the_environment_other_settings_or_their_defaults() {
    for (value, expected) in [
        ("${ADDRESS:localhost:9092}", "set:1"),
        ("${UNSET:localhost:9092}", "localhost:9092"),
        ("${UNSET:${app.kafka-host}}:1", "own:1"),
        ("${app.from-variable}${EMPTY:x}${UNSET:}", "variable"),
        ("${env:LATER} \\\\${kept} ${open", "${env:LATER} ${kept} ${open"),
        ("${UNSET}", "needs the environment variable UNSET, which is not set"),
        ("p${a!b}", "has a ${...} that no variable or setting fills"),
        ("${loop}", "has placeholders that lead back to themselves, or too many"),
    ] {
        let file = format!(
            "app.kafkaHost=${{APP_KAFKA_HOST_:own}}\nloop=${{loop}}${{loop}}\n\
             spring.kafka.client-id=${{random.uuid}}\nspring.kafka.bootstrap-servers={value}"
        );
        let variables = [("ADDRESS", "set:1"), ("APP_FROMVARIABLE", "variable"), ("EMPTY", "")];
        let entries = translate(&[("a.properties", &file)], &variables, &[]).unwrap();
        assert_eq!(entries, [format!("bootstrap.servers={expected}")]);
    }
}

#[test]
fn only_the_active_profiles_count() {
    let document = |profile: &str, host: &str| {
        format!(
            "---\nspring.config.activate.on-profile: {profile}\nspring.kafka.bootstrap-servers: {host}\n"
        )
    };
    let base = format!(
        "spring:\n  profiles.active: ${{STAGE:dev}}\n  profiles.group.live: prod\n  kafka.bootstrap-servers: base\n{}{}",
        document("dev", "dev"),
        document("test & !eu", "test"),
    );
    let mut files = [
        ("application.yaml", base.as_str()),
        ("application-prod.yml", "spring.kafka.bootstrap-servers: prod"),
    ];
    let address = |files: &[_], variables, overrides| {
        translate(files, variables, overrides).unwrap().join(" ")
    };
    assert_eq!(address(&files, &[], &[]), "bootstrap.servers=dev");
    assert_eq!(address(&files, &[("STAGE", "test")], &[]), "bootstrap.servers=test");
    assert_eq!(
        address(&files, &[("SPRING_PROFILES_ACTIVE", "test,eu")], &[]),
        "bootstrap.servers=base"
    );
    assert_eq!(address(&files, &[], &["spring.profiles.active=live"]), "bootstrap.servers=prod");
    assert_eq!(
        address(&files, &[("SPRING_KAFKA_BOOTSTRAP_SERVERS", "env")], &[]),
        "bootstrap.servers=env"
    );
    files.reverse();
    assert_eq!(address(&files, &[], &[]), "bootstrap.servers=prod");
    let properties = "spring.kafka.bootstrap-servers=base\n#---\nspring.config.activate.on-profile=prod\n\
        spring.kafka.bootstrap-servers=prod";
    assert_eq!(address(&[("a.properties", properties)], &[], &[]), "bootstrap.servers=base");
}

#[test]
fn bundles_and_jaas_options_are_translated() {
    let yaml = "spring:\n  ssl.bundle.pem.kafka:\n    truststore.certificate: '-----BEGIN x'\n    \
        keystore.private-key: file:k.pem\n  kafka:\n    ssl.bundle: kafka\n    jaas:\n      enabled: true\n      \
        login-module: a.Plain\n      options: {password: 'a\"b'}";
    assert_eq!(
        of_yaml(yaml).unwrap(),
        [
            r#"sasl.jaas.config="a.Plain" required "password"="a\"b";"#,
            "ssl.key.location=k.pem",
            "ssl.ca.pem=-----BEGIN x"
        ]
    );
}

#[test]
fn a_clients_own_file_is_not_taken_for_springs() {
    for file in [
        ("client.properties", "security.protocol=SSL\nspring.kafka.client-id=a"),
        ("client.properties", "bootstrap.servers=a:1\nspring.kafka.listener.type=batch"),
        ("client.yaml", "bootstrap.servers: a:1\nspring.json.trusted.packages: x"),
    ] {
        assert_eq!(translate(&[file], &[], &[]).unwrap_err(), "not Spring's", "{}", file.1);
    }
}

#[test]
fn bad_or_endless_yaml_is_refused_with_its_line() {
    let doubling = (1..60).map(|n| format!("a{n}: &a{n} [*a{}, *a{}]\n", n - 1, n - 1));
    for (text, why) in [
        ("spring:\n  kafka:\n    a: \"open\n".into(), "line 3 is not valid YAML"),
        ("spring:\n  kafka: a: b\n".into(), "line 2 is not valid YAML"),
        ("spring:\n  a: &a [*a]".into(), "holds itself"),
        ("spring:\n  application.name: a".into(), "no setting under spring.kafka"),
        (format!("spring:\n  a: {}{}", "[".repeat(200), "]".repeat(200)), "too deeply"),
        (format!("spring:\na0: &a0 x\n{}", String::from_iter(doubling)), "more than 16 MiB"),
    ] {
        let error = of_yaml(&text).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_quoted_value_reads_back_and_no_error_quotes_the_text(
        value in "[ -~]{1,20}",
        noise in "[Z:\\-\\[\\]{}&*!|>'\"%@`#, \n]{0,30}",
    ) {
        let pairs = yaml::parse(&format!("a:\n  b: {}", serde_json::json!(value))).unwrap();
        prop_assert_eq!(pairs, [[("a.b".to_owned(), value, 2)]]);
        prop_assert!(!yaml::parse(&noise).is_err_and(|(_, why)| why.contains('Z')));
    }
}

#[test]
fn a_profiles_file_overrides_the_included_ones_and_needs_no_kafka_key_of_its_own() {
    let base = "spring.profiles.include=common\nspring.profiles.active=${env:dev}\n\
        spring.kafka.bootstrap-servers=${kafka.host}\nclient.id=plain";
    let mut files = [
        ("application-prod.properties", "kafka.host=prod"),
        ("application-dev.properties", "kafka.host=dev"),
        ("application-common.properties", "kafka.host=common"),
        ("application.properties", base),
    ];
    assert_eq!(translate(&files, &[], &[]).unwrap(), ["bootstrap.servers=prod"]);
    files.reverse();
    assert_eq!(translate(&files, &[], &[]).unwrap(), ["client.id=plain", "bootstrap.servers=dev"]);
}
