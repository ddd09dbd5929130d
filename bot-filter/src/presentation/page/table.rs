//! A section as a table that can be sorted, and that fits a phone.

use maud::{Markup, html};

use super::parts::under;
use crate::{
    presentation::section::{Cell, Section},
    terminal::text::printable,
};

/// About this many characters fit across a phone.
const PHONE_CHARACTERS: usize = 40;
/// A longer text may be broken anywhere.
const MAX_UNBROKEN_CHARACTERS: usize = 18;

/// The table below its title.
pub fn titled(section: &Section) -> Markup {
    under(&section.title, &table(section))
}

pub fn table(section: &Section) -> Markup {
    if section.rows.is_empty() {
        return html! {};
    }
    // The first column of text says what a row is about.
    let key = section.headings.iter().position(|heading| !heading.ends_with('>'));
    html! {
        div.table {
            table.wide[width(section) > PHONE_CHARACTERS] aria-label=(printable(&section.title)) {
                thead { tr { @for heading in &section.headings {
                    th.share[*heading == "SHARE>"].number[heading.ends_with('>')] scope="col" {
                        button type="button" { (heading.trim_end_matches('>')) }
                    }
                } } }
                tbody { @for row in &section.rows { tr {
                    @for (index, (each, heading)) in row.iter().zip(&section.headings).enumerate() {
                        (cell(each, heading, Some(index) == key))
                    }
                } } }
            }
        }
        p.caption { @if let Some(caption) = section.caption(usize::MAX) { span { (caption) } } }
    }
}

/// The characters that the table needs with no text broken, and with a gap after each column.
fn width(section: &Section) -> usize {
    let column = |(index, heading): (usize, &&str)| {
        let cells = section.rows.iter().filter_map(|row| row.get(index));
        cells.map(|cell| cell.text.chars().count()).fold(heading.len() - 1, usize::max) + 2
    };
    section.headings.iter().enumerate().map(column).sum()
}

fn cell(cell: &Cell, heading: &str, is_key: bool) -> Markup {
    let (text, is_number) = (printable(&cell.text), heading.ends_with('>'));
    let is_long = !is_number && text.chars().count() > MAX_UNBROKEN_CHARACTERS;
    let bar = cell.percent.map(|percent| format!("--share:{percent:.1}%"));
    html! {
        td.key[is_key].number[is_number].share[heading == "SHARE>"].long[is_long]
            data-label=(heading.trim_end_matches('>')) data-value=[cell.number] style=[bar] {
            @if let Some(id) = &cell.link { a href={ "#" (id) } { (text) } } @else { (text) }
        }
    }
}
