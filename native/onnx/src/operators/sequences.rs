//! Sequences and optionals.

use super::*;

/// A loop could otherwise nest them without end.
pub(super) fn flat(items: Vec<Value>) -> Result<Value> {
    items.iter().try_for_each(|item| item.array().map(drop))?;
    Ok(Value::sequence(items))
}

fn position(c: &Call, at: usize, len: usize) -> Result<usize> {
    corten::shape::index(crate::OP, c.scalar_or(at, -1)?.to(), len)
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "SequenceEmpty" => {
            b.ignore(&["dtype"]);
            valued(|_| flat(Vec::new()))
        }
        "SequenceConstruct" => valued(|c| flat(c.values(0)?)),
        "SequenceLength" => one(|c| Tensor::from_slice(&[c.value(0).items()?.len() as i64], &[])),
        "SequenceAt" => {
            valued(|c| c.value(0).items().and_then(|items| Ok(items[position(c, 1, items.len())?].clone())))
        }
        "SequenceInsert" => valued(|c| {
            let mut items = c.value(0).items()?.to_vec();
            let is_last = !c.has(2) || c.int(2)? == items.len() as i64;
            items
                .insert(if is_last { items.len() } else { position(c, 2, items.len())? }, c.value(1).clone());
            flat(items)
        }),
        "SequenceErase" => valued(|c| {
            let mut items = c.value(0).items()?.to_vec();
            items.remove(position(c, 1, items.len())?);
            flat(items)
        }),
        "ConcatFromSequence" => {
            let (axis, join) = (
                b.needed("axis", Build::maybe_int)?,
                if b.flag("new_axis") { ops::stack } else { ops::concat },
            );
            valued(move |c| {
                Value::merged(c.value(0).items()?, |all| {
                    join(&all.iter().map(|x| c.on_model_device(x)).collect::<Result<Vec<_>>>()?, axis)
                })
            })
        }
        "SplitToSequence" => {
            let (axis, keeps_axis) = (b.int("axis", 0), b.int("keepdims", 1) != 0);
            valued(move |c| {
                let x = c.value(0).array()?;
                let len = x.shape()[axis_of(x, axis)?];
                let lengths = if c.optional(1)?.is_some_and(|own| own.rank() > 0) {
                    c.ints(1)?
                } else {
                    let each = positive(c.scalar_or(1, 1)?.to(), "a piece's length")?;
                    need!(len / each <= 1 << 22, "cannot make {} pieces", len / each);
                    shapes::even_lengths(len, each, len.div_ceil(each))
                };
                let piece = |x: Tensor| {
                    Ok(c.value(0).with_array(if keeps_axis || c.has(1) {
                        x
                    } else {
                        ops::squeeze(&x, Some(&[axis]))?
                    }))
                };
                flat(ops::split_sizes(x, &lengths, axis)?.into_iter().map(piece).collect::<Result<_>>()?)
            })
        }
        "Optional" => {
            b.ignore(&["type"]);
            valued(|c| Ok(c.value(0).clone()))
        }
        "OptionalHasElement" => one(|c| Tensor::from_slice(&[corten::Bool::from(c.has(0))], &[])),
        "OptionalGetElement" => {
            valued(|c| c.has(0).then(|| c.value(0).clone()).ok_or_else(|| bad!("the optional is empty")))
        }
        _ => return Ok(None),
    }))
}
