//! Turns nginx's `log_format` or Apache's `LogFormat` text into a pattern.

use anyhow::{Context, Result, bail, ensure};

use super::{
    escape::Escape,
    field::{Field, fields_of},
    pattern::{Pattern, Shape, Variable},
};

const MAX_VARIABLES: usize = 200;
/// Stands for a value that is not needed, and has no spaces.
const OTHER_WORD: &str = "other";
/// Stands for one that may have spaces.
const OTHER_TEXT: &str = "http_other";

/// A format as fixed texts and nginx's names. `texts` has one more entry than `names`.
struct Template {
    texts: Vec<String>,
    names: Vec<String>,
    /// The `strftime` formats of Apache's `%{…}t`.
    time_formats: Vec<String>,
}

pub fn compile(directive: &str) -> Result<Pattern> {
    let text = unquote(directive.trim())?;
    let mut template =
        Template { texts: vec![String::new()], names: Vec::new(), time_formats: Vec::new() };
    if text.contains('$') {
        template.read_nginx(&text.replace("$uri$is_args$args", "$request_uri"))?;
    } else {
        template.read_apache(&text.replace("%U%q", "%{target}U"))?;
    }
    ensure!(
        template.names.len() <= MAX_VARIABLES,
        "a format has at most {MAX_VARIABLES} variables"
    );
    let is_raw = directive.contains("escape=none");
    template.into_pattern(if is_raw { Escape::None } else { Escape::Backslash })
}

/// The format alone, from the whole directive or from its quoted strings.
fn unquote(directive: &str) -> Result<String> {
    let first_word = directive.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    let is_apache = first_word == "logformat";
    let is_quoted =
        directive.starts_with('\'') || directive.starts_with('"') && directive.contains("\\\"");
    let unescape = |text: &str| text.replace("\\\"", "\"").replace("\\t", "\t");
    if !(is_apache || is_quoted || first_word == "log_format") {
        return Ok(unescape(directive));
    }
    let (mut format, mut rest) = (String::new(), directive);
    while let Some(open) = rest.find(['\'', '"']) {
        let (quote, inside) = (rest.as_bytes()[open], &rest[open + 1..]);
        let is_closing =
            |at: &usize| inside.as_bytes()[*at] == quote && !inside[..*at].ends_with('\\');
        let close = (0..inside.len()).find(is_closing).context("a quote is not closed")?;
        format.push_str(&unescape(&inside[..close]));
        rest = &inside[close + 1..];
    }
    Ok(format)
}

impl Template {
    fn push_text(&mut self, text: &str) {
        if let Some(last) = self.texts.last_mut() {
            last.push_str(text);
        }
    }

    fn push_variable(&mut self, name: &str) {
        self.names.push(name.to_ascii_lowercase());
        self.texts.push(String::new());
    }

    fn read_nginx(&mut self, mut format: &str) -> Result<()> {
        while let Some((text, rest)) = format.split_once('$') {
            self.push_text(text);
            let name;
            (name, format) = if let Some(braced) = rest.strip_prefix('{') {
                braced.split_once('}').context("a `${` is not closed")?
            } else {
                let is_end = |each: char| !each.is_ascii_alphanumeric() && each != '_';
                rest.split_at(rest.find(is_end).unwrap_or(rest.len()))
            };
            self.push_variable(name);
        }
        self.push_text(format);
        Ok(())
    }

    fn read_apache(&mut self, mut format: &str) -> Result<()> {
        let is_modifier = |each: char| each.is_ascii_digit() || "<>!,".contains(each);
        while let Some((text, rest)) = format.split_once('%') {
            self.push_text(text);
            let is_final = rest.starts_with('>');
            let rest = rest.trim_start_matches(is_modifier);
            let (argument, rest) = match rest.strip_prefix('{') {
                Some(braced) => braced.split_once('}').context("a `%{` is not closed")?,
                None => ("", rest),
            };
            let mut letters = rest.trim_start_matches(is_modifier).chars();
            let letter = letters.next().context("the format ends with `%`")?;
            // A name such as `%^FB` has two more letters.
            if letter == '^' {
                letters.nth(1);
            }
            format = letters.as_str();
            match (letter, argument) {
                ('%', _) => self.push_text("%"),
                // The status before any internal redirect has the name that ranks lower.
                ('s', _) => self.push_variable(if is_final { "status" } else { "status_code" }),
                ('t', _) => self.push_apache_time(argument),
                ('i', header) => self.push_variable(&format!("http_{}", header.replace('-', "_"))),
                _ => self.push_variable(apache_name(letter, argument)),
            }
        }
        self.push_text(format);
        Ok(())
    }

    fn push_apache_time(&mut self, argument: &str) {
        match argument.trim_start_matches("begin:").trim_start_matches("end:") {
            "" => {
                self.push_text("[");
                self.push_variable("time_local");
                self.push_text("]");
            }
            "sec" | "msec" | "usec" => self.push_variable("msec"),
            "msec_frac" | "usec_frac" => self.push_variable(OTHER_WORD),
            format => {
                let halves = ["date", "time"];
                self.push_variable(halves.get(self.time_formats.len()).unwrap_or(&OTHER_TEXT));
                self.time_formats.push(format.into());
            }
        }
    }

    fn into_pattern(mut self, escape: Escape) -> Result<Pattern> {
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        let mut fields = fields_of(&names);
        if !fields.iter().any(|field| matches!(field, Some(Field::Peer | Field::PeerAndPort))) {
            let chain = fields.iter_mut().find(|field| **field == Some(Field::Forwarded));
            *chain.context(
                "the format has no client address, such as $remote_addr or %h. Put the server's \
                 own text in single quotes, so that the shell leaves each `$` alone",
            )? = Some(Field::Peer);
        }
        self.time_formats.truncate(2);
        let mut variables: Vec<Variable> = Vec::new();
        let mut quotes = 0;
        for (index, (name, field)) in names.iter().zip(fields).enumerate() {
            let (before, then) = (&self.texts[index], &self.texts[index + 1]);
            quotes += before.matches('"').count();
            let is_quoted = quotes % 2 == 1;
            if let Some(previous) = variables.last().filter(|_| before.is_empty()) {
                match (previous.field, field) {
                    (None, None) => drop(variables.pop()),
                    (_, Some(Field::Target | Field::Path)) => {}
                    _ => bail!(
                        "nothing stands between ${} and ${name}, so they cannot be told apart",
                        names[index - 1]
                    ),
                }
            }
            let is_followed_by_a_space = then.starts_with(' ') && !is_quoted;
            let shape = self.shape(name, field, is_followed_by_a_space);
            variables.push(Variable { field, shape, is_quoted, then: then.clone().into_bytes() });
        }
        Ok(Pattern {
            start: self.texts[0].clone().into_bytes(),
            variables,
            escape,
            time_format: Some(self.time_formats.join(" ")).filter(|format| !format.is_empty()),
            allows_more: false,
        })
    }

    fn shape(&self, name: &str, field: Option<Field>, is_followed_by_a_space: bool) -> Shape {
        let spaces_in = |half: usize| {
            Shape::Spaced(self.time_formats.get(half).map_or(0, |text| text.matches(' ').count()))
        };
        let is_from_the_client = ["http_", "cookie_", "arg_", "sent_http_", "upstream_http_"]
            .iter()
            .any(|start| name.starts_with(start));
        match name {
            "time_local" => Shape::Spaced(1),
            "date" => spaces_in(0),
            "time" => spaces_in(1),
            "status" | "status_code" | "body_bytes_sent" | "bytes_sent" | "remote_port"
            | "server_port" | "request_time" | "request_length" => Shape::Number,
            "remote_user" | "request" | "request_uri" | "uri" | "ssl_client_s_dn" => Shape::Text,
            _ if name.ends_with("forwarded_for") => Shape::Chain,
            _ if is_from_the_client => Shape::Text,
            _ if matches!(field, Some(Field::Peer | Field::PeerAndPort)) => Shape::Address,
            _ if is_followed_by_a_space => Shape::Word,
            _ => Shape::Text,
        }
    }
}

fn apache_name(letter: char, argument: &str) -> &'static str {
    match (letter, argument) {
        ('a' | 'h', "c") => "realip_remote_addr",
        ('a', _) => "remote_addr",
        ('h', _) => "remote_host",
        ('u', _) => "remote_user",
        ('r', _) => "request",
        ('m', _) => "request_method",
        ('U', "target") => "request_uri",
        ('U', _) => "uri",
        ('q', _) => "args",
        ('b' | 'B', _) => "body_bytes_sent",
        ('O', _) => "bytes_sent",
        ('V', _) => "host",
        ('v', _) => "server_name",
        ('p', _) => "server_port",
        ('^', header) if !header.is_empty() => OTHER_TEXT,
        ('C' | 'e' | 'f' | 'n' | 'o' | 'x', _) => OTHER_TEXT,
        _ => OTHER_WORD,
    }
}
