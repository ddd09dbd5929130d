//! A titled table, for the terminal and the web page alike.

use serde::Serialize;

use super::words::{count, counted, percent, share, size};

/// How complete a table is.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Extent {
    /// How many distinct keys there were.
    pub total: u64,
    pub total_is_estimate: bool,
    /// Whether no small entry had to be forgotten.
    pub exact: bool,
    /// The most requests that any row can lack.
    pub max_undercount: u64,
    /// The most bytes that any row can lack.
    pub max_undercount_bytes: u64,
}

impl Extent {
    pub fn exactly(total: usize) -> Self {
        Self {
            total: total as u64,
            total_is_estimate: false,
            exact: true,
            max_undercount: 0,
            max_undercount_bytes: 0,
        }
    }
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// What a column of numbers is sorted by.
    pub number: Option<u64>,
    /// The page draws a share as a bar too.
    pub percent: Option<f64>,
    /// The id of a part of the page that says more.
    pub link: Option<String>,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn count(number: u64) -> Self {
        Self { number: Some(number), ..Self::text(count(number)) }
    }

    pub fn size(bytes: u64) -> Self {
        Self { number: Some(bytes), ..Self::text(size(bytes)) }
    }

    pub fn share(part: u64, whole: u64) -> Self {
        let percent = Some(percent(part, whole));
        Self { number: Some(part), percent, ..Self::text(share(part, whole)) }
    }

    pub fn linked_to(self, id: impl Into<String>) -> Self {
        Self { link: Some(id.into()), ..self }
    }
}

pub struct Section {
    pub title: String,
    /// One that ends in `>` heads a column of numbers.
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
    /// How many rows there were, and what they are of.
    pub extent: Option<(Extent, &'static str)>,
    /// How the rows were chosen, if they are not simply the first. Then none may be cut off.
    pub choice: Option<&'static str>,
}

impl Section {
    pub fn new(
        title: impl Into<String>,
        headings: &[&'static str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let (headings, rows) = (headings.to_vec(), rows.into_iter().collect());
        Self { title: title.into(), headings, rows, extent: None, choice: None }
    }

    /// The rows are the first of a longer list, and the terminal may show fewer still.
    pub fn of(self, extent: Extent, noun: &'static str) -> Self {
        Self { extent: Some((extent, noun)), ..self }
    }

    /// Says how many rows there were, when at most `shown` of them are.
    pub fn caption(&self, shown: usize) -> Option<String> {
        let (extent, noun) = self.extent?;
        let shown = shown.min(self.rows.len()) as u64;
        let about = if extent.total_is_estimate { "about " } else { "" };
        let mut caption = counted(extent.total, noun);
        if shown < extent.total {
            let choice = self.choice.map(|choice| format!(", {choice}")).unwrap_or_default();
            caption = format!("{} of {about}{caption}{choice}", count(shown));
        }
        if !extent.exact {
            let mut lacking = counted(extent.max_undercount, "request");
            if extent.max_undercount_bytes > 0 && self.headings.contains(&"BYTES>") {
                lacking = format!("{lacking} and {}", size(extent.max_undercount_bytes));
            }
            caption =
                format!("{caption}; small entries were forgotten, so a row may lack {lacking}");
        }
        Some(caption)
    }
}
