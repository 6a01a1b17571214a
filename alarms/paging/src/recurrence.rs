//! A cron pattern in a time zone.

use std::fmt;

use croner::Cron;
use jiff::{ZonedDateTime, tz::TimeZone};
use weir_model::{
    input::{Invalid, unknown},
    units::Timestamp,
};

const MAX_PATTERN_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub struct Recurrence {
    cron: Cron,
    zone: TimeZone,
    written: String,
}

impl Recurrence {
    pub fn new(pattern: &str, zone: &str) -> Result<Self, Invalid> {
        let refuse = |why: &dyn fmt::Display| {
            format!(
                "`{pattern:.60}` is not a cron pattern ({why}): write minute, hour, day, month and weekday, as \"0 8 * * MON\""
            )
        };
        if pattern.len() > MAX_PATTERN_BYTES || !pattern.is_ascii() {
            return Err(refuse(&"it is too long, or not ASCII").into());
        }
        let unknown_zone = |_| {
            let names: Vec<String> =
                jiff::tz::db().available().map(|name| name.to_string()).collect();
            unknown("time zone", zone, names.iter().map(String::as_str))
        };
        let recurrence = Self {
            cron: pattern.parse().map_err(|error| refuse(&error))?,
            zone: TimeZone::get(zone).map_err(unknown_zone)?,
            written: format!("{pattern} {zone}"),
        };
        match recurrence.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(recurrence),
            None => Err(refuse(&"no day fits it").into()),
        }
    }

    /// A time that the spring's change of clocks skips comes at the end of the gap.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.cron.find_next_occurrence(&self.whole_second(time)?, false);
        next.ok().map(|next| next.timestamp())
    }

    /// The last one that is not later than `time`.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        let latest = self.cron.find_previous_occurrence(&self.whole_second(time)?, true);
        latest.ok().map(|latest| latest.timestamp())
    }

    fn whole_second(&self, time: Timestamp) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

impl fmt::Display for Recurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.written)
    }
}
