//! Every map and constant that the daemon fills, under the names that it uses.
#![expect(unsafe_code, reason = "globals and map values are raw memory")]

use aya_ebpf::{
    bindings::BPF_F_NO_PREALLOC,
    macros::map,
    maps::{Array, HashMap, LpmTrie, LruHashMap, PerCpuArray},
};
use bot_filter_common::{
    address::V6,
    blocks::{PAGE_WORDS, Page, Table},
    counters::{Counter, SLOTS, SOURCES, Source, SourceName},
    front::{BanFront, Front},
    settings::Settings,
};

#[unsafe(no_mangle)]
// SAFETY: `Settings` is plain data.
pub static SETTINGS: Settings = unsafe { core::mem::zeroed() };

// Each section becomes a map of one element, which the loader fills.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.front")]
// SAFETY: plain data.
pub static FRONT: Front = unsafe { core::mem::zeroed() };
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.bans")]
// SAFETY: plain data.
pub static BAN_FRONT: BanFront = unsafe { core::mem::zeroed() };

/// Reads a constant as the loader set it. A plain read would compile to the zero above.
#[inline(always)]
pub fn loaded<T: Copy>(constant: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(constant) }
}

macro_rules! setting {
    ($($field:tt)+) => {
        $crate::maps::loaded(&$crate::maps::SETTINGS.$($field)+)
    };
}
pub(crate) use setting;

// A size of 1 is a placeholder for the loader's.

#[map]
pub static TRUSTED_V4: LpmTrie<u32, Source> = LpmTrie::with_max_entries(1, 0);
#[map]
pub static TRUSTED_V6: LpmTrie<[u64; 2], Source> = LpmTrie::with_max_entries(1, 0);
#[map]
pub static BLOCKS_SMALL: Array<Page> = Array::with_max_entries(1, 0);
#[map]
pub static BLOCKS_LARGE: Array<Page> = Array::with_max_entries(1, 0);

// The value of a ban is its end on the monotonic clock, in nanoseconds.

#[map]
pub static BAN_HOSTS_V4: HashMap<u32, u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static BAN_HOSTS_V6: HashMap<u64, u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static BAN_RANGES_V4: LpmTrie<u32, u64> = LpmTrie::with_max_entries(1, 0);
#[map]
pub static BAN_RANGES_V6: LpmTrie<[u64; 2], u64> = LpmTrie::with_max_entries(1, 0);

/// When each source's burst is whole again.
#[map]
pub static LIMITS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1, 0);

#[map]
pub static COUNTERS: PerCpuArray<Counter> = PerCpuArray::with_max_entries(SLOTS, 0);
#[map]
pub static SOURCE_NAMES: Array<SourceName> = Array::with_max_entries(SOURCES, 0);
#[map]
pub static NEXT_LOG: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

pub struct Pages(pub &'static Array<Page>);

impl Table for Pages {
    #[inline(always)]
    fn word(&self, at: u32) -> Option<u32> {
        Some(self.0.get(at / PAGE_WORDS)?[(at % PAGE_WORDS) as usize])
    }

    #[inline(always)]
    fn wide(&self, at: u32) -> Option<V6> {
        let word = &self.0.get(at / PAGE_WORDS)?[(at & (PAGE_WORDS - 4)) as usize..][..4];
        #[expect(clippy::cast_ptr_alignment, reason = "a page is aligned to 8 bytes")]
        // SAFETY: the slice is as large as a `V6`, which is plain data.
        Some(unsafe { word.as_ptr().cast::<V6>().read() })
    }
}

/// The monotonic clock to within a tick, which is several times cheaper to read than the exact one.
#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { aya_ebpf::helpers::generated::bpf_ktime_get_coarse_ns() }
}
