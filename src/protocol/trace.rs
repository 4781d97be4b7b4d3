//! W3C trace context: span ids, and the `traceparent` that carries one to another process.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Hash, Time, TraceId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpanId(pub [u8; 8]);

impl SpanId {
    /// The same wherever the events are folded. The time tells apart the `t1` of two clusters in one trace.
    pub fn new(name: impl fmt::Display, began: Time) -> Self {
        let hash = u128::from_be_bytes(Hash::of(format!("{name} {}", began.0).as_bytes()).0);
        Self((hash as u64).max(1).to_be_bytes())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display("00-{trace}-{:016x}-{:02x}", u64::from_be_bytes(span.0), u8::from(*sampled))]
pub struct TraceParent {
    pub trace: TraceId,
    pub span: SpanId,
    /// False if the caller that started the trace does not record it.
    pub sampled: bool,
}

impl TraceParent {
    /// `None` for one that is not valid, which the standard says to pass over.
    pub fn parse(header: &str) -> Option<Self> {
        let mut fields = header.trim().split('-');
        let mut number = |digits: usize| {
            let is_hex = |field: &&str| field.len() == digits && field.bytes().all(|digit| digit.is_ascii_hexdigit());
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        let valid = version != 0xff && trace != 0 && span != 0 && (version > 0 || fields.next().is_none());
        valid.then(|| Self {
            trace: TraceId(trace.to_be_bytes()),
            span: SpanId((span as u64).to_be_bytes()),
            sampled: flags & 1 == 1,
        })
    }
}
