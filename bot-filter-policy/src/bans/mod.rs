//! Bans and allows: how they are earned, recorded and shared.

pub mod automatic;
pub mod breaker;
pub mod cause;
pub mod changes;
pub mod fleet;
pub mod index;
pub mod ledger;
pub mod pending;
pub mod recovery;
pub mod room;
pub mod strikes;
#[cfg(test)]
mod tests;
