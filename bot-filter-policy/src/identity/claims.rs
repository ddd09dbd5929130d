//! Finds the crawlers that a User-Agent claims to be, in one pass.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Match, MatchKind};
use anyhow::Result;

use crate::identity::crawler::Crawler;

/// A token after one of these is being talked about.
const MENTIONS: [&[u8]; 4] = [b"like", b"with", b"following", b"not"];

#[derive(Debug)]
struct Token {
    crawler: Arc<Crawler>,
    /// Written with a `*` at the end.
    is_prefix: bool,
}

#[derive(Debug)]
pub struct Claims {
    search: AhoCorasick,
    tokens: Vec<Token>,
}

impl Claims {
    pub fn new(crawlers: &[Arc<Crawler>]) -> Result<Self> {
        let (mut words, mut tokens) = (Vec::new(), Vec::new());
        for crawler in crawlers.iter().filter(|crawler| !crawler.token_only) {
            for word in std::iter::once(&crawler.id).chain(&crawler.aliases) {
                words.push(word.trim_end_matches('*'));
                tokens.push(Token { crawler: crawler.clone(), is_prefix: word.ends_with('*') });
            }
        }
        let search = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::DFA))
            .build(words)?;
        Ok(Self { search, tokens })
    }

    /// Each claimed crawler once, in the order of the text.
    pub fn find(&self, agent: &[u8]) -> Vec<Arc<Crawler>> {
        let mut claimed: Vec<Arc<Crawler>> = Vec::new();
        for found in self.search.find_iter(agent) {
            let Token { crawler, is_prefix } = &self.tokens[found.pattern()];
            if stands_as_product(agent, found, *is_prefix)
                && !claimed.iter().any(|known| Arc::ptr_eq(known, crawler))
            {
                claimed.push(crawler.clone());
            }
        }
        let holds = |word: &String| {
            memchr::memmem::find(&agent.to_ascii_lowercase(), word.as_bytes()).is_some()
        };
        claimed.retain(|crawler| {
            !crawler.unless.iter().any(holds) && crawler.only_with.iter().all(holds)
        });
        claimed
    }
}

/// As opposed to being part of a longer name, a URL, an address for mail or a comparison.
fn stands_as_product(agent: &[u8], found: Match, is_prefix: bool) -> bool {
    let (before, after) = (&agent[..found.start()], &agent[found.end()..]);
    let starts = before.last().is_none_or(|byte| b" \t();,'\"[".contains(byte));
    let ends = match after {
        [b'.', next, ..] => !next.is_ascii_alphabetic(),
        [next, ..] => !next.is_ascii_alphanumeric() && !b"-_@".contains(next),
        [] => true,
    };
    let previous = || {
        before
            .trim_ascii_end()
            .rsplit(|byte| !byte.is_ascii_alphabetic())
            .next()
            .unwrap_or_default()
    };
    starts
        && (ends || is_prefix)
        && !MENTIONS.iter().any(|word| previous().eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use crate::identity::catalog::Catalog;

    #[test]
    fn a_token_is_a_claim_and_a_mention_is_not() {
        let catalog = Catalog::new(<_>::default()).unwrap();
        for (agent, expected) in [
            (
                "Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X) Chrome/999.0.1.2 Mobile Safari/537.36 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
                "googlebot",
            ),
            (
                "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; Googlebot/2.1; +http://www.google.com/bot.html) Chrome/1.0 Safari/537.36",
                "googlebot",
            ),
            (
                "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
                "googlebot",
            ),
            ("googlebot/2.1 (+http://www.googlebot.com/bot.html)", "googlebot"),
            ("Googlebot-Image/1.0", "googlebot-image"),
            ("Phone/2.0 (compatible; Googlebot-Mobile/2.1)", "googlebot"),
            ("Mozilla/5.0 (compatible; Baiduspider-render/2.0)", "baiduspider"),
            (
                "Mozilla/5.0 (compatible; adidxbot/2.0; +http://www.bing.com/bingbot.htm)",
                "adidxbot",
            ),
            ("TelegramBot (like TwitterBot)", "telegrambot"),
            ("Twitterbot/1.0 Googlebot/2.1 Googlebot", "twitterbot googlebot"),
            ("ExampleReader/3 (like Googlebot)", ""),
            ("Fake-Googlebot NotGooglebot Googlebots https://example.com/Googlebot", ""),
            ("Mozilla/5.0 (Linux; Android 9; CUBOT X19; Yeti 4)", ""),
            ("Safari/601.2.4 facebookexternalhit/1.1 Facebot Twitterbot/1.0", ""),
            ("Claude-User (claude-code/2.1; +https://support.anthropic.com/)", "claude-code"),
            ("Mozilla/5.0 (compatible; Kangaroo Bot/1.0)", "kangaroo"),
            ("Mozilla/5.0 (compatible; YandexMarket/1.0; +http://yandex.com/bots)", "yandexmarket"),
            ("Mozilla/5.0 (compatible; Yeti-Mobile/0.1; +https://naver.me/spd)", "yeti-mobile"),
            ("Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0", ""),
        ] {
            let claims = catalog.claims.find(agent.as_bytes());
            assert_eq!(
                claims.iter().map(|crawler| &*crawler.id).collect::<Vec<_>>().join(" "),
                expected,
                "{agent}"
            );
        }
    }
}
