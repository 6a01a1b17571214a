//! A transformer's shape, and the parameters that follow from it.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{input::Invalid, invalid};

use crate::yaml::Text;

/// GPT-3's width over its layers, for a model that is given by its size alone.
const ASPECT_RATIO: f64 = 128.0;
const DEFAULT_VOCABULARY: u32 = 50_257;
/// Published sizes are rounded, and leave embeddings in or out.
const TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    /// All its parameters, such as `70B`. Whatever else is left out is chosen to fit.
    parameters: Option<Text<Parameters>>,
    /// Give it with `width`, or give `parameters`.
    layers: Option<u32>,
    /// The hidden size.
    width: Option<u32>,
    /// The inner size of the feed-forward network, or of one expert. Default: 4 times `width`.
    ffn_width: Option<u32>,
    /// Whether that network has three matrices, as SwiGLU does. Default: `false`.
    #[serde(default)]
    gated: bool,
    /// Attention heads. It matters only beside `kv_heads`.
    heads: Option<u32>,
    /// For grouped-query attention. Default: `heads`.
    kv_heads: Option<u32>,
    /// Default: 50257.
    vocabulary: Option<u32>,
    /// Whether the output layer shares the embeddings, as GPT's does. Default: `false`.
    #[serde(default)]
    tied_embeddings: bool,
    /// Experts in each layer. Default: 1.
    experts: Option<u32>,
    /// How many of them each token uses. Default: 2, with experts.
    active_experts: Option<u32>,
}

#[derive(Clone, Copy)]
struct Parameters(f64);

/// A model with nothing left out.
pub(super) struct Shape {
    pub(super) layers: f64,
    pub(super) width: f64,
    pub(super) experts: u32,
    pub(super) active_experts: f64,
    /// Parameters outside the feed-forward networks, and those of one such network in every layer.
    pub(super) shared: f64,
    pub(super) per_expert: f64,
    /// The part of `shared` that is only looked up.
    pub(super) lookup: f64,
    pub(super) is_estimated: bool,
}

impl Model {
    pub(super) fn shape(&self) -> Result<Shape, Invalid> {
        let Self {
            layers,
            width,
            ffn_width,
            heads,
            kv_heads,
            vocabulary,
            experts,
            active_experts,
            ..
        } = *self;
        if [layers, width, ffn_width, heads, kv_heads, vocabulary, experts, active_experts]
            .contains(&Some(0))
        {
            return Err("no number of its `model` can be 0".into());
        }
        let (given, experts) =
            (self.parameters.map(|Text(Parameters(count))| count), experts.unwrap_or(1));
        let active_experts = active_experts.unwrap_or(experts.min(2));
        if active_experts > experts {
            return Err(invalid!(
                "`active_experts` is {active_experts}, of only {experts} `experts`"
            ));
        }
        let kv_share = match (heads, kv_heads) {
            (_, None) => 1.0,
            (Some(heads), Some(kv)) if kv <= heads => f64::from(kv) / f64::from(heads),
            _ => return Err("`kv_heads` needs at least as many `heads`".into()),
        };
        // A dense layer has about 12 times its width squared.
        let (layers, width) = match (layers.map(f64::from), width.map(f64::from), given) {
            (Some(layers), Some(width), _) => (layers, width),
            _ if experts > 1 => {
                return Err("a model with `experts` needs `layers` and `width`".into());
            }
            (Some(layers), None, Some(all)) => (layers, (all / 12.0 / layers).sqrt().round()),
            (None, width, Some(all)) => {
                let width = width.unwrap_or((all / 12.0 * ASPECT_RATIO).cbrt().round());
                ((all / 12.0 / width / width).round().max(1.0), width)
            }
            _ => return Err("give its `model` `parameters`, or `layers` and `width`".into()),
        };
        let embeddings = f64::from(vocabulary.unwrap_or(DEFAULT_VOCABULARY)) * width;
        let lookup = if self.tied_embeddings { 0.0 } else { embeddings };
        let router = if experts > 1 { f64::from(experts) } else { 0.0 };
        let (attention, norms) = ((2.0 + 2.0 * kv_share) * width, 2.0);
        let shared = layers * width * (attention + norms + router) + width + embeddings + lookup;
        let networks = |inner: f64| layers * width * inner * if self.gated { 3.0 } else { 2.0 };
        let per_expert = match (ffn_width, given) {
            (None, Some(all)) => (all - shared) / f64::from(experts),
            (inner, _) => networks(inner.map_or(4.0 * width, f64::from)),
        };
        let is_estimated = self.layers.is_none() || self.width.is_none();
        let active_experts = active_experts.into();
        let mut shape = Shape {
            layers,
            width,
            experts,
            active_experts,
            shared,
            per_expert,
            lookup,
            is_estimated,
        };
        // A small model's vocabulary may be anything.
        if let Some(all) = given.filter(|_| is_estimated) {
            (shape.shared, shape.per_expert, shape.lookup) = (all / 3.0, all * 2.0 / 3.0, 0.0);
        }
        let least =
            shape.shared + shape.per_expert.max(networks(width / 16.0)) * f64::from(experts);
        match given.filter(|&all| !is_estimated && (least / all - 1.0).abs() > TOLERANCE) {
            Some(all) => Err(invalid!(
                "its `model` has {} `parameters`, and its shape gives {}: correct one, or leave `parameters` out",
                billions(all),
                billions(least)
            )),
            None => Ok(shape),
        }
    }
}

impl Shape {
    pub(super) fn parameters(&self) -> f64 {
        self.shared + self.per_expert * f64::from(self.experts)
    }

    pub(super) fn active_parameters(&self) -> f64 {
        self.shared + self.per_expert * self.active_experts
    }
}

pub(super) fn billions(count: f64) -> String {
    format!("{:.2}B", count / 1e9)
}

impl FromStr for Parameters {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let plain = text.to_lowercase().replace(['_', ' '], "");
        let units = [
            ("m", 1e6),
            ("million", 1e6),
            ("b", 1e9),
            ("billion", 1e9),
            ("t", 1e12),
            ("trillion", 1e12),
            ("", 1.0),
        ];
        let count = units
            .iter()
            .find_map(|(unit, size)| Some(plain.strip_suffix(unit)?.parse::<f64>().ok()? * size));
        let count = count.filter(|count| (1e6..=1e15).contains(count));
        count.map(Self).ok_or_else(|| {
            invalid!("`{text}` is not a number of parameters: write such as 350M, 70B or 1.8T")
        })
    }
}
