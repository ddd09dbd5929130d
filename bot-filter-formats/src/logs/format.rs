//! A file's format: which layouts its lines have, found from a sample of them.

use std::{borrow::Cow, sync::Arc};

use memchr::{memchr, memchr2};

use super::{
    choice::{Choice, FormatName, Known},
    combined::{Combined, Doubt, plain},
    envelope::Envelope,
    haproxy::Haproxy,
    json::{self, Keys},
    known::PATTERNS,
    line::{MAX_LINE_BYTES, NOT_WHOLE, clean, lines},
    pattern::Pattern,
    record::{Part, Record, Unreadable},
    w3c::W3c,
    wrapper,
};
use crate::policy::keyword::Keyword;

const SAMPLE_LINES: usize = 2000;
/// As in `name | TIME line` sent on by syslog.
const MAX_PREFIXES: usize = 3;

/// One way to cut a line into fields.
#[derive(Clone, Debug)]
enum Layout {
    Json(Arc<Keys>),
    Known(&'static str, &'static Pattern),
    Custom(Arc<Pattern>),
    Combined(Combined),
    Haproxy(Haproxy),
    W3c(W3c),
}

impl Layout {
    fn read<'a>(&self, line: &'a [u8]) -> Result<Record<'a>, Unreadable> {
        match self {
            Self::Json(keys) => keys.read(line),
            Self::Known(_, pattern) => pattern.read(line),
            Self::Custom(pattern) => pattern.read(line),
            Self::Combined(combined) => combined.read(line),
            Self::Haproxy(haproxy) => haproxy.read(line),
            Self::W3c(w3c) => w3c.read(line),
        }
    }

    fn name(&self, line: &[u8]) -> &'static str {
        match self {
            Self::Json(keys) => keys.format_of(line),
            Self::Known(name, _) => name,
            Self::Custom(_) => "custom",
            Self::Combined(_) => "combined",
            Self::Haproxy(_) => "haproxy",
            Self::W3c(w3c) => w3c.name(),
        }
    }

    fn belongs_to(&self, format: Known) -> bool {
        use Known::{
            Auto, Azure, Caddy, Cloudfront, Envoy, Gcp, Istio, Json, Logpush, Traefik,
            VhostCombined,
        };
        format == Auto
            || match self {
                Self::Json(_) => {
                    [Json, Caddy, Traefik, Envoy, Istio, Cloudfront, Logpush, Gcp, Azure]
                        .contains(&format)
                }
                Self::Known(name, _) => *name == format.word(),
                Self::Custom(_) => false,
                Self::Combined(_) => [Known::Combined, VhostCombined, Traefik].contains(&format),
                Self::Haproxy(_) => format == Known::Haproxy,
                Self::W3c(_) => [Known::W3c, Cloudfront].contains(&format),
            }
    }
}

#[derive(Clone, Debug)]
pub struct Format {
    /// Those that the sample had come first. The others stay, since a server's format can change
    /// within a file.
    layouts: Vec<Layout>,
    /// The names of the layouts that the sample had.
    names: Vec<&'static str>,
    has_envelopes: bool,
    /// Most of the sample's lines were plain combined ones, so that reading is tried first.
    is_mostly_plain: bool,
    doubt: Option<Doubt>,
    cautions: Vec<String>,
}

impl Format {
    /// Finds the format of the lines at the start of `block`.
    pub fn detect(choice: &Choice, block: &[u8]) -> Self {
        let written: Vec<&[u8]> = lines(block).map(clean).take(SAMPLE_LINES).collect();
        let heading = written.iter().find_map(|line| W3c::from_heading(line));
        let written = written.into_iter().filter(|line| is_content(line) && check(line).is_ok());
        let Sample { lines: written, is_mostly_plain } = Sample::of(&written.collect::<Vec<_>>());
        let has_envelopes = written
            .iter()
            .any(|line| Envelope::of(line).is_some() && choice.keys.read(line).is_err());
        let opened: Vec<Cow<[u8]>> =
            written.iter().map(|line| open(line, has_envelopes).0).collect();
        let bare: Vec<&[u8]> = opened.iter().filter_map(|line| peel(clean(line)).next()).collect();

        let layouts = candidates(choice, heading, &bare);
        let mut format = Self {
            layouts,
            names: Vec::new(),
            has_envelopes,
            is_mostly_plain: false,
            doubt: None,
            cautions: Vec::new(),
        };
        let mut is_seen = vec![false; format.layouts.len()];
        let (mut combined_lines, mut json_lines) = (Vec::new(), Vec::new());
        for line in &opened {
            let Some((index, line, _)) = format.find(clean(line)) else { continue };
            is_seen[index] = true;
            let layout = &format.layouts[index];
            match layout {
                Layout::Combined(_) => combined_lines.push(line),
                Layout::Json(_) if layout.name(line) == "json" => json_lines.push(line),
                _ => {}
            }
            if !format.names.contains(&layout.name(line)) {
                format.names.push(layout.name(line));
            }
        }
        if choice.is_automatic() {
            let combined = Combined::from_sample(&bare);
            format.doubt = Doubt::find(combined, &combined_lines);
            format.cautions = combined.cautions(&combined_lines);
            let rival =
                json_lines.iter().take(100).find_map(|line| choice.keys.rival_of_the_peer(line));
            format.cautions.extend(rival.filter(|_| choice.key_of(Part::Peer).is_none()).map(|key| {
                format!("has another address than the client's under {key:?}. Name the client's key with --ip-key.")
            }));
        }
        let mut layouts: Vec<_> = is_seen.into_iter().zip(format.layouts).collect();
        layouts.retain(|_| format.doubt.is_none());
        layouts.sort_by_key(|(is_seen, _)| !is_seen);
        let layouts: Vec<Layout> = layouts.into_iter().map(|(_, layout)| layout).collect();
        let is_mostly_plain =
            is_mostly_plain && matches!(layouts.first(), Some(Layout::Combined(_)));
        Self { layouts, is_mostly_plain, ..format }
    }

    /// `None` if no line of the sample could be read.
    pub fn name(&self) -> Option<String> {
        Some(self.names.join(", ")).filter(|_| self.is_known() && self.doubt.is_none())
    }

    /// Whether the sample showed anything. If not, a later one should be tried.
    pub fn is_known(&self) -> bool {
        !self.names.is_empty()
    }

    /// Why the file cannot be read without `--format`.
    pub fn doubt(&self) -> Option<String> {
        self.doubt.as_ref().map(ToString::to_string)
    }

    /// What may be wrong with its reading. Each goes on from the file's name.
    pub fn cautions(&self) -> &[String] {
        &self.cautions
    }

    /// The format of what follows `block`, if a heading in it has changed the columns.
    pub fn after(&self, block: &[u8]) -> Option<Self> {
        let has_headings = self.names.iter().any(|name| ["w3c", "cloudfront"].contains(name));
        if !has_headings {
            return None;
        }
        // A client can write the same text in the middle of a line.
        let is_heading = |line: &&[u8]| line.starts_with(b"#Fields:");
        self.with_heading(lines(block).map(clean).filter(is_heading).last()?)
    }

    fn with_heading(&self, line: &[u8]) -> Option<Self> {
        let heading = W3c::from_heading(line)?;
        let mut format = self.clone();
        let old = format.layouts.iter_mut().find(|layout| matches!(layout, Layout::W3c(_)))?;
        *old = Layout::W3c(heading);
        Some(format)
    }

    /// The first layout that the line fits, the part of the line that does, and its reading.
    fn find<'a>(
        &self,
        line: &'a [u8],
    ) -> Option<(usize, &'a [u8], Result<Record<'a>, Unreadable>)> {
        // A format that starts with a time or a name must keep it, though it looks like a prefix.
        let whole = match &self.layouts[..] {
            [Layout::Custom(pattern)] if !pattern.can_swallow_a_prefix() => Some(line),
            _ => None,
        };
        let parts = peel(line);
        if parts.clone().any(wrapper::is_an_nginx_error) {
            return None;
        }
        for part in whole.into_iter().chain(parts) {
            for (index, layout) in self.layouts.iter().enumerate() {
                match layout.read(part) {
                    Err(Unreadable::NotARequest) => {}
                    reading => return Some((index, part, reading)),
                }
            }
        }
        None
    }

    fn read<'a>(&self, line: &'a [u8]) -> Result<Record<'a>, Unreadable> {
        check(line)?;
        let (opened, time) = open(line, self.has_envelopes);
        if self.has_envelopes && opened.len() == line.len() && is_damaged_json(line) {
            return Err(Unreadable::NotWhole);
        }
        match opened {
            Cow::Borrowed(line) => self.read_opened(line, time),
            Cow::Owned(line) => self.read_opened(clean(&line), time).map(Record::into_owned),
        }
    }

    #[inline]
    fn read_opened<'a>(
        &self,
        line: &'a [u8],
        envelope_time: Option<&[u8]>,
    ) -> Result<Record<'a>, Unreadable> {
        let (_, part, mut reading) = self.find(line).ok_or(Unreadable::NotARequest)?;
        if let Ok(record) = &mut reading
            && record.needs_a_wrapper_s_time()
        {
            let prefixes = &line[..line.len() - part.len()];
            record.take_time_from(wrapper::time_in(prefixes).or(envelope_time));
        }
        reading
    }
}

/// The lines that a format is found from.
struct Sample<'a> {
    lines: Vec<&'a [u8]>,
    is_mostly_plain: bool,
}

impl<'a> Sample<'a> {
    /// Looking closely at a line takes ten times as long as reading it, which adds up over many files.
    /// So where nearly all lines are plain, every tenth stands for those. All the others stay, and are
    /// still too few to raise a doubt that the whole sample would not.
    fn of(lines: &[&'a [u8]]) -> Self {
        let are_plain: Vec<bool> = lines.iter().map(|line| plain::read(line).is_some()).collect();
        let plain = are_plain.iter().filter(|is_plain| **is_plain).count();
        let others = lines.len() - plain;
        let step = if plain >= SAMPLE_LINES / 2 && others * 100 <= plain { 10 } else { 1 };
        let kept =
            (0..lines.len()).filter(|index| !are_plain[*index] || index.is_multiple_of(step));
        Self { lines: kept.map(|index| lines[index]).collect(), is_mostly_plain: plain > others }
    }
}

/// The layouts that the user's choice leaves, each with what the sample says of its columns.
fn candidates(choice: &Choice, heading: Option<W3c>, sample: &[&[u8]]) -> Vec<Layout> {
    let known = match &choice.format {
        FormatName::Custom(pattern) => return vec![Layout::Custom(pattern.clone())],
        FormatName::Known(known) => *known,
    };
    let mut combined = Combined::from_sample(sample);
    combined.starts_with_host |= known == Known::VhostCombined;
    let mut layouts = vec![Layout::Json(choice.keys.clone())];
    layouts.extend(PATTERNS.iter().map(|(name, pattern)| Layout::Known(name, pattern)));
    layouts.extend([
        Layout::Combined(combined),
        Layout::Haproxy(Haproxy::from_sample(sample)),
        Layout::W3c(heading.unwrap_or_else(W3c::cloudfront)),
    ]);
    layouts.retain(|layout| layout.belongs_to(known));
    layouts
}

fn is_content(line: &[u8]) -> bool {
    !matches!(line, [] | [b'#', ..])
}

fn check(line: &[u8]) -> Result<(), Unreadable> {
    if let Some(at) = memchr2(b'\r', 0, line) {
        // A crash leaves zeros in place of what was not yet on the disk.
        Err(if line[at] == 0 { Unreadable::NotARequest } else { Unreadable::CarriageReturn })
    } else if line.len() > MAX_LINE_BYTES {
        Err(Unreadable::TooLong)
    } else if line.first() == Some(&NOT_WHOLE) {
        Err(Unreadable::NotWhole)
    } else {
        Ok(())
    }
}

/// The line without its envelope or its quotes, and the envelope's time.
fn open(line: &[u8], has_envelopes: bool) -> (Cow<'_, [u8]>, Option<&[u8]>) {
    if has_envelopes
        && let Some(envelope) = Envelope::of(line)
        && let Some(inside) = envelope.open()
    {
        return (inside, envelope.time);
    }
    (wrapper::unquote(line).unwrap_or(line.into()), None)
}

/// A loose pattern could fit what is left of an envelope.
fn is_damaged_json(line: &[u8]) -> bool {
    line.ends_with(b"\"}") && !peel(line).any(|part| json::members(part, |_, _| {}).is_some())
}

/// The line with all its prefixes off, then with fewer. A format may itself start like a prefix.
fn peel(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let mut parts = [line; MAX_PREFIXES + 1];
    let mut count = 1;
    while count < parts.len()
        && let Some(rest) = wrapper::strip_prefix(parts[count - 1])
    {
        parts[count] = rest;
        count += 1;
    }
    parts.into_iter().take(count).rev()
}

/// Reads a file's lines in order, and follows the headings among them.
pub struct Reader<'f>(Cow<'f, Format>);

impl<'f> Reader<'f> {
    pub fn new(format: &'f Format) -> Self {
        Self(Cow::Borrowed(format))
    }

    /// `None` for a blank line or a comment.
    #[inline]
    pub fn read<'a>(&mut self, line: &'a [u8]) -> Option<Result<Record<'a>, Unreadable>> {
        let line = clean(line);
        if self.0.is_mostly_plain
            && line.len() <= MAX_LINE_BYTES
            && let Some(record) = plain::read(line)
        {
            return Some(Ok(record));
        }
        if is_content(line) {
            return Some(self.0.read(line));
        }
        if memchr(b'\r', line).is_some() {
            return Some(Err(Unreadable::CarriageReturn));
        }
        if let Some(format) = self.0.with_heading(line) {
            self.0 = Cow::Owned(format);
        }
        None
    }
}
