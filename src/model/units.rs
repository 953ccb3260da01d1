//! Units of measurement. Each is saved as a plain number.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::figure;

pub const MIB: f64 = 1024.0 * 1024.0;

/// Defines a quantity that can be added to and compared with its own kind only.
macro_rules! unit {
    ($name:ident, $symbol:literal) => {
        #[derive(
            Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(transparent)]
        pub struct $name(pub f64);

        impl $name {
            pub const ZERO: Self = Self(0.0);

            pub fn min(self, other: Self) -> Self {
                Self(self.0.min(other.0))
            }

            pub fn max(self, other: Self) -> Self {
                Self(self.0.max(other.0))
            }

            pub fn total_cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.0.total_cmp(&other.0)
            }
        }

        impl From<$name> for f64 {
            fn from(quantity: $name) -> f64 {
                quantity.0
            }
        }

        /// About three digits, and the unit's symbol.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} {}", figure(self.0), $symbol)
            }
        }

        impl Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl Sub for $name {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;

            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        /// How many times `other` it is.
        impl Div for $name {
            type Output = f64;

            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self::ZERO, Add::add)
            }
        }
    };
}

unit!(Millis, "ms");
unit!(Seconds, "s");
unit!(MibPerSec, "MiB/s");

impl Millis {
    pub fn seconds(self) -> Seconds {
        Seconds(self.0 / 1000.0)
    }
}

/// To the microsecond, which keeps saved results short.
impl From<Duration> for Millis {
    fn from(time: Duration) -> Self {
        Self(time.as_micros() as f64 / 1000.0)
    }
}

impl Seconds {
    pub fn millis(self) -> Millis {
        Millis(self.0 * 1000.0)
    }

    /// # Panics
    /// If it is negative or not finite. Saved results are checked for that when they are opened.
    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

impl From<Duration> for Seconds {
    fn from(time: Duration) -> Self {
        Self(time.as_secs_f64())
    }
}

impl MibPerSec {
    pub fn of(bytes: u64, time: Seconds) -> Self {
        Self(bytes as f64 / MIB / time.0)
    }

    pub fn from_bytes_per_s(bytes: u64) -> Self {
        Self::of(bytes, Seconds(1.0))
    }

    pub fn gbit_per_s(self) -> f64 {
        self.0 * MIB * 8.0 / 1e9
    }

    /// As a link's speed is stated too: `1,192 MiB/s (10.0 Gbit/s)`.
    pub fn with_bits(self) -> String {
        format!("{self} ({})", self.in_bits())
    }

    pub fn in_bits(self) -> String {
        match self.gbit_per_s() {
            ..0.1 => format!("{} Mbit/s", super::text::figure(self.gbit_per_s() * 1000.0)),
            gbit => format!("{} Gbit/s", super::text::figure(gbit)),
        }
    }

    /// As a disk's speed is stated.
    pub fn mb_per_s(self) -> f64 {
        self.0 * MIB / 1e6
    }

    /// `180 MB/s`
    pub fn in_mb(self) -> String {
        format!("{} MB/s", figure(self.mb_per_s()))
    }

    pub fn time_for(self, bytes: u64) -> Millis {
        Seconds(bytes as f64 / MIB / self.0).millis()
    }

    pub fn bytes_per_s(self) -> u64 {
        (self.0 * MIB) as u64
    }
}
