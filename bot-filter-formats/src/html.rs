//! Reads HTML as a stream of tokens. No tree is built, so time and memory are in proportion to the
//! page, however its elements nest.

use html5gum::{StartTag, State, Token, Tokenizer, naive_next_state};

/// The page's tokens. What is inside `<script>`, `<style>` and their like comes as text.
pub fn tokens(page: &str) -> impl Iterator<Item = Token> {
    let mut tokenizer = Tokenizer::new(page);
    let mut svg_depth = 0_usize;
    std::iter::from_fn(move || {
        let Ok(token) = tokenizer.next()?;
        match &token {
            Token::StartTag(tag) if tag.name == b"svg" && !tag.self_closing => svg_depth += 1,
            Token::EndTag(tag) if tag.name == b"svg" => svg_depth = svg_depth.saturating_sub(1),
            // In SVG, `<style/>` is a whole element. In HTML, the slash means nothing.
            Token::StartTag(tag) if svg_depth == 0 || !tag.self_closing => {
                if let Some(state) = content_state(&tag.name) {
                    tokenizer.set_state(state);
                }
            }
            _ => {}
        }
        Some(token)
    })
}

/// How an element's contents are read, if they are not markup.
fn content_state(name: &[u8]) -> Option<State> {
    // html5gum's own table misspells this name.
    if name == b"noframes" { Some(State::RawText) } else { naive_next_state(name) }
}

pub fn attribute<'a>(tag: &'a StartTag<()>, name: &str) -> Option<&'a str> {
    str::from_utf8(tag.attributes.get(name.as_bytes())?).ok()
}
