//! Makes others' text safe to show.

use std::{borrow::Cow, fmt::Write};

/// Whether a character could move the cursor, change colours or reorder a line.
fn is_unsafe(each: char) -> bool {
    each.is_control()
        || matches!(each, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for each in text.chars() {
        if is_unsafe(each) {
            shown.extend(each.escape_default());
        } else {
            shown.push(each);
        }
    }
    shown
}

/// The text, or its first `max_bytes` and an ellipsis. It need not be UTF-8, but no character is split.
#[inline]
pub fn clipped(text: &[u8], max_bytes: usize) -> Cow<'_, [u8]> {
    if text.len() <= max_bytes {
        return text.into();
    }
    // A character has up to three bytes after its first, and each of those starts with the bits 10.
    let mut ends = (max_bytes.saturating_sub(3)..=max_bytes).rev();
    let end = ends.find(|end| text[*end] >> 6 != 0b10).unwrap_or(max_bytes);
    [&text[..end], "…".as_bytes()].concat().into()
}

/// JSON with those characters as `\u` escapes, which the format itself requires only below a space.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<String> {
    let mut shown = String::new();
    for each in serde_json::to_string(value)?.chars() {
        if is_unsafe(each) {
            write!(shown, "\\u{:04x}", u32::from(each))?;
        } else {
            shown.push(each);
        }
    }
    Ok(shown)
}
