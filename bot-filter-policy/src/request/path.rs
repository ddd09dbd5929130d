//! Paths and path patterns, in the one spelling that RFC 9309 compares them in.

use std::borrow::Cow;

use memchr::memmem;
use percent_encoding::percent_encode_byte;

/// Whether one pass shows that a target needs no change. If not, it may still need none.
#[expect(clippy::needless_bitwise_bool, reason = "with no branch, many bytes are tested at once")]
fn is_plain_path(target: &[u8]) -> bool {
    const LANES: usize = 16;
    let all_are_plain = |text: &[u8]| {
        text.iter().zip(&text[1..]).fold(true, |so_far, (before, byte)| {
            // These never need a change, and most paths are made of them.
            let is_usual = (b'+'..=b';').contains(byte)
                | (byte | 0x20).is_ascii_lowercase()
                | (*byte == b'_')
                | (*byte == b'?')
                | (*byte == b'=')
                | (*byte == b'&');
            let starts_an_odd_segment = (*before == b'/') & (b'.'..=b'/').contains(byte);
            so_far & is_usual & !starts_an_odd_segment
        })
    };
    if !target.starts_with(b"/") {
        return false;
    }
    let Some(end) = target.last_chunk::<{ LANES + 1 }>() else { return all_are_plain(target) };
    let mut pieces = target.array_windows::<{ LANES + 1 }>().step_by(LANES);
    pieces.all(|piece| all_are_plain(piece)) && all_are_plain(end)
}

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

/// A target up to its `?`, spelt as it was given.
pub fn before_query(target: &str) -> &str {
    &target[..memchr::memchr(b'?', target.as_bytes()).unwrap_or(target.len())]
}

/// A target less its scheme and host, if it is a whole URL. What is left may be empty, or only a query.
pub fn after_host(target: &str) -> &str {
    if target.starts_with(['/', '?']) {
        return target;
    }
    let Some((_, rest)) = target.split_once("://") else { return target };
    rest.find(['/', '?']).map_or("", |start| &rest[start..])
}

/// The path and the query of a target that is a whole URL, which some servers pass on and log as it
/// came, or that is only a query. `None` for any other target.
pub(super) fn origin_form(target: &str) -> Option<String> {
    let rest = after_host(target);
    if rest.len() == target.len() && !target.starts_with('?') {
        return None;
    }
    Some(format!("/{}", rest.strip_prefix('/').unwrap_or(rest)))
}

/// A URL's path and query.
#[derive(Default)]
pub struct Path<'a>(Cow<'a, [u8]>);

impl<'a> Path<'a> {
    /// From a request's target, which may be a whole URL.
    pub fn new(target: &'a str) -> Self {
        if is_plain_path(target.as_bytes()) {
            return Self(target.as_bytes().into());
        }
        let of_a_url = origin_form(target);
        Self(normalise(of_a_url.as_deref().unwrap_or(target).as_bytes()).into())
    }

    /// The path that a web server would serve: with no fragment, doubled slash or dot segment.
    pub fn resolved(target: &'a str) -> Self {
        if is_plain_path(target.as_bytes()) {
            return Self(target.as_bytes().into());
        }
        let end = memchr::memchr(b'#', target.as_bytes()).unwrap_or(target.len());
        let Self(text) = Self::new(&target[..end]);
        let (path, query) = text.split_at(memchr::memchr(b'?', &text).unwrap_or(text.len()));
        if path.starts_with(b"/") && !path.windows(2).any(|two| matches!(two, b"//" | b"/.")) {
            return Self(text);
        }
        let (mut resolved, mut ends_with_slash) = (Vec::with_capacity(text.len() + 1), true);
        for segment in path.split(|byte| *byte == b'/') {
            ends_with_slash = matches!(segment, b"" | b"." | b"..");
            if segment == b".." {
                resolved.truncate(memchr::memrchr(b'/', &resolved).unwrap_or(0));
            } else if !ends_with_slash {
                resolved.push(b'/');
                resolved.extend(segment);
            }
        }
        resolved.extend(ends_with_slash.then_some(b'/'));
        resolved.extend(query);
        Self(resolved.into())
    }

    /// The same for a server that also decodes `%2F`, `%3A` and their like, as nginx does. `None`
    /// if the path has no such escape.
    pub fn fully_resolved(target: &str) -> Option<Self> {
        memchr::memchr(b'%', target.as_bytes())?;
        let (path, query) = target.split_at(before_query(target).len());
        if !path.contains('%') {
            return None;
        }
        let mut decoded = String::from_utf8(normalise(path.as_bytes())).ok()?;
        let before = decoded.len();
        for reserved in "/:;=@,+!&()".chars() {
            decoded = decoded.replace(
                &format!("%{:02X}", u32::from(reserved)),
                reserved.encode_utf8(&mut [0; 4]),
            );
        }
        (decoded.len() < before).then(|| Path::resolved(&(decoded + query)).into_owned())
    }

    pub fn into_owned(self) -> Path<'static> {
        Path(self.0.into_owned().into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn without_query(&self) -> Path<'_> {
        Path(self.0[..memchr::memchr(b'?', &self.0).unwrap_or(self.0.len())].into())
    }

    pub fn is_robots_txt(&self) -> bool {
        self.as_bytes() == b"/robots.txt"
    }
}

#[derive(Clone, Debug)]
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

    /// Every path that matches holds this.
    pub fn longest_part(&self) -> &[u8] {
        self.parts.iter().max_by_key(|part| part.len()).map_or(&[], |part| part)
    }

    /// Whether it is sure to match every path that `other` does, without its query.
    pub fn covers(&self, other: &Self) -> bool {
        let start = Path(other.parts[0][..].into());
        !self.is_anchored && self.matches(&start.without_query())
    }

    /// Takes each part's earliest place, and so never goes back.
    #[inline]
    pub fn matches(&self, Path(path): &Path) -> bool {
        let search = || {
            let (first, mut parts) = self.parts.split_first()?;
            // Most patterns differ in the letter after the slash, and that saves a call.
            if first.len() > 1 && path.get(1) != first.get(1) {
                return None;
            }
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

impl std::fmt::Display for Pattern {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let end = if self.is_anchored { "$" } else { "" };
        write!(out, "{}{end}", String::from_utf8_lossy(&self.parts.join(&b'*')))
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

    #[test]
    fn a_path_that_is_taken_for_plain_needs_no_change_wherever_its_odd_byte_is() {
        let mut plain = 0;
        for (length, byte) in (2..40).flat_map(|length| (0..=255).map(move |byte| (length, byte))) {
            for at in 1..length {
                let mut target = vec![b'a'; length];
                (target[0], target[at - 1], target[at]) = (b'/', b'/', byte);
                if is_plain_path(&target) {
                    let is_odd = |two: &[u8]| matches!(two, b"//" | b"/.");
                    assert!(normalise(&target) == target && !target.windows(2).any(is_odd));
                    plain += 1;
                }
            }
        }
        assert!(plain > 40_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn matching_agrees_with_backtracking(pattern in "/[ab*]{0,6}[$]?", path in "/[ab$*]{0,8}") {
            prop_assert_eq!(Pattern::new(pattern.as_bytes()).matches(&Path::new(&path)), naive(pattern.as_bytes(), path.as_bytes()));
        }
    }

    #[test]
    fn a_path_is_resolved_as_a_server_would() {
        for (target, expected) in [
            ("//a/./b/%2e%2E/%63/?x=//.#y", "/a/c/?x=//."),
            ("/../a/b/..", "/a/"),
            ("https://example.com//.env", "/.env"),
            ("https://example.com?next=/.env", "/?next=/.env"),
            ("https://example.com", "/"),
            ("?next=http://example.com/.env", "/?next=http://example.com/.env"),
            ("", "/"),
            ("/a/b.c?d=e&f", "/a/b.c?d=e&f"),
            ("/a//b", "/a/b"),
            ("/a/.", "/a/"),
            ("/a#b", "/a"),
        ] {
            assert_eq!(Path::resolved(target).as_bytes(), expected.as_bytes(), "{target}");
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
