//! Matches a line against a format of variables and the fixed text between them.

use memchr::{memchr, memchr_iter};

use super::{
    escape::{Escape, closing_quote},
    field::{Field, Values},
    record::{Record, Unreadable, as_address},
};

/// A client can fill a line with separators. This bounds the readings that are tried.
const MAX_STEPS: u32 = 1000;

/// What a variable's value can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    /// Text that goes on after `, `.
    Chain,
    /// One word, or nginx's list of a word for each upstream that it tried.
    Word,
    /// A time, which has this many spaces.
    Spaced(usize),
    Number,
    Address,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub field: Option<Field>,
    pub shape: Shape,
    pub is_quoted: bool,
    /// The fixed text that follows it.
    pub then: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub start: Vec<u8>,
    pub variables: Vec<Variable>,
    pub escape: Escape,
    pub time_format: Option<String>,
    /// Whether the line may go on after the pattern.
    pub allows_more: bool,
}

impl Pattern {
    pub fn read<'a>(&self, line: &'a [u8]) -> Result<Record<'a>, Unreadable> {
        let rest = line.strip_prefix(&*self.start).ok_or(Unreadable::NotARequest)?;
        let mut search = Search { pattern: self, values: Values::default(), found: None, steps: 0 };
        search.from(0, rest)?;
        let values = search.found.ok_or(Unreadable::NotARequest)?;
        Record::new(&values, self.escape, self.time_format.as_deref())
    }

    pub fn can_swallow_a_prefix(&self) -> bool {
        let is_free = |first: &Variable| matches!(first.shape, Shape::Text | Shape::Chain);
        self.start.is_empty() && self.variables.first().is_some_and(is_free)
    }

    /// The most bytes of `text` that a variable's value can have.
    fn longest(&self, variable: &Variable, text: &[u8]) -> usize {
        let run = |fits: fn(&u8) -> bool| text.iter().take_while(|byte| fits(byte)).count();
        let by_shape = match variable.shape {
            Shape::Text | Shape::Chain => text.len(),
            Shape::Word => word_length(text),
            Shape::Spaced(spaces) => memchr_iter(b' ', text).nth(spaces).unwrap_or(text.len()),
            Shape::Number => run(|byte| byte.is_ascii_digit() || b"+-.".contains(byte)),
            Shape::Address => run(|byte| byte.is_ascii_alphanumeric() || b".:[]%".contains(byte)),
        };
        if variable.is_quoted && self.escape != Escape::None {
            return closing_quote(&text[..by_shape]).unwrap_or(by_shape);
        }
        by_shape
    }
}

fn word_length(text: &[u8]) -> usize {
    let goes_on = |at: &usize| {
        text[..*at].ends_with(b",")
            || text[..*at].ends_with(b" :")
            || text[*at..].starts_with(b" : ")
    };
    memchr_iter(b' ', text).find(|at| !goes_on(at)).unwrap_or(text.len())
}

impl Variable {
    fn is_peer(&self) -> bool {
        matches!(self.field, Some(Field::Peer | Field::PeerAndPort))
    }

    fn accepts(&self, value: &[u8]) -> bool {
        match self.shape {
            Shape::Address if self.field == Some(Field::Peer) => as_address(value).is_some(),
            Shape::Address => value.contains(&b':'),
            Shape::Chain => self.is_quoted || !value.ends_with(b","),
            Shape::Spaced(spaces) => memchr_iter(b' ', value).count() == spaces,
            Shape::Number => !value.is_empty(),
            Shape::Text | Shape::Word => true,
        }
    }
}

/// Tries each variable's shortest value first, and backtracks.
struct Search<'p, 'a> {
    pattern: &'p Pattern,
    values: Values<'a>,
    found: Option<Values<'a>>,
    steps: u32,
}

impl<'a> Search<'_, 'a> {
    /// Matches the variables from `index` on, and returns whether they fit.
    fn from(&mut self, index: usize, text: &'a [u8]) -> Result<bool, Unreadable> {
        let pattern = self.pattern;
        let Some(variable) = pattern.variables.get(index) else { return self.finish(text) };
        let longest = pattern.longest(variable, text);
        let is_last = index + 1 == pattern.variables.len();
        let (mut fits, mut from) = (false, 0);
        while let Some(end) = next_end(variable, is_last, text, from, longest) {
            from = end + 1;
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return Err(Unreadable::NotARequest);
            }
            let Some(rest) = text[end..].strip_prefix(&*variable.then) else { continue };
            if !variable.accepts(&text[..end]) {
                continue;
            }
            if let Some(field) = variable.field {
                self.values.set(field, &text[..end]);
            }
            fits |= self.from(index + 1, rest)?;
            // A client can write a header that looks like the fields after it. So up to the peer,
            // the other readings are tried too.
            if fits && !pattern.variables[index..].iter().any(Variable::is_peer) {
                break;
            }
        }
        Ok(fits)
    }

    fn finish(&mut self, rest: &[u8]) -> Result<bool, Unreadable> {
        if !(rest.is_empty() || self.pattern.allows_more && rest.starts_with(b" ")) {
            return Ok(false);
        }
        let peer = |values: &Values| {
            let text = values.get(Field::Peer).or(values.get(Field::PeerAndPort))?;
            as_address(text.rsplit(|byte| *byte == b',').next()?)
        };
        let Some(first) = &self.found else {
            self.found = Some(self.values);
            return Ok(true);
        };
        match (peer(first), peer(&self.values)) {
            (Some(first), Some(other)) if first != other => return Err(Unreadable::Ambiguous),
            (None, Some(_)) => self.found = Some(self.values),
            _ => {}
        }
        Ok(true)
    }
}

/// The next place in `from..=longest` where the value could end.
fn next_end(
    variable: &Variable,
    is_last: bool,
    text: &[u8],
    from: usize,
    longest: usize,
) -> Option<usize> {
    if from > longest {
        return None;
    }
    let next = match variable.then.first() {
        None if is_last => return Some(longest),
        _ if variable.shape == Shape::Word => return Some(longest),
        // Only a target may follow a variable directly.
        None => b'/',
        Some(byte) => *byte,
    };
    Some(from + memchr(next, &text[from..text.len().min(longest + 1)])?)
}
