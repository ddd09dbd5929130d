//! Readers of logs, lists, network tables and web pages: bytes in, values out.
//!
//! Nothing here opens a file or a connection.

mod html;
pub mod lists;
pub mod logs;
pub mod networks;
pub mod page_rules;
pub mod text;
mod unpack;

use bot_filter_policy as policy;
