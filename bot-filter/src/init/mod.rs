//! Sets a host up, and takes that back.
//!
//! `survey` looks at the host and changes nothing. `plan` decides, with no I/O. `apply` carries the
//! plan out, and writes each change to the `record` before it makes it. `undo` reads that record, so
//! one path serves a failed step, Ctrl-C, a killed run and `init --undo`.

pub mod additions;
pub mod apply;
pub mod enforce;
pub mod front;
pub mod installation;
mod interrupts;
pub mod plan;
pub mod record;
mod sample;
mod scans;
pub mod survey;
pub mod undo;
pub mod uplinks;
