//! The `weir` command. It parses arguments, calls the other packages, and prints.

// A release build lays out the drivers' nested futures over 128 deep, where the dev profile does not.
#![recursion_limit = "256"]

mod commands;
mod context;
mod diff;
mod evidence;
mod output;
mod progress;
mod signals;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use weir_api::{
    Exit, Failure,
    routes::{GetBalancing, GetBrake, GetRepairs, GetTuning},
};

use crate::{
    commands::{
        alarms, backup, balance, changes, check, collect, controls, demo, export, headroom,
        history, hosts, inspect, intent, job, jobs, lab, loops, manual, plan, probe, serve,
        simulate, tokens, top, topology, tune, worker, workload, write,
    },
    context::{Context, GeneralFlags},
};

/// With glibc's, a quarter of a large server's CPU time goes on allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_STATUSES: &str = "\
Exit status:
  0  Done
  1  Findings; or a change was refused or undone, and every device is as it was
  2  Bad usage or input
  3  Incomplete: a device could not be reached, or a simulation could not finish
  4  A change failed and left devices changed or unknown";

#[derive(Parser)]
#[command(name = "weir", version, about, max_term_width = 100, after_long_help = EXIT_STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    general: GeneralFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Collect, tune, apply, verify and find a storm, on a simulated fabric
    Demo(demo::Arguments),
    /// Run a simulated fabric behind real protocols, until stopped
    Lab(lab::Arguments),
    /// Read, make, discover or convert a topology
    #[command(subcommand)]
    Topology(topology::Command),
    /// Read counters and settings from switches and NICs
    Collect(collect::Arguments),
    /// Watch the worst ports
    Top(top::Arguments),
    /// Run every check, and name the causes: live, on a recording, or on past readings
    Inspect(inspect::Arguments),
    /// Say whether the fabric was at fault for a job, or explain NCCL's output
    Job(job::Arguments),
    /// List the jobs, with their hosts and times
    Jobs(jobs::Arguments),
    /// Suggest the best healthy hosts for a job, in ring order
    Hosts(hosts::Arguments),
    /// Show what a server has taken out of service, and why
    Repairs,
    /// Make an intent file from devices that are set as they should be
    #[command(subcommand)]
    Intent(intent::Command),
    /// Keep polling, and serve metrics, the fabric map and the API
    Serve(serve::Arguments),
    /// List, acknowledge, silence and test the server's alarms
    #[command(subcommand)]
    Alarms(alarms::Command),
    /// Show or export what the server has kept
    History(history::Arguments),
    /// Issue or revoke tokens for the server
    #[command(subcommand)]
    Tokens(tokens::Command),
    /// Make a workload from NCCL's logs
    #[command(subcommand)]
    Workload(workload::Command),
    /// Run a workload on the twin, once and exactly
    Simulate(simulate::Arguments),
    /// Search the twin for better DCQCN and ECN parameters
    Tune(tune::Arguments),
    /// Show what a server's tuning loop is doing, and has done
    Tuning,
    /// Place jobs' flows on paths, beside hashing and the lower bound
    Balance(balance::Arguments),
    /// Find the path that each UDP source port takes from this host to others
    Probe(probe::Arguments),
    /// Show what a server's balancing loop is doing, and has done
    Balancing,
    /// Work out the headroom and buffer that a link needs
    Headroom(headroom::Arguments),
    /// Show whom a server's brake is capping, and why
    Brake,
    /// Show what a parameters file would change on each device, and save that as a plan
    Plan(plan::Arguments),
    /// Let a plan be applied, for a time
    Approve(controls::Approve),
    /// Carry out a plan. If a write fails or the fabric gets worse, all is taken back
    Apply(write::Apply),
    /// Restore the values that a plan replaced
    Rollback(write::Rollback),
    /// List the plans and how far each has come
    Changes(changes::Arguments),
    /// Print a plan as a vendor's commands, Ansible variables or a boot-time unit
    Export(export::Arguments),
    /// Stop all plans from being applied, until --end
    Freeze(controls::Freezing),
    /// Show who planned, approved, applied, undid and froze what
    Audit,
    /// Take polls and runs of the twin through NATS, until stopped
    Worker(worker::Arguments),
    /// Try the configuration and every device that it names, and say how to mend each failure
    Check,
    /// Copy the state folder, also while the server runs
    Backup(backup::Backup),
    /// Fill an empty state folder from a backup
    Restore(backup::Restore),
    /// Replace a damaged journal, so that plans can be applied again
    Recover(backup::Recover),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Manual {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    let Arguments { command, general } = Arguments::parse();
    weir_local::logging::init(matches!(command, Command::Serve(_)));
    let context = Context::from(general);
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::incomplete);
    let exit = runtime.and_then(|runtime| runtime.block_on(run(command, &context))).unwrap_or_else(
        |failure| {
            output::note("error", &failure.message);
            failure.exit
        },
    );
    ExitCode::from(exit as u8)
}

async fn run(command: Command, context: &Context) -> Result<Exit, Failure> {
    match command {
        Command::Demo(arguments) => demo::run(arguments, context).await,
        Command::Lab(arguments) => lab::run(arguments, context).await,
        Command::Topology(command) => topology::run(command, context).await,
        Command::Top(arguments) => top::run(arguments, context).await,
        Command::Inspect(arguments) => inspect::run(arguments, context).await,
        Command::Job(arguments) => job::run(arguments, context).await,
        Command::Jobs(arguments) => jobs::run(arguments, context).await,
        Command::Hosts(arguments) => hosts::run(arguments, context).await,
        Command::Repairs => loops::run::<GetRepairs>("repairs", context).await,
        Command::Intent(command) => intent::run(command, context).await,
        Command::Serve(arguments) => serve::run(arguments, context).await,
        Command::Alarms(command) => alarms::run(command, context).await,
        Command::History(arguments) => history::run(arguments, context).await,
        Command::Tokens(command) => tokens::run(command, context),
        Command::Collect(arguments) => collect::run(arguments, context).await,
        Command::Workload(command) => workload::run(command, context),
        Command::Simulate(arguments) => simulate::run(arguments, context).await,
        Command::Tuning => loops::run::<GetTuning>("tuning", context).await,
        Command::Balancing => loops::run::<GetBalancing>("balancing", context).await,
        Command::Brake => loops::run::<GetBrake>("brake", context).await,
        Command::Balance(arguments) => balance::run(arguments, context).await,
        Command::Probe(arguments) => probe::run(arguments, context),
        Command::Headroom(arguments) => headroom::run(arguments, context),
        Command::Tune(arguments) => tune::run(arguments, context).await,
        Command::Plan(arguments) => plan::run(arguments, context).await,
        Command::Apply(arguments) => write::apply(arguments, context).await,
        Command::Rollback(arguments) => write::roll_back(arguments, context).await,
        Command::Approve(arguments) => controls::approve(arguments, context).await,
        Command::Freeze(arguments) => controls::freeze(arguments, context).await,
        Command::Worker(arguments) => worker::run(arguments, context).await,
        Command::Check => check::run(context).await,
        Command::Backup(arguments) => backup::back_up(arguments, context),
        Command::Restore(arguments) => backup::restore(arguments, context),
        Command::Recover(arguments) => backup::recover(arguments, context),
        Command::Completions { shell } => Ok(manual::completions(shell, Arguments::command())),
        Command::Manual { folder } => manual::pages(&folder, Arguments::command()),
        Command::Audit => controls::audit(context).await,
        Command::Export(arguments) => export::run(arguments, context).await,
        Command::Changes(arguments) => changes::run(arguments, context).await,
    }
}
