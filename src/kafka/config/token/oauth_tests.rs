use std::sync::atomic::{AtomicU32, Ordering};

use lab::HttpServer;

use super::*;
use crate::kafka::config::{Settings, SettingsInput};

const TOKEN: &str = r#"{"access_token": "abc"}"#;
const KAFKA: &str = "sasl.oauthbearer.token.endpoint.url=URL\nsasl.jaas.config=M required \
    clientId=id clientSecret=\"s cret\" scope=\"a b\" extension_pool=one;";

/// `settings` has `URL` for the server's.
fn start(
    server: &HttpServer,
    settings: &str,
    variables: &[(&str, &str)],
) -> Result<Arc<TokenSource>> {
    let all = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n{settings}");
    let given = SettingsInput {
        bootstrap: Some("127.0.0.1:1".into()),
        overrides: all
            .replace("URL", &server.url)
            .lines()
            .map(|line| Secret(line.into()))
            .collect(),
        variables: variables.iter().copied().collect(),
        ..SettingsInput::default()
    };
    let settings = Settings::load(&given)?;
    assert_eq!(settings.warnings, [""; 0]);
    let tokens = settings.tokens().unwrap();
    tokens.start(&Stop::default()).map(|()| tokens)
}

#[test]
fn each_clients_settings_make_the_request_that_it_would_send() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "signed\n").unwrap();
    let strimzi = |options: &str| {
        format!(
            "sasl.login.callback.handler.class=io.strimzi.Handler\nsasl.jaas.config=M required \
             oauth.token.endpoint.uri=\"URL\" oauth.sasl.extension.pool=one {options};"
        )
    };
    let keys = |prefix: &str| {
        format!(
            "sasl.oauthbearer.token.endpoint.url=URL\n{prefix}.id=id\n{prefix}.secret=s cret\n\
             sasl.oauthbearer.method=oidc\nsasl.oauthbearer.scope=a b\nsasl.oauthbearer.extensions=pool=one"
        )
    };
    let asserted = format!("{KAFKA}\nsasl.oauthbearer.assertion.file={}", file.path().display());
    let plain = "Basic aWQ6cyBjcmV0";
    let scoped = "grant_type=client_credentials&scope=a+b";
    for (settings, authorization, body) in [
        (KAFKA.into(), plain, scoped),
        (format!("{KAFKA}\nsasl.oauthbearer.header.urlencode=true"), "Basic aWQ6cytjcmV0", scoped),
        (keys("sasl.oauthbearer.client.credentials.client"), plain, scoped),
        (keys("sasl.oauthbearer.client"), plain, scoped),
        (
            asserted.clone(),
            "",
            "grant_type=client_credentials&client_assertion_type=urn%3Aietf%3Aparams%3Aoauth%3A\
             client-assertion-type%3Ajwt-bearer&client_assertion=signed&client_id=id&scope=a+b",
        ),
        (
            asserted
                + "\nsasl.oauthbearer.jwt.retriever.class=\
             org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever",
            "",
            "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion=signed&scope=a+b",
        ),
        (
            strimzi("oauth.client.secret=\"s cret\" oauth.audience=k"),
            "Basic aWQ6cytjcmV0",
            "grant_type=client_credentials&audience=k",
        ),
        (
            strimzi("oauth.refresh.token=r"),
            "",
            "grant_type=refresh_token&refresh_token=r&client_id=id",
        ),
        (
            strimzi("oauth.password.grant.username=u oauth.password.grant.password=p"),
            "",
            "grant_type=password&username=u&password=p&client_id=id",
        ),
        (
            strimzi(&format!(
                "oauth.client.assertion.location={:?} oauth.client.assertion.type=t",
                file.path()
            )),
            "",
            "grant_type=client_credentials&client_id=id&client_assertion=signed&client_assertion_type=t",
        ),
    ] {
        let server = HttpServer::start(|_| (200, TOKEN.into()));
        let tokens = start(&server, &settings, &[("OAUTH_CLIENT_ID", "id")]).unwrap();
        let [request] = &server.requests()[..] else { panic!("one request for {settings}") };
        assert_eq!((request.header("authorization"), &*request.body), (authorization, body));
        assert_eq!(tokens.current().unwrap().unwrap().value.0, "abc");
        assert_eq!(tokens.extensions, [("pool".into(), Secret("one".into()))]);
    }
}

#[test]
fn only_a_passing_failure_is_tried_again_and_a_refusal_shows_its_reason() {
    let description = r#"{"error": "invalid_client", "error_description": "s cret\nis wrong"}"#;
    for (status, body, outcome) in [
        (503, "", Ok(())),
        (429, "", Ok(())),
        (401, description, Err("(401 Unauthorized), saying \"invalid_client: [hidden] is wrong\"")),
        (403, "no entry", Err("saying \"no entry\"")),
        (404, "<html>", Err("404 Not Found and no access_token; check that the URL")),
        (200, r#"{"id_token": "x"}"#, Err("200 OK and no access_token; check")),
    ] {
        let count = AtomicU32::new(0);
        let server = HttpServer::start(move |_| match count.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => (status, body.into()),
            _ => (200, TOKEN.into()),
        });
        match (start(&server, KAFKA, &[]), outcome) {
            (Ok(_), Ok(())) => assert_eq!(server.requests().len(), 3),
            (Err(error), Err(why)) => assert!(error.to_string().contains(why), "{error}"),
            (other, _) => panic!("{status}: {other:?}"),
        }
    }
}

#[test]
fn a_token_is_at_hand_while_its_renewal_hangs() {
    let count = AtomicU32::new(0);
    let server = HttpServer::start(move |_| {
        if count.fetch_add(1, Ordering::Relaxed) > 0 {
            std::thread::sleep(Duration::from_secs(60));
        }
        (200, r#"{"access_token": "first", "expires_in": 4}"#.into())
    });
    let tokens = start(&server, KAFKA, &[]).unwrap();
    lab::wait_until("the renewal begins", || server.requests().len() == 2);
    let mut seen = 0;
    assert_eq!(tokens.newer_than(&mut seen).unwrap().value.0, "first");
    assert!(tokens.newer_than(&mut seen).is_none());
    assert_eq!(server.requests().len(), 2, "the renewal is still under way");
}

#[test]
fn after_an_outage_that_outlasts_the_token_renewal_goes_on() {
    let count = AtomicU32::new(0);
    let server = HttpServer::start(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        0 => (200, r#"{"access_token": "first", "expires_in": 1}"#.into()),
        1 | 2 => (400, "down".into()),
        _ => (200, TOKEN.into()),
    });
    let tokens = start(&server, KAFKA, &[]).unwrap();
    lab::wait_until("the failure shows", || matches!(tokens.current(), Some(Err(_))));
    lab::wait_until("it recovers", || matches!(tokens.current(), Some(Ok(_))));
    assert_eq!(tokens.current().unwrap().unwrap().value.0, "abc");
}
