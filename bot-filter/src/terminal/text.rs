//! Makes others' text safe to show.

use std::fmt::Write;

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
