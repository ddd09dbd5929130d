//! Columns and keys such as `enabled`, which say whether their entry counts.

use std::fmt::Display;

/// Spreadsheets write these in their user's language.
const TRUE: &str = "true t yes y on 1 1.0 x wahr vrai verdadero vero waar";
const FALSE: &str = "false f no n off 0 0.0 falsch faux falso onwaar";
const TURNED_OFF: &str = "disabled inactive expired deleted removed";

#[derive(Clone, Copy, Debug)]
pub enum Switch {
    Enables,
    Disables,
    Status,
}

fn is_one_of(words: &str, text: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(text.trim()))
}

impl Switch {
    pub fn named(word: &str) -> Option<Self> {
        match word {
            "enabled" | "enable" | "active" => Some(Self::Enables),
            "status" | "state" => Some(Self::Status),
            _ => is_one_of(TURNED_OFF, word).then_some(Self::Disables),
        }
    }

    pub fn is_turned_off_by(self, value: &str) -> bool {
        is_one_of(TURNED_OFF, value)
            || match self {
                Self::Enables => is_one_of(FALSE, value),
                Self::Disables => is_one_of(TRUE, value),
                Self::Status => false,
            }
    }
}

/// No key is suggested, since the entries may be under several.
pub fn turned_off(entry: impl Display, switch: &str) -> String {
    format!(
        "{switch:?} turns {entry} off, but every entry of a list counts; remove such entries. To \
         count them too, add #KEY to the file's name or URL, which reads that key or column alone"
    )
}
