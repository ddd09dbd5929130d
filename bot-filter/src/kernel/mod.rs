//! The only code that touches aya: loads the programs, attaches and swaps them, and reads their maps.

mod allows;
mod attachment;
mod ban_front;
mod bans;
mod block_table;
mod claim;
mod classic;
mod counters;
mod drop_log;
mod filter;
mod hook;
pub mod host;
pub mod interface;
mod leftovers;
mod lookup;
mod maps;
mod netlink;
mod owner;
pub mod pins;
mod place;
pub mod privileges;
mod program;
mod socket_owner;
mod stride_table;
mod sys;
mod tables;

pub use allows::PinnedAllows;
pub use bans::{BanMaps, HostMaps};
pub use counters::Count;
pub use filter::{Filter, Installation, InterfaceStatus};
pub use leftovers::{detach_leftovers, detach_orphans, unattended_interfaces};
pub use lookup::Listing;
pub use program::try_load;
pub use socket_owner::tcp_owner;
