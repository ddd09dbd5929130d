//! Every decision, with no I/O: the time, the lists and DNS answers arrive as arguments.

pub mod address;
pub mod bans;
pub mod catalog;
pub mod claims;
pub mod client;
pub mod fleet;
pub mod keyword;
pub mod ledger;
pub mod list;
pub mod names;
pub mod packets;
pub mod prefixes;
pub mod requests;
pub mod time;
pub mod verdict;
