//! Runs each fuzz target for a fixed time.

use std::process::Command;

use anyhow::Result;

use crate::{set_up, shell};

const TARGETS: [&str; 9] =
    ["list", "log", "networks", "user_agent", "forwarded", "robots", "signature", "spop", "pass"];

pub fn run(seconds: u32) -> Result<()> {
    set_up::packages(set_up::FUZZ)?;
    let tool = set_up::cargo_tool("cargo-fuzz", "0.13.2")?.join("cargo-fuzz");
    for target in TARGETS {
        let mut fuzz = Command::new(&tool);
        // Link-time optimising would take minutes for each target.
        fuzz.env("CARGO_PROFILE_RELEASE_LTO", "off");
        // The parsers hold no unsafe code, so a sanitizer, which needs nightly Rust, would add nothing.
        fuzz.current_dir(shell::workspace()).args([
            "run",
            "--sanitizer=none",
            "--debug-assertions",
            "--codegen-units=16",
            target,
            "--",
        ]);
        shell::run(
            fuzz.args([
                "-dict=fuzz/words.dict",
                "-timeout=5",
                "-verbosity=0",
                "-print_final_stats=1",
            ])
            .arg(format!("-max_total_time={seconds}")),
        )?;
    }
    Ok(())
}
