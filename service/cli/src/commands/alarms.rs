//! `weir alarms`.

use clap::{Args, Subcommand};
use weir_api::{
    Exit, Failure, Id, NoParams,
    alarms::{AckRequest, AlarmList, SilenceRequest, TestRequest},
    routes::{Acknowledge, AddSilence, EndSilence, ListAlarms, TestReceivers},
};
use weir_model::{
    finding::{Check, Severity},
    units::{Nanos, Timestamp},
};
use weir_paging::{Alarm, Silence};

use crate::{
    context::Context,
    output::{count, note, printable, table},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the open alarms, worst first, and the silences
    List {
        /// Show symptoms too, and not only their causes
        #[arg(long)]
        all: bool,
    },
    /// Say that you have taken some alarms on. They page again only if they get worse
    Ack {
        /// Ids or keys, as `list` gives them
        #[arg(required = true, value_name = "ALARM")]
        alarms: Vec<String>,
        /// For whoever else was paged
        #[arg(long)]
        note: Option<String>,
    },
    /// Page nobody for some alarms for a time, or end such a silence
    Silence(Box<Silencing>),
    /// Send a test alarm, and resolve it
    Test {
        /// [default: all of them]
        #[arg(value_name = "RECEIVER")]
        receivers: Vec<String>,
        #[arg(long, default_value = "warning")]
        severity: Severity,
    },
}

#[derive(Args)]
pub(crate) struct Silencing {
    /// Open alarms, by id or key
    #[arg(value_name = "ALARM")]
    alarms: Vec<String>,
    /// Only these checks
    #[arg(long, value_delimiter = ',')]
    check: Vec<Check>,
    /// Only these sites
    #[arg(long, value_delimiter = ',')]
    site: Vec<String>,
    /// Only these devices, and the far ends of their links
    #[arg(long, value_name = "HOSTLIST")]
    devices: Option<String>,
    /// Only these ports
    #[arg(long, value_delimiter = ',')]
    port: Vec<String>,
    /// Every alarm
    #[arg(long)]
    all: bool,
    /// How long it lasts, such as 2h
    #[arg(long = "for", value_name = "DURATION", required_unless_present = "end")]
    lasts: Option<Nanos>,
    /// When it begins, such as 2026-12-26T02:00:00+01:00 [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// Why, for whoever lists it
    #[arg(long)]
    reason: Option<String>,
    /// End this silence now
    #[arg(long, value_name = "ID")]
    #[arg(conflicts_with_all = ["alarms", "check", "site", "devices", "port", "all", "lasts", "from", "reason"])]
    end: Option<u32>,
}

pub(crate) async fn run(command: Command, context: &Context) -> Result<Exit, Failure> {
    match command {
        Command::List { all } => list(all, context).await,
        Command::Ack { alarms, note } => {
            let done = context
                .service
                .call::<Acknowledge>(NoParams {}, AckRequest { alarms, note })
                .await?;
            let keys = done.alarms.iter().map(|alarm| printable(&alarm.finding.key));
            let lines: Vec<String> = keys.map(|key| format!("Acknowledged {key}")).collect();
            context.print(|| &done, || lines.join("\n"));
            Ok(Exit::Done)
        }
        Command::Silence(arguments) => silence(*arguments, context).await,
        Command::Test { receivers, severity } => {
            let request = TestRequest { receivers, severity: Some(severity) };
            let tested = context.service.call::<TestReceivers>(NoParams {}, request).await?;
            let rows = tested.receivers.iter().map(|one| {
                [
                    one.name.clone(),
                    one.kind.clone(),
                    one.error.clone().unwrap_or("accepted".to_owned()),
                ]
            });
            context.print(|| &tested, || table(["RECEIVER", "KIND", "RESULT"], rows));
            Ok(Exit::complete_if(tested.receivers.iter().all(|one| one.error.is_none())))
        }
    }
}

async fn list(with_symptoms: bool, context: &Context) -> Result<Exit, Failure> {
    let listing = context.service.call::<ListAlarms>(NoParams {}, ()).await?;
    if !listing.live {
        note(
            "warning",
            "no server is running on this `state_dir`, so these alarms are not up to date",
        );
    }
    context.print(|| &listing, || render(&listing, with_symptoms));
    Ok(Exit::complete_if(listing.live))
}

async fn silence(given: Silencing, context: &Context) -> Result<Exit, Failure> {
    if let Some(id) = given.end {
        let ended = context.service.call::<EndSilence>(Id { id: id.to_string() }, ()).await?;
        context.print(|| &ended, || format!("Ended silence {id}, of {}.", ended.matcher));
        return Ok(Exit::Done);
    }
    let Silencing { alarms, check, site, devices, port, all, lasts, from, reason, .. } = given;
    let (checks, sites, ports, lasts) = (check, site, port, lasts.unwrap_or_default());
    let request =
        SilenceRequest { alarms, checks, sites, devices, ports, all, from, lasts, reason };
    let made = context.service.call::<AddSilence>(NoParams {}, request).await?;
    let Silence { id, matcher, from, until, .. } = &made;
    context.print(
        || &made,
        || format!("Silenced {matcher}, from {from:.0} to {until:.0}.\nTo end it: weir alarms silence --end {id}"),
    );
    Ok(Exit::Done)
}

fn render(AlarmList { alarms, silences, .. }: &AlarmList, with_symptoms: bool) -> String {
    let (shown, hidden): (Vec<&Alarm>, Vec<&Alarm>) =
        alarms.iter().partition(|alarm| with_symptoms || alarm.finding.caused_by.is_none());
    let rows = shown.iter().map(|alarm| {
        let finding = &alarm.finding;
        let (severity, check) = (finding.severity.to_string(), finding.check.to_string());
        let since = format!("{:.0}", finding.since);
        [
            alarm.id.clone(),
            severity,
            check,
            alarm.place(),
            crate::output::or_unknown(finding.location.rack.as_ref()),
            since,
            alarm.status(),
            finding.summary.clone(),
        ]
    });
    let mut parts = vec![if shown.is_empty() {
        "No alarm is open.".to_owned()
    } else {
        table(["ID", "SEVERITY", "CHECK", "WHERE", "RACK", "SINCE", "STATE", "SUMMARY"], rows)
    }];
    if shown.is_empty() && !hidden.is_empty() {
        parts.push(format!(
            "What has been resolved left {}, which --all shows. A symptom ends five minutes after its last event, and pages only if it goes on.",
            count(hidden.len(), "symptom")
        ));
    } else if !hidden.is_empty() {
        parts.push(format!("And {} of these, which --all shows.", count(hidden.len(), "symptom")));
    }
    if !silences.is_empty() {
        let rows = silences.iter().map(|Silence { id, matcher, from, until, by, reason }| {
            let (from, until) = (format!("{from:.0}"), format!("{until:.0}"));
            [
                id.to_string(),
                matcher.to_string(),
                from,
                until,
                by.clone(),
                reason.clone().unwrap_or_default(),
            ]
        });
        parts.push(table(["SILENCE", "OF", "FROM", "UNTIL", "BY", "REASON"], rows));
    }
    parts.join("\n\n")
}
