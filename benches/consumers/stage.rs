//! Runs one trial: the writes, the application, fetchscope, and the application again with the advice.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lab::trial::{SlowGroup, Truth};
use lab::{
    Application, Effect, Fill, Impairment, Lab, Library, Tool, Workload, Writer, number, rows,
};
use serde_json::Value;

use crate::draw::{Plan, SINGLES, ms};

/// For the members to share the partitions, and to be as far behind as they will be.
const SETTLING: Duration = Duration::from_secs(3);
/// With the advised settings: the time to warm up, and to be timed.
const WARM_UP: Duration = Duration::from_millis(1500);
const TIMED: Duration = Duration::from_secs(5);

/// Makes the topic in which groups keep their offsets.
pub fn prepare(lab: Lab) -> Lab {
    lab.filled("first", 3, 3, 20_000, 1000);
    lab.commit("first", "first", &[0]);
    lab
}

fn create_topic(lab: &Lab, plan: &Plan) {
    let topic = &plan.workload.topic;
    if topic != SINGLES {
        lab.topic_on(topic, &plan.replicas, &[]);
    } else if lab.leaders(1, topic).is_empty() {
        lab.topic_on(topic, &[vec![1]], &[]);
        let single = [("batch.num.messages", "1"), ("max.in.flight", "1000"), ("acks", "1")];
        lab.writer(&single).fill(topic, Fill { partitions: 0..1, records: 1_800_000, bytes: 16 });
    }
}

/// Sends what is due until `seconds`. `sent` counts each partition's records.
fn write_until(writer: &Writer, plan: &Plan, seconds: f64, sent: &mut [u64]) {
    let value = vec![7; plan.record_bytes];
    for ((partition, rate), sent) in (0..).zip(&plan.writes).zip(sent) {
        let due = (rate * seconds) as u64;
        (*sent..due).for_each(|_| writer.send(&plan.workload.topic, partition, None, &value));
        *sent = due;
    }
    writer.poll();
}

pub fn run(lab: &Lab, tool: &Tool, plan: &Plan) -> (Truth, Value) {
    let Plan { workload, .. } = plan;
    create_topic(lab, plan);
    let batch = plan.batch_bytes.to_string();
    let writer = lab.writer(&[
        ("batch.size", &batch),
        ("linger.ms", "20"),
        ("max.in.flight", "5"),
        ("acks", "1"),
    ]);
    let mut sent = vec![0; plan.writes.len()];
    write_until(&writer, plan, plan.backlog_s, &mut sent);
    writer.flush();
    let group = &workload.settings["group.id"];
    lab.commit(group, &workload.topic, &vec![0; sent.len().max(1)]);

    lab.switch().configure(9000, plan.congestion_control);
    let _distance = lab.switch().impair(Effect::Delay(ms(plan.rtt_ms / 2.0)).everywhere());
    let _hidden = plan.hides_settings.then(|| lab.hide_settings_but_for_groups());
    plan.quota.into_iter().for_each(|quota| lab.quota(group, Some(quota)));
    let done = AtomicBool::new(false);
    let is_running = || !done.load(Ordering::Relaxed);
    let (result, is_untouched) = std::thread::scope(|scope| {
        let _ends = lab::Fault::until(|| done.store(true, Ordering::Relaxed));
        let application = lab.application(workload);
        let _fault = plan.fault.map(|it| {
            let on_clients = it.effect.on(it.broker, it.direction);
            lab.switch().impair(Impairment { replication: it.is_on_replication, ..on_clients })
        });
        scope.spawn(|| {
            let start = Instant::now();
            while is_running() {
                write_until(
                    &writer,
                    plan,
                    plan.backlog_s + start.elapsed().as_secs_f64(),
                    &mut sent,
                );
                std::thread::sleep(ms(plan.write_interval_ms));
            }
        });
        if let Some(interval) = plan.flapping_ms.map(ms) {
            let mut visitor =
                Workload::new(Library::Librdkafka, &workload.settings["bootstrap.servers"], group);
            (visitor.paces, visitor.revoking) = (workload.paces[..1].into(), Duration::ZERO);
            scope.spawn(move || {
                while is_running() {
                    drop(lab.application(&visitor));
                    std::thread::sleep(interval);
                }
            });
        }
        ask(lab, tool, plan, &application)
    });
    let advice = result["groups"][0]["why"][0]["advice"].as_array().and_then(|all| all.first());
    let truth = SlowGroup {
        first: plan.first.iter().map(|&it| it.into()).collect(),
        second: plan.second.map(Into::into),
        faulty_broker: plan.fault.map(|fault| fault.broker),
        is_untouched,
        advised: advice
            .filter(|_| plan.quota.is_none())
            .map(|advice| follow(lab, plan, &writer, &mut sent, advice)),
    };
    if workload.topic != SINGLES {
        writer.flush();
        lab.delete_topic(&workload.topic);
    }
    (Truth::SlowGroup(truth), result)
}

/// Also returns whether the group's members and commits were its application's alone.
fn ask(lab: &Lab, tool: &Tool, plan: &Plan, application: &Application) -> (Value, bool) {
    let group = &plan.workload.settings["group.id"];
    let line = format!(
        "lag --group {group} --command-config {} --format json",
        application.file.display()
    );
    let lag =
        |more: &str| lab.start_client(&mut tool.command(&format!("{line} {more}"))).wait().json();
    std::thread::sleep(SETTLING);
    let members = |result: &Value| {
        std::collections::BTreeSet::from_iter(
            rows(&result["partitions"], "member_id").iter().map(Value::to_string),
        )
    };
    let mut before = Value::Null;
    lab::wait_until("each consumer has partitions", || {
        before = lag("");
        let all = members(&before);
        plan.flapping_ms.is_some()
            || all.len() == plan.workload.paces.len() && !all.contains("null")
    });
    std::thread::sleep(ms(200.0));
    let assignments = application.assignments();
    let result = lag("--why");
    let commits = |result: &Value| {
        Vec::from_iter(rows(&result["partitions"], "committed").iter().map(Value::as_f64))
    };
    let has_gone_on =
        commits(&before).iter().zip(commits(&result)).all(|(before, after)| *before <= after);
    // A commit may come before its last records are counted.
    std::thread::sleep(ms(100.0));
    let is_own =
        commits(&result).iter().flatten().sum::<f64>() <= application.records() as f64 + 500.0;
    let is_untouched = match plan.flapping_ms {
        Some(_) => rows(&result["partitions"], "client_id").iter().all(|id| id != "fetchscope"),
        None => {
            has_gone_on
                && is_own
                && application.assignments() == assignments
                && members(&before) == members(&result)
        }
    };
    (result, is_untouched)
}

/// Returns the advised settings, and the rate of a consumer that has them.
fn follow(
    lab: &Lab,
    plan: &Plan,
    writer: &Writer,
    sent: &mut [u64],
    advice: &Value,
) -> (Vec<String>, f64) {
    let mut workload = plan.workload.clone();
    let settings = Vec::from_iter(
        advice["settings"].as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()),
    );
    settings
        .iter()
        .filter_map(|it| it.split_once('='))
        .for_each(|(key, value)| workload.set(key, value));
    workload.set("group.id", format!("{}-advised", workload.settings["group.id"]));
    if !plan.writes.is_empty() {
        let records =
            number(&advice["records_per_s"]) * 1.4 * (SETTLING + WARM_UP + TIMED).as_secs_f64();
        let seconds =
            records.max(sent.iter().sum::<u64>() as f64) / plan.writes.iter().sum::<f64>();
        write_until(writer, plan, seconds, sent);
        writer.flush();
    }
    // The members share the partitions at once only if they ask often.
    if workload.paces.len() > 1 {
        workload.settings.remove("group.protocol");
        workload.set("heartbeat.interval.ms", 200);
    }
    let application = lab.application(&workload);
    lab::wait_until("the consumers read", || {
        application.records() > 0 && application.assignments() >= workload.paces.len() as u64
    });
    std::thread::sleep(WARM_UP);
    (settings, application.rate(TIMED))
}
