//! Reads the head of an HTTP request. Its parts borrow from the connection's buffer.

use std::mem::MaybeUninit;

use http::StatusCode;
use httparse::{Header, Status};
use smallvec::SmallVec;

use crate::policy::request::path::{after_host, before_query};

/// Whatever nginx or Apache accepts by default fits in these. A larger question gets 431.
pub const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_HEADER_LINES: usize = 1024;

pub struct Question<'a> {
    /// It has no query.
    pub path: &'a str,
    pub headers: SmallVec<[Header<'a>; 16]>,
    pub manner: Manner,
    /// The length of the head, after which the next question may start.
    pub length: usize,
}

/// How a question wants to be answered.
#[derive(Clone, Copy)]
pub struct Manner {
    /// The answer to a HEAD has no body.
    pub wants_a_body: bool,
    pub afterwards: Afterwards,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Afterwards {
    StaysOpen,
    /// HTTP/1.0 has to be told so.
    StaysOpenByRequest,
    Closes,
}

/// Turns the control characters into spaces.
///
/// nginx accepts them in a header, and the parser does not. A 400 lets the request pass, so one such
/// byte in its Referer would get any client past the check.
pub fn blank_controls(bytes: &mut [u8]) {
    for byte in bytes {
        let is_forbidden = byte.is_ascii_control() && !matches!(*byte, b'\t' | b'\r' | b'\n');
        *byte = if is_forbidden { b' ' } else { *byte };
    }
}

/// Whether a head may end in these bytes, as it does with an empty line.
pub fn has_an_empty_line(bytes: &[u8]) -> bool {
    let is_before_one =
        |index: usize| matches!(bytes[index + 1..], [b'\n', ..] | [b'\r', b'\n', ..]);
    memchr::memrchr_iter(b'\n', bytes).any(is_before_one)
}

impl<'a> Question<'a> {
    /// Returns `None` if the head is not complete, and fails with the status to answer.
    #[expect(clippy::large_stack_arrays, reason = "only the lines that come are written")]
    pub fn read(input: &'a [u8]) -> Result<Option<Self>, StatusCode> {
        let mut lines = [const { MaybeUninit::uninit() }; MAX_HEADER_LINES];
        let mut head = httparse::Request::new(&mut []);
        let length = match head.parse_with_uninit_headers(input, &mut lines) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) => return Ok(None),
            Err(httparse::Error::TooManyHeaders) => {
                return Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
            }
            Err(_) => return Err(StatusCode::BAD_REQUEST),
        };
        let manner = Manner {
            wants_a_body: head.method != Some("HEAD"),
            afterwards: afterwards(head.headers, head.version == Some(0)),
        };
        let path = before_query(after_host(head.path.unwrap_or_default()));
        Ok(Some(Self { path, headers: SmallVec::from_slice(head.headers), manner, length }))
    }
}

/// No answer depends on a body, so none is read. A question that has one is its connection's last,
/// which also keeps a client's body from ever being taken for another question.
fn afterwards(headers: &[Header], is_http_1_0: bool) -> Afterwards {
    let mut afterwards = if is_http_1_0 { Afterwards::Closes } else { Afterwards::StaysOpen };
    for Header { name, value } in headers {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let asks_for = |option: &[u8]| {
            let mut options = value.split(|byte| *byte == b',');
            is("connection") && options.any(|own| own.trim_ascii().eq_ignore_ascii_case(option))
        };
        let has_a_body = is("transfer-encoding") || is("content-length") && *value != b"0";
        if has_a_body || asks_for(b"close") {
            return Afterwards::Closes;
        }
        if is_http_1_0 && asks_for(b"keep-alive") {
            afterwards = Afterwards::StaysOpenByRequest;
        }
    }
    afterwards
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_stays_open_unless_it_is_told_otherwise_or_has_a_body() {
        for (rest, expected) in [
            ("1.1", Afterwards::StaysOpen),
            ("1.1\r\ncontent-length: 0", Afterwards::StaysOpen),
            ("1.1\r\nConnection: TE, Close", Afterwards::Closes),
            ("1.1\r\nContent-Length: 0\r\nContent-Length: 7", Afterwards::Closes),
            ("1.1\r\nContent-Length: seven", Afterwards::Closes),
            ("1.1\r\nTransfer-Encoding: chunked", Afterwards::Closes),
            ("1.0", Afterwards::Closes),
            ("1.0\r\nConnection: Keep-Alive", Afterwards::StaysOpenByRequest),
            ("1.0\r\nConnection: keep-alive\r\nContent-Length: 1", Afterwards::Closes),
        ] {
            let head = format!("POST http://a/check?b=/c HTTP/{rest}\r\n\r\n");
            let question = Question::read(head.as_bytes()).unwrap().unwrap();
            assert_eq!((question.path, question.manner.afterwards), ("/check", expected), "{rest}");
        }
    }
}
