//! Real `slurmctld` and `slurmd`, with the lab as their fabric.

use std::{
    fs::File,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use weir_jobs::{Scheduler, slurm::Slurm};
use weir_model::plan::{Part, Service, Setting, Target, Value::Service as Is};

use crate::{
    namespaces::is_inside,
    pagers::Services,
    server::Server,
    support::{Desk, Process, Run, items, wait_for},
};

const NODES: [&str; 6] = ["gpu001", "gpu002", "gpu003", "gpu007", "gpu008", "gpu009"];
/// With its own user, as its unit runs it.
const CONTROLLER: &str = "setpriv --reuid slurm --regid slurm --clear-groups slurmctld -D";
const NAME: &str = "llm|$(touch x);'\"<b>";
const WORKLOAD: &str = "jobs:
- {name: train, hosts: 'gpu[001-002,007-008]', collective: all-to-all, size: 32MB, queue_pairs: 4}
- {name: victim, hosts: 'gpu[004,010]', collective: all-reduce, size: 8MB}
";
const WEIR: &str = "\
serve: {interval: 1s}
jobs: {slurm: {conf: slurm.conf, topology_conf: topology.conf, reconfigure: true}, interval: 1s}
repair: {storm: auto, probation: 15s}
alarms:
  clear_after: 2s
";

pub(crate) struct Cluster<'a> {
    desk: &'a Desk,
    daemons: Vec<Process>,
}

impl<'a> Cluster<'a> {
    pub(crate) fn start(desk: &'a Desk) -> Self {
        let here = desk.path("").display().to_string();
        desk.write("slurm.conf", &format!("ClusterName=lab\nSlurmctldHost=head(127.0.0.1)\nSlurmUser=slurm\nAuthInfo=socket={here}munge.sock,cred_expire=5
StateSaveLocation={here}ctld\nSlurmctldPidFile={here}ctld/pid\nSlurmdSpoolDir={here}spool-%n\nSlurmdPidFile={here}%n.pid
ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nJobCompType=jobcomp/filetxt\nJobCompLoc={here}ctld/completed.txt\nRebootProgram=/bin/true
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1\nKillWait=2\nTopologyPlugin=topology/tree
PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE
NodeName=gpu[001-003,007-009] NodeAddr=127.0.0.1 Port=[17001-17006]
PartitionName=train Nodes=ALL Default=YES\nPartitionName=urgent Nodes=ALL PriorityTier=9\n"));
        desk.write("topology.conf", "# Written by Weir from the fabric's topology. Changes made here are lost.\nSwitchName=any Nodes=gpu[001-003,007-009]\n");
        for words in ["chmod 755 .", "install -d -o slurm ctld"] {
            Run::of(&mut command(desk, &Vec::from_iter(words.split(' ')))).exits(0);
        }
        desk.write("munge.key", &"0123456789abcdef".repeat(4));
        let spawn = |words: &str| spawn(desk, words);
        let mut daemons = vec![spawn(&format!(
            "munged -F -f --key-file={here}munge.key --socket={here}munge.sock --pid-file={here}munge.pid --seed-file={here}munge.seed"
        ))];
        wait_for(|| desk.path("munge.sock").exists().then_some(()));
        daemons.extend(NODES.map(|node| spawn(&format!("slurmd -D -N {node}"))));
        daemons.push(spawn(CONTROLLER));
        let cluster = Self { desk, daemons };
        cluster.until("sinfo -h -p train -o %D,%T", "6,idle");
        cluster
    }

    pub(crate) fn restart_controller(&mut self) {
        self.daemons.pop();
        self.daemons.push(spawn(self.desk, CONTROLLER));
    }

    pub(crate) fn say(&self, words: &str) -> String {
        Run::of(&mut command(self.desk, &Vec::from_iter(words.split(' ')))).out.trim().to_owned()
    }

    #[track_caller]
    pub(crate) fn until(&self, words: &str, answer: &str) {
        let began = Instant::now();
        while self.say(words) != answer {
            let logs = ["slurm.log", "server.log"]
                .map(|log| std::fs::read_to_string(self.desk.path(log)).unwrap_or_default());
            assert!(
                began.elapsed().as_secs() < 150,
                "{words}: {}\n{}",
                self.say(words),
                logs.concat()
            );
            sleep(Duration::from_millis(300));
        }
    }

    fn submit(&self, partition: &str, name: &str) {
        Run::of(&mut command(
            self.desk,
            &["sbatch", "-N4", "--requeue", "-p", partition, "-J", name, "--wrap", "sleep 900"],
        ))
        .exits(0);
    }
}

fn spawn(desk: &Desk, words: &str) -> Process {
    let log = File::options().create(true).append(true).open(desk.path("slurm.log")).unwrap();
    Process::spawn(command(desk, &Vec::from_iter(words.split(' '))).stderr(log))
}

fn command(desk: &Desk, words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env("SLURM_CONF", desk.path("slurm.conf")).current_dir(desk.path(""));
    command
}

/// In Gb/s, from the NIC's own counter.
fn victims_rate(desk: &Desk) -> f64 {
    let words = || {
        wait_for(|| {
            desk.read("hosts/gpu010/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data")
                .trim()
                .parse::<f64>()
                .ok()
        })
    };
    let (before, began) = (words(), Instant::now());
    sleep(Duration::from_millis(500));
    32e-9 * (words() - before) / began.elapsed().as_secs_f64()
}

#[test]
fn a_storm_pages_once_and_its_job_moves_on_and_its_node_returns() {
    if !is_inside("slurm::a_storm_pages_once_and_its_job_moves_on_and_its_node_returns") {
        return;
    }
    let desk = Desk::new();
    let (slurm, services) = (Cluster::start(&desk), Services::start(&desk, 1));
    desk.write("f.yaml", &desk.run("topology generate leaf-spine --leaves 2 --hosts-per-leaf 6 --spines 1 --speed 100G --buffer 8MiB").exits(0).out);
    desk.write("w.yaml", WORKLOAD);
    let _lab =
        Process::start(&mut desk.command("lab --dir . --topology f.yaml --workload w.yaml")).0;
    desk.write(
        "weir.yaml",
        &(desk.read("weir.yaml").replace("[ecn, dcqcn]", "[ports, nodes, jobs]")
            + WEIR
            + &services.receivers(&["pagerduty"])),
    );
    let server = Server::start(&desk, 0);
    wait_for(|| {
        slurm.say("scontrol show topology leaf02").contains("Nodes=gpu[007-009]").then_some(())
    });

    slurm.say("scontrol update NodeName=gpu003,gpu009 State=DRAIN Reason=fan");
    slurm.submit("train", NAME);
    slurm.until("squeue -h -j1 -o %T,%N", "RUNNING,gpu[001-002,007-008]");
    slurm.say("scontrol update NodeName=gpu003 State=RESUME");
    server.wait_for("weir_job_host_info", 1.0);
    let healthy = (0..4).map(|_| victims_rate(&desk)).sum::<f64>() / 4.0;

    desk.write("faults", "pause-storm=gpu001:eth0");
    let began = Instant::now();
    wait_for(|| (victims_rate(&desk) < 0.05 * healthy).then_some(()));
    wait_for(|| (victims_rate(&desk) > 0.8 * healthy).then_some(()));
    let recovered = began.elapsed();
    assert_eq!(slurm.say("sinfo -h -n gpu001 -o %E"), "weir: pause-storm at gpu001:eth0");
    services.wait_for("pagerduty", 1);
    wait_for(|| (!slurm.say("squeue -h -j1 -o %N").contains("001")).then_some(()));
    desk.write("faults", "");
    slurm.until("squeue -h -j1 -o %T,%N", "RUNNING,gpu[002-003,007-008]");
    println!(
        "In polls of 1 s from the fault: the victims recover after {}, and the job runs again after {}",
        recovered.as_secs(),
        began.elapsed().as_secs()
    );
    slurm.until("sinfo -h -n gpu001,gpu009 -N -p train -o %T,%E", "idle,none\ndrained,fan");
    let pages: Vec<_> = services
        .accepted("pagerduty")
        .into_iter()
        .filter(|page| page.action.as_deref() == Some("trigger"))
        .collect();
    assert!(
        pages.len() == 1 && pages[0].text.as_ref().unwrap().contains(&format!("1 ({NAME})")),
        "{pages:?}"
    );

    slurm.submit("urgent", "urgent");
    slurm.until("squeue -h -o %i,%T --sort=i", "1,PENDING\n2,RUNNING");
    let runs = wait_for(|| {
        let runs =
            serde_json::from_str::<Value>(&server.get("/api/v1/jobs")).unwrap()["runs"].clone();
        (items(&runs).count() == 3).then_some(runs)
    });
    let stretches: Vec<_> = items(&runs)
        .map(|run| (run["id"].as_str().unwrap(), run["name"] == NAME, run["end"].is_null()))
        .collect();
    assert_eq!(stretches, [("1", true, false), ("1", true, false), ("2", false, true)]);
    assert_eq!(
        [&runs[0]["hosts"], &runs[1]["hosts"]],
        ["gpu[001-002,007-008]", "gpu[002-003,007-008]"]
    );
    desk.run("job 1")
        .exits(1)
        .says("The fabric is at fault for job 1")
        .says("pause-storm/gpu001/eth0");

    let direct: Slurm =
        serde_json::from_value(serde_json::json!({"conf": desk.path("slurm.conf")})).unwrap();
    assert_eq!(direct.past_runs("1").unwrap()[0].hosts, ["gpu001", "gpu002", "gpu007", "gpu008"]);
    let set = |node: &str, reason: &str, service| {
        direct.set(
            &Target { device: node.to_owned(), part: Part::Node(reason.to_owned()) },
            Setting::Service,
            Some(Is(service)),
        )
    };
    assert!(
        set("gpu009", "fan", Service::InService).is_err()
            && ["ALL", "gpu001,gpu002", "gpu[001-002]", "-h"].iter().all(|node| set(
                node,
                "x",
                Service::Drained
            )
            .is_err())
    );
    set("gpu002", "\" State=DOWN $(touch x)", Service::Drained).unwrap();
    assert!(
        slurm.say("sinfo -h -n gpu002 -p train -o %T").starts_with("drain")
            && !desk.path("x").exists()
    );
}
