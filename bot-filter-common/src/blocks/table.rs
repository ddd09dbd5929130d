//! Reads values out of a table's bytes, which the kernel and the daemon each reach in their own way.

use bytemuck::Pod;

use crate::shortcut::Bucket;

/// A table is this much longer than its layout says, so that one test of an offset serves every read.
pub const PADDING: usize = size_of::<Bucket>();

pub trait Table {
    /// The value that starts this many bytes into the table. It is no larger than [`PADDING`].
    fn read<T: Pod>(&self, offset: u64) -> Option<T>;
}

impl Table for [u8] {
    fn read<T: Pod>(&self, offset: u64) -> Option<T> {
        let bytes = self.get(usize::try_from(offset).ok()?..)?.get(..size_of::<T>())?;
        Some(bytemuck::pod_read_unaligned(bytes))
    }
}
