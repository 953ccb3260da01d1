//! A secret is planted in every kind of setting, and must show in nothing that comes out.

use super::*;

const SECRET: &str = "Planted-9c1e";

#[track_caller]
fn assert_no_leak(finished: &Finished) {
    let all = format!("{}{}", finished.stdout, finished.stderr).to_lowercase();
    assert!(!all.contains(&SECRET.to_lowercase()) && !all.contains("panicked"), "{finished}");
}

#[test]
fn no_setting_leaks_into_any_output() {
    let (cluster, directory) = (Embedded::start(), tempfile::tempdir().unwrap());
    let file = directory.path().join("client.properties");
    let (tls, sasl) =
        ("security.protocol=SSL\n", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n");
    let check = |properties: &str, flags: &str| {
        std::fs::write(&file, properties.replace("SECRET", SECRET)).unwrap();
        let flags = format!(
            "--command-config {} --messages 3 -vv {}",
            file.display(),
            flags.replace("SECRET", SECRET)
        );
        let finished = cluster.perf(&flags);
        assert_no_leak(&finished);
        finished.code
    };
    let keys = "sasl.password sasl.username sasl.jaas.config ssl.key.password ssl.keystore.password \
        ssl.truststore.password ssl.keystore.key ssl.key.pem ssl.ca.pem ssl.keystore.certificate.chain \
        sasl.oauthbearer.client.secret sasl.oauthbearer.config sasl.oauthbearer.token.endpoint.url \
        basic.auth.user.info security.protocol sasl.mechanism isolation.level check.crcs \
        receive.buffer.bytes ssl.keystore.type some.unknown.key sasl.pasword \
        sasl.oauthbearer.client.id sasl.oauthbearer.client.credentials.client.id https.ca.pem \
        sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.extensions";
    let logs_in = format!("{sasl}sasl.username=u\nsasl.password=p\n");
    let mut measured = 0;
    for key in keys.split_whitespace() {
        for base in ["", tls, sasl, &logs_in] {
            check(&format!("{base}{key}=SECRET"), "--format json");
        }
        measured += u32::from(check("", &format!("-X {key}=SECRET --format json")) == Some(0));
    }
    assert!(measured > 10, "the saved results must be searched too");
    for properties in [
        "SECRET",
        "password=\"SECRET\";",
        "sasl.password=\\uSECRET",
        &format!("{sasl}sasl.jaas.config=M required password=\"SECRET"),
        &format!("{sasl}sasl.jaas.config=M SECRET password=SECRET!;"),
        &format!("{sasl}sasl.jaas.config=M required username=u password=\"SECRET\";"),
        &format!("{tls}ssl.keystore.location=-----BEGIN PRIVATE KEY----- SECRET"),
    ] {
        check(properties, "");
    }
    std::fs::write(&file, format!("bootstrap.servers=me:{SECRET}@127.0.0.1:1")).unwrap();
    assert_no_leak(
        fetchscope().run(&format!("lag -vv --command-config {}", file.display())).exits(2),
    );
    let oauth = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
    for flags in ["-X SECRET", "-X sasl.password=a SECRET", "-X sasl.password=SECRET --format csv"]
    {
        check("", flags);
    }
    for command in ["echo SECRET", "echo SECRET >&2; exit 1", "echo SECRET SECRET"] {
        check(oauth, &format!("--oauth-token-command '{command}'"));
    }
}

/// A server that repeats each request in its refusal, or hands out the secret as its token.
fn indiscreet_server() -> lab::HttpServer {
    lab::HttpServer::start(|request| {
        let login = request.header("authorization").trim_start_matches("Basic ");
        let login = base64::Engine::decode(&base64::engine::general_purpose::STANDARD, login);
        let login = String::from_utf8_lossy(&login.unwrap_or_default()).into_owned();
        let session = request.header("x-amz-security-token");
        match request.target.as_str() {
            "POST /token" => (200, format!(r#"{{"access_token": "{SECRET}"}}"#)),
            "POST /garbled" => (200, format!(r#"{{"token": "{SECRET}""#)),
            target => (401, format!("{target} {login} {session} {}", request.body)),
        }
    })
}

#[test]
fn no_login_or_its_files_leak_into_any_output() {
    let cluster = Embedded::start();
    let server = indiscreet_server();
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("fetchscope")).unwrap();
    // Each case plants the secret in one place, so that it is not hidden for another's sake.
    let check = |name: &str, text: &str, flags: &str, variables: &[(&str, &str)]| {
        let file = home.path().join(name);
        let fill = |text: &str| {
            text.replace("SECRET", SECRET)
                .replace("URL", &server.url)
                .replace("FILE", file.to_str().unwrap())
        };
        std::fs::write(&file, fill(text)).unwrap();
        let mut command = fetchscope()
            .command(&cluster.line("perf -t orders -n 1 -vv --format json", &fill(flags)));
        command.envs([("HOME", home.path()), ("XDG_CONFIG_HOME", home.path())]);
        let finished =
            Running::start(command.envs(variables.iter().map(|(k, v)| (k, fill(v))))).wait();
        assert_no_leak(&finished);
        assert!(!finished.stderr.contains("Usage:"), "{finished}");
        finished
    };
    let sasl = "-X security.protocol=SASL_PLAINTEXT -X sasl.login.retry.backoff.max.ms=0 -X sasl.mechanism";
    let oauth =
        |text: &str| check("a", text, &format!("--command-config FILE {sasl}=OAUTHBEARER"), &[]);
    let url = "sasl.oauthbearer.token.endpoint.url";
    let jaas = "sasl.jaas.config=M required";
    let strimzi = format!("{jaas} oauth.token.endpoint.uri=\"URL\" oauth.client.id=a");
    for text in [
        format!("{url}=URL\n{jaas} clientId=a clientSecret=SECRET;"),
        format!("{url}=URL/?key=SECRET\n{jaas} clientId=a clientSecret=b;"),
        format!("{url}=URL/?debug&key=SECRET\n{jaas} clientId=a clientSecret=b;"),
        format!("{url}=URL\n{jaas} clientId=a;\nsasl.oauthbearer.client.secret=SECRET"),
        format!(
            "{url}=URL\n{jaas} clientId=a;\nsasl.oauthbearer.client.credentials.client.secret=SECRET"
        ),
        format!("{strimzi} oauth.client.secret=SECRET;"),
        format!("{strimzi} oauth.refresh.token=SECRET;"),
        format!("{strimzi} oauth.client.assertion=SECRET;"),
        format!("{strimzi} oauth.password.grant.username=u oauth.password.grant.password=SECRET;"),
    ] {
        oauth(&text).exits(1).says("refused to give a token").says("[hidden]");
    }
    let client = format!("{jaas} clientId=a clientSecret=b");
    let tls = server.url.replace("http:", "https:");
    for text in [
        format!("{url}=URL/token\n{client};"),
        format!("{url}=URL/garbled\n{client};"),
        format!("{url}={}\n{client};", server.url.replace("//", "//me:SECRET@") + "/garbled"),
        format!("{url}=URL/token\n{client} extension_a=\"SECRET\u{e9}\";"),
        format!(
            "{url}={tls}\n{client} ssl.truststore.location=\"FILE\" ssl.truststore.password=SECRET;"
        ),
        format!("{url}={tls}\n{client};\nhttps.ca.pem=SECRET"),
        format!("{jaas} oauth.access.token=SECRET;"),
        format!("{jaas} oauth.access.token=\"SECRET SECRET\";"),
    ] {
        oauth(&text);
    }

    let msk = format!("--command-config FILE {sasl}=AWS_MSK_IAM");
    let aws =
        [("AWS_REGION", "us-east-1"), ("AWS_ENDPOINT_URL", "URL"), ("AWS_ACCESS_KEY_ID", "id")];
    let role = format!("{jaas} awsRoleArn=\"arn:aws:iam::123456789012:role/a\"");
    let own_keys = "awsRoleAccessKeyId=id awsRoleSecretAccessKey";
    for (options, key, session) in [
        ("", "SECRET", ""),
        ("", "key", "SECRET"),
        ("awsRoleExternalId=SECRET", "key", ""),
        (&format!("{own_keys}=SECRET"), "key", ""),
        (&format!("{own_keys}=key awsRoleSessionToken=SECRET"), "key", ""),
    ] {
        let variables =
            [&aws[..], &[("AWS_SECRET_ACCESS_KEY", key), ("AWS_SESSION_TOKEN", session)]].concat();
        check("a", &format!("{role} {options};"), &msk, &variables).exits(1).says("from STS");
        check("a", "", &msk, &variables).says("obtained a token");
    }
    for profile in [
        "aws_secret_access_key=SECRET\n[SECRET",
        "credential_process=echo SECRET",
        "credential_process=ls SECRET",
    ] {
        let variables = [aws[0], ("AWS_CONFIG_FILE", "FILE")];
        check("a", &format!("[default]\n{profile}"), &format!("{sasl}=AWS_MSK_IAM"), &variables);
    }

    let in_opts = [("KAFKA_OPTS", "-Dkey=SECRET -Djava.security.auth.login.config=FILE")];
    for text in [
        "KafkaClient { M required username=u password=SECRET; };",
        "KafkaClient { M required username=u password=\"${key}\" };",
        "KafkaClient { M required password=a!SECRET; };",
        "SECRET { };",
        "SECRET",
    ] {
        check("a", text, &format!("{sasl}=PLAIN --jaas-config FILE"), &[]);
        check("a", text, &format!("{sasl}=PLAIN"), &in_opts);
    }
    for setting in [
        "ssl.trust-store-password: SECRET",
        "properties.sasl.jaas.config: M required username=u password=\"SECRET\";",
        "properties.sasl.jaas.config: ${UNSET:SECRET}",
        "properties.sasl.jaas.config: ${a!SECRET}",
        "jaas: {enabled: true, options: {username: u, password: SECRET}}",
        "ssl.key-password: \"SECRET",
        "ssl.key-password: *SECRET",
        "ssl.key-password: @SECRET",
    ] {
        for login in ["", &format!("{sasl}=PLAIN")] {
            let text = format!("spring:\n  kafka:\n    {setting}");
            check("a.yml", &text, &format!("--command-config FILE {login}"), &[]);
        }
    }
    let command = "bootstrap_server = 'a:1'\noauth_token_command = 'echo SECRET'";
    for text in ["password = 'SECRET'", "client_id = SECRET", "client_id = \"SECRET", command] {
        let flags = format!("--cluster prod {sasl}=OAUTHBEARER");
        check("fetchscope/clusters.toml", &format!("[prod]\n{text}"), &flags, &[]);
    }
}

#[test]
fn a_secret_in_the_place_of_a_path_or_an_address_is_hidden() {
    let cluster = FakeCluster::start(1);
    let sasl = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=OAUTHBEARER";
    let tls = "-X security.protocol=SSL";
    let contents = [
        SECRET.to_owned(),
        format!("eyJhbGciOiJub25lIn0.{SECRET}.c2ln"),
        format!("/u3+7QAA/{SECRET}=="),
        format!("a.PlainLoginModule required username=\"u\" password=\"{SECRET}\";"),
        format!("-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----"),
        format!("https://me:{SECRET}@127.0.0.1:1/client.properties"),
    ];
    for content in &contents {
        let run = |line: &str, variables: &[&str]| {
            let line = line.replace("VALUE", &format!("'{content}'"));
            let mut command = fetchscope().command(&format!("{line} -vv"));
            command.env("FETCHSCOPE_BOOTSTRAP_SERVER", cluster.bootstrap());
            let finished =
                Running::start(command.envs(variables.iter().map(|name| (name, content)))).wait();
            assert_no_leak(&finished);
            finished
        };
        for line in [
            format!("lag {sasl} --jaas-config VALUE"),
            format!("lag {sasl} --oauth-token-file VALUE"),
            format!("lag {sasl} --oauth-token-file Bearer VALUE"),
            format!("lag {sasl} -X sasl.oauthbearer.token.endpoint.url=file:VALUE"),
            format!("lag {tls} -X ssl.truststore.location=VALUE"),
            format!("lag {tls} -X ssl.key.location=VALUE"),
            "lag --command-config VALUE".into(),
            "fleet --prometheus http://127.0.0.1:1 --prometheus-ca VALUE".into(),
            "report VALUE".into(),
        ] {
            run(&line, &[]).exits(2);
        }
        run("lag", &["FETCHSCOPE_COMMAND_CONFIG"]).exits(2);
        run("perf -t orders -n 1 --format json -X https.ca.location=VALUE", &[]).exits(0);
        let msk = "lag -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=AWS_MSK_IAM";
        let mut command = fetchscope().command(&format!("{msk} -vv -b {}", cluster.bootstrap()));
        command.envs([
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/a"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", content),
        ]);
        assert_no_leak(Running::start(&mut command).wait().says("web identity"));
    }
    for flag in ["--bootstrap-server", "--metrics-listen"] {
        for value in
            ["Endpoint=sb://127.0.0.1/;SharedAccessKey=SECRET", "http://me:SECRET@127.0.0.1:1"]
        {
            let line = format!("lag {flag} '{}'", value.replace("SECRET", SECRET));
            assert_no_leak(fetchscope().run(&line).exits(2).says(flag));
        }
    }
    fetchscope()
        .run("lag --command-config clinet.properties")
        .says("cannot read clinet.properties");
}
