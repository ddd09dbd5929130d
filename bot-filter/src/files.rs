//! The ways in which stored files change: whole, or not at all.

use std::{
    fs::{self, File, Permissions},
    io::ErrorKind,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// A reader sees the old file or the new one, also after a crash.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let attempt = || {
        fs::create_dir_all(folder_of(path))?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(folder_of(path))?;
        write(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Moves a damaged file to a name that nothing will overwrite.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let kept = (1..u32::MAX)
        .map(|number| path.with_added_extension(format!("corrupt-{number}")))
        .find(|kept| !kept.exists())
        .context("no free name")?;
    fs::rename(path, &kept).with_context(|| format!("cannot set {} aside", path.display()))?;
    Ok(kept)
}
