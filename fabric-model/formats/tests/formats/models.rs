//! Jobs that are given by their model's shape.

use weir_formats::{Derivation, parse_workload, parse_workload_with_derivations};
use weir_model::{
    routes::Routes,
    topology::generate::Blueprint,
    units::{BitRate, Nanos},
    workload::{Collective, Job},
};

use crate::{assert_refused, source};

const GPT3: &str = "{layers: 96, width: 12288, tied_embeddings: true}";
const LLAMA_7B: &str =
    "{layers: 32, width: 4096, ffn_width: 11008, gated: true, vocabulary: 32000}";
const MIXTRAL: &str = "{layers: 32, width: 4096, ffn_width: 14336, gated: true, heads: 32, kv_heads: 8, vocabulary: 32000, experts: 8}";

/// 144 hosts.
fn fabric(rails: usize) -> Routes {
    let blueprint = Blueprint { rails, ..Blueprint::leaf_spine(9, 16, 2, BitRate::gbps(400)) };
    Routes::new(blueprint.build().unwrap().into())
}

fn derive(rails: usize, hosts: usize, model: &str, more: &str) -> (Job, Derivation) {
    let text = format!(
        "jobs: [{{name: a, hosts: 'gpu[001-{hosts:03}]', model: {model}, accelerator: a100, {more}}}]"
    );
    let (mut workload, mut derivations) =
        parse_workload_with_derivations(&source(&text), &fabric(rails)).unwrap();
    (workload.jobs.remove(0), derivations.remove(0).unwrap())
}

fn sizes(job: &Job) -> Vec<u64> {
    job.phases.iter().map(|phase| phase.size.0).collect()
}

#[track_caller]
fn assert_near(value: u64, wanted: u64, share: f64) {
    assert!((value as f64 / wanted as f64 - 1.0).abs() <= share, "{value}, and not {wanted}");
}

#[test]
fn gpt3_by_its_shape_or_its_size_has_the_bytes_that_were_worked_out_by_hand() {
    let by_hand = parse_workload(
        &source(include_str!("../../../../configs/workloads/gpt3.yaml")),
        &fabric(8),
    );
    let by_hand = &by_hand.unwrap().jobs[0];
    for model in [GPT3, "{parameters: 175B}", "{parameters: 175e9, layers: 96}"] {
        let (job, _) = derive(
            8,
            128,
            model,
            "parallelism: {tensor: 8, pipeline: 16}, sequence: 2048, batch: 1536",
        );
        assert_eq!(job.phases.len(), by_hand.phases.len());
        for (derived, given) in job.phases.iter().zip(&by_hand.phases) {
            assert_eq!((derived.collective, &derived.groups), (given.collective, &given.groups));
            assert_near(derived.size.0, given.size.0, 0.02);
        }
    }
}

/// The counts are those of the models' released weights.
#[test]
fn parameters_are_as_published() {
    let llama_70b = "{layers: 80, width: 8192, ffn_width: 28672, gated: true, heads: 64, kv_heads: 8, vocabulary: 128256}";
    for (model, all, active) in [
        (LLAMA_7B, 6_738_415_616, 6_738_415_616),
        (llama_70b, 70_553_706_496, 70_553_706_496),
        (MIXTRAL, 46_702_792_704, 12_879_925_248),
    ] {
        let (_, derived) = derive(1, 2, model, "sequence: 2048, batch: 2");
        assert_eq!((derived.parameters, derived.active_parameters), (all, active));
    }
}

/// The volumes are those of Alibaba's AICB workloads (aliyun/aicb 23eec3c), for one sequence of 2,048 tokens.
#[test]
fn volumes_are_as_published() {
    let gpt_13b = "{layers: 40, width: 5120, vocabulary: 32000}";
    for (model, tensor, all_reduces, gathered) in [
        (gpt_13b, 8, 160 * 20_971_520, 3_248_619_520),
        (LLAMA_7B, 2, 128 * 16_777_216, 6_754_926_592),
    ] {
        let (job, _) = derive(
            1,
            2 * tensor,
            model,
            &format!("parallelism: {{tensor: {tensor}}}, sequence: 2048, batch: 2"),
        );
        assert_eq!(sizes(&job)[0], all_reduces);
        assert_near(sizes(&job)[1], gathered, 0.01);
    }
    // Under ZeRO-2.
    assert_eq!(sizes(&derive(1, 2, LLAMA_7B, "sequence: 2048, batch: 2").0), [13_476_831_232]);
}

#[test]
fn experts_exchange_tokens_and_their_gradients_go_only_to_their_replicas() {
    let (job, _) = derive(1, 16, MIXTRAL, "parallelism: {expert: 8}, sequence: 4096, batch: 16");
    let phases = job.phases.iter().map(|it| (it.collective, it.groups.len(), it.groups[0].len()));
    assert_eq!(
        Vec::from_iter(phases),
        [
            (Collective::AllToAll, 2, 8),
            (Collective::AllReduce, 1, 16),
            (Collective::AllReduce, 8, 2)
        ]
    );
    let expert = 32 * 3 * 4096 * 14336;
    assert_eq!(
        sizes(&job),
        [4096 * 4096 * 2 * 2 * 4 * 32, 2 * (46_702_792_704 - 8 * expert), 2 * expert]
    );
}

#[test]
fn computing_follows_the_accelerator_and_what_is_given_outranks_what_is_derived() {
    let gpt3 = |more: &str| {
        derive(
            8,
            128,
            GPT3,
            &format!(
                "parallelism: {{tensor: 8, pipeline: 16}}, sequence: 2048, batch: 1536, {more}"
            ),
        )
        .0
    };
    // 6 operations for each parameter and token, and 3% more for attention, on 1,024 × 312 TFLOPS.
    assert_near(gpt3("utilization: 50%").compute.0, 21_200_000_000, 0.005);
    assert_eq!(gpt3("precision: fp8").compute, gpt3("precision: bf16").compute);
    assert_near(sizes(&gpt3("precision: fp32"))[1], 2 * sizes(&gpt3("precision: fp16"))[1], 1e-6);
    let given = gpt3("compute: 5s, size: 1GB");
    assert_eq!((given.compute, sizes(&given)[1]), (Nanos::seconds(5), 1_000_000_000));
}

#[test]
fn a_shape_that_cannot_be_meant_is_refused() {
    let job = |keys: &str| format!("jobs:\n- {{name: a, hosts: 'gpu[001-004]', {keys}}}");
    let run = "sequence: 2048, batch: 8, accelerator: h100";
    let cases = [
        (job(&format!("model: {{parameters: 70}}, {run}")), "such as 350M, 70B"),
        (job(&format!("model: {{layers: 80}}, {run}")), "`parameters`, or `layers` and `width`"),
        (job(&format!("model: {{parameters: 7B, layers: 80, width: 8192}}, {run}")), "correct one"),
        (job(&format!("model: {{layers: 0, width: 8}}, {run}")), "can be 0"),
        (
            job(&format!("model: {{parameters: 7B}}, parallelism: {{expert: 2}}, {run}")),
            "must divide",
        ),
        (job("model: {parameters: 7B}, sequence: 2048, batch: 2, accelerator: h100"), "at least 4"),
        (job("model: {parameters: 7B}, sequence: 2048, batch: 8"), "`accelerator`"),
        (job("model: {parameters: 7B}, sequence: 2048, batch: 8, accelerator: tpu"), "400TFLOPS"),
        (job("collective: all-reduce, size: 1MB, batch: 8"), "`batch` needs a `model`"),
    ];
    let cases = cases.each_ref().map(|(text, words)| (text.as_str(), 2, *words));
    assert_refused(|source| parse_workload(source, &fabric(1)), &cases);
}
