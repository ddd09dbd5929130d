//! Small services of the operating system.

pub mod clock;
pub mod files;
pub mod sockets;
pub mod stalls;
pub mod sync;
