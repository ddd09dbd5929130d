//! The page that asks a browser for a pass, or tells it to wait. It is one document that loads nothing.

mod contact;
mod language;

use std::{sync::LazyLock, time::Duration};

pub use contact::Contact;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::language::Language;
use crate::{
    http::Page,
    policy::{
        identity::passes::{button, cookie, pass::PassKind},
        request::Request,
    },
};

static STYLE: LazyLock<String> = LazyLock::new(|| one_line(include_str!("page.css")));
static CHALLENGE: LazyLock<String> = LazyLock::new(|| one_line(include_str!("challenge.js")));
static WAIT: LazyLock<String> = LazyLock::new(|| one_line(include_str!("wait.js")));

fn one_line(source: &str) -> String {
    let lines = source.lines().map(str::trim).filter(|line| !line.starts_with("//"));
    lines.collect::<String>()
}

pub struct Challenge<'a> {
    pub token: &'a str,
    /// Where the button posts to.
    pub action: &'a str,
    /// The script does not reload before this time.
    pub first_turn: Duration,
}

pub fn challenge(request: &Request, challenge: &Challenge, contact: Option<&Contact>) -> Page {
    let words = Language::choose(&request.accept_language);
    // Text browsers show hidden elements, so the words that only the script needs are attributes.
    let body = html! {
        p { (words.why) }
        p #status role="status"
            data-token=(challenge.token)
            data-bits=(cookie::BITS)
            data-lifetime=(PassKind::Solved.lifetime().as_secs())
            data-delay=(challenge.first_turn.as_millis())
            data-carried=(cookie::values(&request.cookie).next().is_some())
            data-working=(words.working)
            data-cookies=(words.cookies)
            data-rejected=(words.rejected) {}
        form method="post" action=(challenge.action) {
            // lynx sends a form that has no field as a GET.
            input type="hidden" name="pressed" value="1";
            p { (words.press) }
            button type="submit" { (words.button) }
        }
    };
    document(words, None, &body, &CHALLENGE, contact)
}

pub fn wait(request: &Request, retry_after: Duration, contact: Option<&Contact>) -> Page {
    let words = Language::choose(&request.accept_language);
    let (path, delay) =
        (button::return_path(&request.target), retry_after.max(Duration::from_secs(1)));
    let body = html! {
        p #status role="status" data-delay=(delay.as_millis()) { (words.wait) }
        p { a href=(path) { (words.retry) } }
    };
    // It is for a browser that runs no script, so it comes after the script's latest time.
    let seconds = (delay.mul_f32(1.5 + fastrand::f32() / 2.0)).as_secs() + 2;
    document(words, Some(format!("{seconds};url={path}")), &body, &WAIT, contact)
}

fn document(
    words: &'static Language,
    refresh: Option<String>,
    body: &Markup,
    script: &str,
    contact: Option<&Contact>,
) -> Page {
    let page = html! {
        (DOCTYPE)
        html lang=(words.tag) dir=[words.right_to_left.then_some("rtl")] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // lynx keeps a page that says `no-store`, and would show it again after the button.
                meta http-equiv="Cache-Control" content="no-cache";
                @if let Some(refresh) = refresh { meta http-equiv="refresh" content=(refresh); }
                // Without an icon of its own, a browser would ask the site for one.
                link rel="icon" href="data:,";
                title { (words.title) }
                style { (PreEscaped(&*STYLE)) }
            }
            body {
                main {
                    h1 { (words.title) }
                    (body)
                    @if let Some(contact) = contact {
                        p {
                            (words.contact) " "
                            @if let Some(link) = contact.link() {
                                a href=(link) dir="auto" { (contact) }
                            } @else {
                                span dir="auto" { (contact) }
                            }
                        }
                    }
                }
                script { (PreEscaped(script)) }
            }
        }
    };
    Page { html: page.into_string(), language: &words.tag }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        http::MAX_PAGE_BYTES,
        policy::identity::passes::{
            keys::{PassKeys, Secret},
            token,
        },
    };

    #[test]
    fn the_largest_page_of_each_language_fits() {
        let keys = PassKeys::new(Secret { created: 0, bytes: [0; 32] }, []);
        let contact = format!("https://{}", "&".repeat(contact::MAX_BYTES - 8)).parse().unwrap();
        let token = "A".repeat(token::LENGTH);
        assert!(language::ALL.len() >= 10);
        for words in &*language::ALL {
            for filler in ["a", "&", "\"", "é"] {
                for length in (0..2 * button::MAX_RETURN_BYTES).step_by(37) {
                    let request = Request {
                        target: format!("/?{}", filler.repeat(length)).into(),
                        accept_language: words.tag.as_bytes().into(),
                        ..Request::default()
                    };
                    let action = &button::action(&keys, &token, &request.target);
                    let asked = Challenge { token: &token, action, first_turn: Duration::MAX };
                    for page in [
                        challenge(&request, &asked, Some(&contact)),
                        wait(&request, Duration::from_secs(20), Some(&contact)),
                    ] {
                        assert_eq!(page.language, words.tag);
                        assert!(
                            page.html.len() < 8000.min(MAX_PAGE_BYTES),
                            "{} {}",
                            words.tag,
                            page.html.len()
                        );
                    }
                }
            }
        }
    }
}
