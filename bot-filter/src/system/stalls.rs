//! Reads the operator's files so that a stalled mount or a pipe cannot hold the daemon up.
//!
//! Nothing can interrupt a call to a file system that does not answer. So the running daemon makes
//! each such call on a thread of its own, and stops waiting for it. A command calls directly: its
//! user can interrupt it, and may well give it a pipe.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use tokio::task::block_in_place;
use tracing::warn;

use super::sync::locked;

/// How long a file may show no progress.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Each block that arrives is progress, so a large file on a slow disk is still read.
const BLOCK_BYTES: u64 = 1 << 20;

static IS_LIMITED: AtomicBool = AtomicBool::new(false);
/// The threads that were given up on. While one still waits, no other is started for its path.
static ABANDONED: Mutex<BTreeMap<PathBuf, JoinHandle<()>>> = Mutex::new(BTreeMap::new());

/// The daemon calls this once it has started, and has something to lose by waiting.
pub fn limit_from_now_on() {
    IS_LIMITED.store(true, Ordering::Relaxed);
}

/// Gives each stalled path another try. A thread may wait for ever on a mount that was replaced.
pub fn forget() {
    locked(&ABANDONED).clear();
}

/// Runs `work`, which uses `path`. It fails with `TimedOut` if `work` has not returned in time.
pub fn wait_for<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    wait_for_progress(path, |path, _| work(path))
}

/// `work` calls its second argument to say that it is getting on.
fn wait_for_progress<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path, &dyn Fn()) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if !IS_LIMITED.load(Ordering::Relaxed) {
        return work(path, &|| {});
    }
    if locked(&ABANDONED).get(path).is_some_and(|thread| !thread.is_finished()) {
        return Err(stalled());
    }
    let ((sender, news), own_path) = (mpsc::channel(), path.to_owned());
    let thread = thread::Builder::new().name("reading".into()).spawn(move || {
        // Sending fails only if nobody waits any more.
        let outcome = work(&own_path, &|| drop(sender.send(None)));
        drop(sender.send(Some(outcome)));
    })?;
    loop {
        match block_in_place(|| news.recv_timeout(TIME_LIMIT)) {
            Ok(Some(outcome)) => return outcome,
            Ok(None) => {}
            Err(RecvTimeoutError::Disconnected) => panic!("reading {} panicked", path.display()),
            Err(RecvTimeoutError::Timeout) => {
                warn!("{}: {}", path.display(), stalled());
                locked(&ABANDONED).insert(path.into(), thread);
                return Err(stalled());
            }
        }
    }
}

fn stalled() -> io::Error {
    let seconds = TIME_LIMIT.as_secs();
    let message = format!(
        "its file system has not answered in {seconds} s; mend the mount, or keep the file on a \
         local disk"
    );
    io::Error::new(ErrorKind::TimedOut, message)
}

pub fn metadata(path: &Path) -> io::Result<Metadata> {
    wait_for(path, |path| fs::metadata(path))
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, usize::MAX)
}

/// Reads until the file ends or is longer than `max_bytes` bytes.
pub fn read_up_to(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    wait_for_progress(path, move |path, note_progress| {
        // A pipe with no writer would hold this thread for ever, even after a file took its place.
        if IS_LIMITED.load(Ordering::Relaxed) && fs::metadata(path)?.file_type().is_fifo() {
            return Err(io::Error::other("it is a pipe; put a plain file in its place"));
        }
        let mut file = File::open(path)?.take((max_bytes as u64).saturating_add(1));
        let mut body = Vec::new();
        while file.by_ref().take(BLOCK_BYTES).read_to_end(&mut body)? > 0 {
            note_progress();
        }
        Ok(body)
    })
}
