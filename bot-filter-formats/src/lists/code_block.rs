//! Finds a list that its operator publishes inside a web page.

use anyhow::{Result, ensure};
use html5gum::{HtmlString, Token};

use crate::html;

/// An open `<pre>` or `<code>` whose text so far is blank or starts with `{`.
struct Block {
    name: HtmlString,
    /// How many elements of the same name are open inside it.
    nested: usize,
}

/// The text of the first `<pre>` or `<code>` that starts with `{`.
pub fn code_block(page: &str) -> Result<String> {
    let mut open: Option<Block> = None;
    let mut json = String::new();
    for token in html::tokens(page) {
        match (token, &mut open) {
            (Token::StartTag(tag), None) if tag.name == b"pre" || tag.name == b"code" => {
                open = Some(Block { name: tag.name, nested: 0 });
            }
            (Token::StartTag(tag), Some(block)) if tag.name == block.name => block.nested += 1,
            (Token::EndTag(tag), Some(block)) if tag.name == block.name => {
                if block.nested > 0 {
                    block.nested -= 1;
                } else if json.is_empty() {
                    open = None;
                } else {
                    break;
                }
            }
            (Token::String(text), Some(_)) => {
                let text = String::from_utf8_lossy(&text);
                if !json.is_empty() || text.trim_start().starts_with('{') {
                    json.push_str(&text);
                } else if !text.trim_start().is_empty() {
                    open = None;
                }
            }
            _ => {}
        }
    }
    ensure!(!json.is_empty(), "the web page has no code block with JSON in it");
    Ok(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_code_block_with_json_is_read_whole() {
        for page in [
            "<code>curl</code><code> </code><p>{no}</p><PRE>{&quot;a&quot;}</PRE><pre>{no}</pre>",
            r#"<pre> <code><span>{</span>"a"</code><code>}</code></pre>no"#,
            r#"<pre>Copy<code>{"a"}</code>no</pre>"#,
            r#"<code>{<code>"a"</code><!-- no -->}</code>no"#,
            r#"<pre><code>{"a"}</pre>no"#,
            r#"<script>"<pre>{no}</pre>"</script><noframes><pre>{no}</noframes><pre>{"a"}"#,
            r#"<svg><style/></svg><script/><pre>{no}</pre></script><pre>{"a"}</pre>"#,
        ] {
            assert_eq!(code_block(page).unwrap(), r#"{"a"}"#, "{page}");
        }
        assert!(code_block("<p>{}</p><code>[]</code>").is_err());
    }
}
