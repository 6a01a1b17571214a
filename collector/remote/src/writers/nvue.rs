//! NVIDIA Cumulus Linux through NVUE's REST API, after its manual for 5.13. A timed change is confirmed
//! as NVIDIA's nv-config-manager confirms one.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Map, Value, json};
use weir_model::{fleet::DeviceError, reading::EcnProfile};

use super::{Curves, Edit, curve_of, http::Http, number, numbers};

const FIELDS: [&str; 3] = ["min-threshold", "max-threshold", "probability"];
const EVERY_PORT: &str = "default-global";
/// Tells our revisions from other people's.
const MESSAGE: &str = "weir";
const LOOK_EVERY: Duration = Duration::from_millis(250);
const MOST_LOOKS: u32 = 480;

pub(super) struct Nvue {
    pub(super) http: Http,
    pub(super) queue: u8,
}

impl Nvue {
    pub(super) async fn curves(&self) -> Result<Curves, DeviceError> {
        let revision = self.timed_revision().await?.unwrap_or("applied".to_owned());
        let profiles = self
            .call(Method::GET, &["qos", "congestion-control"], &[("rev", &revision)], None)
            .await?;
        let only_qos = [("rev", revision.as_str()), ("include", "/*/qos/congestion-control")];
        let ports = self.call(Method::GET, &["interface"], &only_qos, None).await?;
        let profile = |(name, profile): (&String, &Value)| {
            let class = profile["traffic-class"].get(self.queue.to_string())?;
            let marking = class["ecn"].as_str().is_some_and(|state| state.starts_with("enable"));
            Some((
                name.clone(),
                EcnProfile { curve: curve_of(FIELDS.map(|field| number(&class[field]))), marking },
            ))
        };
        let binding = |(name, port): (&String, &Value)| {
            Some((name.clone(), port["qos"]["congestion-control"]["profile"].as_str()?.to_owned()))
        };
        Ok(Curves {
            profiles: profiles.as_object().into_iter().flatten().filter_map(profile).collect(),
            ports: ports.as_object().into_iter().flatten().filter_map(binding).collect(),
            fallback: profiles.get(EVERY_PORT).map(|_| EVERY_PORT.to_owned()),
        })
    }

    /// NVUE cannot lengthen a timer, so the change is taken back and made again.
    pub(super) async fn commit(
        &self,
        edits: &[Edit<'_>],
        timer: Option<Duration>,
    ) -> Result<(), DeviceError> {
        if timer.is_some() {
            self.end_timer(false).await?;
        }
        let made = self.call(Method::POST, &["revision"], &[], None).await?;
        let revision = made
            .as_object()
            .and_then(|made| made.keys().next())
            .ok_or_else(|| self.http.error("it made no revision"))?;
        let profile = |&(name, curve): &Edit<'_>| {
            let class: Map<_, _> = FIELDS
                .into_iter()
                .zip(numbers(curve))
                .map(|(field, value)| (field.to_owned(), json!(value)))
                .collect();
            (name.to_owned(), json!({"traffic-class": {self.queue.to_string(): class}}))
        };
        let profiles = Value::Object(edits.iter().map(profile).collect());
        self.call(
            Method::PATCH,
            &["qos", "congestion-control"],
            &[("rev", revision)],
            Some(profiles),
        )
        .await?;
        let mut order =
            json!({"state": "apply", "message": MESSAGE, "auto-prompt": {"ays": "ays_yes"}});
        if let Some(timer) = timer {
            order["auto-prompt"]["confirm"] = "confirm_yes".into();
            order["state-controls"] = json!({"confirm": timer.as_secs().max(1)});
        }
        let is_done = |state: &str| {
            state.starts_with("applied") || (timer.is_some() && awaits_confirmation(state))
        };
        self.order(revision, order, is_done).await
    }

    pub(super) async fn end_timer(&self, keep: bool) -> Result<(), DeviceError> {
        let Some(revision) = self.timed_revision().await? else { return Ok(()) };
        let order = json!({"state": "apply", "auto-prompt": {"ays": if keep { "ays_yes" } else { "ays_no" }}});
        self.order(&revision, order, |state| {
            if keep { state.starts_with("applied") } else { has_failed(state) }
        })
        .await
    }

    /// Applying goes on after the answer.
    async fn order(
        &self,
        revision: &str,
        order: Value,
        is_done: impl Fn(&str) -> bool,
    ) -> Result<(), DeviceError> {
        self.call(Method::PATCH, &["revision", revision], &[], Some(order)).await?;
        for _ in 0..MOST_LOOKS {
            let answer = self.call(Method::GET, &["revision", revision], &[], None).await?;
            match answer["state"].as_str().unwrap_or_default() {
                state if is_done(state) => return Ok(()),
                state if has_failed(state) => {
                    return Err(self.http.error(format!(
                        "revision {revision} is {state}: {}",
                        answer["transition"]["issue"]
                    )));
                }
                _ => tokio::time::sleep(LOOK_EVERY).await,
            }
        }
        Err(self.http.error(format!(
            "revision {revision} was still being applied after {:?}",
            LOOK_EVERY * MOST_LOOKS
        )))
    }

    async fn timed_revision(&self) -> Result<Option<String>, DeviceError> {
        let revisions = self.call(Method::GET, &["revision"], &[], None).await?;
        let is_it = |revision: &Value| {
            revision["message"] == MESSAGE
                && revision["state"].as_str().is_some_and(awaits_confirmation)
        };
        Ok(revisions
            .as_object()
            .into_iter()
            .flatten()
            .find(|(_, revision)| is_it(revision))
            .map(|(id, _)| id.clone()))
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Value, DeviceError> {
        self.http.call(method, &[&["nvue_v1"], path].concat(), query, body).await
    }
}

fn awaits_confirmation(state: &str) -> bool {
    ["ays", "confirm"].contains(&state)
}

fn has_failed(state: &str) -> bool {
    ["invalid", "fail", "error", "_no"].iter().any(|word| state.contains(word))
}
