//! The transforms that are running on this thread, and the side effects that pass through them.

use super::tracer::{self, Role};
use crate::Tensor;
use crate::cell::Shared;
use crate::program::{Source, Stage};
use corten_base::shape::join;
use corten_base::{DType, Error, Place, Result};
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Each level takes native stack, whose overflow the JVM cannot survive.
pub(crate) const MAX_DEPTH: usize = 32;

thread_local! {
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
    static INNERMOST: Cell<Level> = const { Cell::new(Level::NONE) };
}

/// Names one run of a transform or a gradient collector. Inner ones start later, so they are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Level(u64);

impl Level {
    pub const NONE: Level = Level(0);

    pub fn next(collects: bool) -> Level {
        static NEXT: AtomicU64 = AtomicU64::new(2);
        Level(NEXT.fetch_add(2, Relaxed) + u64::from(collects))
    }

    pub fn collects(self) -> bool {
        self.0 % 2 == 1
    }

    /// That of the innermost running transform. Collectors do not count.
    #[inline]
    pub fn innermost() -> Level {
        INNERMOST.get()
    }

    /// On this thread.
    pub fn is_running(self) -> bool {
        match self.collects() {
            true => crate::collector::recording() == Some(self),
            false => FRAMES.with_borrow(|frames| frames.iter().any(|frame| frame.level == self)),
        }
    }
}

pub(crate) enum Kind {
    Derivative,
    Batch { size: usize, draws_differ: bool },
    Stage(Box<Stage>),
}

pub(crate) struct Frame {
    pub level: Level,
    pub kind: Kind,
    /// Updates of variables. They take effect when the transform ends well, so no other thread sees a tracer.
    pub writes: Vec<(Arc<Shared>, Tensor)>,
}

/// Takes the innermost frame off, even after an error or a panic.
struct Running;

impl Running {
    fn pop() -> Frame {
        FRAMES.with_borrow_mut(|frames| {
            let frame = frames.pop().expect("a transform is running");
            INNERMOST.set(frames.last().map_or(Level::NONE, |outer| outer.level));
            frame
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        Running::pop();
    }
}

/// Runs the body in a new frame, and returns that frame with its updates still to make.
pub(crate) fn run_apart<R>(kind: Kind, body: impl FnOnce(Level) -> Result<R>) -> Result<(R, Frame)> {
    if FRAMES.with_borrow(Vec::len) >= MAX_DEPTH {
        return Err(Error::Trace(format!("transforms nest at most {MAX_DEPTH} deep")));
    }
    let level = Level::next(false);
    FRAMES.with_borrow_mut(|frames| frames.push(Frame { level, kind, writes: Vec::new() }));
    INNERMOST.set(level);
    let running = Running;
    let result = body(level)?;
    std::mem::forget(running);
    Ok((result, Running::pop()))
}

/// Runs the body in a new frame, and then passes its updates of variables outwards.
pub(super) fn run<R>(kind: Kind, body: impl FnOnce(Level) -> Result<R>) -> Result<R> {
    let (result, Frame { level, writes, .. }) = run_apart(kind, body)?;
    if let Some((variable, _)) =
        writes.iter().find(|(_, value)| matches!(value.role_at(level), Some(Role::Batched(_))))
    {
        let name = variable.describe();
        return Err(Error::Trace(format!("vmap: {name} cannot hold a different value for each example")));
    }
    writes.into_iter().for_each(|(variable, value)| write(variable, value.primal_at(level).clone()));
    Ok(result)
}

pub(crate) fn with_stage<R>(level: Level, work: impl FnOnce(&mut Stage) -> R) -> R {
    FRAMES.with_borrow_mut(|frames| match frames.iter_mut().find(|frame| frame.level == level) {
        Some(Frame { kind: Kind::Stage(stage), .. }) => work(stage),
        _ => unreachable!("a staged tracer is checked to be live first"),
    })
}

/// That of the innermost branch of a conditional that is being traced.
#[inline]
pub(super) fn branch() -> Level {
    if Level::innermost() == Level::NONE {
        return Level::NONE;
    }
    FRAMES.with_borrow(|frames| {
        let is_branch = |frame: &&Frame| matches!(&frame.kind, Kind::Stage(stage) if stage.is_branch);
        frames.iter().rfind(is_branch).map_or(Level::NONE, |frame| frame.level)
    })
}

/// Whether a function has been traced for later since this level was the innermost.
pub(crate) fn is_staging_above(level: Level) -> bool {
    FRAMES.with_borrow(|frames| {
        frames.iter().any(|frame| frame.level > level && matches!(frame.kind, Kind::Stage(_)))
    })
}

/// What the running transforms show in place of a shared value, if anything.
pub(crate) fn read(shared: &Arc<Shared>) -> Option<Tensor> {
    if Level::innermost() == Level::NONE {
        return None;
    }
    FRAMES.with_borrow_mut(|frames| {
        frames.iter_mut().rev().find_map(|frame| {
            let written = frame.writes.iter().find(|(variable, _)| Arc::ptr_eq(variable, shared));
            match (written, &mut frame.kind) {
                (Some((_, value)), _) => Some(value.clone()),
                (None, Kind::Stage(stage)) => Some(stage.shared_input(frame.level, shared)),
                (None, _) => None,
            }
        })
    })
}

/// The value has the variable's type.
pub(crate) fn write(variable: Arc<Shared>, value: Tensor) {
    FRAMES.with_borrow_mut(|frames| match frames.last_mut() {
        None => variable.replace(value),
        Some(Frame { writes, .. }) => {
            match writes.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &variable)) {
                Some(earlier) => earlier.1 = value,
                None => writes.push((variable, value)),
            }
        }
    });
}

/// Unused random keys as `(shape..., 2)`: others for each example of a batch, and for each call of a program.
pub(crate) fn draw_keys(shape: &[usize]) -> Result<Tensor> {
    fn through(frames: &mut [Frame], shape: &[usize]) -> Result<Tensor> {
        let Some((frame, outer)) = frames.split_last_mut() else { return crate::random::unused_keys(shape) };
        match &mut frame.kind {
            Kind::Batch { size, draws_differ: true } => {
                Ok(tracer::batched(frame.level, through(outer, &join(&[&[*size], shape]))?))
            }
            Kind::Stage(stage) => {
                let like = Tensor::absent(DType::U64, &join(&[shape, &[2]]), Place::CPU);
                Ok(stage.input(frame.level, Source::Keys(shape.into()), &like))
            }
            _ => through(outer, shape),
        }
    }
    FRAMES.with_borrow_mut(|frames| through(frames, shape))
}
