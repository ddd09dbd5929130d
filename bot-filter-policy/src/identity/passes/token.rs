//! A token: a pass's kind, time and id, signed for one host and one User-Agent.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 1 | The kind. A later format takes new numbers. |
//! | 1 | The key's hint |
//! | 6 | The time, in milliseconds since 1970 |
//! | 8 | The id |
//! | 32 | HMAC-SHA-256 of all that, the host and the User-Agent |

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::hmac;
use smallvec::SmallVec;

use super::{
    keys::PassKeys,
    pass::{Pass, PassKind},
};
use crate::request::{Request, hosts};

const HEAD_BYTES: usize = 16;
const BYTES: usize = HEAD_BYTES + 32;
/// As text it fills exactly one block of SHA-256, which the page's script relies on.
pub const LENGTH: usize = 64;

const SOLVED: u8 = 1;
const BUTTON: u8 = 2;

fn message(head: &[u8], request: &Request) -> SmallVec<[u8; 256]> {
    let host = hosts::bare(request.host.as_bytes());
    let mut message = SmallVec::from_slice(head);
    // With the length, no part of a User-Agent can be taken for a part of the host.
    message.extend_from_slice(&(host.len() as u64).to_be_bytes());
    message.extend(host.iter().map(u8::to_ascii_lowercase));
    message.extend_from_slice(&request.agent);
    message
}

pub fn sign(keys: &PassKeys, pass: Pass, request: &Request) -> String {
    let (key, mut bytes) = (keys.signing(), [0; BYTES]);
    bytes[0] = if pass.kind == PassKind::Solved { SOLVED } else { BUTTON };
    bytes[1] = key.hint;
    bytes[2..8].copy_from_slice(&pass.issued.as_millisecond().to_be_bytes()[2..]);
    bytes[8..HEAD_BYTES].copy_from_slice(&pass.id.to_be_bytes());
    let signature = hmac::sign(&key.hmac, &message(&bytes[..HEAD_BYTES], request));
    bytes[HEAD_BYTES..].copy_from_slice(signature.as_ref());
    URL_SAFE_NO_PAD.encode(bytes)
}

/// A token that may be forged.
pub struct Unverified([u8; BYTES]);

impl Unverified {
    pub fn read(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; BYTES];
        let is_whole =
            text.len() == LENGTH && URL_SAFE_NO_PAD.decode_slice(text, &mut bytes) == Ok(BYTES);
        is_whole.then_some(Self(bytes))
    }

    /// What it says, if it is signed for this request's host and User-Agent. It may have ended.
    pub fn verify(&self, keys: &PassKeys, request: &Request) -> Option<Pass> {
        let (head, signature) = self.0.split_at(HEAD_BYTES);
        let kind = match head[0] {
            SOLVED => PassKind::Solved,
            BUTTON => PassKind::Button,
            _ => return None,
        };
        let message = message(head, request);
        // ring compares the signatures in constant time.
        let mut hinted = keys.all().iter().filter(|key| key.hint == head[1]);
        hinted.find(|key| hmac::verify(&key.hmac, &message, signature).is_ok())?;
        let milliseconds = head[2..8].iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte));
        Some(Pass {
            id: u64::from_be_bytes(*head.last_chunk()?),
            issued: Timestamp::from_millisecond(milliseconds).ok()?,
            kind,
        })
    }
}
