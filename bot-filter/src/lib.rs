//! Verifies web crawlers by their published ranges, and tags or drops impostors in the kernel.
//!
//! The command line is the public interface; this crate exports only its entry point.

mod cli;
mod clock;
mod config;
mod daemon;
mod dns;
mod files;
mod fleet;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod http;
mod kernel;
mod lists;
mod logs;
mod policy;
mod robots;
mod sockets;
mod store;
mod text;

pub use cli::main;
