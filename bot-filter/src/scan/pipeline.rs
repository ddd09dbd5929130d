//! Reads and prepares chunks on every core, and has them counted and then replayed in their order.
//!
//! The judge and the `Sequel` are each passed from chunk to chunk like a baton, so one chunk can be
//! counted while the one before it is replayed. If a thread fails, a baton is gone and the others stop.

use std::{
    mem,
    sync::{
        Mutex, mpsc,
        mpsc::{Receiver, Sender},
    },
    thread,
};

use anyhow::Result;

use super::{
    batch::{Batch, Preparer},
    sequel::{Judged, Sequel},
    source::Source,
};
use crate::system::sync::locked;

/// Counting is about a third of the work, so more threads would only wait.
const MAX_THREADS: usize = 4;

pub fn threads() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
}

/// Gives out turns with a baton.
struct Relay<T> {
    /// Where the baton arrives after the latest turn.
    end: Receiver<T>,
}

struct Turn<T> {
    baton: Receiver<T>,
    next: Sender<T>,
}

impl<T> Relay<T> {
    fn new(baton: T) -> Self {
        let (start, end) = mpsc::channel();
        // The receiver is alive, so this cannot fail.
        let _ = start.send(baton);
        Self { end }
    }

    fn next_turn(&mut self) -> Turn<T> {
        let (next, end) = mpsc::channel();
        Turn { baton: mem::replace(&mut self.end, end), next }
    }
}

impl<T> Turn<T> {
    /// Waits for the baton, works with it and passes it on. `None` if an earlier turn has failed.
    fn take<R>(self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<Option<R>> {
        let Ok(mut baton) = self.baton.recv() else { return Ok(None) };
        let outcome = work(&mut baton)?;
        let _ = self.next.send(baton);
        Ok(Some(outcome))
    }
}

/// `judge` and the sequel each get the batches in the log's order.
pub fn run<'n>(
    source: &mut dyn Source,
    preparer: &Preparer<'n>,
    judge: impl FnMut(&mut [Batch<'_, 'n>]) -> Result<Judged> + Send,
    sequel: &mut Sequel<'n, '_>,
) -> Result<()> {
    let queue = Mutex::new((source, Relay::new(judge), Relay::new(sequel)));
    let work = || {
        let mut preparer = preparer.clone();
        loop {
            let (chunks, judge_turn, sequel_turn) = {
                let (source, judge, sequel) = &mut *locked(&queue);
                let chunks = source.next_chunks();
                if chunks.is_empty() {
                    return Ok(());
                }
                (chunks, judge.next_turn(), sequel.next_turn())
            };
            let mut batches: Vec<_> = chunks.iter().map(|chunk| preparer.prepare(chunk)).collect();
            let Some(judged) = judge_turn.take(|judge| judge(&mut batches))? else {
                return Ok(());
            };
            if sequel_turn.take(|sequel| sequel.take(&batches, &judged))?.is_none() {
                return Ok(());
            }
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..threads()).map(|_| scope.spawn(work)).collect();
        let outcome = |thread: thread::ScopedJoinHandle<Result<()>>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().try_for_each(outcome)
    })
}
