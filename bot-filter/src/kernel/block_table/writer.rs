//! The bytes of a table while it is being built.

use bot_filter_common::blocks::trie::ALIGNMENT;
use bytemuck::Pod;

const CACHE_LINE: usize = 64;

#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    /// Adds zeros in as few cache lines as it can, and returns their offset. That is never zero,
    /// which in a layout means that a part is absent.
    pub fn allocate(&mut self, length: usize) -> u32 {
        let alignment = length.clamp(ALIGNMENT as usize, CACHE_LINE).next_power_of_two();
        let offset = self.0.len().max(1).next_multiple_of(alignment);
        self.0.resize(offset + length, 0);
        offset as u32
    }

    /// Adds the values with no gap before them.
    pub fn push<T: Pod>(&mut self, values: &[T]) {
        self.0.extend_from_slice(bytemuck::cast_slice(values));
    }

    /// Adds the values where `allocate` would, and returns their offset.
    pub fn add<T: Pod>(&mut self, values: &[T]) -> u32 {
        let offset = self.allocate(size_of_val(values));
        self.0[offset as usize..].copy_from_slice(bytemuck::cast_slice(values));
        offset
    }

    /// Overwrites one item of the array that starts at `offset`.
    pub fn set<T: Pod>(&mut self, offset: u32, index: usize, value: T) {
        let start = offset as usize + index * size_of::<T>();
        self.0[start..][..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}
