//! Follows access logs, and finds the claims in their records.

mod claims;
mod follow;

pub use claims::{Claims, KnownClaims};
pub use follow::{FileStatus, Follower, last_lines, matches};
