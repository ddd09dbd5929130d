//! Adds packages with apt, and takes them away again. Neither touches any other package.

use anyhow::{Context, Result, bail, ensure};

use super::programs;

const INSTALL: [&str; 4] = ["install", "--no-install-recommends", "--no-remove", "--no-upgrade"];

/// The packages that installing `name` would add, which is none if it is there already.
pub fn needed_for(name: &str) -> Result<Vec<String>> {
    let simulation = apt(&[&["--simulate"], &INSTALL[..]].concat(), &[name.into()]);
    let simulation = simulation.ok().with_context(|| format!("apt cannot install {name}"))?;
    additions(&simulation).with_context(|| format!("apt cannot install {name} alone"))
}

pub fn install(names: &[String]) -> Result<()> {
    apt(&INSTALL, names).map(drop)
}

/// Returns false, and removes nothing, if another package now needs one of them.
pub fn purge(names: &[String]) -> Result<bool> {
    let simulation = apt(&["--simulate", "purge"], names)?;
    let is_named = |name: &str| names.iter().any(|own| own == name);
    let takes_only_them = steps(&simulation).all(|(_, name, _)| is_named(name));
    if takes_only_them {
        apt(&["purge"], names)?;
    }
    Ok(takes_only_them)
}

fn apt(command: &[&str], names: &[String]) -> Result<String> {
    let mut arguments = vec!["--yes", "-oDPkg::Lock::Timeout=60", "-oDpkg::Use-Pty=false"];
    arguments.extend(command);
    arguments.extend(names.iter().map(String::as_str));
    programs::run("apt-get", &arguments)
}

/// Each step of a simulation: its verb, its package, and whether a version of that is installed.
fn steps(simulation: &str) -> impl Iterator<Item = (&str, &str, bool)> {
    simulation.lines().filter_map(|line| {
        let mut words = line.split(' ');
        let verb = words.next().filter(|verb| ["Inst", "Remv", "Purg"].contains(verb))?;
        Some((verb, words.next()?, words.next().is_some_and(|word| word.starts_with('['))))
    })
}

fn additions(simulation: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (verb, name, is_installed) in steps(simulation) {
        ensure!(verb == "Inst", "it would remove {name}");
        if is_installed {
            bail!("it would upgrade {name}");
        }
        names.push(name.into());
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_simulation_that_adds_and_changes_nothing_else_is_taken() {
        let adds = "Reading package lists...\nInst lua-socket (3.1.0-1 Debian:12 [amd64])\n\
                    Conf lua-socket (3.1.0-1 Debian:12 [amd64])\n";
        assert_eq!(additions(adds).unwrap(), ["lua-socket"]);
        for (step, error) in [
            ("Inst nginx [1.22.1-7] (1.22.1-9 Debian:12 [amd64])", "it would upgrade nginx"),
            ("Remv nginx [1.27.0-1]", "it would remove nginx"),
        ] {
            assert_eq!(additions(&format!("{adds}{step}")).unwrap_err().to_string(), error);
        }
    }
}
