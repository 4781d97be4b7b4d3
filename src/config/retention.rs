//! `retention`: how much history an engine keeps while it serves.

use std::{num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Seconds;

#[derive(Debug, Clone, Copy, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RetentionConfig {
    /// Drop finished runs in which nothing has happened for this many days.
    pub max_age_days: Option<NonZeroU32>,
    /// Drop the oldest finished runs while the journal holds more than this many megabytes.
    pub max_size_mb: Option<NonZeroU32>,
    /// Keep a run for at least this long after it ends, so that its caller can fetch the result.
    #[default(Seconds(Duration::from_secs(600)))]
    pub min_age_seconds: Seconds,
}

impl RetentionConfig {
    pub fn drops_history(&self) -> bool {
        self.max_age_days.is_some() || self.max_size_mb.is_some()
    }
}
