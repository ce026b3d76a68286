//! Products with a random sparse matrix that is drawn again on every use.

use crate::Array;
use crate::launch::{Launch, Team};
use crate::signature::Family;
use corten_base::{DType, Result, Side, WeightLaw, Wiring};

/// Passes what `Matrix` in events.cu reads.
fn describe(launch: &mut Launch, wiring: Wiring) -> &mut Launch {
    let ((lines, len), width) = (wiring.lines(), wiring.segment_width());
    launch.words([wiring.seed]).reals(DType::F32, [wiring.stretch().into()]);
    launch.list(&[lines, len, width].map(|size| size as isize))
}

fn segments(wiring: Wiring) -> usize {
    wiring.lines().1.div_ceil(wiring.segment_width())
}

pub(crate) fn multiply(wiring: Wiring, events: bool, inputs: &[Array], output: &Array) -> Result<()> {
    let (gpu, rows) = (output.gpu, output.size() / wiring.outputs);
    output.clear()?;
    if wiring.inputs == 0 || wiring.probability == 0.0 {
        return Ok(());
    }
    let (name, items) = match wiring.streams {
        Side::Inputs => ("spread", rows * wiring.inputs.div_ceil(Team::Warp as usize) * segments(wiring)),
        Side::Outputs => ("collect", output.size()),
    };
    let mut launch = gpu.kernel(Family::Events, name);
    launch.of_number(wiring.law as usize).sizes([rows, events.into()]).pointer(output);
    describe(&mut launch, wiring).arrays(inputs).run(items, Team::Warp)?;
    if wiring.law != WeightLaw::Constant {
        return Ok(());
    }
    let mut launch = gpu.kernel(Family::Events, "weigh");
    launch.sizes([output.size()]).pointer(output).array(&inputs[1]).run(output.size(), Team::Thread)
}

/// Writes a line to a row, with NaN where there is no synapse.
pub(crate) fn noise(wiring: Wiring, output: &Array) -> Result<()> {
    output.assign(&output.gpu.constant(f32::NAN, output.dtype, &[]))?;
    let mut launch = output.gpu.kernel(Family::Events, "write_noise");
    describe(launch.of_number(wiring.law as usize).pointer(output), wiring)
        .run(wiring.lines().0 * segments(wiring), Team::Warp)
}
