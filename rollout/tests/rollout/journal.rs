use rusqlite::Connection;
use tempfile::TempDir;
use weir_model::plan::Value;
use weir_rollout::{Journal, State, Status};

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

#[test]
fn a_newer_journal_is_refused_and_a_tampered_plan_is_not_trusted() {
    assert!(journal_after("PRAGMA user_version = 99").err().unwrap().contains("upgrade Weir"));
    let (_folder, journal) =
        journal_after("UPDATE plans SET content = replace(content, '80', '8')").unwrap();
    let id = &journal.statuses().unwrap()[0].0;
    assert!(journal.entry(id).unwrap_err().to_string().contains("no longer matches"));
}
