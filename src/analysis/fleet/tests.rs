use super::*;
use crate::model::{BrokerId, BrokerLatency, JAVA_CLIENT, Status, VersionStatus};

/// A Java producer with these steady averages to brokers 1, 2 and so on. 0 is no latency.
fn producer(id: &str, averages: &[f64]) -> FleetClient {
    let latency = |(&ms, id): (&f64, i32)| {
        let time = Millis(ms);
        (ms > 0.0).then_some(BrokerLatency {
            broker: BrokerId(id),
            avg_ms: time,
            low_ms: time,
            high_ms: time,
            recent_ms: time,
            max_ms: None,
            samples: 10,
            has_ended: false,
            is_stale: false,
        })
    };
    FleetClient {
        name: id.into(),
        client_id: id.into(),
        software: Some(JAVA_CLIENT.into()),
        role: ClientRole::Producer,
        brokers: averages.iter().zip(1..).filter_map(latency).collect(),
        ..FleetClient::default()
    }
}

/// Instances of one application.
fn instances(rows: &[&[f64]]) -> Vec<FleetClient> {
    rows.iter().zip(1..).map(|(row, n)| producer(&format!("shop-{n}"), row)).collect()
}

/// The status, and who is named: `2`, `shop-1` or `shop-1 to 2`.
fn judged(clients: Vec<FleetClient>) -> (Status, Vec<String>) {
    let assessment = assess(&Fleet { clients, ..Fleet::default() });
    let name = |result: &CheckResult| match &result.subject {
        Subject::Path(path) => match path.broker {
            Some(broker) => format!("{} to {broker}", path.client),
            None => path.client.clone(),
        },
        other => other.broker().unwrap().to_string(),
    };
    (assessment.status(), assessment.findings().into_iter().map(name).collect())
}

fn names(named: &[&str]) -> (Status, Vec<String>) {
    (Status::Suspect, named.iter().map(|name| name.to_string()).collect())
}

const HEALTHY: (Status, Vec<String>) = (Status::Healthy, Vec::new());
const INCONCLUSIVE: (Status, Vec<String>) = (Status::Inconclusive, Vec::new());
const FAST: &[f64] = &[3.0, 4.0, 3.5];

#[test]
fn a_column_is_a_broker_a_row_a_producer_and_a_cell_a_path() {
    let slow_to_2: &[f64] = &[3.0, 40.0, 3.0];
    assert_eq!(judged(instances(&[FAST; 4])), HEALTHY);
    assert_eq!(judged(instances(&[slow_to_2; 4])), names(&["2"]));
    assert_eq!(judged(instances(&[FAST, &[40.0; 3], FAST, FAST])), names(&["shop-2"]));
    assert_eq!(judged(instances(&[slow_to_2, FAST, FAST, FAST])), names(&["shop-1 to 2"]));
    let both = instances(&[slow_to_2, slow_to_2, slow_to_2, &[33.0, 70.0, 33.0]]);
    assert_eq!(judged(both), names(&["2", "shop-4"]));
}

#[test]
fn thin_or_split_evidence_names_nobody_and_is_not_healthy() {
    let slow_to_2: &[f64] = &[3.0, 40.0, 3.0];
    for rows in [
        &[slow_to_2][..],
        &[slow_to_2, FAST],
        &[slow_to_2, slow_to_2, FAST, FAST],
        &[FAST, &[90.0; 3]],
        &[&[3.0, 40.0, 40.0][..]; 4],
        &[&[3.0, 12.0, 3.0][..]; 4],
        &[&[300.0; 3][..]; 4],
        &[&[3.0][..]; 4],
        &[&[3.0, 400.0, 400.0], &[3.0, 400.0, 400.0], FAST],
        &[&[0.0, 40.0, 0.0], FAST, FAST, FAST],
        &[slow_to_2, slow_to_2, &[0.0, 3.0], &[0.0, 3.0], &[0.0, 3.0]],
        &[],
    ] {
        assert_eq!(judged(instances(rows)), INCONCLUSIVE, "{rows:?}");
    }
}

#[test]
fn an_acks_setting_accuses_nobody_and_hides_no_broker() {
    let with = |other: &[f64], rows: &[&[f64]]| {
        [instances(rows), vec![producer("ledger", other)]].concat()
    };
    assert_eq!(judged(with(&[25.0; 3], &[&[0.2; 3], &[0.3; 3], &[0.2; 3]])), HEALTHY);
    assert_eq!(judged(with(&[40.0; 3], &[FAST; 3])), INCONCLUSIVE);
    assert_eq!(judged(with(&[25.0, 65.0, 25.0], &[&[1.0, 41.0, 1.0][..]; 3])), names(&["2"]));
    // Two applications that wait for a distant replica shield each other.
    let mut far = with(&[80.0; 3], &[FAST; 3]);
    far.push(producer("billing", &[75.0; 3]));
    assert_eq!(judged(far), HEALTHY);
    assert_eq!(judged(with(&[80.0; 3], &[FAST; 3])), names(&["ledger"]));
    // It waits for broker 2 as a follower too.
    assert_eq!(judged(with(&[102.0, 202.0, 102.0], &[&[1.0, 101.0, 1.0][..]; 3])), names(&["2"]));
}

#[test]
fn several_slow_applications_are_neither_named_nor_healthy() {
    for (fast, slow_ms) in [(27, 80.0), (8, 2000.0)] {
        let mut clients = instances(&vec![FAST; fast]);
        clients.extend(["ledger", "billing", "audit"].map(|id| producer(id, &[slow_ms; 3])));
        assert_eq!(judged(clients), INCONCLUSIVE);
    }
}

#[test]
fn a_producer_that_ran_only_during_an_incident_is_not_named() {
    let mut clients = instances(&[FAST, FAST, FAST, &[80.0; 3]]);
    let mut brief = clients.clone();
    brief[3].brokers.iter_mut().for_each(|cell| cell.samples = 2);
    assert_eq!(judged(brief), INCONCLUSIVE);
    clients
        .iter_mut()
        .flat_map(|client| &mut client.brokers)
        .for_each(|cell| cell.recent_ms = Millis(80.0));
    assert_eq!(judged(clients), INCONCLUSIVE);
}

#[test]
fn a_broker_whose_figures_have_stopped_is_not_cleared() {
    let mut clients = instances(&[FAST; 4]);
    clients.iter_mut().for_each(|client| client.brokers[1].has_ended = true);
    assert_eq!(judged(clients), INCONCLUSIVE);
}

#[test]
fn stale_producers_accuse_no_broker() {
    let mut clients = instances(&[&[3.0, 90.0, 3.5][..]; 4]);
    assert_eq!(judged(clients.clone()), names(&["2"]));
    clients.iter_mut().flat_map(|client| &mut client.brokers).for_each(|to| to.is_stale = true);
    assert_eq!(judged(clients.clone()), INCONCLUSIVE);
    clients.push(producer("shop-9", FAST));
    assert_eq!(judged(clients), INCONCLUSIVE);
}

#[test]
fn a_broker_needs_a_current_latency_from_at_least_one_producer() {
    let mut clients = instances(&[FAST; 4]);
    clients[1..].iter_mut().for_each(|client| client.brokers[1].is_stale = true);
    assert_eq!(judged(clients.clone()), HEALTHY);
    clients[0].brokers[1].is_stale = true;
    assert_eq!(judged(clients), INCONCLUSIVE);

    let mut clients = instances(&[&[3.0, 4.0][..]; 3]);
    clients.push(FleetClient { is_throttled: true, ..producer("shop-9", FAST) });
    assert_eq!(judged(clients), INCONCLUSIVE);
}

#[test]
fn long_polls_and_quotas_accuse_nobody() {
    let mut clients = instances(&[FAST; 3]);
    let idle_on_2 =
        |id| FleetClient { role: ClientRole::Consumer, ..producer(id, &[5.0, 500.0, 5.0]) };
    clients.extend(["a", "b", "c", "d"].map(idle_on_2));
    clients.push(FleetClient { is_throttled: true, ..producer("shop-9", &[400.0; 3]) });
    assert_eq!(judged(clients), HEALTHY);
}

#[test]
fn librdkafka_does_not_accuse_the_only_broker_that_it_writes_to() {
    let with_produce_time = |ms, rows: &[&[f64]]| {
        let librdkafka = |client| FleetClient {
            software: Some("librdkafka".into()),
            latency_ms: Some(Millis(ms)),
            ..client
        };
        judged(instances(rows).into_iter().map(librdkafka).collect())
    };
    let slow_to_2: &[f64] = &[0.4, 30.0, 0.5];
    assert_eq!(with_produce_time(30.0, &[slow_to_2; 3]), INCONCLUSIVE);
    assert_eq!(
        with_produce_time(30.0, &[&[30.0, 0.4, 0.5], slow_to_2, &[0.4, 0.5, 30.0]]),
        INCONCLUSIVE
    );
    assert_eq!(with_produce_time(10.0, &[slow_to_2; 3]), names(&["2"]));
}

#[test]
fn a_fault_in_part_of_the_time_is_a_doubt() {
    for times in [[3.0, 3.0, 3.0, 50.0], [3.0, 50.0, 50.0, 3.0], [3.0, 3.0, 50.0, 3.0]] {
        let mut clients = instances(&[FAST; 4]);
        for cell in clients.iter_mut().map(|client| &mut client.brokers[1]) {
            [cell.low_ms, cell.avg_ms, cell.high_ms, cell.recent_ms] = times.map(Millis);
        }
        assert_eq!(judged(clients), INCONCLUSIVE);
    }
}

#[test]
fn the_gate_compares_numbers_within_one_software() {
    let status = |clients: &[(&str, &str)]| {
        let client = |&(software, version): &(&str, &str)| FleetClient {
            software: Some(software.into()),
            version: Some(version.into()),
            ..FleetClient::default()
        };
        let fleet = Fleet { clients: clients.iter().map(client).collect(), ..Fleet::default() };
        gate(&fleet, [(JAVA_CLIENT.into(), "3.9".into())].into()).status
    };
    let java = |version| (JAVA_CLIENT, version);
    let other = ("librdkafka", "2.6.0");
    assert_eq!(
        status(&[java("3.9.0"), java("3.10.1"), java("8.0.0-ce"), other]),
        VersionStatus::Passed
    );
    assert_eq!(status(&[java("4.0.0"), java("3.8.1")]), VersionStatus::Failed);
    assert_eq!(status(&[java("7.8.2-ccs")]), VersionStatus::Failed);
    assert_eq!(status(&[java("4.0.0"), java("unknown")]), VersionStatus::Unknown);
    assert_eq!(status(&[other]), VersionStatus::Unknown);
}

#[test]
fn a_share_group_is_held_against_the_writes_to_its_topics() {
    let member = |group: &str| FleetClient {
        role: ClientRole::ShareConsumer,
        groups: [group.into()].into(),
        records_per_s: Some(40.0),
        ..FleetClient::default()
    };
    let writer = FleetClient {
        records_per_s: Some(1100.0),
        topic_records_per_s: [("mail_out".into(), 100.0), ("clicks".into(), 1000.0)].into(),
        ..producer("shop", FAST)
    };
    let clients = vec![member("mail"), member("mail"), member("other"), writer];
    let topics = [("mail".into(), ["mail.out".into()].into())].into();
    let groups = share_groups(&Fleet { clients, ..Fleet::default() }, &topics);
    assert_eq!(
        Vec::from_iter(groups.iter().map(|group| (group.consumed_per_s, group.produced_per_s))),
        [(Some(80.0), Some(100.0)), (Some(40.0), Some(1100.0))]
    );
}
