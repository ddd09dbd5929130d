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
static ABANDONED: Mutex<Abandoned> = Mutex::new(Abandoned::new());

/// The threads that were given up on. While one still waits, no other is started for its path.
struct Abandoned {
    threads: BTreeMap<PathBuf, JoinHandle<()>>,
    /// How many times they have all been forgotten.
    generation: u64,
}

impl Abandoned {
    const fn new() -> Self {
        Self { threads: BTreeMap::new(), generation: 0 }
    }

    fn forget(&mut self) {
        self.threads.clear();
        self.generation += 1;
    }

    fn is_waiting_for(&self, path: &Path) -> bool {
        self.threads.get(path).is_some_and(|thread| !thread.is_finished())
    }

    /// A thread that started in an earlier generation may wait on a mount that is gone, so it says
    /// nothing of what is at the path now.
    fn add(&mut self, path: &Path, thread: JoinHandle<()>, started_in: u64) {
        if started_in == self.generation {
            self.threads.insert(path.into(), thread);
        }
    }
}

/// The daemon calls this once it has started, and has something to lose by waiting.
pub fn limit_from_now_on() {
    IS_LIMITED.store(true, Ordering::Relaxed);
}

/// Gives each stalled path another try. A thread may wait for ever on a mount that was replaced.
pub fn forget() {
    locked(&ABANDONED).forget();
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
    if locked(&ABANDONED).is_waiting_for(path) {
        return Err(stalled());
    }
    let generation = locked(&ABANDONED).generation;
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
                locked(&ABANDONED).add(path, thread, generation);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_from_before_a_reload_does_not_keep_its_path_stalled() {
        let (path, mut abandoned) = (Path::new("table.tsv"), Abandoned::new());
        let mut mounts = Vec::new();
        let mut stalled_read = || {
            let (mount, answers) = mpsc::channel::<()>();
            mounts.push(mount);
            thread::spawn(move || _ = answers.recv())
        };
        let before_the_reload = abandoned.generation;
        abandoned.forget();
        abandoned.add(path, stalled_read(), before_the_reload);
        assert!(!abandoned.is_waiting_for(path));
        abandoned.add(path, stalled_read(), abandoned.generation);
        assert!(abandoned.is_waiting_for(path));
    }
}
