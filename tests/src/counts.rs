//! Counts a log the naive way, to check `scan`'s tables against.

use std::collections::HashMap;

use serde_json::Value;

/// The requests and bytes of each key, for each of `scan`'s tables.
#[derive(Default)]
pub struct ExactCounts(HashMap<&'static str, HashMap<String, (u64, u64)>>);

impl ExactCounts {
    pub fn add(&mut self, table: &'static str, key: &str, bytes: u64) {
        let load = self.0.entry(table).or_default().entry(key.into()).or_default();
        *load = (load.0 + 1, load.1 + bytes);
    }

    /// Asserts that a table shows the heaviest keys, by requests and by bytes, within what it says
    /// it lost.
    /// Returns the most requests that a row lacks.
    #[track_caller]
    pub fn check(&self, report: &Value, table: &str, key: &str) -> u64 {
        let (exact, extent) = (&self.0[table], &report["tables"][table]);
        let slack = extent["max_undercount"].as_u64().unwrap();
        let mut heaviest: Vec<u64> = exact.values().map(|(requests, _)| *requests).collect();
        heaviest.sort_unstable_by(|a, b| b.cmp(a));
        let rows = report[table].as_array().unwrap();
        assert_eq!(rows.len(), exact.len().min(20), "{table}");
        let name_of =
            |row: &Value| row[key].as_str().map_or_else(|| row[key].to_string(), Into::into);
        let mut worst = 0;
        for (row, expected) in rows.iter().zip(heaviest) {
            let (requests, bytes) = exact[&name_of(row)];
            let shown = row["requests"].as_u64().unwrap();
            assert!(requests - shown <= slack && expected - shown <= slack, "{table}: {row}");
            assert!(shown < requests || row["bytes"] == bytes, "{table}: {row}");
            worst = worst.max(requests - shown);
        }
        let mut sizes: Vec<u64> =
            exact.values().map(|(_, bytes)| *bytes).filter(|bytes| *bytes > 0).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let rows = report["by_bytes"][table].as_array().unwrap();
        assert_eq!(rows.len(), sizes.len().min(20), "{table} by bytes");
        for (row, expected) in rows.iter().zip(sizes) {
            let shown = row["bytes"].as_u64().unwrap();
            let lacking = expected.max(exact[&name_of(row)].1) - shown;
            assert!(
                lacking <= extent["max_undercount_bytes"].as_u64().unwrap(),
                "{table} by bytes: {row}"
            );
        }
        let (total, keys) = (extent["total"].as_u64().unwrap(), exact.len() as u64);
        let tolerance = if extent["total_is_estimate"] == true { keys / 50 } else { 0 };
        assert!(total.abs_diff(keys) <= tolerance, "{table}: {total} for {keys}");
        worst
    }
}
