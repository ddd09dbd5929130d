//! Sets of rules, small enough to copy for each request.

pub const MAX_RULES: usize = 256;

/// A set of rules, by their indices.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSet([u64; MAX_RULES / 64]);

impl RuleSet {
    pub fn add(&mut self, rule: usize) {
        self.0[rule / 64] |= 1 << (rule % 64);
    }

    pub fn has(&self, rule: usize) -> bool {
        self.0[rule / 64] & 1 << (rule % 64) != 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub fn or(self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn and(self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    pub fn without(self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }
}

impl FromIterator<usize> for RuleSet {
    fn from_iter<I: IntoIterator<Item = usize>>(rules: I) -> Self {
        let mut set = Self::default();
        for rule in rules {
            set.add(rule);
        }
        set
    }
}

/// Takes the rules out in their order.
impl Iterator for RuleSet {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let (index, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros() as usize;
        *word &= *word - 1;
        Some(index * 64 + bit)
    }
}

/// The rules that fit what a request asks for, whoever has sent it and whatever its answer was.
///
/// Finding them is most of the rules' work, and needs no state. So a replay does it on every core,
/// and once for the requests that are alike.
#[derive(Clone, Default)]
pub struct Fitting(pub(crate) RuleSet);
