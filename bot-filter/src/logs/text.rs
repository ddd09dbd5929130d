//! The combined format of nginx, Apache and Traefik, and HAProxy's HTTP format.

use std::{net::IpAddr, str::FromStr};

use memchr::{memchr, memchr_iter, memchr2, memmem};

use super::{Record, target_of};
use crate::policy::address::address;

pub fn parse(line: &[u8]) -> Option<Record<'_>> {
    let is_date = |at: &usize| {
        matches!(line[at + 1..], [b'0'..=b'9', _, b'/', ..] | [b'0'..=b'9', _, _, _, b'-', ..])
    };
    let opens = memchr_iter(b'[', line).find(is_date)?;
    let closes = opens + memchr(b']', &line[opens..])?;
    let (peer, earlier) = peer(&line[..opens])?;
    let record = Record {
        peer,
        forwarded_for: earlier.into(),
        agent: None,
        target: <_>::default(),
        status: 0,
        bytes: 0,
        time: line[opens + 1..closes].into(),
    };
    let mut fields = Fields(&line[closes + 1..]);
    match fields.quoted() {
        Some(request) => combined(Record { target: target_of(request).into(), ..record }, fields),
        None => haproxy(record, fields),
    }
}

fn as_address(word: &[u8]) -> Option<IpAddr> {
    address(str::from_utf8(word).ok()?)
}

/// The address among the words before the date, and any that are chained before it with commas.
fn peer(start: &[u8]) -> Option<(IpAddr, &[u8])> {
    // A syslog header ends with a colon, and comes before the `-` that ends the address.
    let dash = start.windows(3).position(|three| three == b" - ").unwrap_or(start.len());
    let tag = memchr_iter(b':', &start[..dash])
        .find(|at| start.get(at + 1) == Some(&b' ') && !start[..*at].ends_with(b":"));
    let start = &start[tag.map_or(0, |at| at + 2)..dash.max(tag.map_or(0, |at| at + 2))];
    // A virtual host comes before the address, and may be one itself.
    let mut words = start.rsplit(|byte| b" ,".contains(byte));
    let peer = words.find_map(as_address)?;
    Some((peer, memchr::memrchr(b',', start).map_or(&[][..], |comma| &start[..comma])))
}

fn combined<'a>(mut record: Record<'a>, mut fields: Fields<'a>) -> Option<Record<'a>> {
    record.status = fields.number()?;
    record.bytes = fields.number().unwrap_or(0);
    let _referer = fields.quoted();
    record.agent = fields.quoted().map(Into::into);
    // nginx's stock format ends with X-Forwarded-For.
    if let Some(forwarded_for) = fields.quoted().filter(|_| record.forwarded_for.is_empty()) {
        record.forwarded_for = forwarded_for.into();
    }
    Some(record)
}

fn haproxy<'a>(mut record: Record<'a>, mut fields: Fields<'a>) -> Option<Record<'a>> {
    let [_frontend, _backend, _timers] = [(); 3].map(|()| fields.word());
    record.status = fields.number::<i32>()?.try_into().unwrap_or(0);
    record.bytes = fields.number()?;
    let request_at = memmem::find(fields.0, b" \"")?;
    record.target = target_of(&fields.0[request_at + 2..]).into();
    let Some(captures) = fields.0[..request_at].split(|byte| b"{}".contains(byte)).nth(1) else {
        return Some(record);
    };
    // The log does not name the headers that it captures.
    let is_chain =
        |value: &&[u8]| value.split(|byte| *byte == b',').all(|entry| as_address(entry).is_some());
    let is_url = |value: &[u8]| value.starts_with(b"http://") || value.starts_with(b"https://");
    let values = captures.split(|byte| *byte == b'|');
    record.forwarded_for = values.clone().find(is_chain).unwrap_or_default().into();
    let agents = values.filter(|value| !is_url(value) && !is_chain(value));
    record.agent = agents
        .max_by_key(|value| {
            (value.contains(&b'/'), !value.contains(&b'.') || value.contains(&b' '), value.len())
        })
        .map(Into::into);
    Some(record)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> &'a [u8] {
        let rest = self.0.trim_ascii_start();
        let word;
        (word, self.0) =
            rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
        word
    }

    /// Servers write a dash for a value that they do not have, such as the status of no answer.
    fn number<N: FromStr + Default>(&mut self) -> Option<N> {
        match self.word() {
            b"-" => Some(N::default()),
            word => str::from_utf8(word).ok()?.parse().ok(),
        }
    }

    /// A field that lacks its closing quote runs to the end of the line.
    fn quoted(&mut self) -> Option<&'a [u8]> {
        let rest = self.0.trim_ascii_start().strip_prefix(b"\"")?;
        let mut from = 0;
        let end = loop {
            match rest.get(from..).and_then(|tail| memchr2(b'"', b'\\', tail)) {
                Some(at) if rest[from + at] == b'\\' => from += at + 2,
                Some(at) => break from + at,
                None => break rest.len(),
            }
        };
        self.0 = rest.get(end + 1..).unwrap_or_default();
        Some(&rest[..end])
    }
}
