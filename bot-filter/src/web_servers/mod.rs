//! The web servers on this host: what they are, how they are made to ask `/check`, and the proof that
//! they do.

pub mod apache;
pub mod configuration;
pub mod nginx;
pub mod page;
pub mod proof;
pub mod running;
pub mod server;
pub mod snippets;
pub mod wiring;
