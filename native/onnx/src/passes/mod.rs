//! The rewrites of a graph. None knows a shape but the weights', so a fused node checks at run time that its
//! operands suit its kernel, and otherwise does what the nodes that it replaced did.

mod activations;
mod attention;
mod chains;
mod cleaning;
mod constants;
mod editor;
mod elements;
mod examples;
mod folding;
mod halves;
mod levels;
mod norms;
mod precision;
mod products;
mod sizes;

use crate::Port;
use crate::graph::{Graph, Values};
pub(crate) use chains::join_chains;
pub(crate) use cleaning::{remove_identities, take_static};
use corten::Result;
use editor::{Rule, apply};
pub(crate) use examples::group_examples;
pub use precision::Precision;

/// In order: each finds what those before it left.
const FUSIONS: &[Rule] = &[
    levels::integer_product,
    levels::rounding,
    norms::groups,
    norms::normalization,
    norms::affine,
    activations::gelu,
    activations::gated,
    activations::hard_swish,
    activations::angle,
    attention::attention,
    folding::folded_norm,
    folding::folded_scale,
    folding::padded_convolution,
    levels::convolution,
    levels::idle_rounding,
    products::linear,
    products::integer_linear,
    products::integer_convolution,
    products::ending,
];

pub(crate) fn rewrite(
    graph: &mut Graph,
    values: &mut Values,
    inputs: &[Port],
    precision: Precision,
) -> Result<()> {
    elements::remove_idle_casts(graph, values, inputs);
    constants::fold(graph, values);
    // Each user of some levels gets its own dequantization, and the next pass merges those.
    apply(graph, values, levels::in_floats);
    cleaning::merge_repeats(graph, values);
    sizes::gather(graph, values);
    cleaning::remove_dead_code(graph);
    for &rule in FUSIONS {
        apply(graph, values, rule);
        remove_identities(graph, values);
        cleaning::remove_dead_code(graph);
    }
    halves::keep_wide(graph, values);
    precision::store(graph, values, precision)?;
    cleaning::remove_dead_code(graph);
    Ok(())
}
