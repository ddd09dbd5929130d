//! The layouts that the kernel programs and the daemon must agree on.
#![no_std]

pub mod address;
pub mod blocks;
pub mod counters;
pub mod front;
pub mod settings;
pub mod sieve;

/// Raise this when a pinned map changes shape, and migrate the old pins.
pub const PIN_LAYOUT: u32 = 1;
