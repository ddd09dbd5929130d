//! A page's own rules: its robots meta tags and `X-Robots-Tag` headers.

use std::collections::HashMap;

use html5gum::Token;
use serde::Serialize;

use crate::html;

pub const MAX_PAGE_BYTES: usize = 2_000_000;
pub const MAX_PDF_BYTES: usize = 64_000_000;
/// Their colons do not follow a crawler's name.
const WITH_VALUES: [&str; 4] =
    ["max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"];

pub struct PageRules {
    /// The directives for each crawler's token, all in lower case. The token `robots` is everyone.
    directives: HashMap<String, Vec<String>>,
    unquotable_parts: usize,
    /// The limit that it is past, if it is.
    pub exceeds: Option<usize>,
}

#[derive(Serialize)]
pub struct Permissions {
    pub index: bool,
    pub follow: bool,
    pub snippet: bool,
    pub max_snippet: Option<u32>,
    /// How many elements have `data-nosnippet`.
    pub data_nosnippet: usize,
}

impl PageRules {
    pub fn read(body: &[u8], headers: &[String]) -> Self {
        let is_pdf = body.starts_with(b"%PDF-");
        let limit = if is_pdf { MAX_PDF_BYTES } else { MAX_PAGE_BYTES };
        let mut page = Self {
            directives: HashMap::new(),
            unquotable_parts: 0,
            exceeds: (body.len() > limit).then_some(limit),
        };
        for header in headers {
            let mut audience = "robots".to_owned();
            for mut directive in header.to_ascii_lowercase().split(',') {
                if let Some((name, rest)) = directive.split_once(':')
                    && !WITH_VALUES.contains(&name.trim())
                    && !name.trim().contains(' ')
                {
                    (audience, directive) = (name.trim().into(), rest);
                }
                page.add(&audience, directive);
            }
        }
        let markup = if is_pdf { &[] } else { &body[..body.len().min(limit)] };
        for token in html::tokens(&encoding_rs::UTF_8.decode(markup).0) {
            let Token::StartTag(tag) = token else { continue };
            let attribute = |name| html::attribute(&tag, name);
            match (tag.name.as_slice(), attribute("name"), attribute("content")) {
                (b"meta", Some(name), Some(content)) => page.add(name, content),
                (b"span" | b"div" | b"section", ..) => {
                    page.unquotable_parts += usize::from(attribute("data-nosnippet").is_some());
                }
                _ => {}
            }
        }
        page
    }

    fn add(&mut self, audience: &str, directives: &str) {
        let joined =
            directives.to_ascii_lowercase().split(':').map(str::trim).collect::<Vec<_>>().join(":");
        let words = joined.split(|each: char| each == ',' || each.is_whitespace());
        let own = self.directives.entry(audience.trim().to_ascii_lowercase()).or_default();
        own.extend(words.filter(|word| !word.is_empty()).map(String::from));
    }

    /// The restrictive rules for everyone and for these tokens add up.
    pub fn permissions(&self, tokens: &[String]) -> Permissions {
        let own = self
            .directives
            .iter()
            .filter(|(audience, _)| *audience == "robots" || tokens.contains(audience))
            .flat_map(|(_, directives)| directives.iter().map(String::as_str));
        let has = |wanted| own.clone().any(|directive| directive == wanted);
        let max_snippet = own
            .clone()
            .filter_map(|directive| directive.strip_prefix("max-snippet:")?.parse().ok())
            .min();
        let index = !has("noindex") && !has("none");
        Permissions {
            index,
            follow: !has("nofollow") && !has("none"),
            snippet: index && !has("nosnippet") && max_snippet != Some(0),
            max_snippet,
            data_nosnippet: self.unquotable_parts,
        }
    }
}
