//! A report as one web page, which loads nothing from elsewhere.
//!
//! A report fills each [`Chapter`] with the parts that this module exports. A part that has nothing
//! to show is empty, and so is a chapter that has only such parts.

mod chart;
mod parts;
mod periods;
mod table;

use base64::Engine;
pub use chart::{Colour, Series, TimeChart};
use maud::{DOCTYPE, Markup, PreEscaped, html};
pub use parts::{code, fold, lead, note, pair, sentences, steps, under};
pub use periods::span_without_strays;
use ring::digest::{SHA256, digest};
pub use table::{table, titled};

use crate::terminal::text::printable;

const SCRIPT: &str = include_str!("page.js");

pub struct Page {
    pub title: String,
    /// The lines below the title, which say what the report covers.
    pub about: Vec<String>,
    pub warnings: Vec<String>,
    /// The first one is the first screen. The empty ones are left out.
    pub chapters: Vec<Chapter>,
    pub footer: String,
}

pub struct Chapter {
    id: &'static str,
    label: &'static str,
    title: String,
    body: Markup,
}

impl Chapter {
    /// `id` is what links name. `label` is the word in the page's menu. An empty `title` leaves the
    /// heading out, which suits the first chapter.
    pub fn new(
        id: &'static str,
        label: &'static str,
        title: impl Into<String>,
        body: Markup,
    ) -> Self {
        Self { id, label, title: title.into(), body }
    }
}

impl Page {
    pub fn render(&self) -> String {
        // Only this script may run, whatever a log holds.
        let hash = digest(&SHA256, SCRIPT.as_bytes());
        let hash = base64::engine::general_purpose::STANDARD.encode(hash);
        let policy =
            format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    title { (printable(&self.title)) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    (self.content())
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string()
    }

    fn content(&self) -> Markup {
        let chapters: Vec<&Chapter> =
            self.chapters.iter().filter(|chapter| !chapter.body.0.is_empty()).collect();
        html! {
            header {
                h1 { (printable(&self.title)) }
                @for line in &self.about { (note(line)) }
            }
            @if chapters.len() > 1 {
                nav aria-label="Chapters" { @for chapter in &chapters {
                    a href={ "#" (chapter.id) } { (chapter.label) }
                } }
            }
            main {
                @for warning in &self.warnings {
                    p.warning { strong { "Warning: " } @for line in warning.lines() { (printable(line)) "\n" } }
                }
                @for chapter in &chapters {
                    section.chapter id=(chapter.id) aria-label=(chapter.label) {
                        @if !chapter.title.is_empty() { h2 { (printable(&chapter.title)) } }
                        (chapter.body)
                    }
                }
            }
            footer { (note(format!("{} Made by bot-filter.", self.footer).trim_start())) }
        }
    }
}
