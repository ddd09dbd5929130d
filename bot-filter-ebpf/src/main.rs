//! The kernel programs: an XDP filter, its tc tagger, and a tc program that does both jobs.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]
#![expect(clippy::needless_pass_by_value, reason = "aya fixes the signature of a program")]
#![expect(
    clippy::inline_always,
    reason = "a call costs a tenth of a packet's budget, and hides constants from the verifier"
)]

mod bans;
mod classify;
mod family;
mod hook;
mod limit;
mod maps;
mod parse;
mod record;

use aya_ebpf::{
    bindings::{TC_ACT_SHOT, TC_ACT_UNSPEC, xdp_action},
    macros::{classifier, xdp},
    programs::{TcContext, XdpContext},
};
use bans::Banned;
use bot_filter_common::{
    counters::{Action, Source},
    strides::ASK_THE_TRIE,
};
use classify::Class;
use family::Family;
use hook::Hook;
use maps::setting;
use parse::{Fate, Packet, Visitor};

#[xdp(frags)]
pub fn bot_filter_xdp(context: XdpContext) -> u32 {
    match parse::visit::<_, Filter>(context.ctx) {
        Fate::Pass => xdp_action::XDP_PASS,
        Fate::Drop => xdp_action::XDP_DROP,
    }
}

// `TC_ACT_UNSPEC` lets the other programs on the hook run.
#[classifier]
pub fn bot_filter_tc(context: TcContext) -> i32 {
    match parse::visit::<_, Filter>(context.skb.skb) {
        Fate::Pass => TC_ACT_UNSPEC,
        Fate::Drop => TC_ACT_SHOT,
    }
}

#[classifier]
pub fn bot_filter_tag(context: TcContext) -> i32 {
    parse::visit::<_, Tagger>(context.skb.skb);
    TC_ACT_UNSPEC
}

struct Filter;

impl Visitor for Filter {
    #[inline(always)]
    fn fast_path<A: Family>(hook: impl Hook, source: A, bytes: u64) -> Option<Fate> {
        match source.trusted_in_front() {
            Source::UNVERIFIED => {}
            ASK_THE_TRIE => return None,
            list => {
                tag_trusted(hook, list);
                record::count(list, Action::PASS, bytes);
                return Some(Fate::Pass);
            }
        }
        let refused_by = match bans::in_front(source) {
            Banned::Yes => Some(Source::BANNED),
            Banned::No => classify::blocklist(source),
            Banned::AskTheMaps => return None,
        };
        hook.mark(|| setting!(mark_unverified));
        if let Some(list) = refused_by {
            return Some(refuse(list, source, bytes));
        }
        let slot = setting!(stranger_slot);
        if slot == u32::MAX {
            return None;
        }
        record::count_in(slot, bytes);
        Some(if setting!(drops_stranger) == 0 { Fate::Pass } else { Fate::Drop })
    }

    #[inline(never)]
    fn guarded<A: Family>(hook: impl Hook, packet: &Packet<A>) -> Fate {
        let source = match classify::class(packet.source) {
            Class::Trusted(source) => {
                tag_trusted(hook, source);
                record::count(source, Action::PASS, packet.bytes);
                return Fate::Pass;
            }
            Class::Refused(source) => source,
            Class::Unverified
                if setting!(refuse_unverified) != 0 || limit::exceeded(hook, packet) =>
            {
                Source::UNVERIFIED
            }
            Class::Unverified => {
                hook.mark(|| setting!(mark_unverified));
                record::count(Source::UNVERIFIED, setting!(on_unverified), packet.bytes);
                return Fate::Pass;
            }
        };
        hook.mark(|| setting!(mark_unverified));
        refuse(source, packet.source, packet.bytes)
    }

    #[inline(always)]
    fn unparsed<A: Family>(source: Option<A>, bytes: u64) -> Fate {
        let refused = |&address: &A| match classify::class(address) {
            Class::Trusted(_) => false,
            Class::Refused(_) => true,
            Class::Unverified => setting!(refuse_unverified) != 0,
        };
        if let Some(address) = source.filter(refused) {
            return refuse(Source::UNPARSED, address, bytes);
        }
        record::count(Source::UNPARSED, Action::PASS, bytes);
        Fate::Pass
    }
}

struct Tagger;

impl Visitor for Tagger {
    #[inline(always)]
    fn fast_path<A: Family>(hook: impl Hook, source: A, _: u64) -> Option<Fate> {
        match source.trusted_in_front() {
            Source::UNVERIFIED => hook.mark(|| setting!(mark_unverified)),
            ASK_THE_TRIE => return None,
            list => tag_trusted(hook, list),
        }
        Some(Fate::Pass)
    }

    #[inline(never)]
    fn guarded<A: Family>(hook: impl Hook, packet: &Packet<A>) -> Fate {
        match classify::trusted(packet.source) {
            Some(source) => tag_trusted(hook, source),
            None => hook.mark(|| setting!(mark_unverified)),
        }
        Fate::Pass
    }

    #[inline(always)]
    fn unparsed<A: Family>(_: Option<A>, _: u64) -> Fate {
        Fate::Pass
    }
}

#[inline(always)]
fn tag_trusted(hook: impl Hook, source: Source) {
    if source != Source::ALLOWED {
        hook.mark(|| setting!(mark_verified));
    }
}

#[inline(always)]
fn refuse(source: Source, address: impl Family, bytes: u64) -> Fate {
    let action = setting!(on_refusal);
    record::count(source, action, bytes);
    record::log_sample(source, address);
    if action == Action::DROP { Fate::Drop } else { Fate::Pass }
}

#[expect(unsafe_code, reason = "the loader finds the licence by section")]
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

// The verifier rejects this loop, so a program that can panic does not load.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
