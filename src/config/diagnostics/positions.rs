//! The position of each key and list item in a YAML document.

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Location, Spanned};

/// A document, or a value in it.
#[derive(Default)]
pub struct YamlPositions {
    /// Its key in a map, or else its own text if it is a scalar.
    name: Option<String>,
    location: Option<Location>,
    children: Vec<YamlPositions>,
}

impl YamlPositions {
    /// The position of the value that `keys` lead to, or of the last key found. A list item's key is its index or text.
    pub fn find(&self, keys: &[&str]) -> Option<Location> {
        let mut node = self;
        for key in keys {
            let at = key.parse().ok();
            let named = |(index, child): &(usize, &Self)| child.name.as_deref() == Some(key) || at == Some(*index);
            let Some((_, child)) = node.children.iter().enumerate().find(named) else { break };
            node = child;
        }
        node.location
    }
}

impl<'de> Deserialize<'de> for YamlPositions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlPositions::default())
    }
}

macro_rules! leaves {
    ($($method:ident($type:ty)),+) => {
        $(fn $method<E>(self, value: $type) -> Result<YamlPositions, E> {
            Ok(YamlPositions { name: Some(value.to_string()), ..self })
        })+
    };
}

impl<'de> Visitor<'de> for YamlPositions {
    type Value = YamlPositions;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any value")
    }

    leaves!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<YamlPositions, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<YamlPositions, A::Error> {
        while let Some(item) = items.next_element::<Spanned<YamlPositions>>()? {
            self.children.push(Self { location: Some(item.referenced), ..item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<YamlPositions, A::Error> {
        while let Some((key, inner)) = entries.next_entry::<Spanned<String>, YamlPositions>()? {
            self.children.push(Self { name: Some(key.value), location: Some(key.referenced), ..inner });
        }
        Ok(self)
    }
}
