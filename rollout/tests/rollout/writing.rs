use weir_model::plan::ChangeKind::Ecn;
use weir_rollout::{Policy, State, Status, Verdict, Writer, WriterError, look_into_doubts};

use crate::{bench::Bench, fabric::Fault};

#[tokio::test]
async fn a_plan_is_applied_once_and_rolled_back_in_reverse() {
    let bench = Bench::new();
    for _ in 0..2 {
        let report = bench.apply().await;
        assert_eq!((report.verdict, report.entry.count(State::Applied)), (Verdict::Done, 7));
    }
    assert_eq!((bench.changes_to_go(), bench.fabric.devices().writes.len()), (0, 7));
    for _ in 0..2 {
        assert_eq!(bench.roll_back(false).await.entry.status, Status::RolledBack);
    }
    assert!(bench.is_as_it_was());
    let writes = bench.fabric.devices().writes.clone();
    assert_eq!(
        (writes.len(), &*writes[0], &*writes[7], &*writes[13]),
        (14, "leaf1", "gpu2", "leaf1")
    );
}

#[tokio::test]
async fn a_kill_at_any_moment_of_apply_is_listed_exactly_and_can_be_undone_or_finished() {
    for moments in 0.. {
        let bench = Bench::new();
        if !bench.kill_after(moments, bench.apply()).await {
            assert!(moments > 30);
            break;
        }
        let mut entry = bench.journal().entry(&bench.id).unwrap();
        look_into_doubts(&mut entry, &bench.fabric).await;
        assert_eq!(entry.count(State::Applied), 7 - bench.changes_to_go(), "after {moments}");
        assert!(entry.status == Status::Interrupted || bench.is_as_it_was());
        if moments % 2 == 1 {
            assert_eq!((bench.apply().await.verdict, bench.changes_to_go()), (Verdict::Done, 0));
        }
        assert_eq!(bench.roll_back(false).await.verdict, Verdict::Done);
        assert!(bench.is_as_it_was(), "after {moments}");
    }
}

#[tokio::test]
async fn a_kill_at_any_moment_of_rollback_can_be_finished() {
    for moments in 0.. {
        let bench = Bench::new();
        bench.apply().await;
        let killed = bench.kill_after(moments, bench.roll_back(false)).await;
        assert_eq!(bench.roll_back(false).await.entry.status, Status::RolledBack);
        assert!(bench.is_as_it_was(), "after {moments}");
        if !killed {
            break;
        }
    }
}

#[tokio::test]
async fn a_device_that_refuses_or_rounds_takes_the_whole_plan_back() {
    let faults = [
        ("gpu2", Fault::ReadOnly, "denied"),
        ("gpu2", Fault::RoundsValue, "reads back as 79"),
        ("leaf3", Fault::HardwareRefuses, "ASIC"),
    ];
    for (device, fault, why) in faults {
        let bench = Bench::new();
        bench.fabric.devices().faults.insert(device, fault);
        let report = bench.apply().await;
        assert_eq!((report.verdict, report.entry.status), (Verdict::Undone, Status::Undone));
        assert!(report.problems[0].problem.contains(why), "{:?}", report.problems);
        assert!(bench.is_as_it_was());
    }
}

#[tokio::test]
async fn a_lost_reply_is_settled_by_reading_back() {
    let bench = Bench::new();
    bench.fabric.devices().faults.insert("leaf2", Fault::LosesReplies);
    assert_eq!(
        (bench.apply().await.verdict, bench.fabric.devices().writes.len()),
        (Verdict::Done, 7)
    );
}

#[tokio::test]
async fn a_stale_plan_or_a_silent_device_stops_apply_before_any_write() {
    let (edited, silent) = (Bench::new(), Bench::new());
    edited.edit_by_hand(7);
    silent.fabric.devices().faults.insert("gpu2", Fault::Unreachable);
    for (bench, why) in [(edited, "it is 7, not 5"), (silent, "no route")] {
        let report = bench.apply().await;
        assert_eq!((report.verdict, report.entry.status), (Verdict::Refused, Status::Planned));
        assert!(
            report.problems[0].problem.contains(why) && bench.fabric.devices().writes.is_empty()
        );
    }
}

#[tokio::test]
async fn rollback_never_overwrites_somebody_else() {
    let bench = Bench::new();
    bench.apply().await;
    bench.edit_by_hand(7);
    assert_eq!(
        (bench.roll_back(false).await.verdict, bench.fabric.devices().writes.len()),
        (Verdict::Refused, 7)
    );
    let report = bench.roll_back(true).await;
    assert_eq!(
        (report.verdict, report.entry.count(State::Conflict), report.problems.len()),
        (Verdict::Done, 1, 1)
    );
    assert!(!bench.is_as_it_was());
    bench.edit_by_hand(5);
    assert!(bench.is_as_it_was());
}

#[tokio::test]
async fn a_failed_undo_is_never_called_rolled_back_and_blocks_plans_on_top_of_it() {
    let bench = Bench::new();
    bench.fabric.devices().faults.insert("leaf2", Fault::DiesAfterOneWrite);
    let report = bench.apply().await;
    assert_eq!((report.verdict, report.entry.status), (Verdict::Stuck, Status::Stuck));
    let outstanding = report.entry.changes().filter(|(_, step)| step.is_outstanding());
    assert_eq!(
        outstanding.map(|(change, _)| &*change.target.device).collect::<Vec<_>>(),
        ["leaf2"]
    );
    assert_eq!(bench.roll_back(false).await.verdict, Verdict::Stuck);

    bench.fabric.devices().faults.clear();
    let on_top = bench.apply_plan(&bench.propose("ecn: [{pmax: 9%}]")).await;
    assert!(matches!(on_top, Err(WriterError::Refused(why)) if why.contains(&bench.id)));
    assert_eq!(bench.roll_back(false).await.verdict, Verdict::Done);
    assert!(bench.is_as_it_was());
}

#[tokio::test]
async fn a_setting_that_a_reboot_lost_is_applied_again() {
    let bench = Bench::new();
    bench.apply().await;
    bench.edit_by_hand(5);
    assert_eq!((bench.apply().await.verdict, bench.changes_to_go()), (Verdict::Done, 0));
}

#[test]
fn there_is_one_writer_and_none_without_a_policy() {
    let bench = Bench::new();
    let refusal = |policy: &Policy| {
        Writer::new(&mut bench.journal(), &bench.fabric, &bench.id, policy, "")
            .err()
            .map(|why| why.to_string())
    };
    assert!(
        refusal(&Policy { is_read_only: true, ..Policy::default() }).unwrap().contains("`write`")
    );
    let mut journal = bench.journal();
    let first = Writer::new(&mut journal, &bench.fabric, &bench.id, &bench.policy, "").unwrap();
    assert!(refusal(&bench.policy).unwrap().contains("another writer"));
    drop(first);
    assert_eq!(refusal(&bench.policy), None);
}

#[tokio::test]
async fn a_kind_that_is_not_allowed_is_not_applied_and_is_still_undone() {
    let mut bench = Bench::new();
    bench.apply().await;
    bench.policy.allow = vec![Ecn];
    assert_eq!(bench.roll_back(false).await.verdict, Verdict::Done);
    assert!(bench.apply_plan(&bench.id).await.err().unwrap().to_string().contains("`dcqcn`"));
    assert!(bench.is_as_it_was());
}
