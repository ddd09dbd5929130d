//! Finds the entries among an array's items.

use std::net::IpAddr;

use anyhow::{Result, ensure};

use super::{
    super::{
        name::Kind,
        range::{self, Entry},
    },
    Place, Reader, Scalar, Texts, not_a_prefix,
};

/// What an array has held so far.
#[derive(Default)]
pub(super) struct Array {
    /// It is an item of another array or is named `range`, so its items may be one entry's parts.
    pub is_row: bool,
    /// The item before this one, if that was a bare address.
    pub previous: Option<IpAddr>,
    pub entries: usize,
    pub texts: Texts,
    /// Two neighbouring items could be the ends of a range.
    pub has_pair: bool,
}

impl Reader<'_> {
    /// Reads an array's item, which may be the netmask of the item before it.
    pub(super) fn add_item(
        &mut self,
        item: &Scalar,
        place: Place,
        array: &mut Array,
    ) -> Result<()> {
        let previous = array.previous.take();
        let (text, number) = match item {
            Scalar::Text(text) => (text.trim(), text.parse().ok()),
            Scalar::Number(number) => ("", Some(*number)),
            Scalar::Bool(_) | Scalar::Other => return Ok(()),
        };
        if let (Some(address), Some(number), false) = (previous, number, self.reads_every_key) {
            self.numbers.note(self.prefixes.len(), address, number);
        }
        let entry = range::parse(text)?;
        if !array.is_row && !self.reads_every_key {
            array.texts.note(text, entry.is_some())?;
        }
        let Some(entry) = entry else {
            let is_expected = place.name.kind == Kind::Address && !array.is_row;
            let is_damaged =
                range::resembles_address(text) || (is_expected && range::is_dotted(text));
            ensure!(!is_damaged, not_a_prefix(text));
            return Ok(());
        };
        // 255.255.255.255 is also the last entry of every list of reserved addresses.
        let length = entry.as_netmask().filter(|length| *length < 32 || array.is_row);
        if let (Some(network), Some(length)) = (previous, length) {
            self.prefixes.pop();
            return self.add(Entry::network(network, length)?, place, "");
        }
        array.entries += 1;
        if let Entry::Address(address) = entry {
            array.previous = Some(address);
            array.has_pair |= previous
                .is_some_and(|first| first.is_ipv4() == address.is_ipv4() && first <= address);
        }
        // The array's first entry has passed the checks that depend on its place.
        if array.entries > 1 {
            entry.add_to(&mut self.prefixes)
        } else {
            self.add(entry, place, "")
        }
    }
}
