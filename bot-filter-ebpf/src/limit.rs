//! Caps each source's rate of new connections, by the generic cell rate algorithm.

use crate::{
    family::Family,
    hook::Hook,
    maps::{LIMITS, now_ns, setting},
    parse::Packet,
};

const TCP_FLAGS_AT: u32 = 13;
const SYN: u8 = 0x02;
const ACK: u8 = 0x10;
const UDP_LENGTH: u32 = 8;
const QUIC_VERSION_2: [u8; 4] = [0x6b, 0x33, 0x43, 0xcf];

#[inline(always)]
pub fn exceeded<A: Family>(hook: impl Hook, packet: &Packet<A>) -> bool {
    let interval = setting!(limit_interval_ns);
    if interval == 0 || !opens_connection(hook, packet) || packet.source.is_local() {
        return false;
    }
    let (key, now) = (packet.source.subscriber(), now_ns());
    let Some(refilled_at) = LIMITS.get_ptr_mut(key) else {
        // If the map cannot take the entry, the connection passes.
        let _ = LIMITS.insert(key, now + interval, 0);
        return false;
    };
    #[expect(unsafe_code, reason = "aya hands out a hash map's values as pointers")]
    // SAFETY: the value stays allocated until the program returns. Two CPUs that race let an
    // extra connection in.
    let refilled_at = unsafe { &mut *refilled_at };
    let next = (*refilled_at).max(now) + interval;
    if next - now > setting!(limit_burst_ns) {
        return true;
    }
    *refilled_at = next;
    false
}

#[inline(always)]
fn opens_connection<A>(hook: impl Hook, packet: &Packet<A>) -> bool {
    if packet.udp {
        // The long-header bit and the packet type; RFC 9369 renumbers Initial.
        hook.copy::<[u8; 5]>(packet.transport_at + UDP_LENGTH).is_some_and(
            |[first, version @ ..]| {
                first & 0xb0 == if version == QUIC_VERSION_2 { 0x90 } else { 0x80 }
            },
        )
    } else {
        hook.copy(packet.transport_at + TCP_FLAGS_AT)
            .is_some_and(|[flags]: [u8; 1]| flags & (SYN | ACK) == SYN)
    }
}
