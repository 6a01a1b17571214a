use std::{num::NonZeroUsize, time::Duration};

use weir_formats::parse_params;
use weir_model::{input::Source, units::Timestamp};
use weir_rollout::{Action, Approval, AuditEntry, Request, Status, Verdict, Window, propose};

use crate::{
    bench::Bench,
    fabric::{TUNED, snapshot, switch},
};

const HOUR: Duration = Duration::from_secs(3600);

impl Bench {
    async fn refusal(&self) -> String {
        let why = self.apply_plan(&self.id).await.err().unwrap().to_string();
        assert!(self.is_as_it_was());
        why
    }

    fn approve(&self, actor: &str, from: Timestamp) -> Result<(), String> {
        let window = Window { from, until: from + HOUR };
        self.policy
            .approve(&self.journal(), &self.id, actor, window)
            .map(drop)
            .map_err(|why| why.to_string())
    }

    fn trail(&self) -> String {
        let entries = self.journal().trail().unwrap().into_iter();
        entries
            .map(|entry| format!("{} {}", entry.actor, entry.action))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[tokio::test]
async fn an_approval_holds_for_one_plan_and_one_window_and_until_the_plan_is_taken_back() {
    let (mut bench, now) = (Bench::new(), Timestamp::now());
    bench.policy.approval = Approval::Required;
    assert!(bench.refusal().await.contains("is not approved"));
    for from in [now + HOUR, now - 2 * HOUR] {
        bench.approve("tester", from).unwrap();
        assert!(bench.refusal().await.contains("is approved only from"));
    }
    bench.approve("tester", now).unwrap();
    let other = bench.propose("mlx5: {rpg_ai_rate: 51}");
    assert!(bench.apply_plan(&other).await.is_err());
    assert_eq!(bench.apply().await.verdict, Verdict::Done);
    assert_eq!(bench.roll_back(false).await.verdict, Verdict::Done);
    assert!(bench.refusal().await.contains("is not approved"));
}

#[tokio::test]
async fn a_second_person_is_not_the_author_and_the_trail_has_it_all_in_order() {
    let (mut bench, now) = (Bench::new(), Timestamp::now());
    bench.approve("tester", now).unwrap();
    bench.policy.approval = Approval::SecondPerson;
    assert!(bench.refusal().await.contains("by somebody other than tester"));
    assert!(bench.approve("tester", now).unwrap_err().contains("second person"));
    bench.approve("reviewer", now).unwrap();
    assert_eq!(bench.apply().await.verdict, Verdict::Done);
    assert_eq!(
        bench.trail(),
        "tester planned, tester approved, tester refused, tester refused, reviewer approved, tester applying, tester applied"
    );
}

#[tokio::test]
async fn bounds_hold_what_is_written_but_neither_what_stays_nor_an_undo() {
    let bounded = |name: &str, ends: [&str; 2]| {
        let mut bench = Bench::new();
        bench.policy.bounds.add(name, &ends.map(String::from)).unwrap();
        bench
    };
    let why = bounded("rpg_ai_rate", ["5", "49"]).refusal().await;
    assert_eq!(why, "on gpu1 eth0, rpg_ai_rate would be 50, and `write.bounds` allows 5 to 49");
    assert!(bounded("kmax", ["1MB", "3MB"]).refusal().await.contains("kmax would be 4MB"));
    for bench in [bounded("pmax", ["1%", "20%"]), bounded("rpg_ai_rate", ["50", "50"])] {
        assert_eq!(bench.apply().await.verdict, Verdict::Done);
        assert!(bench.roll_back(false).await.verdict == Verdict::Done && bench.is_as_it_was());
    }
}

#[tokio::test]
async fn a_freeze_refuses_a_plan_and_lets_one_be_rolled_back() {
    let bench = Bench::new();
    bench.apply().await;
    bench
        .journal()
        .freeze_or_thaw(&AuditEntry {
            reason: Some("a big run".to_owned()),
            ..order(Action::Frozen)
        })
        .unwrap();
    assert_eq!(bench.roll_back(false).await.verdict, Verdict::Done);
    assert!(bench.refusal().await.contains("on-call froze all changes"));
    bench.journal().freeze_or_thaw(&order(Action::Thawed)).unwrap();
    assert_eq!(bench.apply().await.verdict, Verdict::Done);
}

#[tokio::test]
async fn a_freeze_takes_back_the_plan_that_is_being_applied() {
    let bench = Bench::new();
    let freeze_after_a_write = async {
        while bench.fabric.devices().writes.is_empty() {
            tokio::task::yield_now().await;
        }
        bench.journal().freeze_or_thaw(&order(Action::Frozen)).unwrap();
    };
    let (report, ()) = tokio::join!(bench.apply(), freeze_after_a_write);
    assert_eq!((report.verdict, report.entry.status), (Verdict::Undone, Status::Undone));
    assert!(bench.is_as_it_was() && report.problems[0].problem.contains("froze"));
    assert_eq!(bench.fabric.devices().writes, ["leaf1", "leaf1"]);
}

#[tokio::test]
async fn waves_keep_to_the_cap_and_to_one_site_and_an_older_wider_plan_is_refused() {
    let mut switches = Vec::from_iter((1..=9).map(|number| switch(&format!("leaf{number}"), 1)));
    switches.iter_mut().step_by(3).for_each(|switch| switch.site = Some("b".to_owned()));
    let (params, lines) = parse_params(&Source::new("", TUNED)).unwrap();
    let (snapshot, max_wave) = (&snapshot(&switches), NonZeroUsize::new(2));
    let request = Request {
        params: &params,
        lines: &lines,
        snapshot,
        topology: None,
        force: false,
        max_wave,
    };
    let plan = propose(&request).unwrap().plan;
    let waves = plan
        .waves()
        .iter()
        .map(|wave| wave.iter().map(|change| &change.target.device[4..]).collect::<String>());
    assert_eq!(Vec::from_iter(waves), ["2", "35", "68", "9", "1", "47"]);

    let mut bench = Bench::new();
    bench.policy.max_wave = NonZeroUsize::new(1);
    assert!(bench.refusal().await.contains("a wave touches 2 devices"));
}

fn order(action: Action) -> AuditEntry {
    AuditEntry::now("on-call", action, None)
}
