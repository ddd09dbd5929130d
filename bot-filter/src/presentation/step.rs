//! Something that a report's reader can do next.

use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct Step {
    /// Whole sentences that say what to do.
    pub advice: String,
    pub command: Option<String>,
    /// The id of the part of the page that shows what the command would print. The page links to
    /// that in place of the command.
    #[serde(skip)]
    pub link: Option<String>,
}

impl Step {
    pub fn new(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), command: None, link: None }
    }

    pub fn by_running(self, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..self }
    }

    pub fn linked_to(self, id: impl Into<String>) -> Self {
        Self { link: Some(id.into()), ..self }
    }
}
