//! `generate`: the man page and shell completions.

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;

use super::output::print;
use crate::policy::keyword::keyword;

keyword! {
    pub enum Document { Man, Bash, Zsh, Fish }
}

pub fn run(document: Document, mut command: clap::Command) -> Result<()> {
    let mut text = Vec::new();
    let shell = match document {
        Document::Bash => Shell::Bash,
        Document::Zsh => Shell::Zsh,
        Document::Fish => Shell::Fish,
        Document::Man => return print(manual(&command)?),
    };
    clap_complete::generate(shell, &mut command, "bot-filter", &mut text);
    print(String::from_utf8(text)?)
}

/// One page, with a section for each command.
fn manual(command: &clap::Command) -> Result<String> {
    let mut page = Vec::new();
    let man = Man::new(command.clone());
    for section in [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_options_section,
        Man::render_extra_section,
    ] {
        section(&man, &mut page)?;
    }
    let mut page = String::from_utf8(page)?.replace(".SH EXTRA", ".SH NOTES");
    let mut pending: Vec<_> =
        command.get_subcommands().map(|inner| ("bot-filter".to_owned(), inner.clone())).collect();
    pending.reverse();
    while let Some((parent, inner)) = pending.pop() {
        let name = format!("{parent} {}", inner.get_name());
        pending.extend(inner.get_subcommands().map(|nested| (name.clone(), nested.clone())));
        let (man, mut part) = (Man::new(inner.bin_name(&name).disable_help_flag(true)), Vec::new());
        for section in [
            Man::render_synopsis_section,
            Man::render_description_section,
            Man::render_options_section,
            Man::render_extra_section,
        ] {
            section(&man, &mut part)?;
        }
        let part = String::from_utf8(part)?
            .replace(".SH SYNOPSIS\n", "")
            .replace(".SH DESCRIPTION", ".PP")
            .replace(".SH OPTIONS", ".PP")
            .replace(".SH EXTRA", ".PP");
        page += &[".SH \"", &name.to_uppercase(), "\"\n", &part.replace(".SH ", ".SS ")].concat();
    }
    Ok(page)
}
