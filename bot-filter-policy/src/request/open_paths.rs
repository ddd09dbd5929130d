//! The paths that everyone may fetch.

use percent_encoding::percent_decode_str;

use super::path::before_query;

/// robots.txt and ACME challenges, which everyone may fetch.
pub fn always_passes(target: &str) -> bool {
    let path = before_query(target);
    // Nearly every path is ruled out here: it has no escape, no `.txt`, and no segment that starts
    // with a dot, as `.well-known` does.
    let is_a_sign = |at: usize| {
        let (before, rest) = path.as_bytes().split_at(at);
        matches!((before, rest), (_, [b'%', ..] | b".txt") | ([] | [.., b'/'], _))
    };
    if !memchr::memchr2_iter(b'%', b'.', path.as_bytes()).any(is_a_sign) {
        return false;
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match percent_decode_str(segment).decode_utf8_lossy() {
            // Servers disagree on what these mean, so one of them might serve another path.
            segment if segment.contains(['/', '\\', '#', ';', '?']) => return false,
            segment if segment == ".." => _ = segments.pop(),
            segment if segment.is_empty() || segment == "." => {}
            segment => segments.push(segment),
        }
    }
    match &segments[..] {
        [file] => file == "robots.txt" && !path.ends_with('/'),
        [first, second, _token] => first == ".well-known" && second == "acme-challenge",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_paths_are_judged_after_normalising() {
        for open in [
            "/robots.txt",
            "//robots.txt?x=/..",
            "/a/../%72obots.txt",
            "/.well-known/acme-challenge/x-Y_z",
        ] {
            assert!(always_passes(open), "{open}");
        }
        for closed in [
            "",
            "/a/robots.txt",
            "/robots.txt/../a",
            "/a?/robots.txt",
            "/a#/../robots.txt",
            "/a%2f../robots.txt",
            "/.well-known/acme-challenge/../../a",
            "/.well-known/acme-challenge/%2e%2e",
            "/.well-known/acme-challenge/..%2f..%2fa",
        ] {
            assert!(!always_passes(closed), "{closed}");
        }
    }
}
