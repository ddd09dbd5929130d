//! Sums rounds up, and prints them beside their targets.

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
