//! Bitmaps that rule out most addresses before a trie or a hash map is asked.
//!
//! A clear bit means "certainly absent". A set bit means "ask the map".

const TRUSTED_BITS: u32 = 18;
const BANNED_BITS: u32 = 21;

/// The size of each bitmap in 64-bit words, both families together.
pub const TRUSTED_WORDS: usize = (2 << TRUSTED_BITS) / 64;
pub const BANNED_WORDS: u32 = (2 << BANNED_BITS) / 64;

/// One family's half of a bitmap. Each prefix of length `depth` has one bit; where there are more
/// such prefixes than bits, those that end alike share one.
#[derive(Clone, Copy)]
pub struct Sieve {
    depth: u32,
    bits: u32,
    half: u64,
}

#[derive(Clone, Copy)]
pub struct Bit {
    pub word: u32,
    pub shift: u64,
}

impl Bit {
    #[inline]
    pub fn is_set(self, word: u64) -> bool {
        word >> self.shift & 1 != 0
    }
}

impl Sieve {
    pub(crate) const fn trusted(depth: u32, half: u64) -> Self {
        let bits = TRUSTED_BITS;
        Self { depth, bits, half }
    }

    pub(crate) const fn banned(depth: u32, half: u64) -> Self {
        let bits = BANNED_BITS;
        Self { depth, bits, half }
    }

    /// The bit for an address, given its left-aligned top 64 bits.
    #[inline]
    pub fn bit(self, top: u64) -> Bit {
        self.cell(top >> (64 - self.depth))
    }

    /// Every bit that some address from `first` to `last` has.
    pub fn bits(self, first: u64, last: u64) -> impl Iterator<Item = Bit> {
        (first >> (64 - self.depth)..=last >> (64 - self.depth))
            .take(1 << self.bits)
            .map(move |cell| self.cell(cell))
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "masked to 22 bits")]
    fn cell(self, cell: u64) -> Bit {
        let index = cell & ((1 << self.bits) - 1) | self.half << self.bits;
        Bit { word: (index / 64) as u32, shift: index % 64 }
    }
}
