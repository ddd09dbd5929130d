//! Handles the text that readers are given.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The stream as UTF-8. It may be that already, or UTF-16 with a byte order mark.
pub fn decode(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// The start of others' text, short enough for a message.
pub fn excerpt(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
