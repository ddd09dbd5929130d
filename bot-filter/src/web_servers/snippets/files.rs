//! `snippet --output`: saves each part as a file.

use std::{
    fs,
    fs::Permissions,
    io::{ErrorKind, Write as _},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};

use super::program::Program;
use crate::terminal::text::printable;

pub fn path(folder: &Path, program: Program, part: &str) -> PathBuf {
    let extension = match program {
        _ if part == "lua" => return folder.join("bot-filter.lua"),
        Program::Apache => return folder.join("bot-filter.conf"),
        Program::Nginx | Program::Haproxy => "conf",
        Program::Caddy => "caddy",
        Program::Traefik => "yml",
        Program::Nftables => "nft",
    };
    folder.join(format!("bot-filter-{part}.{extension}"))
}

/// Returns where it kept the file's earlier contents, which may hold the operator's edits.
pub fn save(path: &Path, text: &str) -> Result<Option<PathBuf>> {
    let contents = format!("{text}\n");
    let kept = match fs::read(path) {
        Ok(earlier) if earlier == contents.as_bytes() => return Ok(None),
        Ok(earlier) => {
            let copy = path.with_added_extension("old");
            crate::system::files::replace(&copy, |file| Ok(file.write_all(&earlier)?))?;
            Some(copy)
        }
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
    };
    crate::system::files::replace(path, |file| {
        // The web server's workers read the script as another user, so root's umask must not hide it.
        file.set_permissions(Permissions::from_mode(0o644))?;
        Ok(file.write_all(contents.as_bytes())?)
    })?;
    Ok(kept)
}

/// Says why the web server's workers cannot read the script, if that is certain. They are not root,
/// and the server's own test of its configuration does not try it.
pub fn why_unreadable(script: &Path) -> Option<String> {
    let cause = match fs::canonicalize(script) {
        Ok(script) => format!(
            "only root may open {}",
            script.ancestors().find(|path| is_for_root(path))?.display()
        ),
        Err(error) => error.to_string(),
    };
    Some(printable(&format!(
        "the web server's workers cannot read {}: {cause}. Print the snippet with --output and a \
         folder that they can enter, such as /usr/local/share/bot-filter",
        script.display()
    )))
}

fn is_for_root(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else { return false };
    let for_others = if metadata.is_dir() { 0o001 } else { 0o004 };
    let for_the_group = if metadata.gid() == 0 { 0 } else { for_others << 3 };
    metadata.uid() == 0 && metadata.mode() & (for_others | for_the_group) == 0
}
