//! What was predicted of a plan, and what was measured when it was applied or rolled back.

use rusqlite::{OptionalExtension, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_formats::params_digest;
use weir_model::{
    origin::{Origin, Prediction},
    params::Params,
    units::Timestamp,
};

use super::{Journal, JournalError, parse_json};

/// The origin of a plan's parameters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanOrigin {
    #[serde(flatten)]
    pub origin: Origin,
    /// The values were edited after the search, so the prediction is not for them.
    pub edited: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub operation: Operation,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// The devices that gave rates both before and after, of those that were asked.
    pub devices_measured: usize,
    pub devices_expected: usize,
    /// A hostlist: the hosts whose NICs gave it, or where none did, the switches.
    pub throughput_of: String,
    pub throughput_bps: Comparison,
    /// Of the jobs that report their steps.
    pub step_ns: Comparison,
    /// The mean share of time for which a port was paused.
    pub paused: Comparison,
    /// The rest are events in a second.
    pub pause_frames: Comparison,
    pub marks: Comparison,
    pub drops: Comparison,
    /// Why the plan undid itself. `after` is then from before the undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undone_because: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Apply,
    Trial,
    Rollback,
}

/// What is not known is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub before: Option<Estimate>,
    pub after: Option<Estimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub mean: f64,
    /// Half the width of the 95% confidence interval. One sample has none.
    pub error: Option<f64>,
    pub samples: usize,
}

impl PlanOrigin {
    pub fn of(params: &Params) -> Option<Self> {
        let origin = params.origin.as_deref()?.clone();
        Some(Self { edited: origin.digest != params_digest(params), origin })
    }

    pub fn prediction(&self) -> Option<Prediction> {
        (!self.edited).then_some(self.origin.predicted)
    }
}

impl Comparison {
    /// The relative change from before to after. `None` if it was zero before.
    pub fn change(&self) -> Option<Estimate> {
        let (before, after) = self.before.filter(|before| before.mean > 0.0).zip(self.after)?;
        let ratio = after.mean / before.mean;
        let error = before.error.zip(after.error).map(|(old, new)| new.hypot(ratio * old));
        Some(Estimate {
            mean: ratio - 1.0,
            error: error.map(|error| error / before.mean),
            samples: before.samples.min(after.samples),
        })
    }
}

impl Journal {
    /// It replaces an earlier one, since the same changes may come of another search.
    pub fn set_origin(&self, id: &str, origin: &PlanOrigin) -> Result<(), JournalError> {
        let values = params![id, serde_json::json!(origin).to_string()];
        self.connection.execute("INSERT OR REPLACE INTO origins VALUES (?, ?)", values)?;
        Ok(())
    }

    pub fn origin(&self, id: &str) -> Result<Option<PlanOrigin>, JournalError> {
        let query = "SELECT content FROM origins WHERE plan = ?";
        let content: Option<String> =
            self.connection.query_row(query, [id], |row| row.get(0)).optional()?;
        content.as_deref().map(parse_json).transpose()
    }

    pub fn add_measurement(&self, id: &str, measurement: &Measurement) -> Result<(), JournalError> {
        let values = params![id, serde_json::json!(measurement).to_string()];
        self.connection
            .execute("INSERT INTO measurements (plan, content) VALUES (?, ?)", values)?;
        Ok(())
    }

    /// The latest measurement of any plan, with that plan's id.
    pub fn last_measurement(&self) -> Result<Option<(String, Measurement)>, JournalError> {
        let query = "SELECT plan, content FROM measurements ORDER BY number DESC LIMIT 1";
        let last: Option<(String, String)> =
            self.connection.query_row(query, [], |row| row.try_into()).optional()?;
        last.map(|(id, content)| Ok((id, parse_json(&content)?))).transpose()
    }

    /// Oldest first.
    pub fn measurements(&self, id: &str) -> Result<Vec<Measurement>, JournalError> {
        let mut query = self
            .connection
            .prepare("SELECT content FROM measurements WHERE plan = ? ORDER BY number")?;
        query.query_and_then([id], |row| parse_json(&row.get::<_, String>(0)?))?.collect()
    }
}
