//! The hooks of an interface that a program can be put on.

use super::program::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Place {
    Native,
    Generic,
    Tc,
    Tagger,
}

impl Place {
    pub const ALL: [Self; 4] = [Self::Native, Self::Generic, Self::Tc, Self::Tagger];

    pub fn entry(self) -> Entry {
        match self {
            Self::Native | Self::Generic => Entry::Xdp,
            Self::Tc => Entry::Tc,
            Self::Tagger => Entry::Tagger,
        }
    }
}
