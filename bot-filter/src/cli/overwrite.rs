//! Keeps a report from replacing a file that is not an earlier one.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

use crate::system::stalls;

/// The first line of every page holds this.
pub const PAGE: &str = "<!DOCTYPE";

/// Fails unless the file is new, has a name that no log has, or has `mark` in its first line.
///
/// In `--html access.log*`, the shell hands over a log as the file to write.
pub fn check(flag: &str, path: Option<&Path>, mark: &str) -> Result<()> {
    let Some((path, Ok(about))) = path.map(|path| (path, fs::symlink_metadata(path))) else {
        return Ok(());
    };
    let name = path.display();
    // A new file is renamed into place, which would take /dev/stdout away from the whole host.
    ensure!(
        about.is_file(),
        "{flag} would overwrite {name}, which is no plain file; name one that is"
    );
    let Ok(start) = stalls::read_up_to(path, 128 << 10) else { return Ok(()) };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(
        ["html", "htm", "csv"].iter().any(|known| extension == *known)
            || start.is_empty() && extension != "log"
            || String::from_utf8_lossy(&start)
                .lines()
                .next()
                .is_some_and(|line| line.contains(mark)),
        "{flag} would overwrite {name}, which bot-filter did not write; name another file"
    );
    Ok(())
}
