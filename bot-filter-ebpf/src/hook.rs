//! What XDP and tc each offer for reading and marking a frame.
#![expect(unsafe_code, reason = "the kernel hands a program raw pointers")]

use core::{ffi::c_void, mem::MaybeUninit};

use aya_ebpf::{
    bindings::{__sk_buff, xdp_md},
    helpers::generated::{bpf_skb_load_bytes, bpf_xdp_get_buff_len, bpf_xdp_load_bytes},
};

use crate::maps::setting;

/// Any bytes are a value of this type.
///
/// # Safety
/// The type holds only integers, with no padding.
pub unsafe trait Plain: Copy {}

// SAFETY: integers.
unsafe impl Plain for u16 {}
// SAFETY: integers.
unsafe impl<const N: usize> Plain for [u8; N] {}

/// A program's context. Every `unsafe` block here relies on the pointer being the one that the
/// kernel passed in, which the verifier enforces.
pub trait Hook: Copy {
    /// The first and one-past-last address of the frame's first buffer.
    fn buffer(self) -> (usize, usize);
    /// # Safety
    /// `to` has room for `length` bytes.
    unsafe fn load_bytes(self, offset: u32, to: *mut c_void, length: u32) -> i64;
    /// The length of the whole frame, given what its headers claim.
    fn length(self, claimed: u64) -> u64;
    fn mark(self, _tag: u32) {}

    /// Reads from the first buffer, with no call.
    #[inline(always)]
    fn peek<T: Plain>(self, offset: u32) -> Option<T> {
        let (start, end) = self.buffer();
        let at = start + offset as usize;
        // SAFETY: the bytes lie inside the buffer, and any are a `T`. The verifier checks alignment on
        // the machines where it matters; an unaligned read would compile to one load for each byte.
        (at + size_of::<T>() <= end).then(|| unsafe { (at as *const T).read() })
    }

    /// Reads from anywhere in the frame.
    #[inline(always)]
    #[expect(clippy::cast_possible_truncation, reason = "headers are small")]
    fn copy<T: Plain>(self, offset: u32) -> Option<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper fills all of `value` when it returns zero, and any bytes are a `T`.
        unsafe {
            (self.load_bytes(offset, value.as_mut_ptr().cast(), size_of::<T>() as u32) == 0)
                .then(|| value.assume_init())
        }
    }
}

impl Hook for *mut xdp_md {
    #[inline(always)]
    fn buffer(self) -> (usize, usize) {
        // SAFETY: see `Hook`.
        unsafe { ((*self).data as usize, (*self).data_end as usize) }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, offset: u32, to: *mut c_void, length: u32) -> i64 {
        // SAFETY: see `Hook`; the caller vouches for `to`.
        unsafe { bpf_xdp_load_bytes(self, offset, to, length) }
    }

    #[inline(always)]
    fn length(self, claimed: u64) -> u64 {
        let (start, end) = self.buffer();
        let first_buffer = (end - start) as u64;
        if claimed <= first_buffer {
            return first_buffer;
        }
        // SAFETY: see `Hook`.
        unsafe { bpf_xdp_get_buff_len(self) }
    }
}

impl Hook for *mut __sk_buff {
    #[inline(always)]
    fn buffer(self) -> (usize, usize) {
        // SAFETY: see `Hook`.
        unsafe { ((*self).data as usize, (*self).data_end as usize) }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, offset: u32, to: *mut c_void, length: u32) -> i64 {
        // SAFETY: see `Hook`; the caller vouches for `to`.
        unsafe { bpf_skb_load_bytes(self.cast(), offset, to, length) }
    }

    #[inline(always)]
    fn length(self, _: u64) -> u64 {
        // SAFETY: see `Hook`.
        u64::from(unsafe { (*self).len })
    }

    #[inline(always)]
    fn mark(self, tag: u32) {
        if tag != 0 {
            // SAFETY: see `Hook`.
            unsafe { (*self).mark = (*self).mark & !setting!(mark_mask) | tag }
        }
    }
}
