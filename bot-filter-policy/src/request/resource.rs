//! Tells a page from what a page loads by itself.

use crate::{keyword::keyword, request::Request};

const IMAGES: [&str; 8] = ["png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico"];
const PAGE_PARTS: [&str; 6] = ["css", "js", "mjs", "woff", "woff2", "ttf"];

keyword! {
    /// An asset is an image, a style, a script or a script's own request.
    pub enum Resource { Page, Asset }
}

/// An asset, by the end of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Image,
    /// A style, a script or a font.
    PagePart,
}

impl FileType {
    #[inline]
    pub fn of(target: &[u8]) -> Option<Self> {
        let path = &target[..memchr::memchr(b'?', target).unwrap_or(target.len())];
        let extension = &path[memchr::memrchr(b'.', path)? + 1..];
        let is_it = |known: &&str| known.as_bytes().eq_ignore_ascii_case(extension);
        if IMAGES.iter().any(is_it) {
            return Some(Self::Image);
        }
        // MediaWiki serves all of its styles and scripts from one program.
        (PAGE_PARTS.iter().any(is_it) || path.ends_with(b"/load.php")).then_some(Self::PagePart)
    }
}

impl Resource {
    /// This is the client's own word, so it may earn a higher limit but never an exemption.
    pub fn of(fetch_dest: &str, accept: &[u8], target: &str) -> Self {
        let is_asset = if fetch_dest.is_empty() {
            // Browsers send no `Sec-Fetch-Dest` over plain HTTP, and a log has neither header.
            accept.starts_with(b"image/") || FileType::of(target.as_bytes()).is_some()
        } else {
            !fetch_dest.trim().eq_ignore_ascii_case("document")
        };
        if is_asset { Self::Asset } else { Self::Page }
    }
}

/// Whether it is a GET whose headers do not show that it is for something other than a document.
pub fn may_be_for_a_document(request: &Request) -> bool {
    let is = |header: &str, value| header.trim().eq_ignore_ascii_case(value);
    let destination = &request.fetch_dest;
    // A service worker that passes a navigation on keeps its mode, but not its destination.
    let is_passed_on = is(destination, "empty") && is(&request.fetch_mode, "navigate");
    request.is_get() && (destination.is_empty() || is(destination, "document") || is_passed_on)
}

/// Whether its sender would show HTML to a person. A download accepts `*/*`, and would save it.
pub fn wants_a_page(request: &Request) -> bool {
    let is_html = |name: &[u8]| name.eq_ignore_ascii_case(b"text/html");
    may_be_for_a_document(request) && request.accept.windows("text/html".len()).any(is_html)
}
