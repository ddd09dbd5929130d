//! Every map and constant that the daemon fills, under the names that it uses.
#![expect(unsafe_code, reason = "globals and map values are raw memory")]

use aya_ebpf::{
    bindings::BPF_F_NO_PREALLOC,
    macros::map,
    maps::{Array, HashMap, LpmTrie, LruHashMap, PerCpuArray},
};
use bot_filter_common::{
    bans::BanFront,
    blocks::{Layout, PADDING, Table},
    counters::{Counter, SLOTS, SOURCES, Source, SourceName},
    front::Front,
    settings::Settings,
    shortcut::opaque,
};
use bytemuck::Pod;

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
// These are only the first bytes of two maps that the loader makes as long as the lists need.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.small")]
static BLOCKS_SMALL: u64 = 0;
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.large")]
static BLOCKS_LARGE: u64 = 0;

/// Reads a constant as the loader set it. A plain read would compile to the zero above.
#[inline(always)]
pub fn loaded<T: Copy>(constant: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(constant) }
}

/// The same pointer, of which the compiler then knows neither the origin nor what it points to.
#[inline(always)]
fn hidden<T>(mut pointer: *const T) -> *const T {
    // SAFETY: the block holds no instruction.
    unsafe {
        core::arch::asm!("/* {0} */", inout(reg) pointer, options(pure, readonly, nostack, preserves_flags));
    }
    pointer
}

/// Makes the compiler work out the words' address once. It would otherwise do so for each word.
#[inline(always)]
pub fn in_register(words: &[u64]) -> &[u64] {
    // SAFETY: it is the same slice.
    unsafe { core::slice::from_raw_parts(hidden(words.as_ptr()), words.len()) }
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

// The value of a ban is its end on the monotonic clock, in nanoseconds.

#[map]
pub static BAN_HOSTS_V4: HashMap<u32, u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static BAN_HOSTS_V6: HashMap<u64, u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static BAN_RANGES_V4: LpmTrie<u32, u64> = LpmTrie::with_max_entries(1, 0);
#[map]
pub static BAN_RANGES_V6: LpmTrie<[u64; 2], u64> = LpmTrie::with_max_entries(1, 0);

/// When each source will have its full burst of connections again.
#[map]
pub static LIMITS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1, 0);

#[map]
pub static COUNTERS: PerCpuArray<Counter> = PerCpuArray::with_max_entries(SLOTS, 0);
#[map]
pub static SOURCE_NAMES: Array<SourceName> = Array::with_max_entries(SOURCES, 0);
#[map]
pub static NEXT_LOG: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// A table of blocklists.
pub struct Blocks {
    start: *const u8,
    pub layout: &'static Layout,
}

impl Blocks {
    #[inline(always)]
    pub fn small() -> Self {
        Self::new(&BLOCKS_SMALL, &SETTINGS.blocks[0])
    }

    #[inline(always)]
    pub fn large() -> Self {
        Self::new(&BLOCKS_LARGE, &SETTINGS.blocks[1])
    }

    #[inline(always)]
    fn new(start: &'static u64, layout: &'static Layout) -> Self {
        // SAFETY: it is the same pointer.
        Self { start: hidden(start).cast(), layout: unsafe { &*hidden(layout) } }
    }
}

impl Table for Blocks {
    #[inline(always)]
    fn read<T: Pod>(&self, offset: u64) -> Option<T> {
        const { assert!(size_of::<T>() <= PADDING) };
        // The verifier must see the test on the very register that is then added.
        let offset = opaque(offset);
        if offset >= u64::from(self.layout.length) {
            return None;
        }
        // SAFETY: the map is longer than the layout says by `PADDING`, which the verifier checks.
        // Each value is at a multiple of its alignment from the start, and any bytes are a `T`.
        Some(unsafe { self.start.add(usize::try_from(offset).ok()?).cast::<T>().read() })
    }
}

/// The kernel's count of timer ticks. The verifier turns this call into one load.
#[inline(always)]
pub fn now_ticks() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { aya_ebpf::helpers::generated::bpf_jiffies64() }
}

/// The monotonic clock to within a tick, which is several times cheaper to read than the exact one.
#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { aya_ebpf::helpers::generated::bpf_ktime_get_coarse_ns() }
}
