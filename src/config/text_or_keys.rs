//! Reads a block of settings that can also be written as one text, such as `acp: claude`.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

pub(super) trait TextOrKeys: Sized {
    /// What the text is and what the main keys are, for an error.
    const EXPECTED: &str;

    fn from_text<E: de::Error>(text: &str) -> Result<Self, E>;

    fn from_keys<'de, D: Deserializer<'de>>(keys: D) -> Result<Self, D::Error>;
}

/// The file's own deserializer reads the keys, so that an error keeps its kind and its position.
pub(super) fn deserialize<'de, T: TextOrKeys, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_any(BlockVisitor(PhantomData))
}

struct BlockVisitor<T>(PhantomData<T>);

impl<'de, T: TextOrKeys> Visitor<'de> for BlockVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text)
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<T, A::Error> {
        T::from_keys(MapAccessDeserializer::new(keys))
    }
}
