//! A program's constants. They are frozen before it loads, so the verifier removes what they turn off.

use bytemuck::{Pod, Zeroable};

use crate::{blocks, counters::Action};

/// A bit for each TCP port, then for each UDP port, indexed by the port in network byte order.
pub const PORT_WORDS: usize = 2 * 65536 / 64;

#[inline]
pub fn port_bit(udp: bool, network_order_port: u16) -> (usize, u16) {
    let word = usize::from(udp) * (PORT_WORDS / 2) + usize::from(network_order_port / 64);
    (word, network_order_port % 64)
}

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
    /// By tier, then by family.
    pub blocks: [[blocks::Layout; 2]; 2],

    /// For an unverified packet that is not refused.
    pub on_unverified: Action,
    pub on_refusal: Action,
    pub refuse_unverified: u16,
}
