//! Times are nanoseconds since 1970 in an `i64`.
//!
//! Every time that enters Takt lies in [`VALID`], so the difference of two never overflows.

use std::ops::Range;

use jiff::Timestamp;

pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000_000_000;

/// From 1970 to 2200.
pub const VALID: Range<i64> = 0..7_258_118_400 * SECOND;

pub fn from_seconds(seconds: f64) -> i64 {
    (seconds * SECOND as f64).round() as i64
}

pub fn to_seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / SECOND as f64
}

pub fn to_timestamp(time_ns: i64) -> Timestamp {
    Timestamp::from_nanosecond(time_ns.into()).expect("every i64 of nanoseconds is a timestamp")
}

/// Saturates outside the years 1677 to 2262.
pub fn from_timestamp(timestamp: Timestamp) -> i64 {
    let time_ns = timestamp.as_nanosecond();
    time_ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
