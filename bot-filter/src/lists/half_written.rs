//! Tells a local list or table that has lost entries from one that is only half written.

use std::{os::unix::fs::MetadataExt, path::Path, thread, time::Duration};

use anyhow::{Result, ensure};

use crate::system::stalls;

/// A program that is writing a file adds to it within this time.
const REST: Duration = Duration::from_secs(1);

/// A file's inode, size and time of change.
pub type Version = (u64, u64, i64, i64);

pub fn version(path: &Path) -> std::io::Result<Version> {
    let about = stalls::metadata(path)?;
    Ok((about.ino(), about.size(), about.ctime(), about.ctime_nsec()))
}

/// Waits a moment, and fails if `versions` no longer gives what it gave before the files were read.
pub fn check_at_rest<T: PartialEq>(before: &T, versions: impl Fn() -> T) -> Result<()> {
    thread::sleep(REST);
    ensure!(
        versions() == *before,
        "it is still being written; write it under another name, and then rename it"
    );
    Ok(())
}

/// Refuses a list's files that look cut off, now that they hold `after` entries and not `before`.
pub fn check_loss(name: &str, before: usize, after: usize, ends_in_mid_line: bool) -> Result<()> {
    let cause = if ends_in_mid_line { ", and the last line has no line end" } else { "" };
    ensure!(
        !ends_in_mid_line && after * 5 >= before,
        "held back: {after} entries would replace {before}{cause}; if that is right, run \
         `bot-filter lists update {name} --force`"
    );
    Ok(())
}
