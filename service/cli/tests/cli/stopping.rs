//! SIGTERM, in the middle of something.

use std::{process::Stdio, thread::sleep, time::Duration};

use crate::{
    server::Server,
    support::{Desk, Process, Run, TUNED, wait_for},
};

#[test]
fn a_plan_that_is_being_written_is_undone_by_the_command_and_by_the_server() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    desk.append("weir.yaml", "serve: {tokens: tokens.yaml}\ntuning: {mode: off}\n");
    desk.issue_token("tester", "operator");
    let id = desk.plan(TUNED);
    let apply = format!("apply {id} --no-watch");
    let status = || desk.json(&format!("changes {id}"))["plans"][0]["status"].take();
    for is_served in [false, true] {
        let server = is_served.then(|| Server::start(&desk, 0));
        let mut command = server.as_ref().map_or(desk.command(&apply), |it| it.command(&apply));
        let mut writer = Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
        // The lab's switches take a second to store a curve, so this comes during the first wave.
        wait_for(|| (status() == "applying").then_some(()));
        match server {
            Some(mut server) => {
                server.process.signal("TERM");
                assert!(server.process.0.wait().unwrap().success());
            }
            None => writer.signal("TERM"),
        }
        writer.0.wait().unwrap();
        assert_eq!(status(), "undone");
        assert_eq!(desk.plan(TUNED), id, "every device has its old values");
    }
}

#[test]
fn a_storm_just_before_the_server_stops_still_explains_a_job() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    desk.append("weir.yaml", "serve: {interval: 1s}\ntuning: {mode: off}\n");
    let mut server = Server::start(&desk, 0);
    desk.write("faults", "pause-storm=gpu001:eth0");
    wait_for(|| {
        sleep(Duration::from_millis(200));
        desk.run("alarms list").out.contains("storm").then_some(())
    });
    sleep(Duration::from_secs(3));
    server.process.signal("TERM");
    server.process.0.wait().unwrap();
    let job = Run::of(desk.command("job --hosts gpu[001-004] --json --since").arg("1m ago"));
    assert_eq!(job.exits(1).json()["verdict"], "fabric");
}
