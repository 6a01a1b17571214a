//! ECN marking, which SONiC keeps in WRED profiles. RoCE packets are green unless a policer says
//! otherwise, so only the green curve is read and written.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_model::{
    ecn::PartialEcn,
    fleet::{DeviceError, Effect},
    plan::{Part, Setting, Value},
    reading::EcnProfile,
    units::{Bytes, Probability},
};

use super::{
    Database::{Asic, Config, Counters},
    Fields, Sonic, Tables, qos,
};

pub(super) const TABLE: &str = "WRED_PROFILE";

/// A field of the profile, and the attribute that it becomes in ASIC_DB.
type Field = (&'static str, &'static str);
const KMIN: Field = ("green_min_threshold", "SAI_WRED_ATTR_GREEN_MIN_THRESHOLD");
const KMAX: Field = ("green_max_threshold", "SAI_WRED_ATTR_GREEN_MAX_THRESHOLD");
const PMAX: Field = ("green_drop_probability", "SAI_WRED_ATTR_GREEN_DROP_PROBABILITY");
/// Marking is switched off here, and not by `ecn: ecn_none`, which would make the curve drop packets.
const ENABLED: Field = ("wred_green_enable", "SAI_WRED_ATTR_GREEN_ENABLE");

pub(super) fn profile(fields: &Fields) -> Result<EcnProfile, String> {
    let marks_green =
        fields.get("ecn").is_some_and(|mode| mode == "ecn_all" || mode.contains("green"));
    Ok(EcnProfile {
        curve: curve(fields)?,
        marking: marks_green && parsed(fields, ENABLED)? == Some(true),
    })
}

fn curve(fields: &Fields) -> Result<PartialEcn, String> {
    Ok(PartialEcn {
        kmin: parsed(fields, KMIN)?.map(Bytes),
        kmax: parsed(fields, KMAX)?.map(Bytes),
        pmax: parsed(fields, PMAX)?.map(Probability::percent),
    })
}

fn parsed<V: std::str::FromStr>(fields: &Fields, (name, _): Field) -> Result<Option<V>, String> {
    fields
        .get(name)
        .map(|text| text.parse().map_err(|_| format!("{name} holds {text:.40?}")))
        .transpose()
}

impl<T: Tables> Sonic<T> {
    pub(super) async fn get_marking(
        &self,
        part: &Part,
        setting: Setting,
    ) -> Result<Option<Value>, DeviceError> {
        let (_, fields) = self.profile_fields(part).await?;
        let value = match setting {
            Setting::Ecn => curve(&fields).map(|curve| Some(Value::Ecn(curve))),
            Setting::Marking => parsed(&fields, ENABLED).map(|enabled| enabled.map(Value::Flag)),
            _ => Err(format!("a profile has no {setting}")),
        };
        value.map_err(DeviceError)
    }

    /// SONiC stores whatever it is given, and a bad value can crash its orchestration agent. So
    /// the value is checked here too, and all its fields go in one write: no moment has Kmin above Kmax.
    pub(super) async fn set_marking(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        let wanted = match (setting, value) {
            (Setting::Ecn, Some(Value::Ecn(curve))) => {
                self.ecn_limits().check(&curve).map_err(DeviceError)?;
                let numbers = [
                    (KMIN, curve.kmin.map(|kmin| kmin.0)),
                    (KMAX, curve.kmax.map(|kmax| kmax.0)),
                    (PMAX, curve.pmax.and_then(Probability::whole_percent)),
                ];
                numbers
                    .map(|(field, number)| (field, number.map(|number| number.to_string())))
                    .to_vec()
            }
            (Setting::Marking, Some(Value::Flag(on))) => vec![(ENABLED, Some(on.to_string()))],
            (Setting::Marking, None) => vec![(ENABLED, None)],
            _ => return Err(DeviceError(format!("a switch cannot take that value for {setting}"))),
        };
        let (name, present) = self.profile_fields(part).await?;
        let differing =
            wanted.iter().filter(|((field, _), value)| present.get(*field) != value.as_ref());
        let differing: Vec<_> =
            differing.map(|((field, _), value)| (*field, value.clone())).collect();
        if !differing.is_empty() {
            self.layout.lock().await.take();
            self.tables.configure(TABLE, name, &differing).await?;
        }
        match self.asic_object(name).await {
            Ok(Some(object)) => self.await_asic(&object, &wanted).await,
            Ok(None) => Ok(Effect::Unconfirmed("ASIC_DB does not show the profile".into())),
            Err(error) => Ok(Effect::Unconfirmed(format!("ASIC_DB cannot be read: {error}"))),
        }
    }

    async fn profile_fields<'a>(&self, part: &'a Part) -> Result<(&'a str, Fields), DeviceError> {
        let Part::Profile(name) = part else {
            return Err(DeviceError(format!("SONiC keeps ECN in profiles, and {part} is none")));
        };
        let fields = self.tables.entry(Config, TABLE, Some(name)).await?;
        if fields.is_empty() {
            return Err(DeviceError(format!("there is no {part}")));
        }
        Ok((name, fields))
    }

    /// ASIC_DB knows no names, so the profile is found through a queue that is bound to it.
    async fn asic_object(&self, profile: &str) -> Result<Option<String>, DeviceError> {
        let bindings = qos::bindings(&self.tables.table(Config, "QUEUE").await?, "wred_profile");
        let queue_ids = self.tables.entry(Counters, "COUNTERS_QUEUE_NAME_MAP", None).await?;
        let mut bound = bindings.iter().filter(|(_, name)| *name == profile);
        let Some(queue) =
            bound.find_map(|((port, queue), _)| queue_ids.get(&format!("{port}:{queue}")))
        else {
            return Ok(None);
        };
        let mut attributes = self
            .tables
            .entry(Asic, "ASIC_STATE", Some(&format!("SAI_OBJECT_TYPE_QUEUE:{queue}")))
            .await?;
        let id = attributes.remove("SAI_QUEUE_ATTR_WRED_PROFILE_ID").filter(|id| id != "oid:0x0");
        Ok(id.map(|id| format!("SAI_OBJECT_TYPE_WRED:{id}")))
    }

    /// CONFIG_DB reads back even what the orchestration agent threw away, so it proves nothing.
    async fn await_asic(
        &self,
        object: &str,
        wanted: &[(Field, Option<String>)],
    ) -> Result<Effect, DeviceError> {
        let settling_time = self.profile.settling_time.0;
        let deadline = Instant::now() + settling_time.into();
        loop {
            let attributes = self.tables.entry(Asic, "ASIC_STATE", Some(object)).await?;
            let lagging = wanted.iter().find(|((_, attribute), value)| {
                value.is_some() && attributes.get(*attribute) != value.as_ref()
            });
            match lagging {
                None => return Ok(Effect::Applied),
                Some(((field, attribute), _)) if Instant::now() >= deadline => {
                    let held = attributes.get(*attribute).map_or("nothing", String::as_str);
                    return Err(DeviceError(format!(
                        "CONFIG_DB took {field} and the ASIC did not: after {settling_time} it still holds {held:.40}"
                    )));
                }
                Some(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}
