//! Checks the key directories that are the operator's own files.

use anyhow::{Context, Result, ensure};

use crate::{
    lists::download::key_file,
    policy::{identity::catalog::Catalog, list::Location},
};

/// A mistake in one of the operator's own files is an error, as it is in a list.
pub fn check(catalog: &Catalog) -> Result<()> {
    for location in catalog.agents.directories() {
        let Location::File(path) = location else { continue };
        let keys = key_file(path).with_context(|| format!("key-directory {}", path.display()))?;
        ensure!(
            keys.count() > 0 || keys.listed() == 0,
            "key-directory {}: none of its keys can be used; give the agent's own Ed25519 key",
            path.display()
        );
    }
    Ok(())
}
