//! Listens on Unix sockets.

use std::{
    fs,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::Path,
};

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};

use crate::system::files;

/// Fails if the path holds anything but a dead socket.
pub fn require_free(path: &Path) -> Result<()> {
    let shown = path.display();
    ensure!(
        UnixStream::connect(path).is_err(),
        "another daemon is already running at {shown}; stop it first"
    );
    let is_other = fs::metadata(path).is_ok_and(|found| !found.file_type().is_socket());
    ensure!(!is_other, "{shown} exists and is not a socket; choose another path");
    Ok(())
}

/// Call it before any thread starts, since it changes the umask for a moment.
pub fn bind(path: &Path, mode: u32) -> Result<UnixListener> {
    require_free(path)?;
    let attempt = || {
        fs::create_dir_all(files::folder_of(path))?;
        files::remove(path)?;
        let before = umask(Mode::from_bits_truncate(0o177));
        let listener = UnixListener::bind(path);
        umask(before);
        let listener = listener?;
        fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
        listener.set_nonblocking(true)?;
        anyhow::Ok(listener)
    };
    attempt().with_context(|| format!("cannot listen on {}", path.display()))
}
