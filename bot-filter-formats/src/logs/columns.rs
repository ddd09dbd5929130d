//! Finds what a log's unnamed columns hold, from the look of their values in a sample.

use strum::EnumCount;

use super::record::{as_address, split_url};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount)]
pub enum Look {
    Nothing,
    Agent,
    Url,
    Addresses,
    Host,
    /// A media type, or a list of languages or encodings.
    Preference,
    Other,
}

impl Look {
    pub fn of(value: &[u8]) -> Self {
        if matches!(value, b"" | b"-") {
            Self::Nothing
        } else if !split_url(value).0.is_empty() {
            Self::Url
        } else if value.split(|byte| *byte == b',').all(|entry| as_address(entry).is_some()) {
            Self::Addresses
        } else if is_product(value) {
            Self::Agent
        } else if is_host(value) {
            Self::Host
        } else if value.iter().any(|byte| b"/,".contains(byte)) && !value.contains(&b'(') {
            Self::Preference
        } else {
            Self::Other
        }
    }
}

/// Whether the text starts like `Mozilla/5.0`.
fn is_product(text: &[u8]) -> bool {
    let Some(slash) = text.iter().position(|byte| *byte == b'/') else { return false };
    let is_protocol = text.starts_with(b"HTTP/") || text.starts_with(b"TLS");
    text[0].is_ascii_alphabetic()
        && text.get(slash + 1).is_some_and(u8::is_ascii_digit)
        && !is_protocol
}

fn is_host(text: &[u8]) -> bool {
    let name = text.split(|byte| *byte == b':').next().unwrap_or_default();
    let is_label_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_*".contains(byte);
    let last_label = name.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
    let is_domain = name.contains(&b'.') && last_label.first().is_some_and(u8::is_ascii_alphabetic);
    name.iter().all(is_label_byte) && (is_domain || matches!(name, b"localhost" | b"_"))
}

/// How often each column had each look.
#[derive(Default)]
pub struct Profile(Vec<[usize; Look::COUNT]>);

impl Profile {
    pub fn add<'a>(&mut self, row: impl IntoIterator<Item = &'a [u8]>) {
        for (column, value) in row.into_iter().enumerate() {
            if column == self.0.len() {
                self.0.push(<_>::default());
            }
            self.0[column][Look::of(value) as usize] += 1;
        }
    }

    pub fn width(&self) -> usize {
        self.0.len()
    }

    pub fn count(&self, column: usize, look: Look) -> usize {
        self.0.get(column).map_or(0, |counts| counts[look as usize])
    }

    /// The columns in which at least half of the values have this look.
    pub fn mostly(&self, look: Look) -> impl Iterator<Item = usize> {
        (0..self.width()).filter(move |column| {
            let values = self.0[*column].iter().sum::<usize>() - self.count(*column, Look::Nothing);
            values > 0 && self.count(*column, look) * 2 >= values
        })
    }

    /// The first of the columns that have this look most often.
    pub fn likeliest(&self, look: Look) -> Option<usize> {
        let best = (0..self.width()).rev().max_by_key(|column| self.count(*column, look));
        best.filter(|column| self.count(*column, look) > 0)
    }
}
