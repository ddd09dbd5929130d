//! The daemon's life as a process: start-up, signals, the clock and the way out.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd::AccessFlags,
};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    time::{MissedTickBehavior, interval},
};
use tracing::{info, warn};

use super::{Daemon, blocking, control, refresh};
use crate::{
    config::{Invocation, Settings},
    files,
    http::{Endpoint, Listener},
    kernel::privileges,
    policy::list::Location,
    sockets,
};

pub fn run(invocation: Invocation, settings: Settings) -> Result<()> {
    keep_large_blocks_apart();
    let fixed = settings.fixed.clone();
    ensure!(
        !settings.interfaces.is_empty() || fixed.listen.is_some(),
        "there is nothing to do; give --iface to filter packets, --listen to answer a web server, \
         or both"
    );
    // Each connection from a web server takes a descriptor.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    sockets::require_free(&fixed.socket)?;
    fixed.fleet.as_ref().map(crate::fleet::Server::client).transpose()?;
    let _state_lock = lock_state(&fixed.state_dir)?;

    // Signals are caught from here on, so that an early one still detaches.
    let signals = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let [mut hangup, mut interrupt, mut terminate] = {
        let _inside = signals.enter();
        [
            signal(SignalKind::hangup())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]
    };
    let checks = fixed.listen.as_ref().map(Listener::bind).transpose()?;
    let metrics = fixed.metrics.as_ref().map(Listener::bind).transpose()?;
    let control = sockets::bind(&fixed.socket, 0o600)?;
    let daemon =
        Daemon::start(invocation, settings).inspect_err(|_| _ = files::remove(&fixed.socket))?;
    let daemon = Arc::new(daemon);
    shed_privileges(&daemon)?;
    daemon.warnings().iter().for_each(|warning| warn!("{warning}"));
    release_memory();

    let workers = tokio::runtime::Runtime::new()?;
    let inside = workers.enter();
    tokio::spawn(control::serve(daemon.clone(), UnixListener::from_std(control)?));
    tokio::spawn(keep_time(daemon.clone()));
    checks.map(|listener| tokio::spawn(listener.serve_checks(daemon.clone())));
    metrics.map(|listener| tokio::spawn(listener.serve_metrics(daemon.clone())));
    tokio::spawn(super::fleet::share(daemon.clone()));
    drop(inside);
    // Only systemd listens, if anything does.
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
    info!(socket = %fixed.socket.display(), "ready");

    signals.block_on(async {
        loop {
            tokio::select! {
                _ = hangup.recv() => drop(daemon.reload()),
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
                () = daemon.stop.notified() => break,
            }
        }
    });
    let detached = if fixed.installation.persist { Ok(()) } else { daemon.detach() };
    files::remove(&fixed.socket)?;
    for endpoint in [&fixed.listen, &fixed.metrics] {
        if let Some(Endpoint::Unix(path)) = endpoint {
            files::remove(path)?;
        }
    }
    workers.shutdown_background();
    info!("stopped");
    detached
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

fn shed_privileges(daemon: &Daemon) -> Result<()> {
    let settings = &daemon.view.load().settings;
    let lists =
        settings.lists.iter().flat_map(|spec| &spec.locations).filter_map(
            |location| match location {
                Location::File(path) => Some(&**path),
                _ => None,
            },
        );
    let password = settings.fixed.fleet.as_ref().and_then(|server| server.password_file.as_deref());
    let read = lists
        .chain(password)
        .chain(settings.robots.iter().map(|file| &*file.path))
        .chain(daemon.invocation.paths.config_file())
        .map(|path| (path, AccessFlags::R_OK));
    let written = [&*settings.fixed.state_dir, files::folder_of(&settings.fixed.socket)]
        .map(|path| (path, AccessFlags::W_OK));
    privileges::shed(!settings.interfaces.is_empty(), &read.chain(written).collect::<Vec<_>>())
}

async fn keep_time(daemon: Arc<Daemon>) {
    let mut ticks = interval(Duration::from_millis(500));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        refresh::start_due(&daemon);
        if let Err(error) = blocking(&daemon, Daemon::tend).await {
            warn!("{error:#}");
        }
    }
}

/// By default glibc stops giving large blocks their own pages once one has been freed.
fn keep_large_blocks_apart() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no safe wrapper")]
    // SAFETY: no other thread is running yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Building tables takes far more memory than keeping them, and glibc holds on to what is freed.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no safe wrapper")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
