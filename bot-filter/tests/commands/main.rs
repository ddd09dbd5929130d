//! The commands that need neither root nor a network.

mod config;
