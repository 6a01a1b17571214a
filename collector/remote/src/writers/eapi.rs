//! Arista EOS through eAPI, in configuration sessions. The syntax is that of Arista's AVD templates,
//! and the commit timer is used as NAPALM uses it. A session holds only our lines, and nothing is saved.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::{Value, json};
use weir_local::clock::steady_now;
use weir_model::fleet::DeviceError;

use super::{
    curves::{Curves, Edit, Threshold, numbers},
    http::Http,
};

const SESSIONS: &str = "weir-";
const MARKING: &str = "random-detect ecn minimum-threshold ";

pub(super) struct Eapi {
    pub(super) http: Http,
    pub(super) queue: u8,
}

/// Where a curve is in the configuration.
pub(super) struct Place {
    /// Such as `qos profile P` and `uc-tx-queue 3`.
    modes: [String; 2],
    thresholds: [Threshold; 2],
    weight: Option<String>,
}

impl Eapi {
    pub(super) async fn curves(&self) -> Result<Curves, DeviceError> {
        Ok(self.configuration().await?.0)
    }

    pub(super) async fn commit(
        &self,
        edits: &[Edit<'_>],
        timer: Option<u64>,
    ) -> Result<(), DeviceError> {
        let commit = timer.map_or("commit".to_owned(), |seconds| {
            format!(
                "commit timer {:02}:{:02}:{:02}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            )
        });
        match self.timed_session().await? {
            Some(session) if is_ours(&session) && timer.is_some() => {
                let restart = format!("configure session {session} {commit}");
                return self.run(vec![restart], "json").await.map(drop);
            }
            Some(session) => {
                return Err(self.http.error(format!("session {session} awaits confirmation")));
            }
            None => {}
        }
        let (places, session) =
            (self.configuration().await?.1, format!("{SESSIONS}{}", steady_now().as_millisecond()));
        let mut commands = vec![format!("configure session {session}")];
        for &(name, curve) in edits {
            // So no text of a plan reaches the switch but numbers.
            let place = places
                .get(name)
                .ok_or_else(|| self.http.error(format!("there is no profile {name}")))?;
            commands
                .extend(place.modes.iter().cloned().chain([self.marking(numbers(curve), place)?]));
        }
        commands.push(commit);
        let committed = self.run(commands, "json").await;
        if committed.is_err() {
            // A switch keeps only a few sessions open.
            let _ = self.run(vec![format!("configure session {session} abort")], "json").await;
        }
        committed.map(drop)
    }

    pub(super) async fn end_timer(&self, keep: bool) -> Result<(), DeviceError> {
        let Some(session) = self.timed_session().await?.filter(|name| is_ours(name)) else {
            return Ok(());
        };
        self.run(
            vec![format!("configure session {session} {}", if keep { "commit" } else { "abort" })],
            "json",
        )
        .await
        .map(drop)
    }

    fn marking(
        &self,
        [kmin, kmax, pmax]: [Option<u64>; 3],
        place: &Place,
    ) -> Result<String, DeviceError> {
        let (kmin, kmax) =
            kmin.zip(kmax).ok_or_else(|| self.http.error("EOS needs both thresholds"))?;
        let [kmin, kmax] = Threshold::replacing(place.thresholds, [kmin, kmax]);
        let pmax = pmax.map_or(String::new(), |percent| format!(" max-mark-probability {percent}"));
        let weight =
            place.weight.as_ref().map_or(String::new(), |weight| format!(" weight {weight}"));
        Ok(format!(
            "{MARKING}{} {} maximum-threshold {} {}{pmax}{weight}",
            kmin.count, kmin.unit, kmax.count, kmax.unit
        ))
    }

    /// Anybody's. Releases after 4.32 name it in a field of its own.
    async fn timed_session(&self) -> Result<Option<String>, DeviceError> {
        let answer =
            self.run(vec!["show configuration sessions detail".to_owned()], "json").await?;
        let mut sessions = answer["sessions"].as_object().into_iter().flatten();
        let listed = sessions.find(|(_, session)| session["state"] == "pendingCommitTimer");
        let named = answer["commitTimerSessionName"].as_str().filter(|name| !name.is_empty());
        Ok(named.or(listed.map(|(name, _)| name.as_str())).map(str::to_owned))
    }

    async fn configuration(&self) -> Result<(Curves, BTreeMap<String, Place>), DeviceError> {
        Ok(parse(&self.show("running-config").await?, self.queue))
    }

    /// The first line of each section that differs. Only those for ports and QoS are named, since another's may hold a secret.
    pub(super) async fn unsaved(&self) -> Result<Vec<String>, DeviceError> {
        let texts = [self.show("running-config").await?, self.show("startup-config").await?];
        let [running, saved] = texts.each_ref().map(|text| {
            let lines = text.lines().map(str::trim_end);
            let lines =
                lines.filter(|line| !line.is_empty() && !line.trim_start().starts_with('!'));
            BTreeSet::from_iter(lines.scan("", |section, line| {
                *section = if line.starts_with(' ') { section } else { line };
                Some((*section, line))
            }))
        });
        let is_named = |section: &str| {
            ["interface ", "qos ", "priority-flow-control "]
                .iter()
                .any(|it| section.starts_with(it))
        };
        let sections = running.symmetric_difference(&saved).map(|&(section, _)| section);
        let names =
            sections.map(|section| if is_named(section) { section } else { "other sections" });
        Ok(BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect())
    }

    async fn show(&self, what: &str) -> Result<String, DeviceError> {
        let answer = self.run(vec![format!("show {what}")], "text").await?;
        let text = answer["output"].as_str().map(str::to_owned);
        text.ok_or_else(|| self.http.error("it shows no configuration"))
    }

    /// Gives the last command's answer.
    async fn run(&self, mut commands: Vec<String>, format: &str) -> Result<Value, DeviceError> {
        commands.insert(0, "enable".to_owned());
        let call = json!({"jsonrpc": "2.0", "method": "runCmds", "id": "weir", "params": {"version": 1, "cmds": commands, "format": format}});
        let answer = self.http.call(Method::POST, &["command-api"], &[], Some(call)).await?;
        if let Some(error) = answer.get("error") {
            let causes = error["data"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|result| result["errors"][0].as_str());
            return Err(self.http.error(
                error["message"].as_str().into_iter().chain(causes).collect::<Vec<_>>().join(": "),
            ));
        }
        answer["result"]
            .as_array()
            .and_then(|results| results.last().cloned())
            .ok_or_else(|| self.http.error("its answer has no result"))
    }
}

fn is_ours(session: &str) -> bool {
    session.strip_prefix(SESSIONS).is_some_and(|rest| rest.parse::<u64>().is_ok())
}

/// A curve on an interface itself is a profile of the interface's name, and wins over its `service-profile`.
pub(super) fn parse(configuration: &str, queue: u8) -> (Curves, BTreeMap<String, Place>) {
    let (mut curves, mut places) = (Curves::default(), BTreeMap::new());
    // The section that a line is in, and the line that heads its part of that, with how far it is indented.
    let (mut section, mut part, mut part_depth) = ("", "", usize::MAX);
    for line in configuration.lines().filter(|line| !line.trim_start().starts_with('!')) {
        let (text, depth) = (line.trim(), line.len() - line.trim_start().len());
        if depth == 0 {
            (section, part_depth) = (text, usize::MAX);
        } else if depth <= part_depth {
            (part, part_depth) = (text, depth);
        }
        let port = section.strip_prefix("interface ");
        if let Some((port, profile)) = port.zip(text.strip_prefix("service-profile ")) {
            curves.ports.entry(port.to_owned()).or_insert(Some(profile.to_owned()));
        }
        let is_lossless = part.trim_start_matches("uc-") == format!("tx-queue {queue}");
        let owner = port.or(section.strip_prefix("qos profile ")).filter(|_| is_lossless);
        let Some((name, words)) = owner.zip(text.strip_prefix(MARKING)) else { continue };
        if let Some(port) = port {
            curves.bind(port, Some(port));
        }
        let words: Vec<&str> = words.split_whitespace().collect();
        let after = |key: &str| {
            words.iter().position(|&word| word == key).map_or(&[][..], |at| &words[at + 1..])
        };
        let threshold =
            |words: &[&str]| Threshold::new(words.first()?.parse().ok()?, words.get(1)?);
        let (Some(kmin), Some(kmax)) = (threshold(&words), threshold(after("maximum-threshold")))
        else {
            let why = "has no thresholds in bytes, kbytes or mbytes".to_owned();
            curves.unreadable.insert(name.to_owned(), why);
            continue;
        };
        let pmax = after("max-mark-probability").first().and_then(|percent| percent.parse().ok());
        curves.add(name, [Some(kmin.bytes), Some(kmax.bytes), pmax], true);
        let place = Place {
            modes: [section, part].map(str::to_owned),
            thresholds: [kmin, kmax],
            weight: after("weight").first().map(|&weight| weight.to_owned()),
        };
        places.insert(name.to_owned(), place);
    }
    (curves, places)
}
