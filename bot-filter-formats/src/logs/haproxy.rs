//! HAProxy's `option httplog`, whose captured headers have no names.

use std::collections::BTreeMap;

use memchr::{memchr, memmem};

use super::{
    columns::{Look, Profile},
    escape::Escape,
    field::{Field, Values},
    record::{Record, Unreadable},
};

/// The field of each captured header, for each frontend.
#[derive(Clone, Debug, Default)]
pub struct Haproxy(BTreeMap<Vec<u8>, Vec<Option<Field>>>);

struct Line<'a> {
    values: Values<'a>,
    frontend: &'a [u8],
    captures: Option<&'a [u8]>,
}

impl<'a> Line<'a> {
    fn split(line: &'a [u8]) -> Option<Self> {
        let mut words = line.splitn(8, |byte| *byte == b' ');
        let [client, time, frontend, _backend, timers, status, bytes, rest] =
            [(); 8].map(|()| words.next().unwrap_or_default());
        if !time.starts_with(b"[") || !timers.contains(&b'/') {
            return None;
        }
        let request_at = memmem::find(rest, b" \"")?;
        let (middle, request) = (&rest[..request_at], &rest[request_at + 2..]);
        let mut values = Values::default();
        values.set(Field::PeerAndPort, client);
        values.set(Field::Time, time);
        values.set(Field::Status, status);
        values.set(Field::Bytes, bytes);
        // A line that syslog has cut lacks the closing quote.
        values.set(Field::Request, &request[..memchr(b'"', request).unwrap_or(request.len())]);
        let captures = middle.split(|byte| b"{}".contains(byte)).nth(1);
        Some(Self { values, frontend: frontend.strip_suffix(b"~").unwrap_or(frontend), captures })
    }

    fn captures(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.captures.into_iter().flat_map(|captures| captures.split(|byte| *byte == b'|'))
    }
}

fn fields(profile: &Profile) -> Vec<Option<Field>> {
    let mut fields = vec![None; profile.width()];
    let mut chains = profile.mostly(Look::Addresses);
    // Of two columns of addresses, nothing says which is the one to trust.
    let chain = chains.next().filter(|_| chains.next().is_none());
    for (column, field) in [
        (profile.mostly(Look::Host).next(), Field::Host),
        (profile.mostly(Look::Url).next(), Field::Referer),
        (chain, Field::Forwarded),
        (profile.likeliest(Look::Agent).or(profile.likeliest(Look::Other)), Field::Agent),
    ] {
        if let Some(column) = column {
            fields[column] = Some(field);
        }
    }
    fields
}

impl Haproxy {
    pub fn from_sample(sample: &[&[u8]]) -> Self {
        let mut profiles = BTreeMap::<_, Profile>::new();
        for line in sample.iter().filter_map(|line| Line::split(line)) {
            profiles.entry(line.frontend).or_default().add(line.captures());
        }
        let frontends = profiles.iter().map(|(name, profile)| (name.to_vec(), fields(profile)));
        // A frontend whose sample shows no User-Agent is looked at again on each line.
        Self(frontends.filter(|(_, fields)| fields.contains(&Some(Field::Agent))).collect())
    }

    pub fn read<'a>(&self, line: &'a [u8]) -> Result<Record<'a>, Unreadable> {
        let mut line = Line::split(line).ok_or(Unreadable::NotARequest)?;
        let own;
        let fields = if let Some(known) = self.0.get(line.frontend) {
            known
        } else {
            let mut profile = Profile::default();
            profile.add(line.captures());
            own = fields(&profile);
            &own
        };
        for (value, field) in line.captures().zip(fields) {
            if let Some(field) = field {
                line.values.set(*field, value);
            }
        }
        Record::new(&line.values, Escape::Hash, None)
    }
}
