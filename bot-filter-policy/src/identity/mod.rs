//! Who sent a request. [`claims`] finds the crawlers that its User-Agent names, and [`judge`] says
//! whether its address is theirs.

pub mod agents;
pub mod catalog;
pub mod claims;
pub mod crawler;
pub mod failure;
pub mod judge;
pub mod name_cache;
pub mod names;
pub mod passes;
pub mod signatures;
pub mod verdict;
