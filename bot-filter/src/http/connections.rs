//! Bounds the open connections. When they run short, the idlest are closed to make room, so
//! that a pile of idle ones never keeps a new request waiting.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use nix::sys::resource::{Resource, getrlimit};
use tokio::task::{AbortHandle, Id};

use crate::system::sync::locked;

const MAX_CONNECTIONS: usize = 4096;
/// One in this many is closed at a time, so that the search for the idlest is rare.
const CLOSE_ONE_IN: usize = 16;
const ACCEPT_RETRY: Duration = Duration::from_millis(10);
const WARN_FOR: Duration = Duration::from_hours(1);

/// When a connection last brought a request.
#[derive(Clone)]
pub struct Activity {
    epoch: Instant,
    microseconds: Arc<AtomicU64>,
}

impl Activity {
    /// Returns the time, which saves the caller a reading of the clock.
    pub fn touch(&self) -> Instant {
        let now = Instant::now();
        let microseconds = (now - self.epoch).as_micros().try_into().unwrap_or(u64::MAX);
        self.microseconds.store(microseconds, Ordering::Relaxed);
        now
    }
}

pub struct Connections {
    epoch: Instant,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<Id, (Activity, AbortHandle)>,
    closed_for_room: u64,
    last_closed: Option<Instant>,
}

impl Default for Connections {
    fn default() -> Self {
        Self { epoch: Instant::now(), table: Mutex::default() }
    }
}

/// Half of the descriptors are kept for the control socket, the database, downloads and DNS.
fn capacity() -> usize {
    let (descriptors, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((u64::MAX, u64::MAX));
    MAX_CONNECTIONS.min((descriptors / 2).try_into().unwrap_or(usize::MAX))
}

impl Connections {
    /// Waits for a connection. If there is no descriptor for it, frees some.
    pub async fn accept<C, A, F: Future<Output = io::Result<(C, A)>>>(
        &self,
        accept: impl Fn() -> F,
    ) -> C {
        loop {
            match accept().await {
                Ok((connection, _)) => return connection,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    locked(&self.table).close_idlest();
                }
                Err(_) => {}
            }
            tokio::time::sleep(ACCEPT_RETRY).await;
        }
    }

    /// Serves a connection on a task of its own, until it ends or is closed for being idle.
    pub fn serve<F: Future + Send + 'static>(self: &Arc<Self>, serve: impl FnOnce(Activity) -> F) {
        let activity = Activity { epoch: self.epoch, microseconds: Arc::default() };
        activity.touch();
        let (serving, connections) = (serve(activity.clone()), self.clone());
        let mut table = locked(&self.table);
        if table.open.len() >= capacity() {
            table.close_idlest();
        }
        let task = tokio::spawn(async move {
            serving.await;
            locked(&connections.table).open.remove(&tokio::task::id());
        });
        table.open.insert(task.id(), (activity, task.abort_handle()));
    }

    pub fn closed_for_room(&self) -> u64 {
        locked(&self.table).closed_for_room
    }

    pub fn warning(&self) -> Option<String> {
        let table = locked(&self.table);
        table.last_closed.filter(|time| time.elapsed() < WARN_FOR)?;
        Some(format!(
            "{} idle connections were closed to make room, since only {} fit; lower the web \
             server's keepalive to the daemon, or find what holds them with `ss -p`",
            table.closed_for_room,
            capacity()
        ))
    }
}

impl Table {
    fn close_idlest(&mut self) {
        let last_request = |activity: &Activity| activity.microseconds.load(Ordering::Relaxed);
        let mut by_age: Vec<(u64, Id)> =
            self.open.iter().map(|(id, (activity, _))| (last_request(activity), *id)).collect();
        by_age.sort_unstable_by_key(|(last_request, _)| *last_request);
        let count = by_age.len().saturating_sub(capacity()) + by_age.len().div_ceil(CLOSE_ONE_IN);
        for (_, id) in by_age.into_iter().take(count) {
            if let Some((_, task)) = self.open.remove(&id) {
                task.abort();
                self.closed_for_room += 1;
                self.last_closed = Some(Instant::now());
            }
        }
    }
}
