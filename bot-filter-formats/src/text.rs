//! Handles the text that readers are given.

/// The start of others' text, short enough for a message.
pub fn excerpt(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
