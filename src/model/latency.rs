//! A histogram of times, and its saved form.

use std::borrow::Cow;
use std::io::Read;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CompactHistogram, Millis};

/// Longer times are recorded as this: a day, in microseconds.
const LONGEST: u64 = 86_400_000_000;

/// An HDR histogram of microseconds. Its size has a limit, whatever the count.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Summary", try_from = "Summary")]
#[schemars(with = "Summary")]
pub struct Latency {
    histogram: CompactHistogram,
    /// Exact, where the histogram rounds.
    max_us: u64,
}

/// How finely a histogram tells values apart.
#[derive(Debug, Clone, Copy)]
pub enum Precision {
    /// Within 0.1%, for some tens of KiB.
    Fine = 3,
    /// Within 1%, for a few KiB.
    Coarse = 2,
}

impl Default for Latency {
    fn default() -> Self {
        Self::new(Precision::Coarse)
    }
}

fn ms(us: u64) -> Millis {
    Millis(us as f64 / 1000.0)
}

impl Latency {
    pub fn new(precision: Precision) -> Self {
        Self { histogram: CompactHistogram::new(precision as u8), max_us: 0 }
    }

    pub fn record(&mut self, time: Duration) {
        self.record_n(time, 1);
    }

    pub fn record_n(&mut self, time: Duration, count: u32) {
        let us = (time.as_micros() as u64).clamp(1, LONGEST);
        self.histogram.record(us, count);
        self.max_us = self.max_us.max(us);
    }

    /// Adds another histogram's counts.
    pub fn add(&mut self, other: &Latency) {
        if self.count() == 0 {
            self.clone_from(other);
        } else if other.count() > 0 {
            self.histogram.add(&other.histogram);
            self.max_us = self.max_us.max(other.max_us);
        }
    }

    pub fn count(&self) -> u64 {
        self.histogram.count()
    }

    /// The time that a share `q` of the samples did not exceed.
    pub fn quantile(&self, q: f64) -> Option<Millis> {
        (self.count() > 0).then(|| ms(self.histogram().value_at_quantile(q).min(self.max_us)))
    }

    pub fn median(&self) -> Option<Millis> {
        self.quantile(0.5)
    }

    pub fn max(&self) -> Option<Millis> {
        (self.count() > 0).then(|| ms(self.max_us))
    }

    /// Each distinct time, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (Millis, u64)> {
        let bucket = |v: hdrhistogram::iterators::IterationValue<u32>| {
            (ms(v.value_iterated_to().min(self.max_us)), u64::from(v.count_at_value()))
        };
        self.histogram().iter_recorded().map(bucket).collect::<Vec<_>>().into_iter()
    }

    /// The number of samples above `limit`, and their time together.
    pub fn above(&self, limit: Millis) -> (u64, Millis) {
        // Each of 1,000 brokers asks this of each peer, and most have nothing above.
        if ms(self.max_us) <= limit {
            return (0, Millis::ZERO);
        }
        let above = self.buckets().filter(|&(time, _)| time > limit);
        above.fold((0, Millis::ZERO), |(count, sum), (time, n)| (count + n, sum + time * n as f64))
    }

    /// The underlying histogram, in microseconds.
    pub fn histogram(&self) -> Cow<'_, Histogram<u32>> {
        self.histogram.full()
    }

    /// The time of all samples together.
    pub fn total(&self) -> Millis {
        self.above(Millis::ZERO).1
    }

    /// Adds the two parts of the same samples, pairing them by rank. Each quantile of the result is
    /// the sum of the parts' quantiles, which is exact only if they are slow together.
    pub fn plus_by_rank(&self, other: &Latency) -> Latency {
        let mut sum = Self::new(Precision::Fine);
        let mut theirs = other.buckets();
        let mut unpaired = theirs.next();
        for (time, mut count) in self.buckets() {
            while let Some((their_time, their_count)) = unpaired.filter(|_| count > 0) {
                let paired = count.min(their_count);
                sum.record_n((time + their_time).seconds().duration(), paired as u32);
                count -= paired;
                unpaired = if paired < their_count {
                    Some((their_time, their_count - paired))
                } else {
                    theirs.next()
                };
            }
        }
        sum
    }

    /// Base64 of HdrHistogram's compressed V2 encoding.
    pub fn encoded(&self) -> String {
        thread_local! {
            static SERIALIZER: std::cell::RefCell<V2DeflateSerializer> = Default::default();
        }
        let mut bytes = Vec::new();
        SERIALIZER
            .with_borrow_mut(|serializer| serializer.serialize(&self.histogram(), &mut bytes))
            .expect("writing to memory cannot fail");
        BASE64.encode(bytes)
    }
}

impl<'a> std::iter::Sum<&'a Latency> for Latency {
    fn sum<I: Iterator<Item = &'a Latency>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum.add(part));
        sum
    }
}

/// Times in milliseconds. All are `null` when `count` is 0.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Latency")]
struct Summary {
    count: u64,
    p50: Option<Millis>,
    p90: Option<Millis>,
    p99: Option<Millis>,
    p999: Option<Millis>,
    max: Option<Millis>,
    /// The histogram in microseconds: base64 of HdrHistogram's compressed V2 encoding.
    hdr: Option<String>,
}

impl From<Latency> for Summary {
    fn from(latency: Latency) -> Self {
        // Built once, and not for each figure.
        let histogram = CompactHistogram::Full(latency.histogram().into_owned().into());
        let latency = Latency { histogram, ..latency };
        let [p50, p90, p99, p999] = [0.5, 0.9, 0.99, 0.999].map(|q| latency.quantile(q));
        let hdr = (latency.count() > 0).then(|| latency.encoded());
        Self { count: latency.count(), p50, p90, p99, p999, max: latency.max(), hdr }
    }
}

impl TryFrom<Summary> for Latency {
    type Error = String;

    fn try_from(summary: Summary) -> Result<Self, String> {
        let latency = match &summary.hdr {
            None => Self::default(),
            Some(text) => Self {
                histogram: CompactHistogram::Full(
                    decode(text).ok_or("a histogram is damaged")?.into(),
                ),
                max_us: (summary.max.unwrap_or_default().0 * 1000.0).round().min(LONGEST as f64)
                    as u64,
            },
        };
        if latency.count() != summary.count {
            return Err("a histogram does not hold the count that stands beside it".into());
        }
        // Histograms of two precisions may have been added, so it is checked to the coarser.
        if latency.count() > 0
            && latency.max_us.abs_diff(latency.histogram().max()) > 1 + latency.max_us / 50
        {
            return Err("a histogram does not hold the maximum that stands beside it".into());
        }
        Ok(latency)
    }
}

/// The header decides how much the decoder allocates, so it is checked first.
fn decode(text: &str) -> Option<Histogram<u32>> {
    const MAX: u64 = 1 << 20;
    let mut plain = Vec::new();
    let packed = BASE64.decode(text).ok()?;
    flate2::read::ZlibDecoder::new(packed.get(8..)?).take(MAX).read_to_end(&mut plain).ok()?;
    let field = |at: usize, size: usize| {
        Some(
            plain
                .get(at..at + size)?
                .iter()
                .fold(0u64, |value, &byte| value << 8 | u64::from(byte)),
        )
    };
    let (payload, digits, lowest, highest) =
        (field(4, 4)?, field(12, 4)?, field(16, 8)?, field(24, 8)?);
    let ours =
        plain.starts_with(&[0x1c, 0x84, 0x93, 0x13]) && (2..=3).contains(&digits) && lowest == 1;
    if !ours || payload > MAX || highest > 4 * LONGEST {
        return None;
    }
    let mut histogram: Histogram<u32> = Deserializer::new().deserialize(&mut &plain[..]).ok()?;
    histogram.auto(true);
    Some(histogram)
}

/// The value that a share `q` of `values` does not exceed.
pub fn quantile<T: Copy + Into<f64>>(values: impl IntoIterator<Item = T>, q: f64) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    let rank = ((q * values.len() as f64).ceil() as usize).clamp(1, values.len().max(1));
    (!values.is_empty()).then(|| {
        *values.select_nth_unstable_by(rank - 1, |&a, &b| f64::total_cmp(&a.into(), &b.into())).1
    })
}

#[cfg(test)]
impl Latency {
    pub fn of(times_ms: impl IntoIterator<Item = f64>) -> Self {
        let mut latency = Self::new(Precision::Fine);
        times_ms.into_iter().for_each(|ms| latency.record(Duration::from_secs_f64(ms / 1000.0)));
        latency
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_survive_saving() {
        let latency = Latency::of((1..=1000).map(f64::from));
        let saved = serde_json::to_value(&latency).unwrap();
        assert!((saved["p99"].as_f64().unwrap() - 990.0).abs() < 1.0);
        assert_eq!(saved["max"], 1000.0);
        let loaded: Latency = serde_json::from_value(saved.clone()).unwrap();
        assert_eq!(serde_json::to_value(&loaded).unwrap(), saved);
        assert_eq!(loaded.above(Millis(990.5)).0, 10);
    }

    #[test]
    fn parts_add_up_rank_by_rank() {
        let sum =
            Latency::of([1.0, 1.0, 1.0, 8.0]).plus_by_rank(&Latency::of([0.5, 0.25, 0.25, 0.5]));
        assert_eq!(
            (sum.count(), sum.median(), sum.quantile(0.75)),
            (4, Some(Millis(1.25)), Some(Millis(1.5)))
        );
    }

    #[test]
    fn no_samples_give_nulls() {
        let saved = serde_json::to_value(Latency::default()).unwrap();
        assert_eq!((&saved["count"], &saved["p50"]), (&0.into(), &serde_json::Value::Null));
    }

    #[test]
    fn a_damaged_histogram_is_an_error() {
        let mut saved = serde_json::to_value(Latency::of([1.0])).unwrap();
        saved["count"] = 2.into();
        assert!(serde_json::from_value::<Latency>(saved.clone()).is_err());
        saved["hdr"] = "HISTFAAAAAAA".into();
        assert!(serde_json::from_value::<Latency>(saved).is_err());
    }
}
