//! `snippet --output`: saves each part as a file.

use std::{
    fs::{self, Permissions},
    io::{ErrorKind, Write as _},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};

use super::Program;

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
            crate::files::replace(&copy, |file| Ok(file.write_all(&earlier)?))?;
            Some(copy)
        }
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
    };
    crate::files::replace(path, |file| {
        // The web server's workers read the script as another user, so root's umask must not hide it.
        file.set_permissions(Permissions::from_mode(0o644))?;
        Ok(file.write_all(contents.as_bytes())?)
    })?;
    Ok(kept)
}
