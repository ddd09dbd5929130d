//! Undoes the ways in which servers write quotes and unprintable bytes.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escape {
    None,
    /// nginx's `\x22`, Apache's `\"` and JSON's `\u0022`, which never contradict each other.
    Backslash,
    /// HAProxy's `#22`.
    Hash,
    /// CloudFront's `%22`.
    Percent,
}

impl Escape {
    pub fn decode(self, text: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::None => text.into(),
            Self::Backslash => replace(text, b'\\', after_backslash),
            Self::Hash => replace(text, b'#', |rest, plain| {
                plain.push(hex_byte(rest)?);
                Some(2)
            }),
            Self::Percent => percent_encoding::percent_decode(text).into(),
        }
    }
}

/// `decode` gets what follows each `lead` byte, and returns how much of it was an escape.
fn replace(
    text: &[u8],
    lead: u8,
    decode: fn(&[u8], &mut Vec<u8>) -> Option<usize>,
) -> Cow<'_, [u8]> {
    if memchr(lead, text).is_none() {
        return text.into();
    }
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(at) = memchr(lead, rest) {
        plain.extend(&rest[..at]);
        rest = &rest[at + 1..];
        match decode(rest, &mut plain) {
            Some(length) => rest = &rest[length..],
            None => plain.push(lead),
        }
    }
    plain.extend(rest);
    plain.into()
}

fn hex(text: &[u8], digits: usize) -> Option<u32> {
    let mut digits = text.get(..digits)?.iter();
    digits.try_fold(0, |value, digit| Some(value * 16 + char::from(*digit).to_digit(16)?))
}

fn hex_byte(text: &[u8]) -> Option<u8> {
    hex(text, 2)?.try_into().ok()
}

fn after_backslash(rest: &[u8], plain: &mut Vec<u8>) -> Option<usize> {
    let (byte, length) = match *rest.first()? {
        b'u' => {
            let (character, length) = unicode(rest)?;
            plain.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(length);
        }
        b'x' => (hex_byte(&rest[1..])?, 3),
        same @ (b'"' | b'\\' | b'/') => (same, 1),
        b'b' => (0x08, 1),
        b't' => (b'\t', 1),
        b'n' => (b'\n', 1),
        b'v' => (0x0b, 1),
        b'f' => (0x0c, 1),
        b'r' => (b'\r', 1),
        _ => return None,
    };
    plain.push(byte);
    Some(length)
}

/// Reads `u00e9`, or a surrogate pair such as `ud83d\ude00`.
fn unicode(text: &[u8]) -> Option<(char, usize)> {
    let unit = |text: &[u8]| u16::try_from(hex(text, 4)?).ok();
    let first = unit(&text[1..])?;
    let second = text[5..].strip_prefix(b"\\u").and_then(unit);
    match char::decode_utf16([first].into_iter().chain(second)).next()? {
        Ok(character) if character.len_utf16() == 2 => Some((character, 11)),
        Ok(character) => Some((character, 5)),
        Err(_) => Some((char::REPLACEMENT_CHARACTER, 5)),
    }
}

/// The position of the first quote that no backslash escapes.
#[inline]
pub fn closing_quote(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // It sets the top bit of the first byte that equals `byte`, and of no earlier one.
    let find = |word: u64, byte: u8| {
        let differences = word ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & ONES << 7
    };
    // Most fields end within a few words, which are searched sooner than `memchr2` is called.
    if let Some(start) = text.first_chunk::<24>() {
        for (index, word) in start.as_chunks::<8>().0.iter().enumerate() {
            let word = u64::from_le_bytes(*word);
            if find(word, b'\\') != 0 {
                break;
            }
            let quotes = find(word, b'"');
            if quotes != 0 {
                return Some(index * 8 + quotes.trailing_zeros() as usize / 8);
            }
        }
    }
    distant_closing_quote(text)
}

#[inline(never)]
fn distant_closing_quote(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr2(b'"', b'\\', text.get(from..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        from = at + 2;
    }
}
