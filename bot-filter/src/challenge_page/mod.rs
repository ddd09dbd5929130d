//! The page that asks a browser for a pass, or tells it to wait. It is one document that loads nothing.

mod contact;
mod language;

use std::{sync::LazyLock, time::Duration};

pub use contact::Contact;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use self::language::Language;
use crate::{
    http::{MAX_PAGE_BYTES, Page},
    policy::{
        counters::FIRST_TURN,
        identity::passes::{button, cookie, pass::PassKind},
        request::Request,
    },
};

/// Stands for a value that differs from one request to the next.
const HOLE: &str = "\0";

/// A page in one language, as the pieces between its holes. A swarm asks for thousands a second, so
/// each is written only once.
struct Template(Vec<String>);

/// By the index of the language.
static CHALLENGES: LazyLock<Vec<Template>> =
    LazyLock::new(|| language::ALL.iter().map(challenge_template).collect());
static WAITS: LazyLock<Vec<Template>> =
    LazyLock::new(|| language::ALL.iter().map(wait_template).collect());

pub struct Challenge<'a> {
    pub token: &'a str,
    /// Where the button posts to.
    pub action: &'a str,
    /// The script does not reload before this time.
    pub first_turn: Duration,
}

pub fn challenge(request: &Request, challenge: &Challenge, contact: Option<&Contact>) -> Page {
    let Challenge { token, action, first_turn } = challenge;
    let carried = cookie::values(&request.cookie).take(1).count();
    // Neither holds anything but base64 and the action's own `&`, and this is quicker than escaping.
    let (token, action) = (PreEscaped(token), PreEscaped(action.replace('&', "&amp;")));
    fill(&CHALLENGES, request, &[&token, &first_turn.as_millis(), &carried, &action], contact)
}

fn challenge_template(words: &Language) -> Template {
    // Text browsers show hidden elements, so the words that only the script needs are attributes.
    let body = html! {
        p { (words.why) }
        p #status role="status" data-token=(HOLE) data-delay=(HOLE) data-carried=(HOLE)
            data-bits=(cookie::BITS)
            data-lifetime=(PassKind::Solved.lifetime().as_secs())
            data-working=(words.working)
            data-cookies=(words.cookies)
            data-rejected=(words.rejected) {}
        form method="post" action=(HOLE) {
            // lynx sends a form that has no field as a GET.
            input type="hidden" name="pressed" value="1";
            p { (words.press) }
            button type="submit" { (words.button) }
        }
    };
    template(words, &html! {}, &body, include_str!("challenge.js"))
}

pub fn wait(request: &Request, retry_after: Duration, contact: Option<&Contact>) -> Page {
    let (path, delay) = (button::return_path(&request.target), retry_after.max(FIRST_TURN));
    // The refresh is for a browser that runs no script, so it comes after the script's latest time.
    let seconds = delay.mul_f32(1.5 + fastrand::f32() / 2.0).as_secs() + 2;
    fill(&WAITS, request, &[&seconds, &path, &delay.as_millis(), &path], contact)
}

fn wait_template(words: &Language) -> Template {
    let refresh = html! { meta http-equiv="refresh" content={ (HOLE) ";url=" (HOLE) }; };
    let body = html! {
        p #status role="status" data-delay=(HOLE) { (words.wait) }
        p { a href=(HOLE) { (words.retry) } }
    };
    template(words, &refresh, &body, include_str!("wait.js"))
}

fn one_line(source: &str) -> PreEscaped<String> {
    PreEscaped(source.lines().map(str::trim).filter(|line| !line.starts_with("//")).collect())
}

/// Its last hole is for the contact.
fn template(words: &Language, head: &Markup, body: &Markup, script: &str) -> Template {
    let page = html! {
        (DOCTYPE)
        html lang=(words.tag) dir=[words.right_to_left.then_some("rtl")] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // lynx keeps a page that says `no-store`, and would show it again after the button.
                meta http-equiv="Cache-Control" content="no-cache";
                (head)
                // Without an icon of its own, a browser would ask the site for one.
                link rel="icon" href="data:,";
                title { (words.title) }
                style { (one_line(include_str!("page.css"))) }
            }
            body {
                main { h1 { (words.title) } (body) (HOLE) }
                script { (one_line(script)) }
            }
        }
    };
    Template(page.into_string().split(HOLE).map(String::from).collect())
}

fn fill(
    templates: &[Template],
    request: &Request,
    values: &[&dyn Render],
    contact: Option<&Contact>,
) -> Page {
    let index = language::choose(&request.accept_language);
    let (words, Template(pieces)) = (&language::ALL[index], &templates[index]);
    let contact = contact.map(|contact| html! { p { (words.contact) " " (contact) } });
    let contact = contact.unwrap_or_default();
    let mut values = values.iter().copied().chain([&contact as &dyn Render]);
    let mut html = String::with_capacity(MAX_PAGE_BYTES);
    for piece in pieces {
        html += piece;
        values.next().inspect(|value| value.render_to(&mut html));
    }
    Page { html, language: &words.tag }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::identity::passes::{
        keys::{PassKeys, Secret},
        token,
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
                    let asked = Challenge { token: &token, action, first_turn: FIRST_TURN };
                    for page in [
                        challenge(&request, &asked, Some(&contact)),
                        wait(&request, Duration::from_secs(20), Some(&contact)),
                    ] {
                        assert_eq!(page.language, words.tag);
                        assert!(page.html.len() < 8000, "{} {}", words.tag, page.html.len());
                    }
                }
            }
        }
    }
}
