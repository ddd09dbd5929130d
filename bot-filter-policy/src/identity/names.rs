//! What DNS says about an address, and whether that names a crawler.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forward {
    Confirms,
    Denies,
    NoAnswer,
    /// No crawler has such a name.
    NotAsked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Names {
    NoAnswer(String),
    /// Each PTR name, in lower case with no final dot. Empty if there is none.
    Found(Vec<(String, Forward)>),
}

impl Names {
    /// Whether any of the queries went unanswered.
    pub fn has_failure(&self) -> bool {
        matches!(self, Self::NoAnswer(_)) || self.any(Forward::NoAnswer)
    }

    /// Whether the forward look-up of any name had this result.
    pub fn any(&self, wanted: Forward) -> bool {
        matches!(self, Self::Found(names) if names.iter().any(|(_, forward)| *forward == wanted))
    }
}

/// A leading `*` stands for one or more labels; any other for part of one label.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, end)) = pattern.trim_end_matches('.').split_once('*') else {
        return false;
    };
    let middle = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    // A backslash marks a byte, such as a dot, that sits inside a label.
    middle.is_some_and(|middle| {
        !middle.is_empty() && !middle.contains('\\') && (start.is_empty() || !middle.contains('.'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_on_label_boundaries() {
        for (pattern, name, expected) in [
            ("*.googlebot.com", "crawl-1.googlebot.com", true),
            ("*.googlebot.com", "geo-crawl-1.geo.googlebot.com", true),
            ("*.googlebot.com", "x.notgooglebot.com", false),
            ("*.googlebot.com", "googlebot.com", false),
            ("*.googlebot.com", "a.googlebot.com.example.net", false),
            ("*.googlebot.com", "evil\\.googlebot.com", false),
            ("google-proxy-*.google.com", "google-proxy-1-2.google.com", true),
            ("google-proxy-*.google.com", "google-proxy-1.sites.google.com", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{name}");
        }
    }
}
