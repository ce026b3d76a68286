//! Products with a random sparse matrix that is drawn again on every use.

use crate::Array;
use crate::launch::{Family, Team};
use corten_base::{Result, Side, WeightLaw, Wiring};

/// The list that `Matrix` in events.cu reads, and the segments of a line.
fn describe(wiring: Wiring) -> ([u64; 5], usize) {
    let ((lines, len), width) = (wiring.lines(), wiring.segment_width());
    (
        [wiring.seed, lines as u64, len as u64, width as u64, wiring.stretch().to_bits().into()],
        len.div_ceil(width),
    )
}

pub(crate) fn multiply(wiring: Wiring, events: bool, inputs: &[Array], output: &Array) -> Result<()> {
    let (gpu, rows, (list, segments)) = (output.gpu, output.size() / wiring.outputs, describe(wiring));
    output.clear()?;
    if wiring.inputs == 0 || wiring.probability == 0.0 {
        return Ok(());
    }
    let (name, items) = match wiring.streams {
        Side::Inputs => ("spread", rows * wiring.inputs.div_ceil(Team::Warp as usize) * segments),
        Side::Outputs => ("collect", output.size()),
    };
    let mut launch = gpu.kernel(Family::Events, name);
    launch.of_number(wiring.law as usize).sizes([rows, events.into()]).pointer(output).list(&list);
    launch.arrays(inputs).run(items, Team::Warp)?;
    if wiring.law != WeightLaw::Constant {
        return Ok(());
    }
    let mut launch = gpu.kernel(Family::Events, "weigh");
    launch.sizes([output.size()]).pointer(output).array(&inputs[1]).run(output.size(), Team::Thread)
}

/// Writes a line to a row, with NaN where there is no synapse.
pub(crate) fn noise(wiring: Wiring, output: &Array) -> Result<()> {
    let (list, segments) = describe(wiring);
    output.assign(&output.gpu.constant(f32::NAN, output.dtype, &[]))?;
    let mut launch = output.gpu.kernel(Family::Events, "write_noise");
    launch
        .of_number(wiring.law as usize)
        .pointer(output)
        .list(&list)
        .run(wiring.lines().0 * segments, Team::Warp)
}
