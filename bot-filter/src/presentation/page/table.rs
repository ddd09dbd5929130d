//! A section as a table that can be sorted, and that fits a phone.

use maud::{Markup, html};

use super::parts::under;
use crate::{
    presentation::section::{Cell, Extent, Section},
    terminal::text::printable,
};

/// About this many characters fit across a phone.
const PHONE_CHARACTERS: usize = 44;
/// A column of longer texts is still easy to read when they are wrapped at this length.
const WRAPPED_CHARACTERS: usize = 16;
/// A longer text may be broken anywhere.
const MAX_UNBROKEN_CHARACTERS: usize = 22;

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
    let is_whole =
        |(extent, _): (Extent, _)| extent.exact && extent.total <= section.rows.len() as u64;
    let caption = section.caption(usize::MAX).filter(|_| !section.extent.is_some_and(is_whole));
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
        p.caption { @if let Some(caption) = caption { span { (caption) } } }
    }
}

/// The characters that the table needs at the least, with a gap after each column.
fn width(section: &Section) -> usize {
    let column = |(index, heading): (usize, &&str)| {
        let cells = section.rows.iter().filter_map(|row| row.get(index));
        let lengths = cells.map(|cell| match cell.text.chars().count() {
            length if length > MAX_UNBROKEN_CHARACTERS => WRAPPED_CHARACTERS,
            length => length,
        });
        lengths.fold(heading.trim_end_matches('>').len(), usize::max) + 2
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
