//! Carries a plan out. If a step fails, everything is put back.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    additions,
    installation::{CONFIG, Installation, UNIT, write_config},
    interrupts::Interrupts,
    plan::{Plan, WebServer},
    record::{Change, Record, sha256},
    survey::Survey,
    undo::{self, Progress, Scope},
};
use crate::{
    checks::{Level, Report},
    control::{Call, Status},
    system::{files, packages, systemd},
    web_servers::{
        page::Page,
        proof,
        server::{Server, tested_configuration},
        wiring::{File, Link, Wiring},
    },
};

/// A busy host can take longer to answer than the snippet waits, so one failed proof shows nothing.
const PROOF_TRIES: usize = 3;

struct Run<'a> {
    installation: &'a Installation,
    record: &'a mut Record,
    progress: Progress<'a>,
    interrupts: Interrupts,
}

/// `survey` is the one that the plan was made from.
pub fn run(
    installation: &Installation,
    record: &mut Record,
    (plan, web_server): (&Plan, &WebServer),
    survey: &Survey,
    progress: Progress,
) -> Result<()> {
    let mut run = Run { installation, record, progress, interrupts: Interrupts::hold()? };
    let Err(error) = run.all(plan, web_server, survey) else { return Ok(()) };
    progress("That failed, so init takes its changes back.");
    Err(match undo::unfinished(run.record, Scope::Everything, progress) {
        Ok(()) => anyhow!("{error:#}\nEverything is as it was."),
        Err(second) => anyhow!("{error:#}\n{second:#}"),
    })
}

impl Run<'_> {
    /// The snippet lets every request pass until there is a daemon. One that started sooner would find
    /// requests in the log that it was not asked about, and warn of a site that lacks the snippet.
    fn all(&mut self, plan: &Plan, web_server: &WebServer, survey: &Survey) -> Result<()> {
        ensure!(survey.is_current()?, "{CONFIG} has just changed; run init again");
        self.configure(plan, survey.config.as_deref())?;
        if let (true, WebServer::ByInit { server, wiring, .. }) = (plan.wires, web_server) {
            self.wire(server, wiring)?;
        }
        self.start(plan)?;
        if let WebServer::ByInit { server, page, .. } = web_server {
            self.prove(server, page)?;
        }
        if plan.enables {
            self.begin([Change::Enabled])?;
            systemd::act("enable", UNIT)?;
            (self.progress)("Enabled bot-filter, so that it starts at boot.");
        }
        self.interrupts.check()?;
        self.record.finish()
    }

    fn begin(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        self.interrupts.check()?;
        self.record.begin(changes)
    }

    fn configure(&mut self, plan: &Plan, config: Option<&str>) -> Result<()> {
        if plan.additions.is_empty() {
            return Ok(());
        }
        let settings = plan.additions.iter().cloned().map(Change::Setting);
        self.begin(config.is_none().then_some(Change::Config).into_iter().chain(settings))?;
        write_config(&additions::add(config.unwrap_or_default(), &plan.additions))?;
        (self.progress)(&format!("Wrote {CONFIG}."));
        Ok(())
    }

    fn start(&mut self, plan: &Plan) -> Result<()> {
        if plan.starts {
            let path = self.installation.settings()?.fixed.state_dir;
            let new_folder = (!path.exists()).then(|| Change::StateFolder { path: path.clone() });
            self.begin(new_folder.into_iter().chain([Change::Started { state_folder: path }]))?;
        } else if plan.restarts {
            self.begin([Change::Restarted])?;
        } else {
            return Ok(());
        }
        if systemd::act("restart", UNIT).is_err() {
            bail!("the daemon did not start. Its log ends with:\n{}", systemd::last_words(UNIT));
        }
        ensure!(
            self.installation.ask::<Status>(&Call::Status)?.dry_run,
            "the daemon is not in a dry run; `systemctl cat bot-filter` shows what overrides the file"
        );
        (self.progress)("Started bot-filter, in a dry run.");
        Ok(())
    }

    fn wire(&mut self, server: &Server, wiring: &Wiring) -> Result<()> {
        let (program, own) = (server.program, || server.clone());
        if !wiring.packages.is_empty() {
            self.begin([Change::Packages { server: own(), names: wiring.packages.clone() }])?;
            (self.progress)("Installing with apt...");
            packages::install(&wiring.packages)
                .context("apt did not install the Lua support; `sudo apt update` may help")?;
            (self.progress)(&format!("Installed {}.", wiring.packages.join(", ")));
        }
        for file in &wiring.files {
            self.write(server, file)?;
        }
        if let Some(link) = &wiring.module {
            self.link(link, Change::Module { server: own(), link: link.clone() })?;
        }
        if let Some(link) = &wiring.include {
            self.link(link, Change::Include { server: own(), link: link.clone() })?;
        }
        tested_configuration(program)?;
        self.begin([Change::Reloaded { server: own() }])?;
        if let Err(error) = server.reload() {
            // The server runs as it did, so taking the changes back needs no reload.
            self.record.unfinished.pop();
            return Err(error);
        }
        (self.progress)(&format!(
            "Added the snippet to {program}, tested it, and reloaded {program}."
        ));
        Ok(())
    }

    /// The web server's workers read the script as another user, so root's umask must not hide it.
    fn write(&mut self, server: &Server, File { path, text }: &File) -> Result<()> {
        let folder = files::folder_of(path);
        if !folder.exists() {
            self.begin([Change::Folder { server: server.clone(), path: folder.into() }])?;
            fs::create_dir(folder)
                .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)))
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        files::ensure_absent(path)?;
        let sha256 = sha256(text.as_bytes());
        self.begin([Change::File { server: server.clone(), path: path.clone(), sha256 }])?;
        files::replace(path, |file| {
            file.set_permissions(Permissions::from_mode(0o644))?;
            Ok(file.write_all(text.as_bytes())?)
        })
    }

    fn link(&mut self, Link { path, target }: &Link, change: Change) -> Result<()> {
        files::ensure_absent(path)?;
        self.begin([change])?;
        symlink(target, path).with_context(|| format!("cannot create {}", path.display()))
    }

    fn prove(&mut self, server: &Server, page: &Page) -> Result<()> {
        let mut problems = Vec::new();
        for _ in 0..PROOF_TRIES {
            self.interrupts.check()?;
            let mut report = Report::default();
            proof::examine(&mut report, &|call| self.installation.ask(call), page);
            report.checks.retain(|check| check.level == Level::Problem);
            problems = report.checks.into_iter().map(|check| check.message).collect();
            if problems.is_empty() {
                (self.progress)(&format!(
                    "Proved the wiring at {}: {} asks about each request, and the site answers.",
                    page.url, server.program
                ));
                return Ok(());
            }
            thread::sleep(Duration::from_secs(1));
        }
        bail!("the wiring does not work: {}", problems.join("\n"))
    }
}
