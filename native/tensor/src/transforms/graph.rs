//! The record that reverse-mode differentiation keeps, and the walk back through it. Neither recurses.

use super::custom::{Pull, Rule};
use super::derivatives::{self, Applied};
use super::frames::Level;
use super::tracer::Role;
use crate::Tensor;
use crate::cell::Shared;
use crate::ops::{self, Operand};
use corten_base::{BinaryOp, Error, Primitive, Result, ViewOp};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One count for all threads, since a collector's graph may grow on several.
static RECORDED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// While a graph is being dropped, the records that wait their turn.
    static DROPPING: RefCell<Option<Vec<Arc<Record>>>> = const { RefCell::new(None) };
}

/// One result of a node.
#[derive(Clone)]
pub(crate) struct Origin {
    node: Arc<Node>,
    result: usize,
}

struct Node {
    /// Greater than that of every parent.
    order: u64,
    /// None once a walk has freed it.
    record: Mutex<Option<Arc<Record>>>,
}

pub(super) type Parents = SmallVec<[Option<Origin>; 2]>;

struct Record {
    parents: Parents,
    step: Step,
}

/// Tensors here are the primals.
pub(super) enum Step {
    /// The position among the arguments that are being differentiated.
    Argument(usize),
    /// Its one parent is the history that it had before it became a leaf.
    Leaf(Arc<Shared>),
    Primitive {
        primitive: Primitive,
        inputs: SmallVec<[Tensor; 2]>,
        outputs: SmallVec<[Tensor; 2]>,
    },
    /// The parents are those of the inputs, and then perhaps those of the outputs.
    Custom {
        rule: Rule,
        inputs: Vec<Tensor>,
        outputs: Vec<Tensor>,
    },
}

/// Where a walk delivers a gradient.
pub(crate) enum End<'a> {
    Argument(usize),
    Leaf(&'a Arc<Shared>),
}

impl Origin {
    /// The first result of a new node.
    pub(super) fn new(parents: Parents, step: Step) -> Origin {
        let order = RECORDED.fetch_add(1, Relaxed);
        Origin {
            node: Arc::new(Node { order, record: Mutex::new(Some(Arc::new(Record { parents, step }))) }),
            result: 0,
        }
    }

    pub fn leaf(leaf: Arc<Shared>, history: Option<Origin>) -> Origin {
        Origin::new(smallvec::smallvec![history], Step::Leaf(leaf))
    }

    pub(super) fn sibling(&self, result: usize) -> Origin {
        Origin { node: self.node.clone(), result }
    }

    pub fn of(x: &Tensor, level: Level) -> Option<Origin> {
        if let Some(Role::Reverse { origin, .. }) = x.role_at(level) { Some(origin.clone()) } else { None }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let Some(record) = self.record.get_mut().take() else { return };
        let _ = DROPPING.try_with(|waiting| {
            let is_first = waiting.borrow().is_none();
            waiting.borrow_mut().get_or_insert_default().push(record);
            if is_first {
                // Each record is dropped here, outside the borrow, and its parents join the queue.
                std::iter::from_fn(|| waiting.borrow_mut().as_mut()?.pop()).for_each(drop);
                waiting.take();
            }
        });
    }
}

/// The nodes that have cotangents, by order.
#[derive(Default)]
struct Pending(BTreeMap<u64, (Arc<Node>, Cotangents)>);

type Cotangents = SmallVec<[Option<Tensor>; 1]>;

impl Pending {
    fn total(&mut self, origin: &Origin) -> &mut Option<Tensor> {
        let (_, totals) =
            self.0.entry(origin.node.order).or_insert_with(|| (origin.node.clone(), SmallVec::new()));
        totals.resize(totals.len().max(origin.result + 1), None);
        &mut totals[origin.result]
    }

    fn add(&mut self, origin: &Origin, cotangent: Tensor) -> Result<()> {
        match self.total(origin) {
            Some(total) => ops::binary_in_place(BinaryOp::Add, total, Operand::Tensor(&cotangent), false)?,
            empty => *empty = Some(cotangent),
        }
        Ok(())
    }

    fn add_all(
        &mut self,
        parents: &[Option<Origin>],
        cotangents: impl IntoIterator<Item = Option<Tensor>>,
    ) -> Result<()> {
        let mut pairs =
            parents.iter().zip(cotangents).filter_map(|(parent, cotangent)| parent.as_ref().zip(cotangent));
        pairs.try_for_each(|(parent, cotangent)| self.add(parent, cotangent))
    }
}

/// Carries cotangents back to every end that they reach. Unless `keep`, the nodes on the way are freed.
pub(crate) fn walk_back(
    seeds: impl IntoIterator<Item = (Origin, Tensor)>,
    keep: bool,
    mut deliver: impl FnMut(End, Tensor) -> Result<()>,
) -> Result<()> {
    let mut pending = Pending::default();
    seeds.into_iter().try_for_each(|(origin, seed)| pending.add(&origin, seed))?;
    while let Some((_, (node, mut totals))) = pending.0.pop_last() {
        let record = node.record.lock().clone().ok_or_else(|| {
            Error::Trace("backward: an earlier backward has freed part of this array's history: compute it again, or add the losses first".into())
        })?;
        let Record { parents, step } = &*record;
        if !keep && matches!(step, Step::Primitive { .. } | Step::Custom { .. }) {
            node.record.lock().take();
        }
        let wanted: SmallVec<[bool; 8]> = parents.iter().map(Option::is_some).collect();
        let mut only = || totals[0].take().expect("a pending node has a cotangent");
        match step {
            Step::Argument(position) => deliver(End::Argument(*position), only())?,
            Step::Leaf(leaf) => {
                let cotangent = only();
                pending.add_all(parents, [Some(cotangent.clone())])?;
                deliver(End::Leaf(leaf), cotangent)?;
            }
            // Many slices of one array share one total, or a loop over its rows would take quadratic time.
            Step::Primitive { primitive: Primitive::View(ViewOp::Slice(spans)), inputs, .. } => {
                let total = pending.total(parents[0].as_ref().expect("a recorded slice has a parent"));
                derivatives::add_to_slice(total, &inputs[0], spans, &only())?;
            }
            Step::Primitive { primitive, inputs, outputs } => {
                totals.resize(outputs.len(), None);
                pending.add_all(
                    parents,
                    derivatives::vjp(Applied { primitive, inputs, outputs }, &totals, &wanted)?,
                )?;
            }
            Step::Custom { rule, inputs, outputs } => {
                totals.resize(outputs.len(), None);
                let (wanted, cotangents) = (&wanted[..inputs.len()], &totals);
                if wanted.contains(&true) {
                    pending.add_all(parents, rule(Pull { inputs, outputs, cotangents, wanted })?)?;
                }
                pending.add_all(&parents[inputs.len()..], totals)?;
            }
        }
    }
    Ok(())
}
