//! `top`: the counters, live.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use ratatui::{
    DefaultTerminal, Frame,
    crossterm::{
        event,
        event::{KeyCode, KeyModifiers},
    },
    layout::{Constraint, Layout, Rect},
    style::{Color, Stylize},
    text::Line,
    widgets::{Block, Borders, Paragraph, RenderDirection, Sparkline},
};

use super::{
    context::Context,
    output::{distance, or_dash, table_of},
    rates::{Rates, Series},
};
use crate::{
    control::{Call, Entries, Status},
    terminal::{numbers, numbers::count, text::printable},
};

const WIDE: u16 = 110;

struct Screen {
    status: Status,
    entries: Entries,
    rates: Rates,
    lost: Option<String>,
}

const NEEDS_A_TERMINAL: &str = "top needs a terminal; without one, use `bot-filter stats --watch`";

pub fn run(context: &Context) -> Result<()> {
    if context.output.json {
        return super::stats::watch(context);
    }
    ensure!(std::io::stdout().is_terminal(), NEEDS_A_TERMINAL);
    let entries = Entries { bans: Vec::new(), allows: Vec::new() };
    let mut screen = Screen {
        status: context.ask(&Call::Status)?,
        entries,
        rates: Rates::default(),
        lost: None,
    };
    let outcome = screen.show(&mut ratatui::try_init().context(NEEDS_A_TERMINAL)?, context);
    ratatui::restore();
    outcome
}

impl Screen {
    fn show(&mut self, terminal: &mut DefaultTerminal, context: &Context) -> Result<()> {
        loop {
            self.lost = self.sample(context).err().map(|error| error.to_string());
            let next = Instant::now() + Duration::from_secs(1);
            loop {
                terminal.draw(|frame| self.draw(frame))?;
                if !event::poll(next.saturating_duration_since(Instant::now()))? {
                    break;
                }
                let key = event::read()?.as_key_press_event().map(|key| (key.code, key.modifiers));
                if matches!(
                    key,
                    Some(
                        (KeyCode::Char('q') | KeyCode::Esc, _)
                            | (KeyCode::Char('c'), KeyModifiers::CONTROL)
                    )
                ) {
                    return Ok(());
                }
            }
        }
    }

    fn sample(&mut self, context: &Context) -> Result<()> {
        self.rates.record(&context.ask(&Call::Stats)?);
        self.status = context.ask(&Call::Status)?;
        self.entries = context.ask(&Call::Entries { most: 30 })?;
        Ok(())
    }

    fn draw(&self, frame: &mut Frame) {
        let is_wide = frame.area().width >= WIDE;
        let height = |rows: usize| {
            Constraint::Max(u16::try_from(rows).unwrap_or(99).min(frame.area().height / 4) + 2)
        };
        let [title, packets, requests, rules, rest] = Layout::vertical([
            Constraint::Length(2),
            height(self.rates.packets.len()),
            height(self.rates.requests.len()),
            if self.rates.rules.is_empty() {
                Constraint::Max(0)
            } else {
                height(self.rates.rules.len())
            },
            Constraint::Fill(1),
        ])
        .areas(frame.area());
        frame.render_widget(self.title(), title);

        let rows = self.rates.packets.iter().map(|([source, action], [packets, bytes])| {
            (
                vec![
                    source.clone(),
                    action.clone(),
                    count(packets.rate()),
                    numbers::bytes(bytes.rate()),
                    count(packets.total),
                ],
                packets,
                &**action,
            )
        });
        graphs(
            frame,
            packets,
            "Packets",
            &["SOURCE", "ACTION", "  PACKETS/S>", "  BYTES/S>", "TOTAL>"],
            rows.collect(),
        );
        let rows = (self.rates.requests.iter()).map(|(key, series)| {
            ([&key[..], &[count(series.rate()), count(series.total)]].concat(), series, &*key[2])
        });
        graphs(
            frame,
            requests,
            "Requests",
            &["CRAWLER", "VERDICT", "ACTION", "     /S>", "TOTAL>"],
            rows.collect(),
        );

        let rows = self.rates.rules.iter().map(|(key, series)| {
            ([&key[..], &[count(series.rate()), count(series.total)]].concat(), series, &*key[1])
        });
        graphs(frame, rules, "Rules", &["RULE", "ACTION", "     /S>", "TOTAL>"], rows.collect());

        let halves = [Constraint::Fill(3), Constraint::Fill(2)];
        let [bans, lists] = if is_wide {
            Layout::horizontal(halves).spacing(2)
        } else {
            Layout::vertical([Constraint::Fill(1); 2])
        }
        .areas(rest);
        let rows = (self.entries.bans.iter()).map(|ban| {
            vec![
                ban.prefix.to_string(),
                or_dash(ban.expires_at.map(distance)),
                ban.reason.to_string(),
            ]
        });
        panel(
            frame,
            bans,
            &format!("Newest of {} bans", self.status.bans.in_force),
            &table_of(&["PREFIX", "LEFT>", "REASON"], rows),
        );
        let rows = self.status.lists.iter().filter(|list| list.origin.is_some()).map(|list| {
            let age = list.fetched_at.map_or(or_dash(list.origin), distance);
            vec![
                list.name.clone(),
                list.prefixes.to_string(),
                age,
                if list.fresh { "" } else { "stale" }.into(),
            ]
        });
        panel(frame, lists, "Lists", &table_of(&["LIST", "PREFIXES>", "AGE>", ""], rows));
    }

    fn title(&self) -> Paragraph<'_> {
        let status = &self.status;
        let mut facts: Vec<String> = status
            .interfaces
            .iter()
            .map(|interface| format!("{} {}", interface.name, interface.mode))
            .collect();
        facts.extend(
            status.interfaces.first().map(|_| format!("unverified: {}", status.unverified)),
        );
        facts.extend(status.dry_run.then(|| "dry run".into()));
        let surging = status.rules.iter().filter(|rule| rule.over_budget == Some(true));
        facts.extend(surging.map(|rule| format!("{} is over its budget", rule.name)));
        facts.push("q quits".into());
        let warning = self.lost.as_ref().or(status.warnings.last()).map_or("", |warning| warning);
        Paragraph::new(vec![
            Line::from(vec!["bot-filter  ".bold(), printable(&facts.join(" · ")).into()]),
            printable(warning).yellow().into(),
        ])
    }
}

fn panel(frame: &mut Frame, area: Rect, title: &str, table: &str) {
    let lines = table
        .lines()
        .enumerate()
        .map(|(nth, line)| if nth == 0 { Line::from(line).dim() } else { line.into() });
    let block = Block::new().borders(Borders::TOP).title(format!("{title} ").bold());
    frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()).block(block), area);
}

/// A table, busiest row first, with each row's history in the width that is left.
fn graphs(
    frame: &mut Frame,
    area: Rect,
    title: &str,
    headings: &[&str],
    mut rows: Vec<(Vec<String>, &Series, &str)>,
) {
    rows.sort_by_key(|(_, series, _)| std::cmp::Reverse(series.total));
    let table = table_of(headings, rows.iter().map(|(cells, ..)| cells.clone()));
    panel(frame, area, title, &table);
    let used =
        u16::try_from(table.lines().map(str::len).max().unwrap_or(0) + 2).unwrap_or(u16::MAX);
    for (line, (_, series, action)) in area.rows().skip(2).zip(rows) {
        let colour = match action {
            "pass" | "solved" => Color::Green,
            "tag" => Color::Cyan,
            "ban" | "drop" | "refuse" => Color::Red,
            _ => Color::Yellow,
        };
        let [_, free] =
            Layout::horizontal([Constraint::Length(used), Constraint::Fill(1)]).areas(line);
        let history = series.rates.iter().take(free.width.into()).copied();
        frame.render_widget(
            Sparkline::default().data(history).direction(RenderDirection::RightToLeft).fg(colour),
            free,
        );
    }
}
