//! Parsers for the values of flags and of scenario keys. Each error says what would be valid.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::model::{Shard, lists};

/// No wait or run is longer than this, which keeps all arithmetic on clocks safe.
const MAX_DURATION: Duration = Duration::from_secs(366 * 86_400);

/// A whole list as one value, so that clap does not take it for a repeated flag.
#[derive(Debug, Clone, PartialEq)]
pub struct List<T>(pub Vec<T>);

pub fn ids(text: &str) -> Result<List<i32>, String> {
    lists::ids(text).map(List)
}

pub fn offsets(text: &str) -> Result<List<i64>, String> {
    lists::offsets(text).map(List)
}

/// `humantime` reads `5M` as months, and most people as minutes.
fn refuse_capital_m(text: &str) -> Result<(), String> {
    match text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        true => Err("write m for minutes, or months in full".into()),
        false => Ok(()),
    }
}

/// A duration such as `30s`, or a bare number of `unit`s.
fn span(text: &str, unit: Duration) -> Result<Duration, String> {
    let text = text.trim();
    refuse_capital_m(text)?;
    let span = match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    span.filter(|&span| span <= MAX_DURATION)
        .ok_or_else(|| "write a time of up to a year, such as 500ms, 30s or 5m".into())
}

fn positive(span: Duration) -> Result<Duration, String> {
    if span < Duration::from_millis(1) {
        Err("the time must be at least 1ms".into())
    } else {
        Ok(span)
    }
}

/// A time that may be zero. A bare number is seconds.
pub fn duration_or_zero(text: &str) -> Result<Duration, String> {
    span(text, Duration::from_secs(1))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    duration_or_zero(text).and_then(positive)
}

/// A time that may be zero. A bare number is milliseconds, as in Kafka's tools.
pub fn pause_ms(text: &str) -> Result<Duration, String> {
    span(text, Duration::from_millis(1))
}

pub fn duration_ms(text: &str) -> Result<Duration, String> {
    pause_ms(text).and_then(positive)
}

/// A timestamp in RFC 3339, or a time before now such as `15m` or `15m ago`.
pub fn time_or_ago(text: &str) -> Result<jiff::Timestamp, String> {
    let text = text.trim();
    refuse_capital_m(text)?;
    let ago = || {
        // `humantime` reads a bare 0 as no time ago, where the user may mean the start of Unix time.
        text.contains(char::is_alphabetic).then_some(())?;
        let span =
            humantime::parse_duration(text.strip_suffix("ago").unwrap_or(text).trim()).ok()?;
        jiff::Timestamp::now().checked_sub(span).ok()
    };
    text.parse().ok().or_else(ago).ok_or_else(|| {
        "write a time with its zone, such as 2026-12-25T06:00:00Z, or a time ago, such as 15m"
            .into()
    })
}

pub fn from_time(text: &str) -> Result<jiff::Timestamp, String> {
    time_or_ago(text).map_err(|why| {
        format!("{why}; without --from-time, the reading starts at the earliest offset")
    })
}

/// A number of records from 1 up. Underscores may group the digits.
pub fn records(text: &str) -> Result<u64, String> {
    match text.trim().replace('_', "").parse() {
        Ok(records @ 1..=0x7fff_ffff_ffff_ffff) => Ok(records),
        _ => Err("write a whole number from 1 up".into()),
    }
}

/// A size in bytes, such as `65536`, `64KiB` or `1MB`.
pub fn bytes(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&size| size > 0)
        .ok_or_else(|| "write a size from 1 byte up, such as 65536, 64KiB or 1MiB".into())
}

/// Bytes per second, from such as `20MiB` and `20MiB/s`, or in bits `100Mbit/s`, `100Mbps` and
/// `100Mb/s`. People mean either by any other small `b`, so that is refused.
pub fn rate(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let amount = text.trim_end_matches("/s");
    let in_bits = amount
        .strip_suffix("bit")
        .or(text.strip_suffix("bps"))
        .or(text.strip_suffix("b/s").filter(|number| number.ends_with(['M', 'G'])));
    let rate = match (in_bits, amount.strip_suffix('b')) {
        (Some(bits), _) if !bits.ends_with(['b', 'B']) => bytes(bits).map(|bits| bits / 8),
        (None, Some(number)) if bytes(amount).is_ok() => {
            let number = number.replace('m', "M").replace('g', "G");
            return Err(format!("write {number}B/s for bytes, or {number}bit/s for bits"));
        }
        _ => bytes(amount),
    };
    let rate = rate.ok().filter(|&rate| rate >= 1000);
    rate.ok_or_else(|| "write bytes per second from 1kB up, such as 20MiB/s".into())
}

/// The time between two polls of a cluster.
pub fn fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|fraction| (0.0..=1.0).contains(fraction))
        .ok_or("write a number from 0 to 1".into())
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration_or_zero(text)?)
        .filter(|time| time.as_millis() >= 100)
        .ok_or("the time must be at least 100ms".into())
}

/// The cluster checks the name.
pub fn topic(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .ok_or("a topic's name is missing".into())
}

pub fn group(text: &str) -> Result<String, String> {
    (1..=4096)
        .contains(&text.len())
        .then(|| text.into())
        .ok_or("a group's name has 1 to 4096 bytes".into())
}

/// A timestamp in RFC 3339, or in seconds of Unix time.
pub fn start(text: &str) -> Result<jiff::Timestamp, String> {
    let unix = || jiff::Timestamp::from_second(text.parse().ok()?).ok();
    text.parse()
        .ok()
        .or_else(unix)
        .ok_or("write a time such as 2026-12-25T06:00:00Z, or seconds of Unix time".into())
}

/// A bare port is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let loopback = port.parse().map(|port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port));
    loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write a port such as 9464, or 0.0.0.0:9464 for every interface".into())
}

pub fn shard(text: &str) -> Result<Shard, String> {
    match text.split_once('/').map(|(index, of)| (index.trim().parse(), of.trim().parse())) {
        Some((Ok(index), Ok(of))) if index < of => Ok(Shard { index, of }),
        _ => Err("write I/N with I from 0 to N-1, such as 0/3".into()),
    }
}

pub fn fetch_size(text: &str) -> Result<u32, String> {
    const MAX_FETCH_SIZE: u64 = 512 << 20;
    match bytes(text)? {
        size @ ..=MAX_FETCH_SIZE => Ok(size as u32),
        _ => Err("a fetch takes at most 512MiB".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_in_bits_is_not_taken_for_bytes() {
        for text in
            ["80Mb/s", "80 Mbit/s", "80Mbps", "0.08Gbit/s", "80000kbps", "80Mbit", "10MB/s", "10M"]
        {
            assert_eq!(rate(text), Ok(10_000_000), "{text}");
        }
    }

    #[test]
    fn a_unit_with_two_meanings_is_refused_with_both_spellings() {
        for (text, number) in
            [("100Mb", "100M"), ("800kb/s", "800k"), ("10mb/s", "10M"), ("1Gib", "1Gi")]
        {
            let [in_bytes, in_bits] = ["B/s", "bit/s"].map(|unit| format!("{number}{unit}"));
            assert_eq!(
                rate(text),
                Err(format!("write {in_bytes} for bytes, or {in_bits} for bits"))
            );
            assert_eq!(rate(&in_bytes).unwrap(), 8 * rate(&in_bits).unwrap());
        }
        assert!(duration("5M").unwrap_err().contains("m for minutes"));
        assert!(time_or_ago("1h 15M ago").unwrap_err().contains("m for minutes"));
    }

    #[test]
    fn bare_numbers_take_the_unit_of_their_flag() {
        assert_eq!(duration("1.5").unwrap(), Duration::from_millis(1500));
        assert_eq!(duration_ms("10000").unwrap(), Duration::from_secs(10));
        assert_eq!(duration_ms("2s").unwrap(), Duration::from_secs(2));
        for bad in ["0", "-1", "nan", "inf", "1e30", "5 parsecs", "", "9999years"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn times_need_a_zone_or_count_back_from_now() {
        assert_eq!(time_or_ago("1970-01-01T01:00:01+01:00").unwrap().as_millisecond(), 1000);
        for text in ["15m", "15m ago"] {
            let ago = jiff::Timestamp::now().duration_since(time_or_ago(text).unwrap());
            assert!((899..960).contains(&ago.as_secs()));
        }
        assert!(time_or_ago("2026-12-25T06:00:00").is_err());
        assert!(time_or_ago("15").is_err());
    }

    #[test]
    fn sizes_take_units_and_have_a_limit() {
        assert_eq!(fetch_size("64KiB").unwrap(), 65_536);
        assert_eq!(fetch_size("1048576").unwrap(), 1 << 20);
        assert!(
            fetch_size("0").is_err() && fetch_size("1GiB").is_err() && fetch_size("-5").is_err()
        );
    }
}
