//! Products of rows that have been rounded to 16-bit integers, at twice float32's rate.
//!
//! Each row has its own scale, which gives it a length just under 2^15. So no product overflows 32
//! bits, and sums of integers are the same in any order, on any processor.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, i32x16};

use super::tile::has_wide_registers;
use super::{Float, Lanes};

/// Centres in a panel, and values in half a [`Pairs`].
pub const LANES: usize = 16;
const LENGTH: f32 = 32_000.0;
/// Rows that share each load of a panel.
const GROUP: usize = 4;

/// Thirty-two columns: lane `i` holds columns `i` and `16 + i`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Pairs([i32; LANES]);

impl Pairs {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> i16x32<S> {
        i32x16::from_slice(simd, &self.0).bitcast()
    }

    #[inline(always)]
    pub fn widen<S: Simd>(&self, simd: S) -> [f32x16<S>; 2] {
        let both = i32x16::from_slice(simd, &self.0);
        [((both << 16) >> 16).to_float(), (both >> 16).to_float()]
    }
}

/// The [`Pairs`] in a row of `d` columns. As floats it has twice as many [`Lanes`].
pub fn width_of(d: usize) -> usize {
    d.div_ceil(2 * LANES)
}

/// The most by which rounding changes the product of two rows of length 1.
pub fn product_error(d: usize) -> f32 {
    let of_row = 0.5 * (d as f32).sqrt() / LENGTH;
    // The last term covers float32's own rounding, in the rows and in their lengths.
    of_row * (2.0 + of_row) + 1e-6 * (8.0 + d as f32 / 256.0)
}

/// Maps a row to `(value - origin) * factor` in float32. The padding of `output` is left alone.
#[inline(always)]
pub fn shift<T: Float>(row: &[T], origin: &[T], factor: &[T], output: &mut [Lanes<f32>]) {
    let one = |value: T, origin: T, factor: T| ((value - origin) * factor).to_f64() as f32;
    let whole = [row, origin, factor].map(|values| values.as_chunks::<LANES>());
    let parts = whole[0].0.iter().zip(whole[1].0).zip(whole[2].0);
    for (lanes, ((row, origin), factor)) in output.iter_mut().zip(parts) {
        for lane in 0..LANES {
            lanes[lane] = one(row[lane], origin[lane], factor[lane]);
        }
    }
    for (lane, &value) in whole[0].1.iter().enumerate() {
        output[row.len() / LANES][lane] = one(value, whole[1].1[lane], whole[2].1[lane]);
    }
}

/// Rounds `row` into `output`. Returns the value of one step, and the row's squared length.
#[inline(always)]
pub fn round<S: Simd>(simd: S, row: &[Lanes<f32>], output: &mut [Pairs]) -> (f32, f32) {
    let (halves, mut squares) = (row.as_chunks::<2>().0, [f32x16::splat(simd, 0.0); 2]);
    for half in halves {
        for (sum, lanes) in squares.iter_mut().zip(half) {
            *sum = lanes.load(simd).mul_add(lanes.load(simd), *sum);
        }
    }
    let square = (squares[0] + squares[1]).reduce_sum();
    let steps = LENGTH / square.sqrt().max(1e-18);
    // Beside 1.5 * 2^23, a float's last bits are the nearest integer.
    let shifter = f32x16::splat(simd, 12_582_912.0);
    for (pairs, [low, high]) in output.iter_mut().zip(halves) {
        let low: i32x16<S> = low.load(simd).mul_add(steps, shifter).bitcast();
        let high: i32x16<S> = high.load(simd).mul_add(steps, shifter).bitcast();
        ((low & 0xffff) | (high << 16)).store_slice(&mut pairs.0);
    }
    (steps.recip(), square)
}

/// The products of one row with four others.
#[inline(always)]
pub fn four_products<S: Simd>(simd: S, row: &[Pairs], others: [&[Pairs]; 4]) -> [f32; 4] {
    let mut sums = [i32x16::splat(simd, 0); 4];
    let [a, b, c, d] = others;
    for ((own, (a, b)), (c, d)) in row.iter().zip(a.iter().zip(b)).zip(c.iter().zip(d)) {
        let own = own.load(simd);
        sums[0] += own.pairwise_dot_product(a.load(simd));
        sums[1] += own.pairwise_dot_product(b.load(simd));
        sums[2] += own.pairwise_dot_product(c.load(simd));
        sums[3] += own.pairwise_dot_product(d.load(simd));
    }
    let [a, b, c, d] = sums;
    [
        a.reduce_sum() as f32,
        b.reduce_sum() as f32,
        c.reduce_sum() as f32,
        d.reduce_sum() as f32,
    ]
}

/// Sixteen rounded centres side by side: a [`Pairs`] holds the same two columns of each.
pub struct Panel {
    pairs: Vec<Pairs>,
}

impl Panel {
    /// Lanes beyond the `centres` are zero.
    pub fn new<'a>(centres: impl Iterator<Item = &'a [Pairs]>, width: usize) -> Self {
        let mut pairs = vec![Pairs::default(); width * LANES];
        for (lane, centre) in centres.enumerate() {
            let values = centre.iter().flat_map(|each| each.0);
            pairs
                .iter_mut()
                .zip(values)
                .for_each(|(to, value)| to.0[lane] = value);
        }
        Self { pairs }
    }
}

/// Calls `visit(row, panel, products)` for all `rows` and `panels`, each row's panels in order.
#[inline(always)]
pub fn for_each_product<S: Simd>(
    simd: S,
    rows: &[&[Pairs]],
    panels: &[Panel],
    mut visit: impl FnMut(usize, usize, f32x16<S>),
) {
    let whole = if has_wide_registers(simd) {
        panels.len() / 3 * 3
    } else {
        0
    };
    for first in (0..whole).step_by(3) {
        multiply::<S, 3>(simd, rows, panels, first, &mut visit);
    }
    for first in whole..panels.len() {
        multiply::<S, 1>(simd, rows, panels, first, &mut visit);
    }
}

#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "fixed index loops unroll into registers"
)]
fn multiply<S: Simd, const PANELS: usize>(
    simd: S,
    rows: &[&[Pairs]],
    panels: &[Panel],
    first: usize,
    visit: &mut impl FnMut(usize, usize, f32x16<S>),
) {
    let width = panels[first].pairs.len() / LANES;
    let mut columns: [&[[Pairs; LANES]]; PANELS] = [&[]; PANELS];
    for at in 0..PANELS {
        columns[at] = &panels[first + at].pairs.as_chunks().0[..width];
    }
    for (start, group) in (0..).step_by(GROUP).zip(rows.chunks(GROUP)) {
        let mut own = [group[0]; GROUP];
        for at in 0..GROUP {
            own[at] = &group[at.min(group.len() - 1)][..width];
        }
        let mut sums = [[i32x16::splat(simd, 0); PANELS]; GROUP];
        for part in 0..width {
            for pair in 0..LANES {
                for row in 0..GROUP {
                    let value: i16x32<S> = i32x16::splat(simd, own[row][part].0[pair]).bitcast();
                    for at in 0..PANELS {
                        sums[row][at] +=
                            value.pairwise_dot_product(columns[at][part][pair].load(simd));
                    }
                }
            }
        }
        for row in 0..GROUP {
            for at in 0..PANELS {
                if row < group.len() {
                    visit(start + row, first + at, sums[row][at].to_float());
                }
            }
        }
    }
}
