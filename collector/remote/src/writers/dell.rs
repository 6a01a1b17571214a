//! Dell Enterprise SONiC through RESTCONF, as the modules `sonic_qos_wred` and `sonic_qos_interfaces` of
//! Dell's Ansible collection use it. A write goes to the running configuration, and has no timer.

use reqwest::Method;
use serde_json::{Map, Value, json};
use weir_model::{fleet::DeviceError, units::Bytes};

use super::{
    curves::{Curves, Edit, number, whole_units},
    http::Http,
};

const FIELDS: [&str; 3] = ["green-min-threshold", "green-max-threshold", "green-drop-probability"];
const PROFILES: [&str; 2] = ["wred-profiles", "wred-profile"];
/// SONiC's, for a profile that sets none.
const DEFAULT_PMAX: u64 = 100;

pub(super) struct Dell {
    pub(super) http: Http,
    pub(super) queue: u8,
}

impl Dell {
    pub(super) async fn curves(&self) -> Result<Curves, DeviceError> {
        let mut curves = Curves::default();
        for profile in self.list(PROFILES).await? {
            let (Some(name), config) = (profile["name"].as_str(), &profile["config"]) else {
                continue;
            };
            let marks_green = ["ECN_ALL", "ECN_GREEN"].iter().any(|mode| config["ecn"] == *mode);
            match FIELDS.map(|field| number(&config[field])) {
                [kmin @ Some(_), kmax @ Some(_), pmax] => curves.add(
                    name,
                    [kmin, kmax, pmax.or(Some(DEFAULT_PMAX))],
                    marks_green && config["wred-green-enable"] == true,
                ),
                _ => _ = curves.unreadable.insert(name.to_owned(), "has no green curve".to_owned()),
            }
        }
        let lossless = format!(":{}", self.queue);
        for queue in self.list(["queues", "queue"]).await? {
            if let Some(port) = queue["name"].as_str().and_then(|name| name.strip_suffix(&lossless))
            {
                curves.bind(port, queue["wred"]["config"]["wred-profile"].as_str());
            }
        }
        Ok(curves)
    }

    /// A PATCH merges, so the other colours stay as they are.
    pub(super) async fn write(&self, (name, curve): Edit<'_>) -> Result<(), DeviceError> {
        let values = whole_units(curve, Bytes(1)).map_err(|why| self.http.error(why))?;
        let fields = FIELDS.into_iter().zip(values.map(|value| value.to_string()));
        let config: Map<_, _> = fields
            .chain([("name", name.to_owned())])
            .map(|(field, text)| (field.to_owned(), text.into()))
            .collect();
        let body = json!({"openconfig-qos:wred-profile": [{"name": name, "config": config}]});
        self.call(Method::PATCH, PROFILES, Some(body)).await.map(drop)
    }

    async fn list(&self, path: [&str; 2]) -> Result<Vec<Value>, DeviceError> {
        let answer = self.call(Method::GET, path, None).await?;
        Ok(answer[format!("openconfig-qos:{}", path[1])].as_array().cloned().unwrap_or_default())
    }

    async fn call(
        &self,
        method: Method,
        [container, list]: [&str; 2],
        body: Option<Value>,
    ) -> Result<Value, DeviceError> {
        let path = ["restconf", "data", "openconfig-qos:qos", container, list];
        self.http.call(method, &path, &[], body).await
    }
}
