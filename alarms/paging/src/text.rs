//! Text from devices and users, made safe to send, and times that cannot overflow.

use std::time::Duration;

use sha2::{Digest, Sha256};
use weir_model::units::Timestamp;

const ELLIPSIS: &str = "…";

/// Cuts text to at most `bytes`, between characters.
pub(crate) fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(bytes.saturating_sub(ELLIPSIS.len()));
    format!("{}{ELLIPSIS}", &text[..end])
}

/// Puts text on one line, so that it cannot pass for a line of ours.
pub(crate) fn line(text: &str, bytes: usize) -> String {
    cut(&text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " "), bytes)
}

pub(crate) fn hash(text: &str, digits: usize) -> String {
    hex::encode(Sha256::digest(text)).chars().take(digits).collect()
}

pub(crate) fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// Zero if the clock has gone back.
pub(crate) fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
