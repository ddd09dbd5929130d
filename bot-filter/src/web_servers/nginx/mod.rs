//! Reads the installed nginx.

pub mod dump;
pub mod survey;
