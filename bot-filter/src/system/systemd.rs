//! Asks systemd about a unit, and has it act on one.

use anyhow::Result;

use super::programs;

/// What systemd knows of a unit.
pub struct Unit {
    pub is_installed: bool,
    pub is_enabled: bool,
    pub main_process: Option<u32>,
}

pub fn show(unit: &str) -> Result<Unit> {
    let properties = "--property=LoadState,UnitFileState,MainPID";
    let shown = programs::run("systemctl", &["show", properties, unit])?;
    let has = |wanted| shown.lines().any(|line| line == wanted);
    let main_process = shown.lines().find_map(|line| line.strip_prefix("MainPID=")?.parse().ok());
    Ok(Unit {
        is_installed: has("LoadState=loaded"),
        is_enabled: has("UnitFileState=enabled"),
        main_process: main_process.filter(|id| *id != 0),
    })
}

/// `verb` is one of systemctl's, such as `start` or `reload`.
pub fn act(verb: &str, unit: &str) -> Result<()> {
    programs::run("systemctl", &[verb, unit]).map(drop)
}

/// The last lines of the unit's log, which say why it did not start.
pub fn last_words(unit: &str) -> String {
    let arguments = ["--unit", unit, "--lines=8", "--output=cat", "--no-pager"];
    programs::run("journalctl", &arguments).unwrap_or_default().trim().into()
}
