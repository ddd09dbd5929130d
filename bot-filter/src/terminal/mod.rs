//! Writes what people read in a terminal or in the daemon's log.

pub mod logging;
pub mod numbers;
pub mod table;
pub mod text;
