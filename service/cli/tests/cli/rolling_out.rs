//! `apply` and `rollback` watching a lab, here and through a server.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde_json::Value;
use weir_formats::{params_digest, parse_params};
use weir_model::input::Source;

use crate::{
    planning::here_and_on_a_server,
    server::Server,
    support::{Desk, Process, Run, items, wait_for},
};

/// On the built-in lab it raises throughput, and yet its curve alone lowers it.
const GOOD: &str = "mlx5: {rpg_time_reset: 55, rate_reduce_monitor_period: 25, dce_tcp_rtt: 23, min_time_between_cnps: 32,
  rpg_ai_rate: 50, rpg_hai_rate: 500, rpg_min_dec_fac: 75, rpg_min_rate: 1000}
ecn: [{kmin: 112KB, kmax: 208KB, pmax: 7%}]";
/// Each value is within its tested range.
const BAD: &str = "mlx5: {rpg_hai_rate: 10, clamp_tgt_rate: 1, rpg_min_rate: 1000}
ecn: [{kmin: 5KB, kmax: 200KB}]";
const HARMLESS: &str = "mlx5: {rpg_hai_rate: 499}";
const KNOB: &str = "hosts/gpu001/sys/class/net/eth0/ecn/roce_rp/rpg_hai_rate";

/// Three hosts write to a fourth, at a steady rate. Nothing is marked. One CNP would all but stop a sender, whatever
/// the queue was then, and it would be very slow to recover.
fn small_lab() -> (Desk, Process) {
    let desk = Desk::new();
    let shape = "leaf-spine --leaves 2 --spines 1 --hosts-per-leaf 2 --speed 100G";
    desk.write("small.yaml", &desk.run(&format!("topology generate {shape}")).exits(0).out);
    desk.write("jobs.yaml", "jobs: [{name: save, hosts: 'gpu[002-004]', collective: checkpoint, storage: gpu001, size: 4MB}]");
    desk.write("running.yaml", "mlx5: {rate_to_set_on_first_cnp: 2000, rpg_time_reset: 7000, rpg_ai_rate: 1, rpg_hai_rate: 500, clamp_tgt_rate: 0, rpg_min_rate: 1}\necn: [{kmin: 2MB, kmax: 4MB, pmax: 100%}]");
    let lab = "lab --dir . --topology small.yaml --workload jobs.yaml --params running.yaml";
    let (lab, _) = Process::start(&mut desk.command(lab));
    desk.append(
        "weir.yaml",
        "serve: {interval: 250ms, tokens: tokens.yaml}\ntuning: {mode: off}\n",
    );
    (desk, lab)
}

fn ready_server(desk: &Desk) -> Server<'_> {
    desk.issue_token("tester", "operator");
    let server = Server::start(desk, 0);
    wait_for(|| (server.ask("/readyz", &[]).0 == 200).then_some(()));
    server
}

/// Does something once the command has said so on standard error. Gives its exit status, and what it said after.
fn when_it_says(
    mut command: Command,
    text: &str,
    act: impl FnOnce(&Process),
) -> (Option<i32>, String) {
    let mut process = Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::piped()));
    let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains(text)), "it never said {text:?}");
    act(&process);
    let rest = lines.collect();
    (process.0.wait().unwrap().code(), rest)
}

fn ratio(comparison: &Value) -> f64 {
    comparison["after"]["mean"].as_f64().unwrap() / comparison["before"]["mean"].as_f64().unwrap()
}

#[test]
fn a_good_plan_goes_through_the_built_in_lab_and_is_shown_beside_its_prediction() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    let digest = params_digest(&parse_params(&Source::new("", GOOD)).unwrap().0);
    let id = desk
        .plan(&format!("{GOOD}\norigin: {{predicted: {{throughput: +25%}}, digest: '{digest}'}}"));
    desk.run(&format!("apply {id}")).exits(0).says("wave 5 of 5 is written").says("+25.0%");
    desk.run(&format!("rollback {id} --watch 3s")).exits(0);
    desk.run(&format!("changes {id}"))
        .exits(0)
        .says("around the apply")
        .says("around the rollback")
        .says("-20.0%");
    let measured = desk.json(&format!("changes {id}"))["plans"][0]["measurements"][0].take();
    assert!(
        ratio(&measured["paused"]) < 0.5 && ratio(&measured["throughput_bps"]) > 0.9,
        "{measured}"
    );
    assert!(measured["throughput_bps"]["after"]["error"].as_f64() > Some(0.0), "{measured}");
    assert!(
        measured["step_ns"]["after"].is_null() && measured["drops"]["after"]["mean"] == 0.0,
        "{measured}"
    );
}

#[test]
fn a_plan_that_lowers_throughput_undoes_itself_and_the_lab_recovers() {
    let (desk, _lab) = small_lab();
    let (id, first) = (desk.plan(BAD), std::cell::OnceCell::new());
    here_and_on_a_server(&desk, |run| {
        let undone = run(&format!("apply {id} --watch 3s --json"))
            .exits(1)
            .says("progress: wave 1 of")
            .json();
        assert!(undone["undone_because"].as_str().unwrap().contains("fell by"), "{undone}");
        assert_eq!(
            (undone["status"].as_str(), desk.read(KNOB).as_str()),
            (Some("undone"), "500\n")
        );
        let before = undone["measurement"]["throughput_bps"]["before"]["mean"].as_f64().unwrap();
        assert!(before > 0.8 * first.get_or_init(|| before), "{before} after {first:?}");
    });
}

#[test]
fn a_storm_undoes_a_plan_and_then_refuses_it_unless_forced() {
    let (desk, _lab) = small_lab();
    let apply = format!("apply {} --watch 3s", desk.plan(HARMLESS));
    let storm = |_: &Process| desk.write("faults", "pause-storm=gpu001:eth0");
    let (exit, said) = when_it_says(desk.command(&apply.replace("3s", "8s")), "wave 1", storm);
    assert!(exit == Some(1) && said.contains("pause-storm/gpu001"), "{said}");
    here_and_on_a_server(&desk, |run| {
        run(&apply).exits(1).says("a critical finding touches");
        assert_eq!(desk.read(KNOB), "500\n");
    });
    desk.run(&format!("{apply} --force")).exits(0);
}

#[test]
fn ctrl_c_a_freeze_and_stopping_the_server_each_undo_a_plan() {
    let (desk, _lab) = small_lab();
    let (apply, server) =
        (format!("apply {} --watch 3s", desk.plan(HARMLESS)), ready_server(&desk));
    let undone_by = |command, act: &dyn Fn(&Process), why: &str| {
        let (exit, said) = when_it_says(command, "wave 1", act);
        assert!(exit == Some(1) && said.contains(why), "{said}");
        assert_eq!(desk.read(KNOB), "500\n");
    };
    undone_by(desk.command(&apply), &|apply| apply.signal("INT"), "interrupted");
    undone_by(server.command(&apply), &|_| drop(desk.run("freeze").exits(0)), "froze");
    desk.run("freeze --end").exits(0);
    undone_by(server.command(&apply), &|_| server.process.signal("TERM"), "interrupted");
}

#[test]
fn a_trial_stops_a_bad_plan_here_and_keeps_a_harmless_one_on_a_server_that_hears_of_steps() {
    let (desk, _lab) = small_lab();
    desk.run(&format!("apply {} --trial --watch 2s", desk.plan(BAD)))
        .exits(1)
        .says("the canary has 3 of the 4 NICs")
        .says("around the trial");
    assert_eq!(desk.read(KNOB), "500\n");

    let (id, server, is_over) = (desk.plan(HARMLESS), ready_server(&desk), AtomicBool::new(false));
    let step = r#"{"job": "save", "hosts": "gpu[001-004]", "step_ns": 100000000}"#;
    let token = desk.read("tester.token");
    let trial = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                server.ask("/api/v1/steps", &["--json", step, "--oauth2-bearer", token.trim()]);
                thread::sleep(Duration::from_millis(200));
            }
        });
        let trial = server.run(&format!("apply {id} --trial --watch 2s --json"));
        is_over.store(true, Ordering::Relaxed);
        trial
    });
    let kept = trial.exits(0).says("canary, new values").json();
    assert_eq!((ratio(&kept["measurement"]["step_ns"]), desk.read(KNOB).as_str()), (1.0, "499\n"));
    server.run(&format!("apply {id} --trial")).exits(1).says("starts from the old values");
}

#[test]
fn a_fall_after_a_rollback_is_seen_by_inspect_the_alarms_and_job() {
    let (desk, _lab) = small_lab();
    desk.run(&format!("apply {} --no-watch", desk.plan(BAD))).exits(0);
    let id = desk.plan(&desk.read("running.yaml"));
    desk.run(&format!("apply {id} --no-watch")).exits(0);
    let server = ready_server(&desk);
    // The level before the fall is taken from this.
    thread::sleep(Duration::from_secs(12));
    let measured = desk.run(&format!("rollback {id} --watch 5s")).exits(0).out;
    let has_drop = |run: Run, list: &str| {
        items(&run.json()[list]).any(|found| found["check"] == "throughput-drop")
    };
    assert!(has_drop(desk.run("inspect --look 5s --json"), "findings"), "{measured}");
    wait_for(|| has_drop(server.run("alarms list --json"), "alarms").then_some(()));
    wait_for(|| {
        let verdict =
            Run::of(server.command("job --hosts gpu[001-004] --json").args(["--since", "1m ago"]));
        (verdict.json()["verdict"] == "fabric" && has_drop(verdict, "findings")).then_some(())
    });
}
