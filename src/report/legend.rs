//! The terms that reports use. A report's legend explains those that it has.

use regex::RegexBuilder;

use super::page::{Block, Chart, MARK, Page};

/// Each term, the words that call for it as a regular expression, and its meaning.
/// `docs/glossary.md` has the same.
pub const TERMS: &[(&str, &str, &str)] = &[
    ("broker", "brokers?", "one Kafka server, which clients reach over TCP"),
    ("peers", "peers?", "the other brokers; for reads, their time for the same bytes"),
    ("topic, partition", "topics?|partitions?", "a named log of records, and one part of it"),
    ("record, offset", "records?|offsets?", "one message, and its number in its partition"),
    ("replica", "replicas?|replication", "one broker's copy of a partition"),
    (
        "leader, follower",
        "leader(s|ship)?|followers?",
        "the replica that takes writes; one that copies it",
    ),
    ("in sync", "(in|out of) sync", "of a follower: keeping up with its leader"),
    (
        "producer, consumer",
        "producers?|consumers?",
        "an application that writes records; one that reads",
    ),
    ("group", "groups?", "consumers that share the reading of some topics"),
    ("share group", "share groups?", "a group whose members share records, as from a queue"),
    ("commit", "commit(s|ted)?", "the offset up to which a group has read"),
    (
        "lag, backlog",
        "backlog|lag in",
        "offsets behind the end; the records among them that can be read",
    ),
    ("acks=all", "acks=all", "of a write: it waits until the followers have it"),
    ("telemetry", "telemetry", "figures that applications report about themselves"),
    ("rack", "rack", "the rack or zone that a broker is configured with"),
    ("quota", "quotas?|throttled", "a limit by which a broker throttles a client on purpose"),
    ("fetch", "fetch(es)?", "one request for records, timed until its last byte"),
    ("first byte, transfer", "first byte", "until a response begins; from then to its end"),
    (
        "distance, link",
        "typical fetch",
        "the wait for round trips; the bytes at the rate at which they arrive",
    ),
    ("in broker", "typical fetch", "the rest of a fetch, with any part that could not be measured"),
    ("stall", "stalls?|stalled", "a request that takes far longer than usual"),
    ("p50, p90, p99", r"p\d\d", "the time that 50%, 90% or 99% of the requests stay under"),
    ("95% interval", "95% interval", "where the true figure lies, with 95% confidence"),
    ("engine", "engine", "what fetched: librdkafka (client), or our own code (wire)"),
    ("lane", "lanes?", "one connection with one fetch under way at a time"),
    ("in fetchscope", "in fetchscope", "this tool's own time between fetches"),
    ("empty", "^empty", "the time of responses that held no records"),
    ("remote", "remote p50", "fetches that the broker served from tiered storage"),
    ("ping", "pings?", "a Kafka request that needs no work; not ICMP"),
    ("round", "rounds", "one turn in which each replica serves the same bytes"),
    ("small fetch", "small fetch", "a fetch of one batch of records"),
    (
        "first, cached read",
        "(first|cached) reads?",
        "a large fetch, maybe from disk; the same from memory",
    ),
    ("kernel round trip", "kernel round trip", "TCP's own round trip, without the broker's work"),
    ("longest gap", "longest gap", "the longest wait in the middle of a response"),
    ("out of order", "out of order", "the reads in which packets came behind a missing one"),
    ("late pings", "late pings", "those that took 10 ms longer than usual"),
    ("skipped", "skipped", "rounds that a replica was left out of"),
    ("read ms", "read ms", "a short cached read; each broker may serve other data"),
    ("upload", "uploads?", "a padded ping, which tests the way to the broker"),
    ("window", "window KiB", "the bytes that the receiving end lets be under way at a time"),
    ("MTU black hole", "MTU black hole", "large packets are dropped without an error"),
    ("source port", "source ports?", "the client's TCP port, by which switches choose a link"),
    ("bundle", "bundles?", "several network links that act as one, as with LACP"),
    ("log directory", "log director(y|ies)", "a broker's folder for partitions, mostly one disk"),
    ("append, lock", "lock|appends?", "a write to disk; what other requests wait for meanwhile"),
    ("flush", "flush", "writing to the disk what has waited in memory, in the page cache"),
    (
        "request queue time",
        "request queue",
        "how long requests wait in the broker: its metric RequestQueueTimeMs",
    ),
    (
        "request handlers",
        "request handlers",
        "the broker's worker threads; see RequestHandlerAvgIdlePercent",
    ),
    (
        "network threads",
        "network threads",
        "the broker's threads, each of which serves some connections",
    ),
    ("inter-broker listener", "inter-broker", "the address at which brokers reach each other"),
    (
        "reassignment",
        "reassignments?",
        "a move of replicas to other brokers, often under a rate limit",
    ),
    ("fetchers", "fetchers", "the threads with which a follower copies records"),
    ("waited", "pings waited", "how many lock requests, or pings sent with them, were late"),
    ("pause", "pauses?", "a time in which the broker responds on no connection"),
    ("screened", "screened", "measured briefly, to choose the brokers to examine closely"),
    ("Describe", "needs Describe", "a right that Kafka's access rules grant"),
    ("OTLP", "OTLP", "OpenTelemetry's protocol for metrics"),
    ("librdkafka", "librdkafka", "the Kafka client library of most languages but Java"),
    ("step", "steps?", "one measurement of a scenario"),
    ("event", "events?", "a span of time in which a broker behaved unlike before"),
    ("budget", "budget", "the longest p99 that counts as fast enough"),
    ("unpaced", "unpaced", "reading as fast as the broker allows"),
    (
        "limit",
        "^limit$|typical fetch",
        "what keeps a fetch from being quicker, or what ended a search",
    ),
    (
        "knee",
        "knee",
        "the highest rate within a budget; of a sweep, the lowest setting with 90% of the best rate",
    ),
    (
        "due time",
        "due time|was due|from due",
        "when a record or a fetch should have left; any wait since then counts",
    ),
    ("end-to-end", "end-to-end", "from when a record was due until a reader has it"),
    ("replay", "replay", "a consumer that reads old records as fast as it may"),
    ("depth", "depth", "the number of readers at once"),
    ("times", "^times$", "the median after, divided by the median before"),
    ("fate", "fate", "what became of a fault: fixed, remains, moved, new or unknown"),
    ("shared load", "shared load", "a change that the measuring host's own load explains"),
];

pub fn of_page(page: &Page) -> Vec<(&'static str, &'static str)> {
    let text = text_of(page);
    let is_used = |words: &str| {
        let pattern = RegexBuilder::new(&format!(r"\b(?:{words})\b"))
            .unicode(false)
            .case_insensitive(true)
            .multi_line(true)
            .build();
        pattern.is_ok_and(|pattern| pattern.is_match(&text))
    };
    let has_marks =
        page.all_blocks().any(|block| matches!(block, Block::Table(_, grid) if grid.has_marks()));
    let terms = TERMS.iter().filter(|(_, words, _)| is_used(words));
    let mark = has_marks.then_some((MARK, "marks the suspect, or what else to look at"));
    mark.into_iter().chain(terms.map(|&(term, _, meaning)| (term, meaning))).collect()
}

/// A line for each sentence, title and cell. Commands are left out.
fn text_of(page: &Page) -> String {
    let mut lines: Vec<&str> = Vec::from_iter(page.verdict.iter().map(|it| it.summary.as_str()));
    for finding in &page.findings {
        lines.extend([&finding.message].into_iter().chain(&finding.evidence).map(String::as_str));
    }
    let sentences = [&page.consequences, &page.certainty, &page.actions, &page.warnings];
    lines.extend(sentences.into_iter().flatten().map(String::as_str));
    lines.extend(page.facts.iter().map(|(_, value)| value.as_str()));
    lines.extend(page.charts.iter().map(Chart::title));
    for block in page.all_blocks() {
        match block {
            Block::Prose(text) | Block::Script(text, _) => lines.push(text),
            Block::List(_, items) => lines.extend(items.iter().map(String::as_str)),
            Block::Command(..) => {}
            Block::Table(title, grid) => {
                let cells = grid.rows.iter().flat_map(|(_, cells)| cells);
                lines.extend(
                    [title].into_iter().chain(&grid.header).chain(cells).map(String::as_str),
                );
            }
            Block::Bars(_, bars) => lines.extend(bars.bars().flat_map(|it| [it.metric, it.name])),
            Block::Stacks(title, _) => lines.push(title),
            Block::Chart(chart) => lines.push(chart.title()),
        }
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_legend_has_the_terms_that_the_page_uses_and_no_others() {
        let mut page = Page::default();
        page.prose("Its PINGS have a p99 of 3 ms; fetchscope is mapping brackets.".into());
        let terms = Vec::from_iter(of_page(&page).into_iter().map(|(term, _)| term));
        assert_eq!(terms, ["p50, p90, p99", "ping"]);
    }

    #[test]
    fn the_glossary_has_every_term_with_the_same_meaning() {
        let glossary = include_str!("../../docs/glossary.md");
        for (term, words, meaning) in TERMS {
            assert!(regex::Regex::new(words).is_ok(), "{words}");
            assert!(glossary.contains(&format!("| {term} | {meaning} |")), "{term}");
        }
    }
}
