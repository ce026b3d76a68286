//! Where the tiles lie, and the work on one of them.

use super::methods::{Method, Transform, WIDEST};
use crate::arrays::matrix::{MatrixMut, store};
use crate::gemm::Curve;
use crate::math::number::Real;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd, lanes_of};
use crate::windows::vector_starts;
use corten_base::Slide;
use std::ops::Range;

/// A value for each place along a method's side. The compiler would leave so long a body as a loop, over arrays in memory.
macro_rules! along {
    ($method:ident, |$at:ident| $value:expr) => {{
        let [a, b, c, d] = along!(@each $at, $value, 0 1 2 3);
        let [e, f] = if const { $method::SIDE == WIDEST } { along!(@each $at, $value, 4 5) } else { [a, a] };
        [a, b, c, d, e, f]
    }};
    (@each $at:ident, $value:expr, $($place:literal)+) => {
        [$({
            let $at: usize = $place;
            $value
        }),+]
    };
}

/// The tiles of a batch, numbered row by row.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    down: Slide,
    across: Slide,
    step: usize,
    /// In an image.
    pub lines: usize,
    pub per_line: usize,
}

/// By its first result.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    image: usize,
    y: usize,
    x: usize,
}

impl Tiling {
    pub fn new<M: Method>(slides: &[Slide]) -> Tiling {
        let (down, across) = (slides[0], slides[1]);
        let [lines, per_line] = [down, across].map(|slide| slide.places.div_ceil(M::STEP));
        Tiling { down, across, step: M::STEP, lines, per_line }
    }

    /// The same tiles, over an array of the results' size.
    pub fn of_outputs(self) -> Tiling {
        let [down, across] =
            [self.down, self.across].map(|slide| Slide { len: slide.places, before: 0, ..slide });
        Tiling { down, across, ..self }
    }

    pub fn per_image(self) -> usize {
        self.lines * self.per_line
    }

    #[inline(always)]
    pub fn tile(self, number: usize) -> Tile {
        let (line, x) = (number / self.per_line, number % self.per_line * self.step);
        Tile { image: line / self.lines, y: line % self.lines * self.step, x }
    }

    /// Spares a division for each.
    #[inline(always)]
    pub fn tiles(self, numbers: Range<usize>) -> impl Iterator<Item = Tile> {
        let next = move |&Tile { image, y, x }: &Tile| match (y + self.step, x + self.step) {
            (_, x) if x < self.across.places => Some(Tile { image, y, x }),
            (y, _) if y < self.down.places => Some(Tile { image, y, x: 0 }),
            _ => Some(Tile { image: image + 1, y: 0, x: 0 }),
        };
        std::iter::successors(Some(self.tile(numbers.start)), next).take(numbers.len())
    }

    #[inline(always)]
    pub fn first_result(self, tile: Tile) -> usize {
        (tile.image * self.down.places + tile.y) * self.across.places + tile.x
    }

    /// For a tile that an edge cuts, the nearest that it does not.
    #[inline(always)]
    pub fn uncut(self, tile: Tile) -> Option<Tile> {
        let [y, x] = [self.down, self.across].map(|slide| slide.places.saturating_sub(self.step));
        (tile.y > y || tile.x > x).then_some(Tile { y: tile.y.min(y), x: tile.x.min(x), ..tile })
    }

    /// The rows and columns of its results. At an edge it has fewer.
    #[inline(always)]
    fn size(self, tile: Tile) -> [usize; 2] {
        [self.step.min(self.down.places - tile.y), self.step.min(self.across.places - tile.x)]
    }

    /// What `find` makes of each pixel that a tile reads.
    #[inline(always)]
    fn square<X: Copy>(
        self,
        tile: Tile,
        side: usize,
        padding: X,
        find: impl Fn(usize) -> X,
    ) -> [[X; WIDEST]; WIDEST] {
        let (mut square, left) = ([[padding; WIDEST]; WIDEST], self.across.position(tile.x, 0));
        for (tap, line) in square[..side].iter_mut().enumerate() {
            let y = self.down.position(tile.y, tap) as usize;
            if y >= self.down.len {
                continue;
            }
            for (tap, slot) in line[..side].iter_mut().enumerate() {
                let x = left.wrapping_add_unsigned(tap) as usize;
                if x < self.across.len {
                    *slot = find((tile.image * self.down.len + y) * self.across.len + x);
                }
            }
        }
        square
    }

    /// Whether each window has at least some share of its tile's energy, given each pixel's. Never if that is not finite.
    #[inline(always)]
    pub fn is_even<M: Method, T: Real>(self, tile: Tile, energies: &[T], share: T) -> bool {
        let (square, [height, width]) =
            (self.square(tile, M::SIDE, T::ZERO, |at| energies[at]), self.size(tile));
        let (mut columns, mut least) = ([T::ZERO; WIDEST], T::HIGHEST);
        for line in &square {
            columns.iter_mut().zip(line).for_each(|(column, &energy)| *column += energy);
        }
        for y in 0..height {
            let band: [T; WIDEST] =
                std::array::from_fn(|x| square[y][x] + square[y + 1][x] + square[y + 2][x]);
            for x in 0..width {
                let window = band[x] + band[x + 1] + band[x + 2];
                least = if window < least { window } else { least };
            }
        }
        let total = columns.into_iter().fold(T::ZERO, |total, column| total + column);
        total < T::HIGHEST && total * share <= least
    }

    /// Writes a row for each point, with the channels of each tile in turn. The zeros are as many as the channels.
    #[inline(never)]
    pub fn transform<F: Transform, T: Real>(
        self,
        isa: Present,
        tiles: Range<usize>,
        [pixels, zeros]: [&[T]; 2],
        points: MatrixMut<T>,
    ) {
        let (channels, images) = (zeros.len(), tiles.end.div_ceil(self.per_image()));
        assert!(
            channels >= isa.lanes::<T>()
                && images * self.down.len * self.across.len * channels <= pixels.len()
        );
        assert!(F::SIDE * F::SIDE <= points.rows() && tiles.len() * channels <= points.columns());
        dispatch!(isa, simd => for (first, tile) in (0..).step_by(channels).zip(self.tiles(tiles.clone())) {
            let square = self.square(tile, F::SIDE, zeros.as_ptr(), |at| pixels.as_ptr().wrapping_add(at * channels));
            for channel in vector_starts(channels, lanes_of::<T, _>(simd)) {
                // SAFETY: each pixel is of an image that is asserted to be there, or is the zeros, and holds the vector.
                let lines = along!(F, |y| F::apply(along!(F, |x| unsafe { Lanes::<T, _>::read(simd, square[y][x].add(channel)) })));
                along!(F, |x| for (y, &point) in F::apply(column(&lines, x))[..F::SIDE].iter().enumerate() {
                    // SAFETY: the room for all points is asserted above.
                    unsafe { store(point, points.address(F::SIDE * y + x, first + channel)) }
                });
            }
        })
    }

    /// Writes a tile's results, from a run of whole vectors for each point. The target's first row is the result
    /// `origin`. Returns whether they were finite before their bias.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn restore<M: Method, T: Real, S: Simd>(
        self,
        simd: S,
        (tile, products): (Tile, &[T]),
        (bias, curve): (Option<&[T]>, Curve<T>),
        (target, origin): (&mut MatrixMut<T>, usize),
    ) -> bool {
        let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
        let (first, [height, width]) = (self.first_result(tile) - origin, self.size(tile));
        let (mut poison, held) = (zero, products.len() / M::POINTS);
        assert!(target.columns().next_multiple_of(lanes) <= held);
        for filter in (0..target.columns()).step_by(lanes) {
            let address =
                |y: usize, x: usize| products.as_ptr().wrapping_add((M::SIDE * y + x) * held + filter);
            // SAFETY: the run of each point holds this vector, as is asserted above.
            let halves = along!(M, |x| M::of_products(along!(M, |y| unsafe {
                Lanes::<T, S>::read(simd, address(y, x))
            })));
            let bias = bias.map(
                #[inline(always)]
                |bias| Lanes::within(simd, &bias[filter..]),
            );
            for y in 0..height.min(M::STEP) {
                let mut results = M::of_products(column(&halves, y));
                let results = &mut results[..M::STEP];
                poison = results.iter().fold(
                    poison,
                    #[inline(always)]
                    |poison, result| result.mul_add(zero, poison),
                );
                if let Some(bias) = bias {
                    for result in &mut *results {
                        *result = *result + bias;
                    }
                }
                curve.apply(simd, results);
                for x in 0..M::STEP {
                    if x < width {
                        results[x]
                            .store_within(&mut target.row(first + y * self.across.places + x)[filter..]);
                    }
                }
            }
        }
        !poison.reduce_sum().is_nan()
    }
}

#[inline(always)]
fn column<X: Copy, const N: usize>([a, b, c, d, e, f]: &[[X; N]; WIDEST], at: usize) -> [X; WIDEST] {
    [a[at], b[at], c[at], d[at], e[at], f[at]]
}
