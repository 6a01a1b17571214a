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
    Asic,
    Database::{self, Config, Counters},
    Fields, Tables, qos,
};

pub(super) const TABLE: &str = "WRED_PROFILE";

/// A field of the profile.
#[derive(Clone, Copy)]
struct Field {
    name: &'static str,
    /// What it becomes in ASIC_DB.
    attribute: &'static str,
    /// What the ASIC has for a profile that was made without it.
    default: &'static str,
}

const KMIN: Field = Field {
    name: "green_min_threshold",
    attribute: "SAI_WRED_ATTR_GREEN_MIN_THRESHOLD",
    default: "0",
};
const KMAX: Field = Field {
    name: "green_max_threshold",
    attribute: "SAI_WRED_ATTR_GREEN_MAX_THRESHOLD",
    default: "0",
};
const PMAX: Field = Field {
    name: "green_drop_probability",
    attribute: "SAI_WRED_ATTR_GREEN_DROP_PROBABILITY",
    default: "100",
};
/// Marking is switched off here, and not by `ecn: ecn_none`, which would make the curve drop packets.
const ENABLED: Field =
    Field { name: "wred_green_enable", attribute: "SAI_WRED_ATTR_GREEN_ENABLE", default: "false" };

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

fn parsed<V: std::str::FromStr>(
    fields: &Fields,
    Field { name, .. }: Field,
) -> Result<Option<V>, String> {
    fields
        .get(name)
        .map(|text| text.parse().map_err(|_| format!("{name} holds {text:.40?}")))
        .transpose()
}

impl<T: Tables> Asic<T> {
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
        value.map_err(DeviceError::from)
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
                self.ecn_limits().check(&curve)?;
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
        // The orchestration agent leaves the ASIC as it is when a field goes. So one that is to go
        // first gets its default, and is removed once the ASIC has that.
        let (mut values, mut removals) = (Vec::new(), Vec::new());
        for (field, value) in wanted {
            match value {
                Some(value) => values.push((field, value)),
                None if present.contains_key(field.name) => {
                    values.push((field, field.default.to_owned()));
                    removals.push((field.name, None));
                }
                None => {}
            }
        }
        let differing =
            values.iter().filter(|(field, value)| present.get(field.name) != Some(value));
        let edits: Vec<_> =
            differing.map(|(field, value)| (field.name, Some(value.clone()))).collect();
        self.edit_profile(name, &edits).await?;
        let effect = match self.asic_object(name).await {
            Ok(Some(object)) => self.await_asic(&object, &values).await?,
            Ok(None) => Effect::Unconfirmed("ASIC_DB does not show the profile".into()),
            Err(error) => Effect::Unconfirmed(format!("ASIC_DB cannot be read: {error}")),
        };
        if effect != Effect::Applied && !removals.is_empty() {
            sleep(self.profile.settling_time.0.into()).await;
        }
        self.edit_profile(name, &removals).await.map(|()| effect)
    }

    async fn edit_profile(
        &self,
        name: &str,
        edits: &[(&str, Option<String>)],
    ) -> Result<(), DeviceError> {
        if edits.is_empty() {
            return Ok(());
        }
        self.layout.lock().await.take();
        self.tables.configure(TABLE, name, edits).await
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
            .entry(Database::Asic, "ASIC_STATE", Some(&format!("SAI_OBJECT_TYPE_QUEUE:{queue}")))
            .await?;
        let id = attributes.remove("SAI_QUEUE_ATTR_WRED_PROFILE_ID").filter(|id| id != "oid:0x0");
        Ok(id.map(|id| format!("SAI_OBJECT_TYPE_WRED:{id}")))
    }

    /// CONFIG_DB reads back even what the orchestration agent threw away, so it proves nothing.
    async fn await_asic(
        &self,
        object: &str,
        wanted: &[(Field, String)],
    ) -> Result<Effect, DeviceError> {
        let settling_time = self.profile.settling_time.0;
        let deadline = Instant::now() + settling_time.into();
        loop {
            let attributes = self.tables.entry(Database::Asic, "ASIC_STATE", Some(object)).await?;
            let lagging =
                wanted.iter().find(|(field, value)| attributes.get(field.attribute) != Some(value));
            match lagging {
                None => return Ok(Effect::Applied),
                Some((Field { name, attribute, .. }, _)) if Instant::now() >= deadline => {
                    let held = attributes.get(*attribute).map_or("nothing", String::as_str);
                    return Err(DeviceError(format!(
                        "CONFIG_DB took {name} and the ASIC did not: after {settling_time} it still holds {held:.40}"
                    )));
                }
                Some(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}
