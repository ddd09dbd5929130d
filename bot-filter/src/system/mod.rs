//! Small services of the operating system.

pub mod clock;
pub mod files;
pub mod memory;
pub mod packages;
pub mod programs;
pub mod sockets;
pub mod stalls;
pub mod sync;
pub mod systemd;
pub mod users;
