//! Writes large numbers for people.

use unit_prefix::NumberPrefix;

/// As in "1,200".
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// As in "999 B" and "1.20 kB".
#[expect(clippy::cast_precision_loss, reason = "it is shown with two decimals")]
pub fn bytes(bytes: u64) -> String {
    match NumberPrefix::decimal(bytes as f64) {
        NumberPrefix::Standalone(_) => format!("{bytes} B"),
        NumberPrefix::Prefixed(prefix, number) => format!("{number:.2} {prefix}B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_numbers_are_grouped_or_scaled() {
        assert_eq!([0, 999, 1000, 12_003_045].map(count), ["0", "999", "1,000", "12,003,045"]);
        assert_eq!([999, 1200, 5_000_000_000].map(bytes), ["999 B", "1.20 kB", "5.00 GB"]);
    }
}
