//! Turns findings into alarms, and sees that each reaches its receivers.
//!
//! [`Alarms`] decides, and is handed each inspection and the time. A [`Pager`] is the shell around
//! it: it keeps the alarms and their outbox in a [`Store`], and runs a sender for each receiver.

mod alarm;
mod alarms;
mod follow_ups;
mod hold_down;
mod message;
mod muting;
mod outbox;
mod pager;
mod policy;
mod receivers;
mod recurrence;
mod sender;
mod silence;
mod state;
mod store;
mod symptoms;
mod text;
mod view;

pub use crate::{
    alarm::{Acknowledgement, Alarm},
    alarms::Alarms,
    message::{Event, Message, Notice},
    outbox::Outbox,
    pager::{Health, Pager},
    policy::{Heartbeat, Policy, Route, Timing},
    receivers::{Credentials, Kind, Receiver},
    recurrence::Recurrence,
    silence::{Matcher, Orders, Silence, Window},
    state::ReceiverHealth,
    store::{AlarmEvent, AlarmEventKind, Mirror, Store, StoreError},
    view::Surroundings,
};
