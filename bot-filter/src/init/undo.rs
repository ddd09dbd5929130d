//! Takes back the record's unfinished changes.
//!
//! It removes only what is still as `init` left it, and nothing that the web server's configuration
//! needs. What cannot be taken back now stays in the record, for the next try.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use toml::Table;

use super::{
    additions,
    installation::{CONFIG, PINS_FOLDER, UNIT, read_config, write_config},
    interrupts::Interrupts,
    record::{Change, Record, sha256},
};
use crate::{
    kernel,
    policy::bans::ledger::State,
    store::Store,
    system::{clock, files, packages, systemd},
    web_servers::{
        configuration::Configuration,
        server::{Server, tested_configuration},
        wiring::Link,
    },
};

/// Tells the operator what has been done.
pub type Progress<'a> = &'a dyn Fn(&str);

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Everything,
    /// For the package's own removal. apt cannot run inside it, and only a purge deletes the state.
    KeepingPackagesAndState,
}

/// Ctrl-C does not cut it short.
pub fn all(record: &mut Record, scope: Scope, progress: Progress) -> Result<()> {
    let _held = Interrupts::hold()?;
    record.give_up_all()?;
    unfinished(record, scope, progress)
}

/// The parts are independent, so a broken web server does not keep the filter in force.
pub fn unfinished(record: &mut Record, scope: Scope, progress: Progress) -> Result<()> {
    let mut parts: Vec<(Option<Server>, Vec<Change>)> = vec![(None, Vec::new())];
    for change in std::mem::take(&mut record.unfinished) {
        let server = server_of(&change).cloned();
        match parts.iter_mut().find(|(own, _)| *own == server) {
            Some((_, changes)) => changes.push(change),
            None => parts.push((server, vec![change])),
        }
    }
    let mut failures = Vec::new();
    // A web server stops asking before the daemon goes.
    for (server, changes) in parts.into_iter().rev() {
        let outcome = match &server {
            Some(server) => unwire(server, &changes, scope, progress),
            None => take_down(&changes, scope, progress),
        };
        if let Err(error) = outcome {
            failures.push(format!("{error:#}"));
            record.unfinished.extend(changes);
        }
    }
    record.save()?;
    ensure!(
        failures.is_empty(),
        "not everything could be taken back: {}\nRepair that, and run `sudo bot-filter init --undo`.",
        failures.join("\n")
    );
    Ok(())
}

fn server_of(change: &Change) -> Option<&Server> {
    match change {
        Change::Packages { server, .. }
        | Change::Folder { server, .. }
        | Change::File { server, .. }
        | Change::Module { server, .. }
        | Change::Include { server, .. }
        | Change::Reloaded { server } => Some(server),
        _ => None,
    }
}

/// The script goes last, because Apache answers 500 if a worker of the old configuration misses it.
fn unwire(server: &Server, changes: &[Change], scope: Scope, progress: Progress) -> Result<()> {
    let program = server.program;
    for change in changes {
        if let Change::Include { link, .. } = change {
            unlink(link)?;
        }
    }
    let was_reloaded = changes.iter().any(|change| matches!(change, Change::Reloaded { .. }));
    let configuration = match tested_configuration(program) {
        Ok(configuration) => configuration,
        Err(error) if was_reloaded => return Err(error),
        // The running server knows none of the changes, and one of them may be what it refuses.
        Err(_) => None,
    };
    let needs_lua = configuration.as_ref().is_some_and(Configuration::uses_lua);
    for change in changes.iter().filter(|_| !needs_lua) {
        if let Change::Module { link, .. } = change {
            unlink(link)?;
        }
    }
    if was_reloaded {
        server.reload()?;
        progress(&format!("Took the snippet out of {program}, and reloaded {program}."));
    }
    for change in changes.iter().rev() {
        match change {
            Change::File { path, .. }
                if configuration.as_ref().is_some_and(|own| own.needs(path)) =>
            {
                progress(&format!(
                    "Kept {}, which {program}'s configuration names.",
                    path.display()
                ));
            }
            Change::File { path, sha256: written, .. } => match fs::read(path) {
                Ok(contents) if sha256(&contents) != *written => {
                    progress(&format!("Kept {}, which has been changed.", path.display()));
                }
                _ => files::remove(path)?,
            },
            // It stays if it holds anything.
            Change::Folder { path, .. } => drop(fs::remove_dir(path)),
            Change::Packages { names, .. } => {
                let may_go = scope == Scope::Everything && !needs_lua;
                let verb = if may_go && packages::purge(names)? { "Removed" } else { "Kept" };
                progress(&format!("{verb} {}.", names.join(", ")));
            }
            _ => {}
        }
    }
    Ok(())
}

fn unlink(Link { path, target }: &Link) -> Result<()> {
    if fs::read_link(path).is_ok_and(|found| found == *target) {
        files::remove(path)?;
    }
    Ok(())
}

/// Takes back the changes to bot-filter itself.
fn take_down(changes: &[Change], scope: Scope, progress: Progress) -> Result<()> {
    if changes.contains(&Change::Enabled) {
        systemd::act("disable", UNIT)?;
    }
    for change in changes {
        if let Change::Started { state_folder } = change {
            systemd::act("stop", UNIT)?;
            // This fails for a unit that has not failed.
            drop(systemd::act("reset-failed", UNIT));
            kernel::detach_orphans(state_folder)?;
            // The unit makes this folder even for a daemon that then fails. It stays if it holds pins.
            drop(fs::remove_dir(PINS_FOLDER));
            progress("Stopped bot-filter, and detached its filter.");
        }
    }
    restore_config(changes, progress)?;
    let has = |is_it: fn(&Change) -> bool| changes.iter().any(is_it);
    let ran_before = !has(|change| matches!(change, Change::Started { .. }))
        && has(|change| matches!(change, Change::Restarted | Change::Enforced));
    if ran_before && scope == Scope::Everything {
        systemd::act("restart", UNIT)?;
        progress("Restarted bot-filter with its earlier settings.");
    }
    for change in changes.iter().filter(|_| scope == Scope::Everything) {
        if let Change::StateFolder { path } = change {
            remove_state(path, progress)?;
        }
    }
    Ok(())
}

fn restore_config(changes: &[Change], progress: Progress) -> Result<()> {
    let Some(found) = read_config()? else { return Ok(()) };
    let (mut text, mut keys) = (found.clone(), Vec::new());
    for change in changes.iter().rev() {
        match change {
            Change::Enforced => text = additions::set_dry_run(&text, true).context(CONFIG)?,
            Change::Setting(addition) => {
                text = additions::remove(&text, addition).context(CONFIG)?;
                keys.push(&*addition.key);
            }
            _ => {}
        }
    }
    if text.is_empty() && changes.contains(&Change::Config) {
        files::remove(Path::new(CONFIG))?;
        progress(&format!("Removed {CONFIG}."));
    } else if text != found {
        write_config(&text)?;
        let settings: Table = text.parse()?;
        keys.retain(|key| *key != additions::RULE && settings.contains_key(*key));
        let kept = format!(" You have changed {}, so that stays.", keys.join(" and "));
        let kept = if keys.is_empty() { "" } else { &kept };
        progress(&format!("Took init's settings out of {CONFIG}.{kept}"));
    }
    Ok(())
}

/// A ban or an allow that a command made is the operator's own work.
fn remove_state(folder: &Path, progress: Progress) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let entries = Store::new(folder).load(clock::now())?.entries;
    if entries.iter().any(|entry| entry.cause.is_none() && entry.state == State::InForce) {
        progress(&format!("Kept {}, which holds your own bans or allows.", folder.display()));
        return Ok(());
    }
    fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    progress(&format!("Removed {}.", folder.display()));
    Ok(())
}
