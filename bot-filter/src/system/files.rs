//! The ways in which stored files change: whole, or not at all.

use std::{
    fs::{self, File, Permissions},
    io::ErrorKind,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::NamedTempFile;

pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// A file that takes its place only when it is whole. A reader sees the old file or the new one,
/// also after a crash.
pub struct Draft<'a> {
    path: &'a Path,
    file: NamedTempFile,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl<'a> Draft<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        Self::with_mode(path, 0o644)
    }

    /// Only its owner can ever read it.
    pub fn secret(path: &'a Path) -> Result<Self> {
        Self::with_mode(path, 0o600)
    }

    fn with_mode(path: &'a Path, mode: u32) -> Result<Self> {
        let file = fs::create_dir_all(folder_of(path)).and_then(|()| {
            let permissions = Permissions::from_mode(mode);
            tempfile::Builder::new().permissions(permissions).tempfile_in(folder_of(path))
        });
        Ok(Self { path, file: file.with_context(|| cannot_write(path))? })
    }

    pub fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    pub fn finish(self) -> Result<()> {
        self.file.as_file().sync_all().with_context(|| cannot_write(self.path))?;
        self.file.persist(self.path).with_context(|| cannot_write(self.path))?;
        Ok(())
    }
}

pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut draft = Draft::new(path)?;
    write(draft.file()).with_context(|| cannot_write(path))?;
    draft.finish()
}

/// Fails if anything has this name, even a link that leads nowhere.
pub fn ensure_absent(path: &Path) -> Result<()> {
    ensure!(fs::symlink_metadata(path).is_err(), "{} is in the way", path.display());
    Ok(())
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

pub fn raise_the_limit_on_open_files() -> Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?)
}
