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
    for (name, text) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let given = SettingsInput {
        variables: variables.iter().copied().collect(),
        overrides: overrides.iter().map(|&text| Secret(text.into())).collect(),
        ..SettingsInput::default()
    };
    let entries = read(&directory.path().join(files[0].0), files[0].1, &given);
    let entries = entries.map_err(|e| e.to_string())?.ok_or("not Spring's")?.entries;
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
fn durations_and_sizes_become_the_clients_numbers() {
    for (wait, size) in [("2s", "64KB"), ("PT2S", "65536B"), ("2000", "65536"), ("2000ms", "64kb")]
    {
        let text =
            format!("spring.kafka.consumer:\n  fetch-max-wait: {wait}\n  fetch-min-size: {size}");
        assert_eq!(of_yaml(&text).unwrap(), ["fetch.max.wait.ms=2000", "fetch.min.bytes=65536"]);
    }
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

const ADDRESS: &str = "spring.kafka.bootstrap-servers";

/// The address that the first file leads to. `@` stands for its key.
fn address(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<String, String> {
    let texts = Vec::from_iter(files.iter().map(|(_, text)| text.replace('@', ADDRESS)));
    let files =
        Vec::from_iter(files.iter().zip(&texts).map(|(file, text)| (file.0, text.as_str())));
    let entries = translate(&files, variables, &[])?;
    let last = entries.iter().rev().find_map(|entry| entry.strip_prefix("bootstrap.servers="));
    Ok(last.unwrap().into())
}

#[test]
fn files_of_both_syntaxes_count_in_springs_order() {
    let yaml = ("application.yml", "@: base\nspring.profiles.active: prod");
    let properties = ("application.properties", "@=properties");
    let prod = ("application-prod.properties", "@=prod");
    let in_config = ("config/application.yaml", "@: config");
    for (files, expected) in [
        (&[yaml, prod][..], "prod"),
        (&[yaml, properties], "properties"),
        (&[properties, yaml], "properties"),
        (&[properties, yaml, ("application-prod.yaml", "@: prod")], "prod"),
        (&[("application-prod.yml", "@: yaml"), prod], "prod"),
        (&[yaml, in_config], "config"),
        (&[yaml, ("config/mounted/application.yml", "@: mounted")], "mounted"),
        (
            &[
                ("resources/application.yml", "@: base"),
                ("resources/config/dev/application.yml", "@: dev"),
            ],
            "base",
        ),
        (&[in_config, yaml, prod], "prod"),
        (&[("orders.yml", "@: own"), ("orders.properties", "@=other"), properties], "own"),
    ] {
        assert_eq!(address(files, &[]).unwrap(), expected, "{files:?}");
    }
}

#[test]
fn an_import_overrides_the_document_that_has_it() {
    let others = [
        ("a.yml", "@: a\nspring.config.import: application.properties"),
        ("more/b.properties", "@=b\nspring.config.import=c.properties"),
        ("more/c.properties", "@=c"),
        ("d.yml", "@: d"),
        ("d-prod.yml", "@: d-prod"),
        ("bare", "@: bare"),
        ("folder/application.yml", "@: folder"),
        ("mounts/one/spring/kafka/bootstrap-servers", "tree\n"),
        ("mounts/one/store", "\0"),
    ];
    for (import, expected) in [
        ("classpath:/a.yml", "a"),
        ("a.yml,file:./more/b.properties", "c"),
        ("${UNSET:d}.yml", "d-prod"),
        ("bare[.yaml]", "bare"),
        ("folder/", "folder"),
        ("configtree:mounts/*/", "tree"),
        ("optional:file:missing.yml", "base"),
    ] {
        let base = format!("spring.config.import={import}\n@=base\nspring.profiles.active=prod");
        let files = [&[("application.properties", base.as_str())], &others[..]].concat();
        assert_eq!(address(&files, &[]).unwrap(), expected, "{import}");
    }
}

#[test]
fn settings_that_cannot_be_read_are_named_unless_the_address_is_given() {
    for (import, why) in [
        (
            "optional:configserver:http://me:Hunter2@127.0.0.1:1",
            "line 1: spring.config.import names 'configserver:'",
        ),
        ("missing.yml", "names missing.yml, which is not on this host"),
        ("${UNSET}", "needs the environment variable UNSET"),
    ] {
        let text = format!("spring.config.import={import}\n{ADDRESS}=base");
        let files = [("application.properties", text.as_str())];
        let error = translate(&files, &[], &[]).unwrap_err();
        assert!(error.contains(why) && !error.contains("Hunter2"), "{error}");
        translate(&files, &[], &["bootstrap.servers=given"]).unwrap();
    }
    let files = [("application.yml", "@: base"), ("bootstrap.yml", "spring.cloud.config.name: a")];
    assert!(address(&files, &[]).unwrap_err().contains("bootstrap.yml has more settings"));
}

#[test]
fn the_environment_overrides_every_file_in_each_of_its_forms() {
    let files = [("application.yml", "@: base"), ("application-prod.yml", "@: prod")];
    let item = |index| ("SPRING_KAFKA_BOOTSTRAPSERVERS_".to_owned() + index, index);
    let items = ["0", "10", "1_", "2"].map(item);
    let items = items.each_ref().map(|(name, value)| (name.as_str(), *value));
    let json = |text| ("SPRING_APPLICATION_JSON", text);
    let property = ("JAVA_TOOL_OPTIONS", "-Xmx1g -Dspring.kafka.bootstrap-servers=property");
    for (variables, expected) in [
        (&items[..], "0,1_,2,10"),
        (&[items[0], property], "property"),
        (&[property, json(r#"{"spring": {"kafka.bootstrapServers": ["a", "b"]}}"#)], "a,b"),
        (&[json(r#"{"spring.kafka.bootstrap-servers": null}"#)], "base"),
        (&[json(r#"{"spring.profiles.active": "prod"}"#)], "prod"),
        (&[("SPRING_PROFILES_INCLUDE", "prod")], "prod"),
        (&[("SPRING_PROFILES_DEFAULT", "prod")], "prod"),
    ] {
        assert_eq!(address(&files, variables).unwrap(), expected, "{variables:?}");
    }
    assert!(address(&files, &[json("{")]).unwrap_err().contains("is no JSON object"));
}

#[test]
fn a_group_of_profiles_may_hold_groups_and_itself() {
    let base =
        "@: base\nspring.profiles:\n  active: live\n  group: {live: [cloud, live], cloud: eu}";
    let files = [
        ("application.yml", base),
        ("application-cloud.yml", "@: cloud"),
        ("application-eu.yml", "@: eu"),
    ];
    assert_eq!(address(&files, &[]).unwrap(), "eu");
}

#[test]
fn a_binder_of_spring_cloud_stream_overrides_the_common_settings() {
    let yaml = "spring:\n  kafka.bootstrap-servers: common\n  cloud.stream.kafka.binder:\n    \
        brokers: a,b:1\n    defaultBrokerPort: 2\n    consumerProperties.isolation.level: read_committed";
    assert_eq!(
        of_yaml(yaml).unwrap(),
        ["bootstrap.servers=common", "isolation.level=read_committed", "bootstrap.servers=a:2,b:1"]
    );
}
