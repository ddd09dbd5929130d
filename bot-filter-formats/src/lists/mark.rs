//! The values that may say whether an entry counts, whatever their column or key is called.

use std::sync::LazyLock;

use foldhash::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Yes,
    No,
    Allow,
    Deny,
}

/// Spreadsheets write true and false in their user's language.
const SPELLINGS: [(Mark, &str); 4] = [
    (Mark::Yes, "true t yes y on x enabled active wahr vrai verdadero vero waar"),
    (
        Mark::No,
        "false f no n off disabled inactive expired deleted removed falsch faux falso onwaar",
    ),
    (Mark::Allow, "allow allowed allowlist whitelist permit accept ok"),
    (Mark::Deny, "deny denied denylist blacklist block blocked blocklist drop reject"),
];

impl Mark {
    pub fn of(word: &str) -> Option<Self> {
        static KNOWN: LazyLock<HashMap<&[u8], Mark>> = LazyLock::new(|| {
            let each =
                |(mark, all): (_, &'static str)| all.split(' ').map(move |w| (w.as_bytes(), mark));
            SPELLINGS.into_iter().flat_map(each).collect()
        });
        // Every cell of a long list comes here, so nothing is allocated.
        let mut buffer = [0; 9];
        let lower = buffer.get_mut(..word.len())?;
        for (lower, byte) in lower.iter_mut().zip(word.bytes()) {
            *lower = byte.is_ascii_alphabetic().then_some(byte.to_ascii_lowercase())?;
        }
        KNOWN.get(&*lower).copied()
    }
}
