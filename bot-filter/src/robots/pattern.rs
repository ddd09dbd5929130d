//! Paths and path patterns, in the one spelling that RFC 9309 compares them in.

use memchr::memmem;
use percent_encoding::percent_encode_byte;

/// Decodes what never needed encoding, and encodes what always does.
fn normalise(text: &[u8]) -> Vec<u8> {
    let (mut normal, mut rest) = (Vec::with_capacity(text.len()), text);
    while let [first, after @ ..] = rest {
        let escaped = after
            .get(..2)
            .filter(|digits| *first == b'%' && digits.iter().all(u8::is_ascii_hexdigit));
        let decoded =
            escaped.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        let byte = decoded.unwrap_or(*first);
        let is_unreserved = byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        if is_unreserved || decoded.is_none() && b"!&()+,/:;=?@[]%".contains(&byte) {
            normal.push(byte);
        } else {
            normal.extend(percent_encode_byte(byte).bytes());
        }
        rest = &after[decoded.map_or(0, |_| 2)..];
    }
    normal
}

/// A URL's path and query.
pub struct Path(Vec<u8>);

impl Path {
    /// From a request's target, which may be a whole URL.
    pub fn new(target: &str) -> Self {
        let path = match target.split_once("://").filter(|_| !target.starts_with('/')) {
            Some((_, rest)) => rest.find('/').map_or("/", |at| &rest[at..]),
            None => target,
        };
        Self(normalise(path.as_bytes()))
    }

    pub fn is_robots_txt(&self) -> bool {
        self.0 == b"/robots.txt"
    }
}

#[derive(Debug)]
pub struct Pattern {
    /// The parts between wildcards.
    parts: Vec<Vec<u8>>,
    is_anchored: bool,
}

impl Pattern {
    pub fn new(text: &[u8]) -> Self {
        let open = text.strip_suffix(b"$");
        Self {
            parts: open.unwrap_or(text).split(|byte| *byte == b'*').map(normalise).collect(),
            is_anchored: open.is_some(),
        }
    }

    /// The longest pattern that matches decides.
    pub fn length(&self) -> usize {
        self.parts.iter().map(|part| part.len() + 1).sum::<usize>() + usize::from(self.is_anchored)
    }

    /// Takes each part's earliest place, and so never goes back.
    pub fn matches(&self, Path(path): &Path) -> bool {
        let search = || {
            let (first, mut parts) = self.parts.split_first()?;
            let mut rest = path.strip_prefix(&first[..])?;
            if self.is_anchored {
                let Some((last, middle)) = parts.split_last() else {
                    return rest.is_empty().then_some(());
                };
                (rest, parts) = (rest.strip_suffix(&last[..])?, middle);
            }
            parts
                .iter()
                .try_fold(rest, |rest, part| Some(&rest[memmem::find(rest, part)? + part.len()..]))
                .map(drop)
        };
        search().is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn naive(pattern: &[u8], path: &[u8]) -> bool {
        match pattern {
            [] => true,
            [b'$'] => path.is_empty(),
            [b'*', rest @ ..] => (0..=path.len()).any(|skipped| naive(rest, &path[skipped..])),
            [first, rest @ ..] => path.first() == Some(first) && naive(rest, &path[1..]),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn matching_agrees_with_backtracking(pattern in "/[ab*]{0,6}[$]?", path in "/[ab$*]{0,8}") {
            prop_assert_eq!(Pattern::new(pattern.as_bytes()).matches(&Path::new(&path)), naive(pattern.as_bytes(), path.as_bytes()));
        }
    }

    #[test]
    fn spellings_of_one_path_match() {
        for (pattern, path, expected) in [
            ("/ツ", "/%e3%83%84", true),
            ("/%E3%83%84", "/ツ", true),
            ("/%62az", "/ba%7A", true),
            ("/a%2Ab", "/a*b", true),
            ("/a%2Ab", "/axb", false),
            ("/a b", "https://example.com/a%20b", true),
            ("/a/b", "/a%2Fb", false),
        ] {
            assert_eq!(
                Pattern::new(pattern.as_bytes()).matches(&Path::new(path)),
                expected,
                "{pattern} {path}"
            );
        }
    }
}
