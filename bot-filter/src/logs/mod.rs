//! Reads access logs, recognising each line's format.

mod json;
mod lines;
mod text;

use std::{borrow::Cow, net::IpAddr};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
pub use json::Keys;
pub use lines::{Line, Lines};

/// One request. Only the address must be there.
#[derive(Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub peer: IpAddr,
    pub forwarded_for: Cow<'a, [u8]>,
    pub agent: Option<Cow<'a, [u8]>>,
    pub target: Cow<'a, [u8]>,
    pub status: u16,
    pub bytes: u64,
    /// As written, since few lines need it read.
    pub time: Cow<'a, [u8]>,
}

pub fn parse<'a>(line: &'a [u8], keys: &Keys) -> Option<Record<'a>> {
    if line.starts_with(b"{") { json::parse(line, keys) } else { text::parse(line) }
}

impl Record<'_> {
    pub fn timestamp(&self) -> Option<Timestamp> {
        let text = str::from_utf8(&self.time).ok()?;
        let with_no_zone =
            || Offset::UTC.to_timestamp(DateTime::strptime("%d/%b/%Y:%H:%M:%S%.f", text)?);
        (Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text)
            .or_else(|_| text.parse())
            .or_else(|_| with_no_zone())
            .ok())
        .or_else(|| Timestamp::from_second(text.split('.').next()?.parse().ok()?).ok())
    }
}

/// The target of `GET /target HTTP/1.1`.
fn target_of(request: &[u8]) -> &[u8] {
    request.split(|byte| *byte == b' ').nth(1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_gives_the_same_request() {
        let tail =
            r#"[17/May/2015:12:05:03 +0200] "GET /a HTTP/1.1" 200 7 "http://x/\"y\\" "Bot/1 (x)""#;
        for line in [
            format!("192.0.2.5 - - {tail}"),
            format!("192.0.2.5 - {tail} 12 \"more\""),
            format!("192.0.2.5 - 66.249.66.1 {}", tail.trim_end_matches('"')),
            format!("example.com:443 ::ffff:192.0.2.5 - a user {tail}"),
            format!("10.0.0.1:80 192.0.2.5 - - {tail}"),
            format!("May 17 10:05:03 10.0.0.1 nginx[7]: 192.0.2.5 - - {tail}"),
            r#"h haproxy[7]: 192.0.2.5:99 [17/May/2015:10:05:03.000] in~ b/s 0/0/0/1/1 200 +7 - - ---- 1/1/0/0/0 0/0 {example.com|Bot/1 (x)|https://r/} {} "GET /a HTTP/1.1""#.into(),
            r#"{"ts":1431857103.2,"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.5","uri":"/a","headers":{"User-Agent":["Bot/1 (x)"]}},"size":7,"status":200}"#.into(),
            r#"{"ClientHost":"192.0.2.5","DownstreamContentSize":7,"DownstreamStatus":200,"RequestPath":"/a","StartUTC":"2015-05-17T10:05:03Z","request_User-Agent":"Bot/1 (x)"}"#.into(),
            r#"{"remote_addr":"192.0.2.5","time_local":"17/May/2015:10:05:03 +0000","request":"GET /a HTTP/1.1","status":"200","body_bytes_sent":"7","referer":"\x22","http_user_agent":"Bot/1 (x)"}"#.into(),
        ] {
            let record = parse(line.as_bytes(), &Keys::default()).expect(&line);
            assert_eq!(record.timestamp().map(Timestamp::as_second), Some(1_431_857_103), "{line}");
            let found = (record.peer.to_string(), record.agent.as_deref(), &*record.target, record.status, record.bytes);
            assert_eq!(found, ("192.0.2.5".into(), Some(&b"Bot/1 (x)"[..]), &b"/a"[..], 200, 7), "{line}");
        }
    }
}
