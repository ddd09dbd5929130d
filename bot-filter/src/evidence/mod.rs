//! Gathers the lists and DNS answers that a judgement needs.

pub mod standalone;
pub mod verifier;
