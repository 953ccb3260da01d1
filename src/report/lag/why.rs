//! The summary and the page of `lag --why`.

use super::reasons::rate;
use crate::model::{
    GroupLag, GroupSamples, Level, MemberRates, OffsetsFrom, Rates, ReasonKind, name, text,
};
use crate::report::page::{Detail, Grid, Page, Shown, or_missing};

/// With the reasons, so many fill a screen.
const MEMBERS_ON_A_SCREEN: usize = 6;

/// The rates, and the weightiest reason.
pub fn summary(group: &GroupLag, rates: Rates) -> String {
    let is_group =
        group.samples.as_ref().is_none_or(|it| it.progress.offsets_from == OffsetsFrom::Group);
    let mut subject = if is_group { format!("Group '{}'", group.group) } else { "The job".into() };
    let mut progress = group.samples.iter().map(|samples| &samples.progress);
    if progress.any(|all| all.partitions.iter().any(|it| all.is_silent(it))) {
        subject += ", in the partitions whose leaders respond,";
    }
    let needs = rate(rates.needs_per_s);
    let backlog = group.total.backlog.map(text::count);
    let first = group.why.iter().flatten().next();
    let mut sentences = vec![match (rates.takes_per_s, rates.is_behind) {
        (Some(takes), true) => {
            let backlog = backlog.map_or(String::new(), |it| format!(", with a backlog of {it}"));
            format!("{subject} needs {needs} records/s and takes {}{backlog}.", rate(takes))
        }
        (Some(takes), false) => {
            format!("{subject} keeps up: it needs {needs} records/s and takes {}.", rate(takes))
        }
        (None, _) => format!("{subject} needs {needs} records/s."),
    }];
    sentences.extend(first.map(|reason| reason.detail.clone()));
    sentences.extend(headroom(rates).filter(|_| !rates.is_behind || rates.takes_per_s.is_none()));
    sentences.extend(
        (group.status != Level::Ok).then(|| format!("Its status is {}.", name(group.status))),
    );
    sentences
        .extend(group.next.as_ref().map(|command| format!("For the evidence, run `{command}`.")));
    sentences.join(" ")
}

fn headroom(rates: Rates) -> Option<String> {
    let allowed =
        rates.allowed_per_s.filter(|&allowed| allowed >= rates.takes_per_s.unwrap_or(0.0))?;
    let times = Some(allowed / rates.needs_per_s).filter(|times| times.is_finite());
    let times = times.map_or(String::new(), |times| format!(", {} times that", rate(times)));
    Some(format!("Its settings allow {}{times}, if its application keeps pace.", rate(allowed)))
}

/// What was taken for granted.
fn assumptions(samples: &GroupSamples) -> Vec<String> {
    let (consumer, members) = (&samples.consumer, &samples.progress.members);
    let mut sentences = Vec::new();
    if !consumer.assumed.is_empty() {
        sentences.push(format!(
            "It was read with the defaults of {} for {}; if the consumer has others, give them with \
             --command-config or -X.",
            consumer.library.name(),
            text::list(&consumer.assumed)
        ));
    }
    if members.iter().all(|member| !member.is_on_this_host) {
        let hosts =
            std::collections::BTreeSet::from_iter(members.iter().map(|member| &member.host));
        let whose = match hosts.is_empty() {
            true => "may not be the consumer's".into(),
            false => {
                format!("is not the consumer's, which the brokers see at {}", text::list(hosts))
            }
        };
        sentences.push(format!("This host {whose}, and the rates hold for this host's distance."));
    }
    if !samples.knows_quotas {
        sentences.push(
            "Its quotas are not known, which takes its own login and DescribeConfigs on the cluster.".into(),
        );
    }
    sentences
}

pub fn add_to_page(page: &mut Page, group: &GroupLag) {
    page.findings.extend(group.why.iter().flatten().skip(1).map(|reason| Detail {
        lead: format!("Also: {}", name(reason.reason)),
        message: reason.detail.clone(),
        evidence: Vec::new(),
    }));
    let names_broker = group.why.iter().flatten().any(|it| it.reason == ReasonKind::Broker);
    let findings = group.samples.iter().filter(|_| !names_broker).flat_map(|it| &it.findings);
    page.consequences.extend(
        findings.filter(|it| it.accused().is_some()).map(|it| {
            format!("It is no reason here, but {}; run `fetchscope diagnose`.", it.message)
        }),
    );
    page.certainty.extend(group.samples.iter().flat_map(|samples| assumptions(samples)));
    let shortfall = |member: &&MemberRates| {
        (member.rates.is_behind, member.rates.needs_per_s - member.rates.takes_per_s.unwrap_or(0.0))
    };
    let shown = Shown::few_worst(&group.member_rates, MEMBERS_ON_A_SCREEN, shortfall);
    let header = ["client id", "host", "partitions", "needs", "takes", "settings allow"];
    let mut grid = Grid::new(&header, 0..2).dropping(&["host", "partitions"]);
    for MemberRates { client_id, host, partitions, rates } in &shown.rows {
        let figures = [Some(rates.needs_per_s), rates.takes_per_s, rates.allowed_per_s];
        let names = [client_id.clone(), host.clone(), text::count(*partitions)];
        grid.row(
            rates.is_behind,
            names.into_iter().chain(figures.map(|it| or_missing(it.map(rate)))),
        );
    }
    page.table(shown.heading("members", "records/s", "json"), grid);
}
