//! `retention`: how much history an engine keeps while it serves.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RetentionConfig {
    /// Drop finished runs in which nothing has happened for this many days.
    pub max_age_days: Option<NonZeroU32>,
    /// Drop the oldest finished runs while the journal holds more than this many megabytes.
    pub max_size_mb: Option<NonZeroU32>,
}
