//! Passes: what a client shows after it has solved a challenge, or pressed the page's button.
//!
//! A challenge is a signed token, so issuing one stores nothing. The client makes it a pass by
//! finding a nonce, and sends both in a cookie.

pub mod button;
pub mod cookie;
pub mod keys;
pub mod pass;
pub mod token;
