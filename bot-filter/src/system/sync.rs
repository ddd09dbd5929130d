//! Takes locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, because a panic while one request is answered must not fail all the others.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
