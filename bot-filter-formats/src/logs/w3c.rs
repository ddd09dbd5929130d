//! The W3C extended format of IIS and CloudFront, whose `#Fields` line names the columns.

use memchr::{memchr, memmem};

use super::{
    escape::Escape,
    field::{Field, Values, fields_of},
    record::{Record, Unreadable},
};

const DIRECTIVE: &[u8] = b"#Fields:";
/// The start of CloudFront's standard log. Samples and pipelines often lose its heading.
const CLOUDFRONT: &str = "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem \
                          sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) \
                          x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes \
                          time-taken x-forwarded-for";

#[derive(Clone, Debug)]
pub struct W3c {
    columns: Vec<Option<Field>>,
    is_cloudfront: bool,
    has_heading: bool,
}

impl W3c {
    pub fn cloudfront() -> Self {
        Self { has_heading: false, ..Self::with_columns(CLOUDFRONT) }
    }

    /// `None` if the line is not a `#Fields` line.
    pub fn from_heading(line: &[u8]) -> Option<Self> {
        let (directive, names) = line.split_at_checked(DIRECTIVE.len())?;
        let is_heading = directive.eq_ignore_ascii_case(DIRECTIVE);
        is_heading.then(|| Self::with_columns(&String::from_utf8_lossy(names)))
    }

    fn with_columns(names: &str) -> Self {
        // No server has more, and naming them takes time for each pair.
        let names: Vec<&str> = names.split_whitespace().take(256).collect();
        let is_cloudfront =
            names.iter().any(|name| name.to_ascii_lowercase().starts_with("x-edge"));
        Self { columns: fields_of(&names), is_cloudfront, has_heading: true }
    }

    pub fn name(&self) -> &'static str {
        if self.is_cloudfront { "cloudfront" } else { "w3c" }
    }

    pub fn read<'a>(&self, line: &'a [u8]) -> Result<Record<'a>, Unreadable> {
        let has_tabs = memchr(b'\t', line).is_some();
        let separator = if has_tabs || !self.has_heading { b'\t' } else { b' ' };
        let mut cells = Cells { rest: Some(line), separator };
        let mut values = Values::default();
        for column in &self.columns {
            let cell = cells.next().ok_or(Unreadable::NotARequest)?;
            if let Some(field) = column {
                values.set(*field, cell);
            }
        }
        // With one cell too many, any of the others may be in the wrong column.
        if self.has_heading && cells.next().is_some() {
            return Err(Unreadable::NotARequest);
        }
        let escape = if self.is_cloudfront { Escape::Percent } else { Escape::None };
        let mut record = Record::new(&values, escape, None)?;
        if !self.has_heading && record.time.is_none() {
            return Err(Unreadable::NotARequest);
        }
        if self.is_cloudfront {
            mend_cloudfront_agent(&mut record);
        } else if !record.agent.contains(&b' ') {
            restore_spaces(record.agent.to_mut());
        }
        Ok(record)
    }
}

/// Older CloudFront logs encode a space twice.
pub fn mend_cloudfront_agent(record: &mut Record) {
    if !record.agent.contains(&b' ') && memmem::find(&record.agent, b"%20").is_some() {
        record.agent = Escape::Percent.decode(&record.agent).into_owned().into();
    }
}

/// IIS writes a space as `+`. One that follows a space or a bracket is the plus of `(+http://…)`.
fn restore_spaces(agent: &mut [u8]) {
    let mut previous = b'(';
    for byte in agent {
        if *byte == b'+' && !b" (".contains(&previous) {
            *byte = b' ';
        }
        previous = *byte;
    }
}

struct Cells<'a> {
    rest: Option<&'a [u8]>,
    separator: u8,
}

impl<'a> Iterator for Cells<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest?;
        let closing = [b'"', self.separator];
        let (cell, after) = match rest.strip_prefix(b"\"") {
            Some(quoted) if self.separator == b' ' => match memmem::find(quoted, &closing) {
                Some(end) => (&quoted[..end], Some(&quoted[end + 2..])),
                None => quoted.strip_suffix(b"\"").map_or(self.word(rest), |cell| (cell, None)),
            },
            _ => self.word(rest),
        };
        self.rest = after;
        Some(cell)
    }
}

impl<'a> Cells<'a> {
    fn word(&self, text: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        memchr(self.separator, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
    }
}
