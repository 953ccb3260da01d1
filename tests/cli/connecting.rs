//! Named clusters, the environment, vendors' token commands, and `-v`.

use std::os::unix::fs::PermissionsExt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use super::*;

const READ: &str = "perf --topic orders -n 1 --format json";

fn run_with(tool: &Tool, line: &str, variables: &[(&str, &str)]) -> Finished {
    Running::start(tool.command(line).envs(variables.iter().copied())).wait()
}

#[test]
fn flags_go_before_the_environment_and_that_before_its_named_cluster() {
    let clusters = [(); 4].map(|()| FakeCluster::start(1));
    let [named, variable, in_file, flag] = clusters.each_ref().map(FakeCluster::bootstrap);
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join("fetchscope");
    std::fs::create_dir(&directory).unwrap();
    let toml = format!("[prod]\nbootstrap_server = '{named}'\ncommand_config = 'prod.properties'");
    std::fs::write(directory.join("clusters.toml"), toml).unwrap();
    let file = directory.join("prod.properties").display().to_string();
    std::fs::write(&file, format!("client.id=own\nbootstrap.servers={in_file}")).unwrap();
    let config = ("XDG_CONFIG_HOME", home.path().to_str().unwrap());
    let by_name = ("FETCHSCOPE_CLUSTER", "prod");
    let by_address = ("FETCHSCOPE_BOOTSTRAP_SERVER", variable.as_str());
    let by_file = ("FETCHSCOPE_COMMAND_CONFIG", file.as_str());
    for (flags, variables, address, client_id, origin) in [
        ("--cluster prod", &[by_address][..], &named, "own", "cluster 'prod' (--cluster) of "),
        ("", &[by_name], &named, "own", "cluster 'prod' (FETCHSCOPE_CLUSTER) of "),
        ("", &[by_name, by_address], &variable, "own", "from FETCHSCOPE_BOOTSTRAP_SERVER"),
        ("", &[by_address], &variable, "fetchscope", "from FETCHSCOPE_BOOTSTRAP_SERVER"),
        ("", &[by_file], &in_file, "own", "from FETCHSCOPE_COMMAND_CONFIG"),
        ("", &[by_file, by_address], &variable, "own", "from FETCHSCOPE_COMMAND_CONFIG"),
        (&format!("--command-config {file}"), &[by_address], &in_file, "own", "properties line 2"),
        (
            &format!("--cluster prod -b {flag} --client-id x"),
            &[],
            &flag,
            "x",
            "from --bootstrap-server",
        ),
        (&format!("--cluster prod -X bootstrap.servers={flag}"), &[], &flag, "own", "from -X"),
    ] {
        let variables = [variables, &[config]].concat();
        let finished = run_with(&fetchscope(), &format!("{READ} {flags}"), &variables);
        let run = finished.exits(0).says(origin).says(address).json();
        assert_eq!(run["settings"]["bootstrap_server"], **address, "{finished}");
        assert_eq!(run["settings"]["client_id"], client_id, "{finished}");
    }
    run_with(&fetchscope(), "lag --cluster prd", &[config]).exits(2).says("did you mean prod?");

    let link = Tool(home.path().join("kafka-consumer-perf-test.sh"));
    std::os::unix::fs::symlink(fetchscope().0, &link.0).unwrap();
    let all = [config, by_name, by_address, by_file];
    run_with(&link, "--topic orders --messages 1", &all).exits(2).says("name a broker");
    let line = format!("--bootstrap-server {flag} --topic orders --messages 1 --format json");
    let finished = run_with(&link, &line, &all);
    assert_eq!(finished.exits(0).json()["settings"]["client_id"], "fetchscope");
    assert!(!finished.stderr.contains("Using"), "{finished}");
}

#[test]
fn the_command_that_stands_in_for_a_vendors_handler_gives_its_token() {
    let directory = tempfile::tempdir().unwrap();
    for (program, script) in [
        ("gcloud", r#"test "$1" = auth && echo ya29.access || echo me@example.com"#),
        ("curl", r#"grep -q 'apikey&apikey=key$' && echo '{"access_token": "of-ibm"}'"#),
        ("az", r#"test "$4" = https://own.servicebus.windows.net && echo of-azure"#),
    ] {
        let path = directory.path().join(program);
        std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", directory.path().display(), std::env::var("PATH").unwrap());
    let variables = [("PATH", path.as_str()), ("IBMCLOUD_API_KEY", "key")];
    let token = |address: &str, handler: &str| {
        let line = format!(
            "lag -X security.protocol=SASL_SSL -X sasl.mechanism=OAUTHBEARER \
             -X sasl.login.callback.handler.class={handler}"
        );
        // It is refused before any connection.
        let refused = fetchscope().run(&format!("{line} -b {address}"));
        let (_, flag) = refused.exits(2).stderr.trim().split_once("and add: ").unwrap();
        let again = format!("{line} -v -b {} {flag}", closed_port());
        run_with(&fetchscope(), &again, &variables).says("obtained a token from the token command");
        let command = flag.trim_start_matches("--oauth-token-command");
        run_with(&Tool("sh".into()), &format!("-c {command}"), &variables).exits(0).stdout.clone()
    };
    let local = closed_port();
    assert!(
        token(&local, "com.ibm.eventstreams.oauth.client.IAMOAuthBearerLoginCallbackHandler")
            .contains("of-ibm")
    );
    assert_eq!(token("own.servicebus.windows.net:9093", "my.Handler"), "of-azure\n");
    let google = token(&local, "com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler");
    let parts = Vec::from_iter(google.trim().split('.').map(|part| BASE64.decode(part).unwrap()));
    let [header, claims] = [0, 1].map(|at| serde_json::from_slice::<Value>(&parts[at]).unwrap());
    assert_eq!(
        (&header["alg"], &claims["sub"]),
        (&"GOOG_OAUTH2_TOKEN".into(), &"me@example.com".into())
    );
    assert_eq!(parts[2], b"ya29.access");
}

#[test]
fn verbose_shows_each_step_on_stderr_and_twice_also_librdkafkas_log() {
    let cluster = Embedded::start();
    let quiet = cluster.perf("-n 1 --format json");
    assert!(!quiet.exits(0).stderr.contains("TCP"), "{quiet}");
    let verbose = fetchscope().run(&cluster.line(&format!("-v {READ}"), ""));
    verbose.exits(0).says(": resolved to ").says(": TCP connected in ").says(" ms\n").json();
    assert!(!verbose.stderr.contains("librdkafka STATE"), "{verbose}");
    cluster.perf("-n 1 -vv").exits(0).says("librdkafka STATE");
    let refused = fetchscope().run(&format!("-v -t orders -b {}", closed_port()));
    let (log, _) = refused.exits(1).stderr.split_once("error: cannot reach").unwrap();
    assert!(log.contains("Connection refused"), "{refused}");
}

#[test]
fn ctrl_c_ends_the_wait_for_a_token() {
    let server = lab::HttpServer::start(|_| {
        std::thread::sleep(Duration::from_secs(600));
        (200, String::new())
    });
    let running = fetchscope().start(&format!(
        "diagnose -b {} -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=OAUTHBEARER \
         -X sasl.oauthbearer.token.endpoint.url={} -X sasl.oauthbearer.client.id=a \
         -X sasl.oauthbearer.client.secret=b",
        closed_port(),
        server.url
    ));
    lab::wait_until("it asks", || !server.requests().is_empty());
    running.interrupt().exits(130);
}

#[test]
fn a_clusters_login_gives_way_to_flags_and_goes_to_no_other_cluster() {
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join("fetchscope");
    std::fs::create_dir(&directory).unwrap();
    let login = "M required username=u password=p;";
    let sasl = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n",
        closed_port()
    );
    for (name, text) in [
        ("clusters.toml", "[prod]\ncommand_config = 'prod'\njaas_config = 'prod.jaas'".into()),
        ("prod.jaas", format!("KafkaClient {{ {login} }};")),
        ("prod", sasl.clone()),
        ("dev", format!("{sasl}sasl.jaas.config={login}")),
    ] {
        std::fs::write(directory.join(name), text).unwrap();
    }
    let variables =
        [("XDG_CONFIG_HOME", home.path().to_str().unwrap()), ("FETCHSCOPE_CLUSTER", "prod")];
    let directory = directory.display();
    for (flags, place) in [
        (String::new(), format!("{directory}/prod.jaas")),
        (format!("--command-config {directory}/dev"), format!("{directory}/dev")),
        (format!("-X 'sasl.jaas.config={login}'"), "-X".into()),
    ] {
        run_with(&fetchscope(), &format!("{READ} -v {flags}"), &variables)
            .says(&format!("the login module is from {place}"));
    }
}
