//! The secrets that sign passes.
//!
//! Each host makes one, and a fleet's hosts pool theirs. All of them then sign with the oldest, so a
//! host that has once heard of the others accepts their passes with no help from Redis.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::{digest, hmac};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// Only the oldest are kept. The others have signed nothing since their hosts joined the fleet.
pub const MAX_KEYS: usize = 8;

/// It has no `Debug`, so that it cannot end up in a log by accident.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, DeserializeFromStr, SerializeDisplay)]
pub struct Secret {
    /// In seconds since 1970.
    pub created: i64,
    pub bytes: [u8; 32],
}

impl fmt::Display for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.created, URL_SAFE_NO_PAD.encode(self.bytes))
    }
}

impl FromStr for Secret {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let (created, bytes) = text.split_once(':')?;
            let bytes = URL_SAFE_NO_PAD.decode(bytes).ok()?.try_into().ok()?;
            Some(Self { created: created.parse().ok()?, bytes })
        };
        read().context("this is not a key")
    }
}

pub struct Key {
    /// It goes in each token, so that a forged one costs one check and not one for each key.
    pub(super) hint: u8,
    pub(super) hmac: hmac::Key,
    secret: Secret,
}

/// There is at least one, and the oldest comes first.
pub struct PassKeys(Vec<Key>);

impl PassKeys {
    pub fn new(first: Secret, more: impl IntoIterator<Item = Secret>) -> Self {
        let mut secrets: Vec<Secret> = more.into_iter().chain([first]).collect();
        secrets.sort();
        secrets.dedup();
        let key = |secret: Secret| Key {
            hint: digest::digest(&digest::SHA256, &secret.bytes).as_ref()[0],
            hmac: hmac::Key::new(hmac::HMAC_SHA256, &secret.bytes),
            secret,
        };
        Self(secrets.into_iter().take(MAX_KEYS).map(key).collect())
    }

    /// These and a fleet's together.
    pub fn pooled(&self, others: Vec<Secret>) -> Self {
        Self::new(self.signing().secret.clone(), self.secrets().into_iter().chain(others))
    }

    pub fn secrets(&self) -> Vec<Secret> {
        self.0.iter().map(|key| key.secret.clone()).collect()
    }

    pub(super) fn signing(&self) -> &Key {
        &self.0[0]
    }

    pub(super) fn all(&self) -> &[Key] {
        &self.0
    }
}
