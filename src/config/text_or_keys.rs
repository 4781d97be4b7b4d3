//! Reads a block of settings that can also be written as one text, such as `acp: claude`.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, MapAccess, Visitor, value::MapAccessDeserializer},
};

pub(super) trait TextOrKeys: DeserializeOwned {
    /// What the text is and what the main keys are, for an error.
    const EXPECTED: &str;

    fn from_text<E: de::Error>(text: &str) -> Result<Self, E>;
}

/// Reads a key of an agent's entry, for which `null` is the same as leaving the key out.
pub(super) fn deserialize<'de, T: TextOrKeys, D: Deserializer<'de>>(from: D) -> Result<Option<Option<T>>, D::Error> {
    Ok(Option::<Block<T>>::deserialize(from)?.map(|block| Some(block.0)))
}

/// The file's own deserializer reads the keys, so that an error keeps its kind and its position.
struct Block<T>(T);

impl<'de, T: TextOrKeys> Deserialize<'de> for Block<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BlockVisitor(PhantomData)).map(Self)
    }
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
        T::deserialize(MapAccessDeserializer::new(keys))
    }
}
