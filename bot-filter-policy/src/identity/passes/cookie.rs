//! Finds a good pass among a request's cookies.

use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use super::{
    keys::PassKeys,
    pass::{Pass, PassKind},
    token::Unverified,
};
use crate::request::Request;

pub const NAME: &str = "bot-filter-pass";
/// A solved pass's hash starts with this many zero bits. More would cost a swarm little, and an old
/// phone a lot.
pub const BITS: u32 = 16;
/// A parent domain may have set a cookie of the same name. Checking no more than these bounds the
/// work that a request with forged passes can cause.
const MAX_CHECKED: usize = 3;
const MAX_NONCE_DIGITS: usize = 20;

/// The values of the cookies that have our name, good or not.
pub fn values(header: &[u8]) -> impl Iterator<Item = &[u8]> {
    let cookies = header.split(|byte| *byte == b';');
    cookies
        .filter_map(|cookie| cookie.trim_ascii().strip_prefix(NAME.as_bytes())?.strip_prefix(b"="))
}

pub fn find(keys: &PassKeys, request: &Request, now: Timestamp) -> Option<Pass> {
    values(&request.cookie).take(MAX_CHECKED).find_map(|value| check(keys, value, request, now))
}

/// `value` is `TOKEN.NONCE`.
fn check(keys: &PassKeys, value: &[u8], request: &Request, now: Timestamp) -> Option<Pass> {
    let dot = memchr::memchr(b'.', value)?;
    let (token, nonce) = (&value[..dot], &value[dot + 1..]);
    if !(1..=MAX_NONCE_DIGITS).contains(&nonce.len()) || !nonce.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let pass = Unverified::read(token)?.verify(keys, request)?;
    pass.time_left(now)?;
    (pass.kind == PassKind::Button || zero_bits(value) >= BITS).then_some(pass)
}

fn zero_bits(value: &[u8]) -> u32 {
    let hash = digest(&SHA256, value);
    hash.as_ref().first_chunk().map_or(0, |start| u32::from_be_bytes(*start).leading_zeros())
}
