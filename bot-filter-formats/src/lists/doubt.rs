//! The ambiguities that show only across a whole list, and never in one entry.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Allow,
    Deny,
}

impl Action {
    pub fn of(word: &str) -> Option<Self> {
        let is_in = |words: &[&str]| words.iter().any(|each| each.eq_ignore_ascii_case(word));
        if is_in(&["allow", "allowed", "allowlist", "whitelist", "permit", "accept", "ok"]) {
            Some(Self::Allow)
        } else {
            let denials = [
                "deny",
                "denied",
                "denylist",
                "blacklist",
                "block",
                "blocked",
                "blocklist",
                "drop",
                "reject",
            ];
            is_in(&denials).then_some(Self::Deny)
        }
    }
}

/// Refuses a list that allows some entries and denies others, since one sort are exceptions.
#[derive(Default)]
pub struct Actions(Option<Action>);

impl Actions {
    pub fn note(&mut self, action: Action) -> Result<()> {
        ensure!(
            *self.0.get_or_insert(action) == action,
            "the list both allows and denies; put the allowed entries in a file of their own, for \
             --allow"
        );
        Ok(())
    }
}

/// Tells `203.0.113.0,24` from `203.0.113.9,24`, where the number after the address is a count.
///
/// An address is the start of a network of that length only by rare chance if the numbers are
/// counts, and nearly always if they are lengths.
#[derive(Default)]
pub struct Numbers {
    seen: usize,
    fitting: usize,
    first_fitting: Option<(usize, u64, IpNet)>,
}

impl Numbers {
    /// `place` is given back to the caller of [`Self::check`].
    pub fn note(&mut self, place: usize, address: IpAddr, number: u64) {
        // As a length or as a count, this means the one address.
        if number == u64::from(IpNet::from(address).max_prefix_len()) {
            return;
        }
        self.seen += 1;
        let as_length = || network(address, u8::try_from(number).ok()?);
        let as_size = || network_of_size(address, number).filter(|_| number >= 256);
        if let Some(prefix) = as_length().or_else(as_size) {
            self.fitting += 1;
            self.first_fitting.get_or_insert((place, number, prefix));
        }
    }

    /// `unit` names what the places count, and `other_fix` is for numbers that are counts.
    pub fn check(&self, unit: &str, other_fix: &str) -> Result<()> {
        match self.first_fitting {
            Some((place, number, prefix)) if self.fitting * 4 >= self.seen => bail!(
                "{unit} {place}: the {number} after {} may be a count or the network's size; \
                 write {prefix}, or {other_fix}",
                prefix.addr()
            ),
            _ => Ok(()),
        }
    }
}

fn network(first: IpAddr, length: u8) -> Option<IpNet> {
    IpNet::new(first, length).ok().filter(|prefix| prefix.network() == first)
}

/// The network that starts at `first` and holds at most `size` addresses, if it has several.
pub fn network_of_size(first: IpAddr, size: u64) -> Option<IpNet> {
    let host_bits = u8::try_from(size.checked_ilog2()?).ok().filter(|bits| *bits > 0)?;
    network(first, IpNet::from(first).max_prefix_len().checked_sub(host_bits)?)
}
