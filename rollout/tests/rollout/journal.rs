use std::time::Duration;

use rusqlite::Connection;
use tempfile::TempDir;
use weir_model::{plan::Value, units::Timestamp};
use weir_rollout::{Journal, PlanOrigin, State, Status};

use crate::bench::Bench;

fn journal_after(sql: &str) -> Result<(TempDir, Journal), String> {
    let folder = TempDir::new().unwrap();
    let connection = Connection::open(folder.path().join("journal.sqlite")).unwrap();
    connection.execute_batch(include_str!("journal-1.sql")).unwrap();
    connection.execute_batch(sql).unwrap();
    let journal = Journal::open(folder.path()).map_err(|error| error.to_string())?;
    Ok((folder, journal))
}

/// `journal-1.sql` is a dump of what users have on disk, and must never be edited.
#[test]
fn a_journal_of_version_1_opens_whole() {
    let (_folder, journal) = journal_after("").unwrap();
    let [(id, status)] = &journal.statuses().unwrap()[..] else { panic!() };
    let entry = journal.entry(id).unwrap();
    assert_eq!((*status, entry.plan.changes().count()), (Status::Interrupted, 3));
    assert!(journal.frozen().unwrap().is_none() && journal.trail().unwrap().len() >= 2);
    let states: Vec<_> = entry.steps.iter().map(|step| (step.state, step.held)).collect();
    assert_eq!(
        states,
        [
            (State::Applied, None),
            (State::InDoubt, Some(Value::Number(79))),
            (State::Untouched, None)
        ]
    );
}

/// `journal-2.sql` is what the release added to version 1, and must never be edited either.
#[test]
fn a_journal_of_version_2_opens_whole_and_its_plan_keeps_its_id_when_given_an_origin() {
    let (_folder, journal) = journal_after(include_str!("journal-2.sql")).unwrap();
    let id = "4a6e968acd81675f";
    assert_eq!(journal.frozen().unwrap().unwrap().reason.unwrap(), "launch");
    assert_eq!(journal.trail().unwrap().len(), 3);
    assert_eq!((journal.origin(id).unwrap(), journal.measurements(id).unwrap()), (None, vec![]));

    let origin = PlanOrigin { origin: Default::default(), edited: true };
    journal.set_origin(id, &origin).unwrap();
    assert_eq!(journal.origin(id).unwrap(), Some(origin));
    let entry = journal.entry(id).unwrap();
    assert_eq!((entry.plan.id().as_str(), entry.count(State::Applied)), (id, 1));
}

#[test]
fn a_newer_journal_is_refused_and_a_tampered_plan_is_not_trusted() {
    assert!(journal_after("PRAGMA user_version = 99").err().unwrap().contains("upgrade Weir"));
    let (_folder, journal) =
        journal_after("UPDATE plans SET content = replace(content, '80', '8')").unwrap();
    let id = &journal.statuses().unwrap()[0].0;
    assert!(journal.entry(id).unwrap_err().to_string().contains("no longer matches"));
}

#[tokio::test]
async fn old_plans_go_unless_a_device_holds_them_and_their_trail_stays() {
    let bench = Bench::new();
    bench.apply().await;
    let ids = Vec::from_iter(
        (1..=30).map(|rate| bench.propose(&format!("mlx5: {{rpg_hai_rate: {}}}", 100 + rate))),
    );
    let (mut journal, now) = (bench.journal(), Timestamp::now());
    let (trail, in_force) = (journal.trail().unwrap(), journal.changes_in_force().unwrap());
    journal.prune(now, u64::MAX).unwrap();
    assert_eq!(journal.statuses().unwrap().len(), 31);

    journal.prune(now + Duration::from_hours(400 * 24), u64::MAX).unwrap();
    let kept = Vec::from_iter(journal.statuses().unwrap().into_iter().map(|(id, _)| id));
    assert_eq!((&kept[0], &kept[1..]), (&bench.id, &ids[10..]));
    assert_eq!((journal.trail().unwrap(), journal.changes_in_force().unwrap()), (trail, in_force));

    bench.propose("mlx5: {rpg_hai_rate: 200}");
    journal.prune(now, 0).unwrap();
    assert!(journal.entry(&ids[10]).is_err() && journal.verify().is_ok());
    bench.roll_back(false).await;
    assert!(bench.is_as_it_was());
}
