//! The daemon's life as a process: start-up, signals and the way out.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, ensure};
use nix::unistd::AccessFlags;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};
use tracing::info;

use super::{
    parts::{Daemon, install},
    passes::Passes,
    supervisor::Supervisor,
    tasks,
};
use crate::{
    config::{Invocation, Settings, unit},
    http::{Endpoint, Listener},
    kernel::privileges,
    system::{files, memory, sockets, stalls},
    terminal::logging,
};

const FLUSH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);

pub fn run(invocation: Invocation, settings: Settings) -> Result<()> {
    memory::keep_blocks_apart_from(128 << 10);
    let fixed = settings.fixed.clone();
    ensure!(
        !settings.interfaces.is_empty() || fixed.listen.is_some() || !settings.follow.is_empty(),
        "there is nothing to do; give --iface to filter packets, --listen to answer a web server, \
         or both"
    );
    // Each connection from a web server takes a descriptor.
    files::raise_the_limit_on_open_files()?;
    sockets::require_free(&fixed.socket)?;
    fixed.fleet.as_ref().map(crate::fleet::Server::client).transpose()?;
    let _state_lock = lock_state(&fixed.state_dir)?;
    let passes = Passes::open(&fixed)?;

    // Signals are caught from here on, so that an early one still detaches.
    let signals = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let [mut hangup, mut interrupt, mut terminate] = {
        let _inside = signals.enter();
        [
            signal(SignalKind::hangup())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]
    };
    let listeners = tasks::Listeners {
        checks: fixed.listen.as_ref().map(Listener::bind).transpose()?,
        metrics: fixed.metrics.as_ref().map(Listener::bind).transpose()?,
        control: sockets::bind(&fixed.socket, 0o600)?,
    };
    let hidden = unit::look_from_inside(&settings);
    let (current, book) = install(settings)
        .map_err(|error| unit::explain(error, &hidden))
        .inspect_err(|_| _ = files::remove(&fixed.socket))?;
    shed_privileges(&current.view().settings, &invocation)?;
    logging::start_writing();
    stalls::limit_from_now_on();

    let (background, check_threads) = (Runtime::new()?, Runtime::new()?);
    let supervisor = Supervisor::new(background.handle().clone());
    let daemon = Arc::new(Daemon::new(invocation, current, book, passes, supervisor));
    daemon.log_warnings();
    memory::release();
    tasks::start(&daemon, listeners, check_threads.handle());
    // Only systemd listens, if anything does.
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
    info!(socket = %fixed.socket.display(), "ready");

    let outcome = signals.block_on(async {
        loop {
            tokio::select! {
                _ = hangup.recv() => daemon.reload_asked.notify_one(),
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                () = daemon.stop_asked.notified() => return Ok(()),
                failure = daemon.supervisor.failure() => return Err(failure),
            }
        }
    });
    // What the latest requests have taught or earned may still be on its way to the disk.
    let (effects, history) = (daemon.effects.clone(), daemon.history.clone());
    let flushing = background.spawn_blocking(move || {
        effects.flush();
        history.save_at_the_end();
    });
    let _ = signals.block_on(async { tokio::time::timeout(FLUSH_TIMEOUT, flushing).await });
    let detached = if fixed.installation.persist { Ok(()) } else { daemon.current.detach() };
    files::remove(&fixed.socket)?;
    for endpoint in [&fixed.listen, &fixed.metrics] {
        if let Some(Endpoint::Unix(path)) = endpoint {
            files::remove(path)?;
        }
    }
    check_threads.shutdown_background();
    background.shutdown_background();
    info!("stopped");
    outcome.and(detached)
}

/// A folder that cannot be opened is no reason not to filter.
fn lock_state(folder: &Path) -> Result<Option<File>> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).ok();
    ensure!(
        !matches!(lock.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock))),
        "another daemon is already running with {}; stop it first, or give this one its own \
         --state-dir",
        folder.display()
    );
    Ok(lock)
}

fn shed_privileges(settings: &Settings, invocation: &Invocation) -> Result<()> {
    let read = settings
        .input_files()
        .into_iter()
        .chain(invocation.paths.config_file())
        .map(|path| (path, AccessFlags::R_OK));
    let written = [&*settings.fixed.state_dir, files::folder_of(&settings.fixed.socket)]
        .map(|path| (path, AccessFlags::W_OK));
    privileges::shed(!settings.interfaces.is_empty(), &read.chain(written).collect::<Vec<_>>())
}
