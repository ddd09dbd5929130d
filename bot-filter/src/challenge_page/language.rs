//! The page's words in each language, and the choice among them.

use std::sync::LazyLock;

use serde::Deserialize;

/// No browser offers more, and a longer header should cost no more time.
const MAX_OFFERS: usize = 32;
const MAX_SUBTAGS: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Language {
    pub tag: String,
    #[serde(default)]
    tags: Vec<String>,
    #[serde(default)]
    pub right_to_left: bool,
    pub title: String,
    pub why: String,
    pub working: String,
    pub press: String,
    pub button: String,
    pub cookies: String,
    pub rejected: String,
    pub wait: String,
    pub retry: String,
    pub contact: String,
}

#[derive(Deserialize)]
struct File {
    language: Vec<Language>,
}

pub static ALL: LazyLock<Vec<Language>> = LazyLock::new(|| {
    let file = toml::from_str::<File>(include_str!("languages.toml"));
    file.expect("the tests read this file").language
});

/// The index of the best for an `Accept-Language` header, whatever it holds.
pub fn choose(header: &[u8]) -> usize {
    let header = str::from_utf8(header).unwrap_or_default();
    let (mut best, mut best_weight) = (0, 0.0);
    for offer in header.split(',').take(MAX_OFFERS) {
        let (tag, weight) = offer.split_once(';').unwrap_or((offer, "q=1"));
        let weight = weight.split_once('=').and_then(|(_, number)| number.trim().parse().ok());
        let weight: f32 = weight.unwrap_or_default();
        if weight > best_weight
            && let Some(language) = find(tag.trim())
        {
            (best, best_weight) = (language, weight);
        }
    }
    best
}

/// Drops subtags from the end until a language has the tag, as RFC 4647's lookup does.
fn find(mut tag: &str) -> Option<usize> {
    for _ in 0..MAX_SUBTAGS {
        let is_it = |own: &String| own.eq_ignore_ascii_case(tag);
        let found = ALL.iter().position(|each| is_it(&each.tag) || each.tags.iter().any(is_it));
        if found.is_some() {
            return found;
        }
        tag = tag.rsplit_once(['-', '_'])?.0;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_header_chooses_a_language() {
        for (header, tag) in [
            (&b""[..], "en"),
            (b"und", "en"),
            (b"*", "en"),
            (b"\xff;;,,=q", "en"),
            (b"de-CH,de;q=0.9,en;q=0.8", "de"),
            (b"sw, en;q=0.2, FR ; q=0.7", "fr"),
            (b"de;q=0, ja;q=NaN", "en"),
            (b"pt_BR", "pt"),
            (b"zh-CN", "zh-Hans"),
            (b"zh-TW,zh;q=0.9", "zh-Hant"),
            (b"zh-Hant-HK", "zh-Hant"),
        ] {
            assert_eq!(ALL[choose(header)].tag, tag, "{}", header.escape_ascii());
        }
    }
}
