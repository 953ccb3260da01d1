//! The keys of a scenario file. Values are written as the flags of the same name take them.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::cli::flags::values;
use crate::cli::scenario::expect::Expect;
use crate::model::{Acks, Codec, Engine, Isolation, lists, text};

const FORMAT_VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(rename = "format_version")]
    _format_version: Option<NonZeroU32>,
    pub name: Option<String>,
    pub description: Option<String>,
    #[serde(default)]
    pub defaults: Keys,
    #[serde(default, alias = "steps")]
    pub step: Vec<Spanned<Keys>>,
}

impl File {
    /// An error holds the place of the mistake in the text.
    pub fn parse(text: &str) -> Result<Self, (usize, String)> {
        let version = text
            .parse::<toml::Table>()
            .ok()
            .and_then(|table| table.get("format_version")?.as_integer());
        if let Some(version) = version.filter(|&version| version > FORMAT_VERSION) {
            let why = format!(
                "format version {version} is newer than this fetchscope's {FORMAT_VERSION}; upgrade it"
            );
            return Err((text.find("format_version").unwrap_or(0), why));
        }
        toml::from_str(text)
            .map_err(|e| (e.span().map_or(0, |span| span.start), with_suggestion(e.message())))
    }
}

fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown field")) {
        Some(key) => match text::nearest(key, quoted.clone()) {
            Some(near) => format!("unknown key '{key}'; did you mean '{near}'?"),
            None => format!(
                "unknown key '{key}'; the keys here are {}",
                quoted.collect::<Vec<_>>().join(", ")
            ),
        },
        None => message.trim().to_owned(),
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Perf,
    Diagnose,
    Capacity,
    Load,
    DiskReads,
    Accept,
}

/// Defines the keys of `[defaults]` and of a `[[step]]`, and how the one fills in the other.
macro_rules! keys {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        #[derive(Clone, Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Keys {
            $($(#[$attribute])* pub $key: Option<$type>,)*
            pub expect: Option<Expect>,
        }

        impl Keys {
            pub fn over(self, defaults: &Keys) -> Keys {
                let expect = self.expect.unwrap_or_default().over(defaults.expect.unwrap_or_default());
                Keys { $($key: self.$key.or_else(|| defaults.$key.clone()),)* expect: Some(expect) }
            }
        }
    };
}

keys! {
    name: String,
    kind: Kind,
    engine: Engine,
    decode: bool,
    single_consumer: bool,
    split: bool,
    isolation_level: Isolation,
    partitions: Ids,
    brokers: Ids,
    messages: NonZeroU64,
    messages_per_partition: NonZeroU64,
    duration: Time,
    #[serde(rename = "loop")]
    start_over: bool,
    warmup: Time,
    timeout: Time,
    repeats: NonZeroU32,
    fetch_size: Sweep<FetchSize>,
    concurrency: Sweep<Lanes>,
    rate: Sweep<Rate>,
    latency_budget: Time,
    max_rate: Rate,
    producers: Lanes,
    readers: u8,
    replicas: NonZeroU32,
    record_size: Size,
    batch_size: Size,
    linger: Time,
    compressibility: Share,
    compression: Codec,
    acks: Acknowledgement,
    replay: bool,
    replay_rate: Rate,
    hold: Time,
    target_rate: Rate,
    depth: Sweep<Lanes>,
}

impl Keys {
    /// The first of them that only says how `perf` reads.
    pub fn first_of_perf(&self) -> Option<&'static str> {
        let all = [
            ("engine", self.engine.is_some()),
            ("decode", self.decode.is_some()),
            ("single_consumer", self.single_consumer.is_some()),
            ("split", self.split.is_some()),
            ("isolation_level", self.isolation_level.is_some()),
            ("messages", self.messages.is_some()),
            ("messages_per_partition", self.messages_per_partition.is_some()),
            ("loop", self.start_over.is_some()),
            ("timeout", self.timeout.is_some()),
            ("fetch_size", self.fetch_size.is_some()),
            ("concurrency", self.concurrency.is_some()),
        ];
        all.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
    }
}

/// Defines a value that `$parse` reads from a string or a number.
macro_rules! value {
    ($(#[$attribute:meta])* $name:ident($type:ty) = $parse:expr) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, Deserialize)]
        #[serde(try_from = "Value")]
        pub struct $name(pub $type);

        impl TryFrom<Value> for $name {
            type Error = String;

            fn try_from(value: Value) -> Result<Self, String> {
                $parse(&plain(&value)).map(Self)
            }
        }
    };
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        _ => value.to_string(),
    }
}

/// A bare number could mean seconds or milliseconds, so it is refused.
fn time(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(number) if number != 0.0 => {
            Err(format!("give the time a unit, such as \"{text}s\" or \"{text}ms\""))
        }
        _ => unless_ambiguous(text, &text.replace('M', "months"), values::duration_or_zero),
    }
}

fn rate(text: &str) -> Result<u64, String> {
    unless_ambiguous(text, &text.replace('b', "B"), values::rate)
}

/// A flag refuses a value that people mean in two ways. Format version 1 gives it a `meaning`.
fn unless_ambiguous<T>(
    text: &str,
    meaning: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, String> {
    parse(text).or_else(|why| {
        let value = parse(meaning).or(Err(&why))?;
        tracing::warn!("the scenario's '{text}' is read as {meaning}; {why}");
        Ok(value)
    })
}

fn acks(text: &str) -> Result<Acks, String> {
    match text {
        "all" | "-1" => Ok(Acks::All),
        "1" => Ok(Acks::Leader),
        _ => {
            Err("write \"all\" or 1; without an acknowledgement, no record could be counted".into())
        }
    }
}

fn lanes(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|n| (1..=256).contains(n))
        .ok_or("write a number of lanes from 1 to 256".into())
}

value!(
    #[derive(Copy)]
    Time(Duration) = time
);
value!(
    #[derive(Copy)]
    Rate(u64) = rate
);
value!(FetchSize(u32) = values::fetch_size);
value!(Size(u64) = values::bytes);
value!(Share(f64) = values::fraction);
value!(Acknowledgement(Acks) = acks);
value!(Lanes(u32) = lanes);
value!(Ids(Vec<i32>) = lists::ids);

/// One value, or an array of them to try in turn.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value", bound = "T: TryFrom<Value, Error = String>")]
pub struct Sweep<T>(pub Vec<T>);

impl<T: TryFrom<Value, Error = String>> TryFrom<Value> for Sweep<T> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let items = if let Value::Array(items) = value { items } else { vec![value] };
        if items.is_empty() {
            return Err("a sweep needs at least one value".into());
        }
        items.into_iter().map(T::try_from).collect::<Result<_, _>>().map(Self)
    }
}
