//! Every decision, with no I/O: the time, the lists and DNS answers arrive as arguments.
//!
//! A request goes through three steps. [`claims`] finds the crawlers that its User-Agent names,
//! [`verdict`] judges whether its address is theirs, and [`decision`] says what it gets.

pub mod address;
pub mod asked;
pub mod bans;
pub mod callers;
pub mod catalog;
pub mod claims;
pub mod client;
pub mod decision;
pub mod fleet;
pub mod forwarded;
pub mod hints;
pub mod hosts;
pub mod keyword;
pub mod ledger;
pub mod limits;
pub mod list;
pub mod list_set;
pub mod names;
pub mod networks;
pub mod packets;
pub mod prefixes;
pub mod requests;
pub mod robots;
pub mod rules;
pub mod signatures;
pub mod strikes;
pub mod time;
pub mod verdict;
