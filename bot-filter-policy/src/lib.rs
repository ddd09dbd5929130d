//! Every decision, with no I/O: the time, the lists and DNS answers arrive as arguments.

pub mod actions;
pub mod address;
pub mod bans;
pub mod decision;
pub mod identity;
pub mod keyword;
pub mod limits;
pub mod list;
pub mod list_set;
pub mod networks;
pub mod packets;
pub mod prefixes;
pub mod request;
pub mod robots;
pub mod rules;
mod selection;
pub mod time;
