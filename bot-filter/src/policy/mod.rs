//! Every decision, with no I/O: the time, the lists and DNS answers arrive as arguments.

pub mod address;
pub mod catalog;
pub mod keyword;
pub mod list;
pub mod packets;
pub mod prefixes;
