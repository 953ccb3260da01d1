//! Tells from their client ids which clients are instances of one application.

use std::sync::LazyLock;

use regex::Regex;

/// The ids of clients that were given none, without their numbers.
const DEFAULT_IDS: [&str; 3] = ["", "producer", "rdkafka"];

/// A UUID; what Kubernetes adds to the name of a Deployment's pod, which has no vowels; a long
/// hexadecimal number; or a number at the end of a word.
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        [[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}
        | -[bcdfghj-np-tv-xz0-9]{8,10}-[bcdfghj-np-tv-xz0-9]{5}\b
        | \b[[:xdigit:]]{8,}\b
        | [0-9]+(\b|_)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The client id without its numbers and generated parts. `None` for an id that any application
/// may have.
pub fn application(client_id: &str) -> Option<String> {
    let chosen = GENERATED.replace_all(client_id, "-");
    let words = chosen.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-");
    (!DEFAULT_IDS.contains(&&*name)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_share_a_name_and_applications_do_not() {
        for id in [
            "checkout",
            "checkout-12",
            "checkout3",
            "checkout-7d9f8b6c5-xkqzt",
            "checkout.3f2504e0-beef-41d3-9a0c-0305e82c3301",
        ] {
            assert_eq!(application(id).as_deref(), Some("checkout"), "{id}");
        }
        for (a, b) in
            [("s3-sink", "s3-source"), ("cdc-pgsql", "cdc-mssql"), ("b2b-orders", "b2c-orders")]
        {
            assert_ne!(application(a), application(b));
        }
        for id in ["producer-1", "rdkafka", "", "42"] {
            assert_eq!(application(id), None, "{id}");
        }
    }
}
