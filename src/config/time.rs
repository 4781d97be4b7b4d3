//! Lengths of time, which are written in seconds, and the waits between retries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

const YEAR: f64 = 365.0 * 86_400.0;

/// Seconds, from 0 to a year.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Seconds(#[serde(serialize_with = "as_seconds")] pub Duration);

/// Seconds, from 0.001 to a year.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct NonZeroSeconds(#[serde(serialize_with = "as_seconds")] pub Duration);

fn as_seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

fn checked_duration(min: f64, seconds: f64) -> Result<Duration, String> {
    if !(min..=YEAR).contains(&seconds) {
        return Err(format!("expected a number of seconds, from {min} to a year"));
    }
    Ok(Duration::from_secs_f64(seconds))
}

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        checked_duration(0.0, seconds).map(Self)
    }
}

impl TryFrom<f64> for NonZeroSeconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        checked_duration(0.001, seconds).map(Self)
    }
}

#[derive(Debug, Clone, Copy, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RetryPolicy {
    /// How many more tries are made after the first.
    #[default(3)]
    pub max_retries: u32,
    /// The first wait, in seconds.
    #[default(Seconds(Duration::from_secs(1)))]
    pub backoff_base: Seconds,
    /// Each wait is this many times as long as the last, up to a minute.
    #[default(2.0)]
    pub backoff_multiplier: f64,
}

impl RetryPolicy {
    /// The wait before each retry, with jitter; none is longer than a minute.
    pub fn delays(self) -> impl Iterator<Item = Duration> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(self.backoff_base.0)
            .with_max_delay(Duration::from_secs(60))
            .with_factor(self.backoff_multiplier.max(1.0) as f32)
            .with_max_times(self.max_retries as usize);
        // backon's own jitter can double a wait, which would exceed what the cluster file asks for.
        backoff.build().map(|delay| delay.mul_f64(0.75 + fastrand::f64() / 4.0))
    }
}
