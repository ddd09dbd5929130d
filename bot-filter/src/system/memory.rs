//! Makes glibc give freed memory back to the system.

/// Gives each block of this many bytes or more its own pages. By default glibc stops doing so once
/// one has been freed, and tables that grow then leave holes in the heap.
pub fn keep_blocks_apart_from(bytes: i32) {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no safe wrapper")]
    // SAFETY: no other thread is running yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        // A heap that shrank at once would have to grow again for the next smaller block.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 * bytes);
    }
}

/// Building tables takes far more memory than keeping them, and glibc holds on to what is freed.
pub fn release() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no safe wrapper")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
