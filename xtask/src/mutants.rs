//! Shows that the simulation notices a missing safeguard: takes each one out of a copy of the source,
//! and expects the simulation to fail there.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::shell;

struct Mutant {
    name: &'static str,
    /// In `bot-filter-policy/src`.
    file: &'static str,
    piece: &'static str,
    replacement: &'static str,
}

const MUTANTS: &[Mutant] = &[
    Mutant {
        name: "a ban spares only a range that holds all of it",
        file: "protection/mod.rs",
        piece: "overlapping(prefix, is_spared)",
        replacement: "holder(prefix, is_spared)",
    },
    Mutant {
        name: "a subnet ban does not spare this host",
        file: "engine/mod.rs",
        piece: "self.learned.set_own_addresses(addresses)",
        replacement: "false",
    },
    Mutant {
        name: "a restart forgets whom DNS has verified",
        file: "engine/mod.rs",
        piece: "self.learned.restore(lesson)",
        replacement: "if lesson.finding == Finding::Proxy { self.learned.restore(lesson) }",
    },
    Mutant {
        name: "a ban from the fleet or a command holds a crawler that DNS has verified",
        file: "protection/mod.rs",
        piece: ".filter(is_stopped)",
        replacement: ".filter(|_| false)",
    },
    Mutant {
        name: "a resolver that denies every name is believed",
        file: "identity/name_cache.rs",
        piece: "answer.believed(control)",
        replacement: "answer.names",
    },
    Mutant {
        name: "a ban needs no second look",
        file: "engine/second_look.rs",
        piece: "if judgement.verdict == Verdict::Impostor {",
        replacement: "if true {",
    },
    Mutant {
        name: "a miss in an old copy of a list accuses",
        file: "identity/judge.rs",
        piece: "if self.refetches &&",
        replacement: "if false &&",
    },
    Mutant {
        name: "a proxy that nobody has named is not remembered",
        file: "engine/mod.rs",
        piece: "_ if client.forwards == Forwards::Surely",
        replacement: "_ if false",
    },
    Mutant {
        name: "a budget's bucket holds a whole period",
        file: "counters/budget/ceiling.rs",
        piece: "(self.rate.count.get() / 2)",
        replacement: "self.rate.count.get()",
    },
    Mutant {
        name: "a pass with a turn is served whatever the bucket holds",
        file: "counters/budget/mod.rs",
        piece: "Err(if has_savings { wait.min(MAX_RETRY) } else { backoff })",
        replacement: "Ok(())",
    },
    Mutant {
        name: "new passes may empty the bucket",
        file: "counters/budget/mod.rs",
        piece: "RESERVE + QUEUE / (1.0 + age / HALFWAY)",
        replacement: "0.0",
    },
];

impl Mutant {
    fn apply(&self, original: &str) -> Result<String> {
        let Self { file, piece, replacement, .. } = self;
        ensure!(
            original.matches(piece).count() == 1,
            "{file} must hold `{piece}` once; bring xtask/src/mutants.rs up to date"
        );
        Ok(original.replace(piece, replacement))
    }
}

/// Runs the simulation in `copy`, and returns the promises that it found broken.
fn simulate(copy: &Path) -> Result<Vec<String>> {
    let tests = |arguments: &[&str]| {
        let mut cargo = shell::quick_cargo("test");
        cargo.current_dir(copy).env("CARGO_TARGET_DIR", copy.with_file_name("target"));
        cargo.args(["--quiet", "--package", "bot-filter-policy", "--test", "policy"]);
        cargo.args(arguments).output()
    };
    let build = tests(&["--no-run"])?;
    ensure!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let run = tests(&["simulation::"])?;
    let text = String::from_utf8_lossy(&run.stdout);
    let mut broken: Vec<String> =
        text.lines().filter_map(|line| Some(line.split_once(": seed ")?.0.into())).collect();
    ensure!(run.status.success() == broken.is_empty(), "it failed in another way:\n{text}");
    broken.sort();
    broken.dedup();
    Ok(broken)
}

pub fn run() -> Result<()> {
    let copy = shell::target_folder()?.join("mutants/source");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    let files = shell::output(Command::new("git").arg("ls-files").current_dir(shell::workspace()))?;
    for file in files.lines() {
        fs::create_dir_all(copy.join(file).parent().context("no folder")?)?;
        fs::copy(shell::workspace().join(file), copy.join(file)).context(file.to_owned())?;
    }
    ensure!(simulate(&copy)?.is_empty(), "the simulation fails on the unchanged source");

    let mut missed = 0;
    for mutant in MUTANTS {
        let file = copy.join("bot-filter-policy/src").join(mutant.file);
        let original = fs::read_to_string(&file)?;
        fs::write(&file, mutant.apply(&original)?)?;
        let broken = simulate(&copy)?;
        fs::write(&file, original)?;
        if broken.is_empty() {
            missed += 1;
            println!("MISSED  {}", mutant.name);
        } else {
            println!("found   {}: {}", mutant.name, broken.join("; "));
        }
    }
    ensure!(missed == 0, "the simulation missed {missed} of {}", MUTANTS.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mutant_still_fits_the_source() {
        for mutant in MUTANTS {
            let file = shell::workspace().join("bot-filter-policy/src").join(mutant.file);
            let original = fs::read_to_string(file).unwrap();
            assert_ne!(mutant.apply(&original).unwrap(), original, "{}", mutant.name);
        }
    }
}
