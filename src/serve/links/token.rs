//! The signed token in an approval link. It names one inbox item as it was raised, and says when the link expires.

use std::io;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{journal::StateFolder, protocol::*, secrets::Secrets, serve::http::stored_token, state::InboxItem};

const KEY_FILE: &str = "link-key";

/// It is kept in the state folder, so links outlast a restart.
pub struct LinkKey([u8; 32]);

#[derive(Debug, PartialEq)]
pub struct LinkClaims {
    pub item: CallId,
    raised: Seq,
    /// A new journal gives out the same ids and sequence numbers again, but not at the same time.
    at: Time,
    pub expires: Time,
}

impl LinkClaims {
    pub fn is_for(&self, item: &InboxItem) -> bool {
        (self.item, self.raised, self.at) == (item.id, item.raised, item.at)
    }
}

impl LinkKey {
    /// Makes the key if there is none. It is read for each use, so deleting its file revokes every link at once.
    pub fn load(folder: &StateFolder, secrets: &Secrets) -> io::Result<Self> {
        let secret = stored_token(&folder.path().join(KEY_FILE))?;
        secrets.register(&secret);
        Ok(Self(blake3::derive_key("flightdeck approval links", secret.as_bytes())))
    }

    /// `base` is the listener's address, with no `/` at its end.
    pub fn url(&self, base: &str, item: &InboxItem, expires: Time) -> String {
        let claims = [i64::from(item.id.0), item.raised as i64, item.at.0, expires.0].map(i64::to_be_bytes).concat();
        let signature = blake3::keyed_hash(&self.0, &claims);
        format!("{base}/inbox/{}", BASE64_URL_SAFE_NO_PAD.encode([&claims[..], signature.as_bytes()].concat()))
    }

    pub fn verify(&self, token: &str) -> Option<LinkClaims> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let (claims, signature) = bytes.split_last_chunk::<32>()?;
        // Comparing with a `blake3::Hash` takes constant time.
        if blake3::keyed_hash(&self.0, claims) != *signature {
            return None;
        }
        let (&[item, raised, at, expires], []) = claims.as_chunks::<8>() else { return None };
        let [item, raised, at, expires] = [item, raised, at, expires].map(i64::from_be_bytes);
        Some(LinkClaims { item: CallId(item as u32), raised: raised as Seq, at: Time(at), expires: Time(expires) })
    }
}
