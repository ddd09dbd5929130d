//! What every report is made of: words, tables and next steps, for a terminal or as a web page.
//!
//! It knows nothing of any one report. Every text that it is given may be someone else's, and stays
//! text.

pub mod page;
mod section;
mod step;
pub mod text;
pub mod words;

pub use section::{Cell, Extent, Section};
pub use step::Step;
