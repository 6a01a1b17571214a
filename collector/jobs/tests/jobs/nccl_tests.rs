//! The layouts of nccl-tests' output, laid out here from its format strings.

use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_jobs::nccl::{Given, import, runs};
use weir_model::input::Source;

const HEADINGS: &str = "size count type redop root time algbw busbw #wrong time algbw busbw #wrong";
const FOOTER: &str = "# Out of bounds values : 0 OK\n";
const INFO: &str = "gpu1:41:41 [0] NCCL INFO comm 0xa rank 0 nranks 2 cudaDev 0 nvmlDev 0 busId 1 commId 0x1 - Init COMPLETE\n";

/// Two sizes, of which the larger has a bus bandwidth of 30 GB/s in place. `row` has `SIZE`, `OUT` and `IN`.
fn output(headings: &str, row: &str) -> String {
    let row = |size: u64| {
        let result =
            |algbw: f64| format!("{:.1} {algbw:.2} {:.2}", size as f64 / algbw / 1e3, 1.5 * algbw);
        row.replace("SIZE", &format!("   {size} {} float", size / 4))
            .replace("OUT", &result(18.0))
            .replace("IN", &result(20.0))
    };
    format!(
        "# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 1000000 maxBytes 2000000 step: 2(factor) warmup iters: 5 iters: 20
#  Rank  0 Group  0 Pid 41 on gpu1 device  0 [0x18] GPU
#  Rank  1 Group  0 Pid 42 on gpu2 device  0 [0x18] GPU
#  {headings}\n{}\n{}\n{FOOTER}",
        row(1_000_000),
        row(2_000_000)
    )
}

fn typical() -> String {
    output(HEADINGS, "SIZE sum -1 OUT 0 IN 0")
}

/// The bus bandwidth in GB/s, and whether it may pass.
fn verdicts(text: &str) -> Vec<(Option<f64>, bool)> {
    let runs = runs(&Source::new("out", text));
    runs.iter()
        .map(|run| (run.largest().map(|row| row.bus_bandwidth / 1e9), run.defects().is_empty()))
        .collect()
}

#[test]
fn every_layout_gives_the_same_bandwidth() {
    let layouts = [
        typical(),
        output(
            "size count type redop time algbw busbw error time algbw busbw error",
            "SIZE sum OUT 2e-07 IN 2e-07",
        )
        .replace(" Group  0", ""),
        output(
            "size count type time algbw busbw error time algbw busbw error",
            "SIZE OUT 0e+00 IN 0e+00",
        ),
        output(&HEADINGS.replace("time", "cputime"), "SIZE sum -1 OUT 0 IN 0"),
        output(&format!("{HEADINGS} timestamp"), "SIZE sum -1 OUT 0 IN 0 2026-03-02 09:00:01"),
        output(HEADINGS, "SIZE none -1 OUT 0 IN N/A"),
        output(HEADINGS, "SIZE sum -1@ OUT 0 IN 0").replace('@', INFO),
        output(HEADINGS, "SIZE sum -1 OUT 0gpu2:42:42 [0] NCCL @ Channel 00\n IN 0")
            .replace('@', "INFO"),
        output(HEADINGS, "SIZE sum -1[gpu2:00042] help-mpi-btl.txt / 2 more\n OUT 0 IN 0"),
        format!("{INFO}{}", typical()),
    ];
    for text in layouts {
        assert_eq!(verdicts(&text), [(Some(30.0), true)], "{text}");
        let jobs = import(&[Source::new("out", &text)], Given::default()).unwrap().yaml;
        assert!(
            jobs.contains("gpu[1-2]") && jobs.contains("rails: [0]") && jobs.contains("2MB"),
            "{jobs}"
        );
    }
    assert_eq!(verdicts(&typical().repeat(2)).len(), 2);
}

fn spoilt() -> Vec<String> {
    let without = |start: &str| {
        String::from_iter(typical().split_inclusive('\n').filter(|line| !line.starts_with(start)))
    };
    vec![
        without("# Out of"),
        without("   2000000"),
        without("   1000000"),
        typical().replace("0 OK", "2 FAILED"),
        output(HEADINGS, "SIZE sum -1 OUT 64 IN 0"),
        output(HEADINGS, "SIZE sum -1 OUT 0 IN 1.3e+06"),
        output(HEADINGS, "SIZE sum -1 OUT 0"),
        typical() + "gpu2: Test CUDA failure common.cu:9 'unspecified launch failure'\n",
        typical().replace(FOOTER, " .. gpu2 pid 42: Test failure common.cu:9\n"),
    ]
}

#[test]
fn a_run_that_died_lacks_rows_or_has_wrong_values_cannot_pass() {
    for text in spoilt() {
        assert!(matches!(verdicts(&text)[..], [(_, false)]), "{text}");
    }
}

/// As mpirun, srun, torchrun, pdsh, Kubernetes, Docker and syslog write it, up to three at once.
pub(crate) fn launched(text: &str, rng: &mut impl Rng) -> String {
    let rank = rng.random_range(0..4096);
    let prefixes = [
        format!("[1,{rank}]<stdout>:"),
        format!("[prterun-gpu1-77@1,{rank}]<stdout>: "),
        format!("{rank:4}: "),
        format!("[default{}]:", rank % 8),
        format!("[rank{rank}]: "),
        format!("gpu{rank}: "),
        format!("[pod/launcher-{rank}/main] "),
        format!("worker-{rank}  | "),
        "2026-03-02T09:00:01.123456789Z stdout F ".to_owned(),
        format!("Mar  2 09:00:01 gpu1 slurmstepd[{rank}]: "),
        format!("(RayTrainWorker pid={rank}, ip=192.0.2.7) "),
    ];
    let count = rng.random_range(1..=3);
    let (prefix, is_json) =
        (String::from_iter(prefixes.choose_multiple(rng, count).cloned()), rng.random_ratio(1, 5));
    let line = |line: &str| match format!("{prefix}{line}\n") {
        line if is_json => format!("{}\n", serde_json::json!({"log": line, "stream": "stdout"})),
        line => line,
    };
    text.lines().map(line).collect()
}

#[test]
fn no_launchers_prefix_changes_a_verdict() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(17);
    let interrupted = output(HEADINGS, "SIZE sum -1gpu1:41:41 [0] NCCL @ Connected\n OUT 0 IN 0")
        .replace('@', "INFO");
    for text in spoilt().into_iter().chain([typical(), interrupted]) {
        for _ in 0..150 {
            let launched = launched(&text, &mut rng);
            assert_eq!(verdicts(&launched), verdicts(&text), "{launched}");
        }
    }
}
