//! Slack, Teams, Feishu, DingTalk and WeCom. Each gets plain text, so that nothing is markup.

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use weir_model::units::Timestamp;

use super::{Kind, Receiver, signing, words::fit};

/// These count the whole body after escaping, and are within each service's limit.
const SLACK_BYTES: usize = 4000;
const WECOM_BYTES: usize = 2048;
const OTHERS_BYTES: usize = 16_000;

pub(super) fn request(receiver: &Receiver, text: &str, now: Timestamp) -> RequestBuilder {
    let secret = receiver.credentials.secrets.first();
    let body = match receiver.kind {
        Kind::Slack => fit(text, SLACK_BYTES, slack),
        Kind::Teams => fit(text, OTHERS_BYTES, teams),
        Kind::Feishu => fit(text, OTHERS_BYTES, |text| feishu(text, secret, now.as_second())),
        Kind::WeCom => fit(text, WECOM_BYTES, robot),
        _ => fit(text, OTHERS_BYTES, robot),
    };
    let request = receiver.to(&[], body);
    match secret.filter(|_| receiver.kind == Kind::DingTalk) {
        Some(secret) => {
            let time = now.as_millisecond();
            request.query(&[
                ("timestamp", time.to_string()),
                ("sign", signing::dingtalk(secret, time)),
            ])
        }
        None => request,
    }
}

fn slack(text: &str) -> Value {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": escaped, "mrkdwn": false})
}

/// A `TextBlock` would be read as Markdown, and a `TextRun` is not.
fn teams(text: &str) -> Value {
    let paragraph = |(place, line)| {
        let weight = if place == 0 { "Bolder" } else { "Default" };
        let run = json!({"type": "TextRun", "text": without_tags(line), "weight": weight});
        json!({"type": "RichTextBlock", "spacing": "Small", "inlines": [run]})
    };
    let body: Vec<Value> =
        text.lines().filter(|line| !line.is_empty()).enumerate().map(paragraph).collect();
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": body});
    let attachment =
        json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

fn feishu(text: &str, secret: Option<&String>, second: i64) -> Value {
    let mut body = json!({"msg_type": "text", "content": {"text": without_tags(text)}});
    if let Some(secret) = secret {
        body["timestamp"] = second.to_string().into();
        body["sign"] = signing::feishu(secret, second).into();
    }
    body
}

/// DingTalk and WeCom take the same.
fn robot(text: &str) -> Value {
    json!({"msgtype": "text", "text": {"content": without_tags(text)}})
}

/// `<at user_id="all">` and its kin ping a group, and these services have no escape for them.
fn without_tags(text: &str) -> String {
    text.replace('<', "＜")
}
