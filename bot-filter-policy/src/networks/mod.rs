//! Who runs each address.

mod owner;
mod selector;
mod table;

use std::{net::IpAddr, sync::Arc};

pub use owner::{Country, Owner};
pub use selector::{Selection, Selector};
pub use table::{Builder, Columns, MAX_RANGES, Ranges, Table};

/// The tables of all the sources. For a network or a country, the first that knows one decides.
#[derive(Clone, Debug, Default)]
pub struct Networks {
    pub tables: Vec<Arc<Table>>,
    /// The settings need a source that has no copy yet.
    pub is_waiting: bool,
}

impl Networks {
    pub fn find(&self, address: IpAddr) -> Owner<'_> {
        let mut found = Owner::default();
        for owner in self.tables.iter().filter_map(|table| table.find(address)) {
            if found.asn.is_none() {
                (found.asn, found.name) = (owner.asn, owner.name);
            }
            found.country = found.country.or(owner.country);
        }
        found
    }
}
