//! The history and its report, with the real daemon.

mod faults;
mod page;
mod report;

use lab::{BROWSER, Lab, http::check};
use serde_json::Value;

const RULES: &str = "
[[rule]]
name = 'closed'
path = '/closed'
action = 'refuse'

[[rule]]
name = 'trap'
path = '/trap'
action = 'ban 1h'
";

fn ask(address: &str, target: &str) -> u16 {
    check(address, BROWSER, &[&format!("X-Forwarded-Uri: {target}")]).status
}

fn refused(lab: &Lab) -> Value {
    lab.json("report")["outcomes"]["refuse"].take()
}

/// Some fields of each row of one of the report's tables.
fn columns(rows: &Value, fields: &[&str]) -> Value {
    let row = |row: &Value| fields.iter().map(|field| row[field].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}
