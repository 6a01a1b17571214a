#![allow(clippy::unwrap_used)]

use std::{cell::Cell, sync::Mutex};

use weir_model::{
    ecn::EcnLimits,
    input::Source,
    knobs::Knob,
    params::Params,
    routes::Routes,
    topology::generate::Blueprint,
    units::{BitRate, Bytes, Probability},
    workload::Workload,
};
use weir_tuner::{
    Budget, Evaluator, Goal, LocalEvaluator, Measurement, Options, Progress, Start, Trial,
    TuneError, Tuning, Watcher, tune,
};
use weir_twin::{Equipment, Scenario};

/// Eight hosts on two leaves, which share one uplink each.
fn scenario(job: &str) -> Scenario {
    let topology = Blueprint::leaf_spine(2, 4, 1, BitRate::gbps(100)).build().unwrap();
    let routes = Routes::new(topology.into());
    let workload =
        Workload::parse(&Source::new("jobs", format!("jobs: [{job}]")), &routes).unwrap();
    Scenario::new(routes, workload, Equipment::default()).unwrap()
}

fn congested() -> Scenario {
    scenario(
        "{name: '<b>moe</b>', hosts: 'gpu[001-008]', collective: all-to-all, size: 8MB, steps: 2}",
    )
}

fn options(evaluations: u32) -> Options {
    Options::new(Goal::Finish, Budget::Evaluations(evaluations))
}

fn search(scenario: &Scenario, options: &Options) -> Tuning {
    tune(scenario, &Start::default(), options, &LocalEvaluator(scenario), &()).unwrap()
}

/// Keeps each trial, after a trip through JSON such as a remote worker's would make.
struct Recorder<'a>(LocalEvaluator<'a>, Mutex<Vec<Trial>>);

impl Evaluator for Recorder<'_> {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement> {
        let sent: Vec<Trial> = serde_json::from_value(serde_json::json!(trials)).unwrap();
        assert_eq!(sent, trials);
        self.1.lock().unwrap().extend(sent);
        self.0.evaluate(trials)
    }
}

#[test]
fn one_thread_and_two_give_the_same_winner() {
    let scenario = congested();
    let [one, two] = [1, 2].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| search(&scenario, &options(80)))
    });
    assert_eq!(one, two);
    assert!(one.changed && one.gain > 0.05, "{}", one.verdict);
    assert!((70.0..=80.0).contains(&one.evaluations), "{}", one.evaluations);
    assert_eq!(Params::parse(&Source::new("", one.params.to_yaml())).unwrap().0, one.params);
}

#[test]
fn a_workload_that_already_runs_at_line_rate_is_left_alone() {
    let scenario =
        scenario("{name: ring, hosts: 'gpu[001-004]', collective: all-reduce, size: 2MB}");
    for goal in [Goal::Finish, Goal::Quiet] {
        let tuning = search(&scenario, &Options::new(goal, Budget::Evaluations(60)));
        assert!(!tuning.changed && tuning.changes.is_empty(), "{}", tuning.verdict);
        assert_eq!((&tuning.params, &tuning.best), (&Params::default(), &tuning.baseline));
        assert!(tuning.report(&scenario).unwrap().contains("Change nothing"));
    }
}

#[test]
fn only_values_that_the_devices_hold_are_tried_and_the_answer_comes_from_unseen_seeds() {
    let scenario = congested();
    let limits = EcnLimits {
        max_threshold: Bytes(100 * 9216),
        threshold_step: Bytes(9216),
        pmax_step: Probability::percent(5),
    };
    let mut start = Start::default();
    start.bounds.ecn = Some(limits);
    start.bounds.knobs.insert(Knob::AdditiveStep, 10..=40);
    start.bounds.knobs.remove(&Knob::CutPeriod);
    let recorder = Recorder(LocalEvaluator(&scenario), Mutex::default());
    let tuning = tune(&scenario, &start, &options(60), &recorder, &()).unwrap();

    let trials = recorder.1.into_inner().unwrap();
    for params in trials.iter().map(|trial| &trial.params).filter(|params| **params != start.params)
    {
        assert!((10..=40).contains(&params.mlx5.0[&Knob::AdditiveStep]));
        assert!(params.mlx5.0[&Knob::MinRate] <= 1000);
        assert!(!params.mlx5.0.contains_key(&Knob::CutPeriod));
        limits.check(&params.ecn.as_ref().unwrap()[0].curve).unwrap();
    }
    let is_unseen = |trial: &Trial| tuning.seeds.contains(&trial.seed);
    assert!(trials.iter().map(is_unseen).is_sorted(), "the search used a confirming seed");
    assert!(tuning.seeds.len() >= 5 && trials.last().is_some_and(is_unseen));
}

#[test]
fn an_interrupted_search_keeps_its_best_so_far() {
    struct Impatient(Cell<bool>);
    impl Watcher for Impatient {
        fn report(&self, progress: Progress<'_>) {
            if matches!(progress, Progress::Searching { gain, .. } if gain > 0.1) {
                self.0.set(true);
            }
        }
        fn wants_to_stop(&self) -> bool {
            self.0.get()
        }
    }
    let (scenario, watcher) = (congested(), Impatient(Cell::new(false)));
    let evaluator = LocalEvaluator(&scenario);
    let tuning = tune(&scenario, &Start::default(), &options(2000), &evaluator, &watcher).unwrap();
    assert!(tuning.interrupted && tuning.changed && tuning.evaluations < 500.0, "{tuning:?}");
}

#[test]
fn the_report_stands_alone_and_keeps_names_as_text() {
    let scenario = congested();
    let tuning = search(&scenario, &options(80));
    let page = tuning.report(&scenario).unwrap();
    assert!(page.contains("&lt;b&gt;moe") && !page.contains("<b>moe"));
    assert!(tuning.changes.iter().all(|change| page.contains(&change.name)));
    assert_eq!((page.matches("<svg").count(), page.matches("<polyline").count()), (4, 7));
    for unwanted in ["http", "<script", "src=", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn latency_needs_a_flow_list() {
    let (scenario, options) = (congested(), Options::new(Goal::Latency, Budget::Evaluations(10)));
    let refusal = tune(&scenario, &Start::default(), &options, &LocalEvaluator(&scenario), &());
    assert!(matches!(refusal, Err(TuneError::LatencyOfJobs)));
}
