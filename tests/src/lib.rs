//! A private network for the real bot-filter binary. The tests, the benchmark and the demonstration share it.
//!
//! Everything here panics on failure, with what went wrong.

pub mod application;
pub mod browser;
pub mod bulk;
pub mod counts;
pub mod dns_server;
mod fixtures;
pub mod fleet;
pub mod forge;
pub mod frames;
pub mod history;
pub mod http;
mod list_server;
mod network;
mod probe;
mod process;
pub mod proxy;
mod sandbox;
pub mod signer;
mod site;
pub mod swarm;
pub mod traffic;
mod wait;
pub mod webhook;

pub use fixtures::{
    BROWSER, BUILT_IN_LIST, GOOGLE_RANGES, GOOGLEBOT, UNVERIFIED_MARK, VERIFIED_MARK, binary,
    corpus, corpus_files, xdp_filter,
};
pub use list_server::{ListServer, Reply, google_format};
pub use network::{Lab, Namespace, server_for, sh};
pub use probe::{Probe, program};
pub use process::Process;
pub use sandbox::{Outcome, Sandbox, packets};
pub use site::{Site, Traffic};
pub use wait::eventually;
