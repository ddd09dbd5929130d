//! Sums rounds up, and prints them beside their targets.

use std::fmt;

use comfy_table::{Table, presets};

pub fn print<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(headings).add_rows(rows);
    println!("\n{title}\n\n{table}");
}

/// The mean of the middle half, which a disturbed round does not move.
#[expect(clippy::cast_precision_loss, reason = "a few rounds")]
pub fn typical(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    middle.iter().sum::<f64>() / middle.len() as f64
}

pub fn at_most(value: f64, target: f64) -> String {
    format!("≤ {target:.2} {}", if value <= target { "met" } else { "MISSED" })
}

pub fn at_least(value: f64, target: f64) -> String {
    format!("≥ {target:.2} {}", if value >= target { "met" } else { "MISSED" })
}

/// The ratio in each of several rounds. It is shown as the typical one.
pub struct Ratios(Vec<f64>);

impl Ratios {
    pub fn new(rounds: impl IntoIterator<Item = f64>) -> Self {
        let mut ratios: Vec<f64> = rounds.into_iter().collect();
        ratios.sort_by(f64::total_cmp);
        Self(ratios)
    }

    /// A target is met or missed only if the whole middle half of the rounds says so.
    pub fn at_least(&self, target: f64) -> String {
        let quarter = self.0.len() / 4;
        let (low, high) = (self.0[quarter], self.0[self.0.len() - 1 - quarter]);
        if low < target && target <= high {
            return format!("≥ {target:.2}, on either side: {low:.2} to {high:.2}");
        }
        at_least(low, target)
    }
}

impl fmt::Display for Ratios {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.2}", typical(self.0.clone()))
    }
}
