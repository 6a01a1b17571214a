//! Whether a receiver took a message, and if not, whether to try again.

use std::time::Duration;

use reqwest::{Response, header::RETRY_AFTER};
use serde_json::Value;
use weir_model::{fleet::DeviceError, units::Timestamp};

use super::Kind;
use crate::text::between;

const MAX_ANSWER_BYTES: usize = 16 << 10;
/// No answer may stop pages for longer.
const MAX_WAIT: Duration = Duration::from_secs(3600);
const DINGTALK_BLOCK: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) why: String,
    pub(crate) again: Again,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Again {
    Soon,
    After(Duration),
    /// This message would be refused again.
    NotThis,
    /// The receiver is gone.
    Never,
}

/// Gives the body of an answer that is a success.
pub(super) async fn judge(
    kind: Kind,
    answer: reqwest::Result<Response>,
    now: Timestamp,
) -> Result<Vec<u8>, Refusal> {
    let response = answer.map_err(|error| Refusal {
        why: DeviceError::caused("not reached", &error.without_url()).0,
        again: Again::Soon,
    })?;
    let wait =
        response.headers().get(RETRY_AFTER).and_then(|wait| wait_of(wait.to_str().ok()?, now));
    let (status, body) = (response.status(), body_of(response).await);
    let again = match status.as_u16() {
        200..300 => match judge_body(kind, &body) {
            Ok(()) => return Ok(body),
            Err(again) => again,
        },
        410 => Again::Never,
        400 if kind == Kind::Feishu => judge_body(kind, &body).err().unwrap_or(Again::NotThis),
        // Alertmanager's messages go together, so one cannot be set aside without the rest.
        400 | 413 | 415 | 422 if !matches!(kind, Kind::Webhook | Kind::Alertmanager) => {
            Again::NotThis
        }
        _ => wait.map_or(Again::Soon, Again::After),
    };
    Err(refusal(status, &body, again))
}

pub(super) async fn body_of(mut response: Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < MAX_ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    body
}

fn refusal(status: reqwest::StatusCode, body: &[u8], again: Again) -> Refusal {
    Refusal {
        why: format!("it answered {status}: {}", String::from_utf8_lossy(body).trim()),
        again,
    }
}

/// Four services refuse with HTTP 200. A 200 that is not theirs, such as a proxy's, is no success.
fn judge_body(kind: Kind, body: &[u8]) -> Result<(), Again> {
    // A connector of Teams answers `1`, or says in words what became of the message.
    let text = String::from_utf8_lossy(body).to_lowercase();
    if kind == Kind::Teams && (text.contains("http error") || text.contains("delivery failed")) {
        let is_unfit =
            ["http error 400", "http error 413"].iter().any(|words| text.contains(words));
        return Err(if is_unfit { Again::NotThis } else { Again::Soon });
    }
    if !matches!(kind, Kind::Feishu | Kind::DingTalk | Kind::WeCom) {
        return Ok(());
    }
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = ["errcode", "code", "StatusCode"].iter().find_map(|field| answer[field].as_i64());
    match (kind, code) {
        (_, Some(0)) => Ok(()),
        (Kind::DingTalk, Some(130_101 | 410_100)) => Err(Again::After(DINGTALK_BLOCK)),
        (Kind::Feishu, Some(11_232 | 11_233 | 2200)) | (Kind::WeCom, Some(45_009 | 45_033)) => {
            Err(Again::Soon)
        }
        // It is also the code of a bad request.
        (Kind::Feishu, Some(9499)) if text.contains("too many") => Err(Again::Soon),
        // -1 is "busy".
        (_, None | Some(-1)) => Err(Again::Soon),
        _ => Err(Again::NotThis),
    }
}

/// Seconds, or a date.
fn wait_of(header: &str, now: Timestamp) -> Option<Duration> {
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
    let seconds = header.trim().parse().ok().map(Duration::from_secs);
    Some(seconds.or_else(|| Some(between(now, date()?)))?.min(MAX_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        let now = "2026-12-25T06:00:00Z".parse().unwrap();
        let waits = ["7", "Fri, 25 Dec 2026 06:02:00 GMT", "999999999", "soon"];
        let seconds = waits.map(|header| wait_of(header, now).map(|wait| wait.as_secs()));
        assert_eq!(seconds, [Some(7), Some(120), Some(3600), None]);
    }

    #[test]
    fn a_refusal_in_a_success_is_retried_only_if_it_may_pass() {
        let failed = |status| {
            format!(
                "Webhook message delivery failed with error: Microsoft Teams endpoint returned HTTP error {status}"
            )
        };
        let cases = [
            (Kind::Teams, "1".to_owned(), Ok(())),
            (Kind::Teams, String::new(), Ok(())),
            (Kind::Teams, failed(429), Err(Again::Soon)),
            (Kind::Teams, failed(502), Err(Again::Soon)),
            (Kind::Teams, failed(413), Err(Again::NotThis)),
            (Kind::Feishu, r#"{"code": 9499, "msg": "too many request"}"#.into(), Err(Again::Soon)),
            (Kind::Feishu, r#"{"code": 9499, "msg": "Bad Request"}"#.into(), Err(Again::NotThis)),
            (Kind::Feishu, r#"{"code": 2200}"#.into(), Err(Again::Soon)),
            (Kind::WeCom, r#"{"errcode": 45033}"#.into(), Err(Again::Soon)),
        ];
        for (kind, body, verdict) in cases {
            assert_eq!(judge_body(kind, body.as_bytes()), verdict, "{body}");
        }
    }

    #[test]
    fn a_blocked_dingtalk_robot_is_left_alone() {
        let verdict = judge_body(Kind::DingTalk, br#"{"errcode": 130101}"#);
        assert_eq!(verdict, Err(Again::After(Duration::from_secs(600))));
    }
}
