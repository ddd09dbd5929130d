//! Writes an HTTP answer straight into the connection's buffer.

use http::StatusCode;

use super::question::{Afterwards, Manner};

/// An answer that has no status yet.
pub struct Reply<'a> {
    pub output: &'a mut Vec<u8>,
    pub manner: Manner,
}

/// An answer that takes headers, until it gets its body.
#[must_use]
pub struct Headers<'a>(Reply<'a>);

impl<'a> Reply<'a> {
    pub fn status(self, status: StatusCode) -> Headers<'a> {
        let mut headers = Headers(self);
        let reason = status.canonical_reason().unwrap_or_default();
        headers.write(["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"]);
        headers
    }
}

impl Headers<'_> {
    #[inline]
    fn write<const N: usize>(&mut self, parts: [&str; N]) {
        for part in parts {
            self.0.output.extend_from_slice(part.as_bytes());
        }
    }

    /// A value with a control character is left empty, since it could start a header of its own.
    #[inline]
    pub fn add(&mut self, name: &str, value: &str) {
        // With no early exit, the processor tests many bytes of a page at once.
        let has_a_control =
            value.bytes().fold(false, |found, byte| found | byte.is_ascii_control());
        self.write([name, ": ", if has_a_control { "" } else { value }, "\r\n"]);
    }

    /// Ends the answer with this text and a line break as its body, or with none if it is empty.
    pub fn finish(mut self, text: &str) {
        let Manner { wants_a_body, afterwards } = self.0.manner;
        match afterwards {
            Afterwards::StaysOpen => {}
            Afterwards::StaysOpenByRequest => self.add("Connection", "keep-alive"),
            Afterwards::Closes => self.add("Connection", "close"),
        }
        if text.is_empty() {
            return self.write(["Content-Length: 0\r\n\r\n"]);
        }
        self.write(["Content-Length: ", &(text.len() + 1).to_string(), "\r\n\r\n"]);
        if wants_a_body {
            self.write([text, "\n"]);
        }
    }
}
