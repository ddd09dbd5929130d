//! The host's user accounts.

use nix::unistd::User;

/// The account's name, or else its number. `check-user` takes either.
pub fn name_of(id: u32) -> String {
    User::from_uid(id.into()).ok().flatten().map_or(id.to_string(), |user| user.name)
}
