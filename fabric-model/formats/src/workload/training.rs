//! The bytes and the computing of one training step, from a model's shape.
//!
//! Tensor and pipeline volumes are those of Megatron-LM (Narayanan et al., SC 2021, section 3), and the operations
//! those of PaLM (Chowdhery et al., 2022, appendix B).

use std::str::FromStr;

use serde::Deserialize;
use weir_model::{
    input::{Invalid, unknown},
    invalid,
    units::{Bytes, Nanos},
};

use super::{
    model::{Shape, billions},
    parallelism::Degrees,
};

/// The makers' dense TFLOPS in 16 bits, and whether FP8 doubles that.
const ACCELERATORS: [(&str, f64, bool); 10] = [
    ("a100", 312.0, false),
    ("a800", 312.0, false),
    ("h100", 989.0, true),
    ("h200", 989.0, true),
    ("h800", 989.0, true),
    ("b200", 2250.0, true),
    ("gb200", 2500.0, true),
    ("mi250x", 383.0, false),
    ("mi300x", 1307.0, true),
    ("mi325x", 1307.0, true),
];

#[derive(Clone, Copy)]
pub(super) struct Accelerator {
    teraflops: f64,
    has_fp8: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Precision {
    #[default]
    Bf16,
    Fp16,
    Fp32,
    Fp8,
}

pub(super) struct Training {
    pub(super) shape: Shape,
    pub(super) degrees: Degrees,
    pub(super) sequence: u32,
    pub(super) batch: u32,
    pub(super) precision: Precision,
}

/// What each rank puts into each collective in one step.
#[derive(Default)]
pub(super) struct Sizes {
    pub(super) tensor: Option<Bytes>,
    pub(super) pipeline: Option<Bytes>,
    pub(super) expert: Option<Bytes>,
    pub(super) data: Option<Bytes>,
    pub(super) expert_data: Option<Bytes>,
}

/// How a job's figures came from its model.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Derivation {
    pub parameters: u64,
    pub active_parameters: u64,
    /// What each line is about, and its arithmetic.
    pub working: Vec<(&'static str, String)>,
}

impl Training {
    pub(super) fn sizes(&self) -> Result<(Sizes, Derivation), Invalid> {
        let (Self { shape, degrees, sequence, batch, .. }, bytes) = (self, self.precision.bytes());
        if *sequence == 0 || (*batch as usize) < degrees.data {
            return Err(invalid!(
                "`sequence` must be at least 1, and `batch`, the sequences of one step on all ranks, at least {}",
                degrees.data
            ));
        } else if shape.layers < degrees.pipeline as f64 {
            return Err(invalid!(
                "its {} layers cannot fill a pipeline of {}",
                shape.layers,
                degrees.pipeline
            ));
        } else if !(shape.experts as usize).is_multiple_of(degrees.expert) {
            return Err(invalid!(
                "expert ({}) must divide its model's `experts` ({})",
                degrees.expert,
                shape.experts
            ));
        }
        let [tensor, pipeline, data, expert] =
            [degrees.tensor, degrees.pipeline, degrees.data, degrees.expert]
                .map(|ways| ways as f64);
        let Shape { layers, width, active_experts, .. } = *shape;
        let (all, active) = (shape.parameters(), shape.active_parameters());
        let estimated = if shape.is_estimated { ", estimated from its size" } else { "" };
        let of_token = if active < all {
            format!(", {} of them for each token", billions(active))
        } else {
            String::new()
        };
        let mut working = vec![(
            "model",
            format!(
                "{} parameters{of_token}; {layers} layers of width {width}{estimated}",
                billions(all)
            ),
        )];
        let mut size = |name, ways: f64, formula: String, bytes: f64| {
            let size = (ways > 1.0).then_some(Bytes(bytes.ceil() as u64))?;
            working.push((name, format!("{formula} = {size:#}")));
            Some(size)
        };
        let activations = f64::from(*batch) / data * f64::from(*sequence) * width * bytes;
        let formula = format!(
            "{batch} sequences / {data} data × {sequence} tokens × {width} × {bytes} bytes"
        );
        let a = format!("{:#}", size("activations", 2.0, formula, activations).unwrap_or_default());
        let exchanges = 4.0 * layers / pipeline;
        let per_stage = format!("4 a layer × {layers} layers / {pipeline} pipeline");
        let of_experts = if expert > 1.0 { all - shape.shared } else { 0.0 };
        let gradients = |count| {
            format!(
                "{} gradients × {bytes} bytes / {tensor} tensor / {pipeline} pipeline",
                billions(count)
            )
        };
        let per_rank = bytes / tensor / pipeline;
        let sizes = Sizes {
            tensor: size("tensor", tensor, format!("{a} × {per_stage}"), activations * exchanges),
            expert: size(
                "expert",
                expert,
                format!("{a} / {tensor} tensor × {active_experts} experts × {per_stage}"),
                activations / tensor * active_experts * exchanges,
            ),
            pipeline: size(
                "pipeline",
                pipeline,
                format!("{a} / {tensor} tensor"),
                activations / tensor,
            ),
            data: size("data", data, gradients(all - of_experts), (all - of_experts) * per_rank),
            expert_data: size(
                "expert data",
                if expert > 1.0 { data / expert } else { 1.0 },
                format!("{} / {expert} expert", gradients(of_experts)),
                of_experts * per_rank / expert,
            ),
        };
        Ok((
            sizes,
            Derivation { parameters: all as u64, active_parameters: active as u64, working },
        ))
    }

    /// The time to compute one step, and its arithmetic.
    pub(super) fn compute(&self, accelerator: Accelerator, utilization: f64) -> (Nanos, String) {
        let Self { shape, degrees, sequence, batch, precision } = self;
        let weights = 6.0 * (shape.active_parameters() - shape.lookup);
        let per_token = weights + 12.0 * shape.layers * shape.width * f64::from(*sequence);
        let (tokens, ranks) = (
            f64::from(*batch) * f64::from(*sequence),
            degrees.tensor * degrees.pipeline * degrees.data,
        );
        let teraflops = accelerator.teraflops
            * match precision {
                // As TF32.
                Precision::Fp32 => 0.5,
                Precision::Fp8 if accelerator.has_fp8 => 2.0,
                _ => 1.0,
            };
        let time = Nanos(
            (1e9 * tokens * per_token / (ranks as f64 * teraflops * 1e12 * utilization)) as u64,
        );
        let (gigaflops, percent) = (per_token / 1e9, (1000.0 * utilization).round() / 10.0);
        (
            time,
            format!(
                "{tokens} tokens × {gigaflops:.1} GFLOP / ({ranks} ranks × {teraflops} TFLOPS × {percent}%) = {time:#}"
            ),
        )
    }
}

impl Precision {
    /// FP8 training still sends activations and gradients in 16 bits.
    fn bytes(self) -> f64 {
        if self == Self::Fp32 { 4.0 } else { 2.0 }
    }
}

impl FromStr for Accelerator {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.to_lowercase().replace(' ', "");
        let stated = name.strip_suffix("tflops").and_then(|number| number.parse().ok());
        let stated = stated
            .filter(|teraflops| (1.0..1e6).contains(teraflops))
            .map(|teraflops| (teraflops, false));
        let listed = ACCELERATORS
            .iter()
            .find(|(known, ..)| *known == name)
            .map(|&(_, peak, has_fp8)| (peak, has_fp8));
        let (teraflops, has_fp8) = listed.or(stated).ok_or_else(|| {
            let why = unknown("accelerator", text, ACCELERATORS.map(|(name, ..)| name));
            invalid!("{why} For any other, give its dense 16-bit peak, such as 400TFLOPS")
        })?;
        Ok(Self { teraflops, has_fp8 })
    }
}
