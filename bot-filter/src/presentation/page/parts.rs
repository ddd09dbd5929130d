//! The page's small parts: sentences, steps, and ways to group other parts.

use maud::{Markup, html};

use crate::{presentation::step::Step, terminal::text::printable};

/// The answer that the reader came for, in large type.
pub fn lead(sentence: &str) -> Markup {
    html! { p.lead { (printable(sentence)) } }
}

pub fn note(text: &str) -> Markup {
    html! { p.note { (printable(text)) } }
}

pub fn sentences(sentences: &[String]) -> Markup {
    html! { @if !sentences.is_empty() {
        ul.sentences { @for sentence in sentences { li { (printable(sentence)) } } }
    } }
}

/// Lines to copy, such as a command or a rule.
pub fn code(text: &str) -> Markup {
    html! { pre { (text.lines().map(printable).collect::<Vec<_>>().join("\n")) } }
}

pub fn steps(steps: &[Step]) -> Markup {
    html! { @if !steps.is_empty() {
        ol.steps { @for step in steps { li {
            @if let Some(id) = &step.link {
                a href={ "#" (id) } { (printable(&step.advice)) }
            } @else {
                (printable(&step.advice))
                @if let Some(command) = &step.command { (code(command)) }
            }
        } } }
    } }
}

/// A part with a heading above it.
pub fn under(title: &str, part: &Markup) -> Markup {
    html! { @if !part.0.is_empty() { section { h3 { (printable(title)) } (part) } } }
}

/// Two parts, side by side where there is room.
pub fn pair(first: &Markup, second: &Markup) -> Markup {
    html! {
        @if first.0.is_empty() || second.0.is_empty() {
            (first) (second)
        } @else {
            div.pair { div { (first) } div { (second) } }
        }
    }
}

/// A part that a click on its name opens, as does a link to its `id`.
pub fn fold(id: &str, name: &str, summary: &str, is_open: bool, part: &Markup) -> Markup {
    html! { @if !part.0.is_empty() {
        details id=(id) open[is_open] {
            summary { strong { (printable(name)) } " " span { (printable(summary)) } }
            (part)
        }
    } }
}
