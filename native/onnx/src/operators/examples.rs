//! Runs a body on a batch in pieces. The first input is the batch, and the others are what the body broadcasts to it.

use super::*;
use crate::plan::Frame;
use corten::{Device, runtime};

/// The fewest input elements that repay a pass over all the weights.
const PIECE: usize = 1 << 17;

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if b.op() != "corten.EachExample" {
        return Ok(None);
    }
    let (body, least_rank) = (b.body("body")?, b.positive("least_rank")?);
    Ok(Some(general(move |c| {
        let (x, plan, frame) = (c.value(0).tensor()?, c.body(body), c.frame());
        let (shared, device) = (frame.shared, frame.device);
        let run = |x: Tensor| plan.run(&mut Frame::new(shared, device), vec![x.into()]);
        let is_even = |at| {
            let fits = |own: &Tensor| own.rank() < x.rank() || own.rank() == x.rank() && own.shape()[0] == 1;
            c.value(at).tensor().is_ok_and(fits)
        };
        let is_plain = device == Device::Cpu && !shared.is_traced && !x.is_traced() && x.size() >= 2 * PIECE;
        if !(is_plain && x.rank() >= least_rank && x.shape()[0] > 1 && (1..c.len()).all(is_even)) {
            return run(x.clone());
        }
        let (batch, len) = (x.shape()[0], PIECE.div_ceil(x.size() / x.shape()[0]));
        let mut pieces: Vec<_> = (0..batch).step_by(len).map(|start| (start, Ok(Vec::new()))).collect();
        let work = |(start, results): &mut (usize, Result<Vec<Value>>)| {
            *results = part(x, 0, *start, batch.min(*start + len)).and_then(run);
        };
        // The pieces that would leave threads idle are shared by all of them instead.
        let (apart, together) = pieces.split_at_mut(batch / len / runtime::threads() * runtime::threads());
        runtime::in_parallel(apart, usize::MAX, work);
        together.iter_mut().for_each(work);
        let pieces = pieces.into_iter().map(|(_, results)| results).collect::<Result<Vec<_>>>()?;
        let joined = |at: usize| {
            let own: Vec<Value> = pieces.iter().map(|results| results[at].clone()).collect();
            Value::merged(&own, |all| shapes::joined(all, 0))
        };
        (0..pieces[0].len()).map(joined).collect()
    })))
}
