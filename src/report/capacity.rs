//! Says what limits a broker's capacity.

use crate::model::{LimitReason, Millis};

pub fn why(reason: LimitReason) -> String {
    let parts = |first_byte: Millis, transfer: Millis| {
        format!("{first_byte} to the first byte and {transfer} of transfer")
    };
    match reason {
        LimitReason::MaxRate => "it kept the budget at max_rate, so its capacity is higher".into(),
        LimitReason::NothingRead => "nothing could be read from it".into(),
        LimitReason::Quota => "a quota throttled this client".into(),
        LimitReason::ClientExhausted => {
            "this client's CPU or link was exhausted; measure from several hosts with --shard"
                .into()
        }
        LimitReason::SlowTail { unpaced } => format!(
            "slow fetches broke the budget far below the unpaced {unpaced}, through a queue or through \
             stalls; `diagnose` tells whose they are"
        ),
        LimitReason::SlowTransfer { first_byte, transfer } => {
            format!(
                "the path is the limit: under full load a fetch took {}",
                parts(first_byte, transfer)
            )
        }
        LimitReason::FirstByteGrew { light, full } => {
            format!(
                "the broker is the limit: its first byte went from {light} to {full} under load"
            )
        }
        LimitReason::SingleFetchOverBudget { first_byte, transfer } => {
            format!("even a lone fetch is over the budget, with {}", parts(first_byte, transfer))
        }
        LimitReason::LateResponses { first_byte, peers } => format!(
            "its responses start after {first_byte}, and its peers' after {peers}; `diagnose` tells \
             whether the network or the broker is late"
        ),
        LimitReason::RoundTrips { first_byte, transfer } => format!(
            "this client's lanes waited on round trips ({}); raise concurrency or fetch_size",
            parts(first_byte, transfer)
        ),
    }
}
