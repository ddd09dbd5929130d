//! Every decision, with no I/O: the time, the lists and DNS answers arrive as arguments.
//!
//! Start at [`engine`], which takes events and returns what is to be done.

pub mod actions;
pub mod address;
pub mod bans;
pub mod counters;
pub mod decision;
pub mod engine;
pub mod host_policies;
pub mod identity;
pub mod keyword;
pub mod list;
pub mod list_set;
pub mod networks;
pub mod packets;
pub mod policy;
pub mod prefixes;
pub mod protection;
pub mod request;
pub mod robots;
mod rule_set;
pub mod rules;
mod selection;
mod shards;
pub mod time;
