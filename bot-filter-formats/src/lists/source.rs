//! What is known of a source before it is read, and what it turns out to hold.

use ipnet::IpNet;
use jiff::Timestamp;

/// What the configuration says about one source, beyond its list's format.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// What follows `#` in the source: the JSON key, the column or the ipset to read.
    pub key: Option<&'a str>,
    /// In a blocklist, a rule that allows an address is an exception and not an entry.
    pub is_blocklist: bool,
}

#[derive(Default)]
pub struct Contents {
    pub prefixes: Vec<IpNet>,
    /// The `creationTime` that Google, Bing and others put in their JSON.
    pub created_at: Option<Timestamp>,
    /// It is text whose last line has no line end, so it may have been cut there.
    pub ends_in_mid_line: bool,
}

impl Contents {
    /// Adds another part of the same list, which is as old as its oldest part.
    pub fn add(&mut self, part: Self) {
        self.prefixes.extend(part.prefixes);
        self.ends_in_mid_line |= part.ends_in_mid_line;
        self.created_at = self.created_at.into_iter().chain(part.created_at).min();
    }
}
