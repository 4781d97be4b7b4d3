//! An ordered map for the large values that a state holds many of.

use std::{collections::BTreeMap, ops::Index};

use derive_more::{Deref, DerefMut, IntoIterator};

/// Ids arrive in order, which leaves a B-tree's nodes half empty. Boxing the values keeps the empty half small.
#[derive(Debug, Default, PartialEq, Deref, DerefMut, IntoIterator)]
pub struct IdMap<K, V>(BTreeMap<K, Box<V>>);

impl<K: Ord, V> IdMap<K, V> {
    pub fn get(&self, id: &K) -> Option<&V> {
        self.0.get(id).map(Box::as_ref)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.0.values().map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: &K) -> Option<&mut V> {
        self.0.get_mut(id).map(Box::as_mut)
    }

    pub fn insert(&mut self, id: K, value: V) {
        self.0.insert(id, Box::new(value));
    }
}

impl<K: Ord, V> Index<&K> for IdMap<K, V> {
    type Output = V;

    fn index(&self, id: &K) -> &V {
        &self.0[id]
    }
}
