//! A web server's side of the set-up, as text and as files.

pub mod files;
pub mod program;
pub mod render;
