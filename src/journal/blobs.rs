//! Stores long text and bytes by their hash, and keeps the newest at hand.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use super::{Journal, JournalError, JournalResult};
use crate::protocol::*;

const MAX_CACHE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct BlobCache {
    contents: HashMap<Hash, Arc<[u8]>>,
    /// Oldest first, each with the event whose commit writes it.
    order: VecDeque<(Seq, Hash)>,
    bytes: usize,
}

impl BlobCache {
    pub fn forget(&mut self, hashes: &HashSet<Hash>) {
        self.order.retain(|(_, hash)| !hashes.contains(hash));
        for (_, content) in self.contents.extract_if(|hash, _| hashes.contains(hash)) {
            self.bytes -= content.len();
        }
    }

    /// Only what is committed may go: the rest cannot be read back yet.
    pub fn trim(&mut self, committed: Seq) {
        while self.bytes > MAX_CACHE_BYTES
            && let Some((_, hash)) = self.order.pop_front_if(|(seq, _)| *seq <= committed)
        {
            self.bytes -= self.contents.remove(&hash).map_or(0, |content| content.len());
        }
    }
}

impl Journal {
    pub(super) fn store_blob(&mut self, bytes: &[u8], preview: &str) -> Payload {
        let hash = Hash::of(bytes);
        if !self.blobs.contents.contains_key(&hash) {
            let content: Arc<[u8]> = bytes.into();
            self.blobs.bytes += content.len();
            self.blobs.order.push_back((self.last + 1, hash));
            self.blobs.contents.insert(hash, content.clone());
            self.pending.blobs.push((hash, content));
        }
        Payload::Blob(Arc::new(Blob { hash, bytes: bytes.len() as u64, preview: preview.into() }))
    }
}

/// Reads the text that events refer to.
pub trait Payloads {
    /// At most `limit` bytes of a payload, from `offset`.
    fn bytes(&self, payload: &Payload, offset: u64, limit: u64) -> JournalResult<Vec<u8>>;
    fn text(&self, payload: &Payload) -> JournalResult<Text>;
    /// For payloads that were stored as JSON, such as a call's arguments.
    fn json(&self, payload: &Payload) -> JournalResult<serde_json::Value>;
}

impl Payloads for Journal {
    fn bytes(&self, payload: &Payload, offset: u64, limit: u64) -> JournalResult<Vec<u8>> {
        let whole = match payload {
            Payload::Inline(text) => text.as_bytes(),
            Payload::Blob(blob) => match self.blobs.contents.get(&blob.hash) {
                Some(content) => content,
                None => return self.read(|reader| reader.blob(blob.hash, offset, limit)),
            },
        };
        let rest = whole.get(offset as usize..).unwrap_or_default();
        Ok(rest[..rest.len().min(limit as usize)].to_vec())
    }

    fn text(&self, payload: &Payload) -> JournalResult<Text> {
        match payload {
            Payload::Inline(text) => Ok(text.clone()),
            Payload::Blob(blob) => {
                Ok(encoding_rs::UTF_8.decode_without_bom_handling(&self.bytes(payload, 0, blob.bytes)?).0.into())
            }
        }
    }

    fn json(&self, payload: &Payload) -> JournalResult<serde_json::Value> {
        let text = self.text(payload)?;
        self.read(|reader| serde_json::from_str(&text).map_err(|error| JournalError::damaged(reader.path(), error)))
    }
}
