//! Short typed ids, such as `t12` and `c87`. An id is never reused within a journal.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// An event's position in the journal, from 1.
pub type Seq = u64;

/// A run goes by the id of its first task.
pub type RunId = TaskId;

/// Declares an id that is serialised, and shown by `Debug`, as its text.
macro_rules! id_struct {
    ($name:ident($inner:ty) $(, $doc:literal)?) => {
        $(#[doc = $doc])?
        #[derive(
            Clone,
            Copy,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            SerializeDisplay,
            DeserializeFromStr,
            derive_more::Debug,
        )]
        #[debug("{self}")]
        pub struct $name(pub $inner);
    };
}

macro_rules! id {
    ($name:ident, $letter:literal, $noun:literal) => {
        id_struct!($name(u32));

        impl $name {
            /// Counts on and returns the new id.
            pub fn advance(&mut self) -> Self {
                self.0 += 1;
                *self
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match f.width() {
                    Some(_) => f.pad(&format!(concat!($letter, "{}"), self.0)),
                    None => write!(f, concat!($letter, "{}"), self.0),
                }
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.trim()
                    .strip_prefix(|letter: char| letter.eq_ignore_ascii_case(&$letter))
                    .and_then(|digits| digits.parse().ok())
                    .map(Self)
                    .ok_or_else(|| format!("`{text}` is not {} id; one looks like {}12", $noun, $letter))
            }
        }
    };
}

id!(TaskId, 't', "a task");
id!(CallId, 'c', "a call");
id!(ArtifactId, 'a', "an artifact");
id!(RuleId, 'r', "a rule");

macro_rules! hex_id {
    ($name:ident, $doc:literal) => {
        id_struct!($name([u8; 16]), $doc);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{:032x}", u128::from_be_bytes(self.0))
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                u128::from_str_radix(text, 16).map(|number| Self(number.to_be_bytes()))
            }
        }
    };
}

hex_id!(TraceId, "A W3C trace id, shared by every event of a run.");
hex_id!(Hash, "The address of some content: the first 128 bits of its BLAKE3 hash.");

impl Hash {
    pub fn of(content: &[u8]) -> Self {
        blake3::hash(content).into()
    }
}

impl From<blake3::Hash> for Hash {
    fn from(whole: blake3::Hash) -> Self {
        let mut start = [0; 16];
        start.copy_from_slice(&whole.as_bytes()[..16]);
        Self(start)
    }
}
