//! The things that the operator should hear of. The history keeps them, and `--notify` sends them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::keyword::keyword;

keyword! {
    pub enum EventKind {
        SearchCrawlerTurnedAway,
        BudgetExceeded,
        BudgetMet,
        BreakerTripped,
        InterfaceNotFiltered,
        ListStale,
        WebServerNotAsking,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    #[serde(rename = "event")]
    pub kind: EventKind,
    /// The crawler, rule, interface, list or site. It is empty for the impostors' breaker, and for a
    /// whole web server. A client can choose a site's name.
    pub subject: String,
    /// It concerns a rule that stops nobody.
    pub dry_run: bool,
}

impl Event {
    /// `show` makes the subject safe for the place where the sentence goes.
    pub fn sentence(&self, show: impl FnOnce(&str) -> String) -> String {
        let (subject, is_named) = (show(&self.subject), !self.subject.is_empty());
        let sentence = match self.kind {
            EventKind::SearchCrawlerTurnedAway => format!("The real {subject} was turned away"),
            EventKind::BudgetExceeded => {
                format!("Demand went over the budget of the rule {subject}")
            }
            EventKind::BudgetMet => {
                format!("Demand was within the budget of the rule {subject} again")
            }
            EventKind::BreakerTripped if is_named => {
                format!("The breaker stopped the bans of the rule {subject}")
            }
            EventKind::BreakerTripped => "The breaker stopped the bans of impostors".into(),
            EventKind::InterfaceNotFiltered => format!("The interface {subject} was not filtered"),
            EventKind::ListStale => format!("The list {subject} was stale"),
            EventKind::WebServerNotAsking if is_named => {
                format!("The site {subject} served requests without asking bot-filter")
            }
            EventKind::WebServerNotAsking => "The web server was not asking bot-filter".into(),
        };
        sentence + if self.dry_run { ", in a dry run." } else { "." }
    }
}

impl EventKind {
    /// The command that says more.
    pub fn command(self) -> &'static str {
        match self {
            Self::SearchCrawlerTurnedAway | Self::BudgetMet => "bot-filter report",
            Self::BudgetExceeded | Self::BreakerTripped => "bot-filter status",
            Self::InterfaceNotFiltered | Self::WebServerNotAsking => "bot-filter doctor",
            Self::ListStale => "bot-filter lists",
        }
    }
}
