//! Every response that we parse. The first byte chooses its kind, and the second its version.
#![no_main]

use fetchscope::internals::fetch::{self, FETCH_AS_CONSUMER};
use fetchscope::internals::responses::*;

fn version(api: &Api, choice: u8) -> i16 {
    api.versions.start() + i16::from(choice) % api.versions.len() as i16
}

fn parse<R: Response>(choice: u8, body: &[u8]) {
    let _ = R::parse(body, version(&R::API, choice));
}

const PARSERS: [fn(u8, &[u8]); 26] = [
    |choice, body| drop(fetch::parse(body, version(&FETCH_AS_CONSUMER, choice))),
    parse::<ApiVersions>,
    parse::<SaslMechanisms>,
    parse::<SaslAuthenticated>,
    parse::<Metadata>,
    parse::<ListedOffsets>,
    parse::<CreatedTopics>,
    parse::<ResourceConfigs>,
    parse::<ResourceConfig>,
    parse::<ClientQuotas>,
    parse::<Coordinator>,
    parse::<ListedGroups>,
    parse::<CommittedOffsets>,
    parse::<ShareOffsets>,
    parse::<ClassicGroups>,
    parse::<ConsumerGroups>,
    parse::<ShareGroups>,
    parse::<StreamsGroups>,
    parse::<LogDirs>,
    parse::<Reassignments>,
    parse::<Producers>,
    parse::<Produced>,
    parse::<OffsetsOfGroups>,
    parse::<SubscriptionNames>,
    parse::<DescribedAcls>,
    parse::<DeletedTopics>,
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let [kind, choice, body @ ..] = data {
        PARSERS[usize::from(*kind) % PARSERS.len()](*choice, body);
    }
});
