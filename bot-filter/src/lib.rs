//! Drops scrapers in the Linux kernel, and lets real web crawlers through.
//!
//! The command line is the public interface; this crate exports only its entry point.

mod challenge_page;
mod checks;
mod cli;
mod config;
mod control;
mod daemon;
mod dns;
mod evidence;
mod fleet;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod history;
mod http;
mod init;
mod kernel;
mod key_directories;
mod lists;
mod logs;
mod networks;
mod notify;
mod outcomes;
mod presentation;
mod report;
mod scan;
mod store;
mod system;
mod terminal;
mod web_servers;

use bot_filter_formats as formats;
use bot_filter_policy as policy;
pub use cli::main;
