//! The real binary on a real kernel. `cargo xtask test` runs these as root; plain `cargo test` lists them as ignored.

mod attach;
mod bans;
mod dns;
mod faults;
mod fleet;
mod lifetime;
mod limit;
mod lists;
mod model;
mod monitoring;
mod package;
mod packets;
mod proxies;
mod requests;
mod robots;
