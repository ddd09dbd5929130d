//! Follows the files that some patterns name, as they grow, rotate and are rewritten.
//!
//! A file is known by its inode and stays open, so a rename loses no line. A request is known by
//! what its line says, so no copy of it counts again.

mod files;
mod follower;
mod history;
mod log;
mod sample;
mod status;
mod tail;
#[cfg(test)]
mod tests;
mod trial;

use std::{io, path::Path};

pub use files::matches;
pub use follower::Follower;
pub use status::FileStatus;

/// The whole lines among a file's last `max_bytes`.
pub fn last_lines(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let ((_, file), mut lines) = (files::open(path)?, Vec::new());
    tail::Tail::new(file).skip_to_end(max_bytes, &mut lines)?;
    Ok(lines)
}
