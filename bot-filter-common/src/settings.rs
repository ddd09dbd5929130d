//! A program's constants. They are frozen before it loads, so the verifier removes what they turn off.

use bytemuck::{Pod, Zeroable};

use crate::{blocks, counters::Action};

#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    /// The time that one new connection uses up; zero turns `limit` off.
    pub limit_interval_ns: u64,
    pub limit_burst_ns: u64,
    /// Zero leaves that kind of packet unmarked.
    pub mark_unverified: u32,
    pub mark_verified: u32,
    pub mark_mask: u32,
    /// The counter for a stranger, which is a source that is neither listed nor banned. It is `u32::MAX` if
    /// such a packet needs more than counting.
    pub stranger_slot: u32,
    /// Whether a stranger is dropped.
    pub drops_stranger: u32,
    /// The layouts of the small and the large table of blocklists.
    pub blocks: [blocks::Layout; 2],

    /// What is done with an unverified packet that is not refused.
    pub on_unverified: Action,
    pub on_refusal: Action,
    pub refuse_unverified: u16,
    /// For each family, whether either table has an address of it.
    pub has_blocklists: [u32; 2],
}
