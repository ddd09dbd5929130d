//! Says which of the operator's files the systemd unit's sandbox hides from the daemon.

use std::{env, fs, path::Path};

use super::settings::Settings;
use crate::system::{programs, stalls};

/// Folders that one of the unit's settings hides.
struct Hidden {
    folders: &'static [&'static str],
    /// As `systemctl show` prints it.
    setting: &'static str,
    opened_by: &'static str,
}

const HIDDEN: [Hidden; 2] = [
    Hidden {
        folders: &["/home", "/root", "/run/user"],
        setting: "ProtectHome=yes",
        opened_by: "ProtectHome=read-only",
    },
    Hidden {
        folders: &["/tmp", "/var/tmp"],
        setting: "PrivateTmp=yes",
        opened_by: "PrivateTmp=no",
    },
];

/// One warning for each hidden folder that the settings name a file in.
fn warnings(settings: &Settings, is_hidden: impl Fn(&Hidden, &str) -> bool) -> Vec<String> {
    let mut files = settings.input_files();
    files.extend(settings.follow.iter().map(|pattern| &**pattern));
    let mut warnings = Vec::new();
    for hidden in &HIDDEN {
        for folder in hidden.folders {
            if let Some(file) = files.iter().find(|file| file.starts_with(folder))
                && is_hidden(hidden, folder)
            {
                warnings.push(format!(
                    "the systemd unit hides {folder}, so the daemon cannot see {}; keep it \
                     elsewhere, or run `sudo systemctl edit bot-filter`, add `{}` under \
                     `[Service]`, and restart the unit",
                    file.display(),
                    hidden.opened_by
                ));
            }
        }
    }
    warnings
}

/// For `config check` and `doctor`, which run outside the sandbox and can read what the daemon cannot.
pub fn ask_systemd(settings: &Settings) -> Vec<String> {
    warnings(settings, |hidden, _| {
        let shown = programs::run("systemctl", &["show", "bot-filter.service"]).unwrap_or_default();
        shown.lines().any(|line| line == hidden.setting)
    })
}

/// For the daemon, to which a hidden folder looks empty.
pub fn look_from_inside(settings: &Settings) -> Vec<String> {
    let is_a_unit =
        env::var("SYSTEMD_EXEC_PID").is_ok_and(|pid| pid == std::process::id().to_string());
    let is_empty = |folder: &Path| Ok(fs::read_dir(folder).into_iter().flatten().next().is_none());
    warnings(settings, |_, folder| {
        is_a_unit && stalls::wait_for(folder.as_ref(), is_empty).unwrap_or(false)
    })
}

/// Adds the likely cause to the daemon's failure to open its files.
pub fn explain(error: anyhow::Error, hidden: &[String]) -> anyhow::Error {
    if hidden.is_empty() { error } else { anyhow::anyhow!("{error:#}; {}", hidden.join("; ")) }
}
