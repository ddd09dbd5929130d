//! The JSON that a webhook gets.

use serde::Serialize;

use crate::history::Event;

const MAX_SENTENCES: usize = 10;

#[derive(Serialize)]
pub struct Message {
    text: String,
    event: String,
    /// This machine's name.
    host: String,
}

impl Message {
    /// The events are of one kind. Returns `None` if there is none.
    pub fn of(events: &[Event], host: &str) -> Option<Self> {
        let kind = events.first()?.kind;
        let mut lines = vec![format!("bot-filter on {}", inert(host))];
        for event in events.iter().take(MAX_SENTENCES) {
            lines.push(format!(
                "{} {}",
                event.at.strftime("%b %d, %H:%M UTC:"),
                event.sentence(inert)
            ));
        }
        if events.len() > MAX_SENTENCES {
            lines.push(format!("There are {} more.", events.len() - MAX_SENTENCES));
        }
        lines.push(format!("`sudo {}` says more.", kind.command()));
        Some(Self { text: lines.join("\n"), event: kind.to_string(), host: host.into() })
    }

    pub fn test(host: &str) -> Self {
        let text = format!("bot-filter on {}\nThis is a test, and nothing is wrong.", inert(host));
        Self { text, event: "test".into(), host: host.into() }
    }
}

/// Makes a name plain text in any chat.
///
/// Each chat has its own marks for mentions and links, and its own escapes, and Slack links a domain
/// even inside backticks. So no character is kept that could be a mark, and no dot stands alone.
fn inert(name: &str) -> String {
    let mut shown = String::from('`');
    for each in name.chars() {
        match each {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' => shown.push(each),
            '.' => shown += "[.]",
            _ => shown.push('?'),
        }
    }
    shown + "`"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_mention_nobody_and_form_no_link() {
        for (name, expected) in [
            ("git.example.org", "`git[.]example[.]org`"),
            ("<!channel> <@U1> @all ~town #1", "`??channel????U1???all??town??1`"),
            ("`[a](http://b)`\n", "`??a??http???b???`"),
            ("<https://a\u{3002}example|b>", "`?https???a?example?b?`"),
        ] {
            assert_eq!(inert(name), expected);
        }
    }
}
