//! Three services sign with HMAC-SHA256, each in its own way.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub(super) fn feishu(secret: &str, second: i64) -> String {
    sign(format!("{second}\n{secret}").as_bytes(), b"")
}

pub(super) fn dingtalk(secret: &str, millisecond: i64) -> String {
    sign(secret.as_bytes(), format!("{millisecond}\n{secret}").as_bytes())
}

pub(super) fn webhook(key: &[u8], id: &str, second: i64, body: &[u8]) -> String {
    format!("v1,{}", sign(key, &[format!("{id}.{second}.").as_bytes(), body].concat()))
}

pub(super) fn webhook_key(secret: &str) -> Option<Vec<u8>> {
    let key = STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    (24..=64).contains(&key.len()).then_some(key)
}

fn sign(key: &[u8], message: &[u8]) -> String {
    // HMAC takes a key of any length.
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(key) else { return String::new() };
    STANDARD.encode(mac.chain_update(message).finalize().into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_are_those_of_the_worked_examples() {
        assert_eq!(
            webhook(&Vec::from_iter(0..32), "msg_1", 1_700_000_000, br#"{"type":"alarm.firing"}"#),
            "v1,5/X3coj5D7LouM6QGaFnuYDZ3FwJDSYegGUTOPgQVZo="
        );
        assert_eq!(
            feishu("example-secret", 1_700_000_000),
            "Gs3YRutIJpVN2FvEXKXHU6bEj2pVdSriQ0niig9EbUk="
        );
        assert_eq!(
            dingtalk("SECexample", 1_700_000_000_000),
            "uroalHrWHORz59talE1o26b8HuX2kOp8WlAN91F9Pj0="
        );
    }
}
