//! Where a value stands in a document, and what that says about it.

use super::super::{doubt::Action, name::Name};

/// What is known of a value from the keys and arrays above it.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the path")]
pub struct Place {
    /// The name of the nearest key.
    pub name: Name,
    /// It is an array's own item, or a line of JSON Lines.
    pub is_item: bool,
    /// It is somewhere inside such an item.
    pub is_listed: bool,
    /// The source has no key, or the key names this value or one that holds it.
    pub is_chosen: bool,
    pub is_aside: bool,
    pub action: Option<Action>,
}

impl Place {
    pub fn under(self, name: Name, is_named: bool) -> Self {
        Self {
            name,
            is_item: false,
            is_listed: self.is_listed,
            is_chosen: self.is_chosen || is_named,
            is_aside: self.is_aside || name.is_aside,
            action: name.action.or(self.action),
        }
    }

    /// Entries of different sorts do not belong in one list.
    pub fn sort(self) -> Sort {
        Sort {
            is_listed: self.is_listed,
            is_aside: self.is_aside,
            is_allowed: self.action == Some(Action::Allow),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sort {
    is_listed: bool,
    is_aside: bool,
    is_allowed: bool,
}
