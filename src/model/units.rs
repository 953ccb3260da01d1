//! Units of measurement.

pub const MIB: f64 = 1024.0 * 1024.0;
