//! What one receiver is to be told, before it is put in that receiver's form.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use weir_model::{finding::Severity, units::Timestamp};

use crate::Alarm;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Rises with time, across restarts too.
    pub id: i64,
    pub time: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    /// `replaces` is the lower severity that the receiver was told of before.
    Trigger {
        alarm: Arc<Alarm>,
        replaces: Option<Severity>,
    },
    /// `told` is the severity that the receiver knows it by.
    Acknowledge {
        alarm: Arc<Alarm>,
        told: Severity,
    },
    Resolve {
        alarm: Arc<Alarm>,
        told: Severity,
    },
    Heartbeat {
        source: String,
        every: Duration,
        open: usize,
    },
    Notice(Notice),
}

/// A scheduled report, which pages nobody.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub source: String,
    pub name: String,
    pub text: String,
}

impl Event {
    pub fn alarm(&self) -> Option<&Arc<Alarm>> {
        match self {
            Self::Trigger { alarm, .. }
            | Self::Acknowledge { alarm, .. }
            | Self::Resolve { alarm, .. } => Some(alarm),
            Self::Heartbeat { .. } | Self::Notice(_) => None,
        }
    }

    /// Messages on one subject are delivered in order.
    pub(crate) fn subject(&self) -> String {
        match (self, self.alarm()) {
            (_, Some(alarm)) => alarm.finding.key.clone(),
            (Self::Notice(notice), _) => format!("report/{}", notice.name),
            _ => "heartbeat".to_owned(),
        }
    }

    /// Higher goes first: bad news before good, and the worst of it first.
    pub(crate) fn urgency(&self) -> impl Ord + use<> {
        let gravity = self.alarm().map(|alarm| (alarm.finding.severity, alarm.affected_ports));
        (matches!(self, Self::Trigger { .. }), gravity)
    }
}
