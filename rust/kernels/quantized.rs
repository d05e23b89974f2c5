//! Dot products of rows quantized to 16-bit integers, which run twice as fast as in `f32`.
//!
//! A row x is stored as the integers q = round(x / step), where step = ‖x‖ / [`QUANTIZED_NORM`].
//! Then x·y ≈ step_x * step_y * (q_x·q_y), with the error that [`dot_error_bound`] gives. Integer
//! sums are exact, so the result does not depend on the order of additions or on the CPU.

use fearless_simd::{f32x16, i16x32, i32x16, prelude::*};

use super::tile::has_512_bit_vectors;
use super::{Float, Lanes};

/// The number of 32-bit lanes in a vector, which is also the number of centres in a panel.
pub const LANES: usize = 16;
/// The norm of a quantized row. It is below 2^15, so values fit in `i16` and dot products in `i32`.
const QUANTIZED_NORM: f32 = 32_000.0;
const ROWS_PER_GROUP: usize = 4; // The number of rows that share each load from a panel.

/// One vector of 16 lanes, with a pair of `i16` values in each lane. In a quantized row, it holds a
/// block of 32 columns: lane i has column i in its low half and column 16 + i in its high half.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct I16Pairs([i32; LANES]);

impl I16Pairs {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> i16x32<S> {
        i32x16::from_slice(simd, &self.0).bitcast()
    }

    /// Unpacks 32 quantized columns to floats: 0 to 15 from the lanes' low halves, then 16 to 31.
    #[inline(always)]
    pub fn unpack<S: Simd>(&self, simd: S) -> [f32x16<S>; 2] {
        let pairs = i32x16::from_slice(simd, &self.0);
        [((pairs << 16) >> 16).to_float(), (pairs >> 16).to_float()]
    }
}

/// Returns the number of 32-column blocks in a row of `d` columns. A block takes one [`I16Pairs`]
/// when quantized, and two [`Lanes`] in `f32`.
pub fn blocks_per_row(d: usize) -> usize {
    d.div_ceil(2 * LANES)
}

/// Returns E such that |quantized dot product - x·y| ≤ E ‖x‖ ‖y‖ for rows of `d` columns.
///
/// Rounding moves each value by at most step / 2, so it moves a row x by at most ε ‖x‖, where
/// ε = √d / (2 * QUANTIZED_NORM). Therefore E = 2ε + ε², plus a term for `f32` rounding errors.
pub fn dot_error_bound(d: usize) -> f32 {
    let epsilon = 0.5 * (d as f32).sqrt() / QUANTIZED_NORM;
    let f32_error = 1e-6 * (8.0 + d as f32 / 256.0);
    epsilon * (2.0 + epsilon) + f32_error
}

/// Writes `(row - origin) * factor` to `output` as `f32`. Padding after the row is not changed.
#[inline(always)]
pub fn scale_row<T: Float>(row: &[T], origin: &[T], factor: &[T], output: &mut [Lanes<f32>]) {
    let scale = |value: T, origin: T, factor: T| ((value - origin) * factor).to_f64() as f32;
    let (row_chunks, row_tail) = row.as_chunks::<LANES>();
    let (origin_chunks, origin_tail) = origin.as_chunks::<LANES>();
    let (factor_chunks, factor_tail) = factor.as_chunks::<LANES>();
    let chunks = row_chunks.iter().zip(origin_chunks).zip(factor_chunks);
    for (lanes, ((row, origin), factor)) in output.iter_mut().zip(chunks) {
        for lane in 0..LANES {
            lanes[lane] = scale(row[lane], origin[lane], factor[lane]);
        }
    }
    for (lane, &value) in row_tail.iter().enumerate() {
        output[row.len() / LANES][lane] = scale(value, origin_tail[lane], factor_tail[lane]);
    }
}

/// Rounds `row` to 16-bit integers in `output`. Returns (step, ‖row‖²), where row ≈ step * output.
#[inline(always)]
pub fn quantize<S: Simd>(simd: S, row: &[Lanes<f32>], output: &mut [I16Pairs]) -> (f32, f32) {
    let (blocks, _) = row.as_chunks::<2>();
    let mut sums = [f32x16::splat(simd, 0.0); 2];
    for block in blocks {
        for (sum, lanes) in sums.iter_mut().zip(block) {
            *sum = lanes.load(simd).mul_add(lanes.load(simd), *sum);
        }
    }
    let squared_norm = (sums[0] + sums[1]).reduce_sum();
    let scale = QUANTIZED_NORM / squared_norm.sqrt().max(1e-18); // The row may be zero.
    // Adding 1.5 * 2^23 rounds an f32 to an integer, and leaves that integer in the low bits.
    let rounding_bias = f32x16::splat(simd, 12_582_912.0);
    for (pairs, [low, high]) in output.iter_mut().zip(blocks) {
        let low: i32x16<S> = low.load(simd).mul_add(scale, rounding_bias).bitcast();
        let high: i32x16<S> = high.load(simd).mul_add(scale, rounding_bias).bitcast();
        ((low & 0xffff) | (high << 16)).store_slice(&mut pairs.0);
    }
    (scale.recip(), squared_norm)
}

/// Returns the integer dot products of the quantized row `x` with four quantized rows `ys`.
#[inline(always)]
pub fn four_dot_products<S: Simd>(simd: S, x: &[I16Pairs], ys: [&[I16Pairs]; 4]) -> [f32; 4] {
    let mut sums = [i32x16::splat(simd, 0); 4];
    let [a, b, c, d] = ys;
    for ((block, (a, b)), (c, d)) in x.iter().zip(a.iter().zip(b)).zip(c.iter().zip(d)) {
        let block = block.load(simd);
        sums[0] += block.pairwise_dot_product(a.load(simd));
        sums[1] += block.pairwise_dot_product(b.load(simd));
        sums[2] += block.pairwise_dot_product(c.load(simd));
        sums[3] += block.pairwise_dot_product(d.load(simd));
    }
    [
        sums[0].reduce_sum() as f32,
        sums[1].reduce_sum() as f32,
        sums[2].reduce_sum() as f32,
        sums[3].reduce_sum() as f32,
    ]
}

/// Up to 16 quantized centres, transposed to shape (n_blocks * 16 column pairs, 16 centres).
/// Each vector holds the same two columns of all the centres, with one centre in each lane.
pub struct CentrePanel {
    pairs: Vec<I16Pairs>,
}

impl CentrePanel {
    /// Transposes up to 16 `centres` (32 * `n_blocks` i16 values) to one per lane; the rest are 0.
    pub fn new<'a>(centres: impl Iterator<Item = &'a [I16Pairs]>, n_blocks: usize) -> Self {
        let mut pairs = vec![I16Pairs::default(); n_blocks * LANES];
        for (lane, centre) in centres.enumerate() {
            let centre_pairs = centre.iter().flat_map(|block| block.0);
            for (vector, pair) in pairs.iter_mut().zip(centre_pairs) {
                vector.0[lane] = pair;
            }
        }
        Self { pairs }
    }
}

/// Calls `visit(row_index, panel_index, products)` for every row and panel, with the integer dot
/// products of the row with the panel's 16 centres. For each row, the panels come in order.
#[inline(always)]
pub fn for_each_dot_product<S: Simd>(
    simd: S,
    rows: &[&[I16Pairs]],
    panels: &[CentrePanel],
    mut visit: impl FnMut(usize, usize, f32x16<S>),
) {
    // With AVX-512 there are enough registers to process three panels at a time.
    let is_avx512 = has_512_bit_vectors(simd);
    let n_grouped = if is_avx512 { panels.len() / 3 * 3 } else { 0 };
    for first_panel in (0..n_grouped).step_by(3) {
        multiply_by_panels::<S, 3>(simd, rows, panels, first_panel, &mut visit);
    }
    for first_panel in n_grouped..panels.len() {
        multiply_by_panels::<S, 1>(simd, rows, panels, first_panel, &mut visit);
    }
}

/// Calls `visit(row, panel, dot products)` for all quantized `rows` and `PANELS` consecutive panels
/// of 16 centres each. It keeps `ROWS_PER_GROUP * PANELS` vectors of sums in registers.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "index loops are unrolled")]
fn multiply_by_panels<S: Simd, const PANELS: usize>(
    simd: S,
    rows: &[&[I16Pairs]],
    panels: &[CentrePanel],
    first_panel: usize,
    visit: &mut impl FnMut(usize, usize, f32x16<S>),
) {
    let n_blocks = panels[first_panel].pairs.len() / LANES;
    let mut centres: [&[[I16Pairs; LANES]]; PANELS] = [&[]; PANELS];
    for panel in 0..PANELS {
        centres[panel] = &panels[first_panel + panel].pairs.as_chunks().0[..n_blocks];
    }
    let first_rows = (0..).step_by(ROWS_PER_GROUP);
    for (first_row, group) in first_rows.zip(rows.chunks(ROWS_PER_GROUP)) {
        // A short last group is padded with copies of its last row.
        let mut padded = [group[0]; ROWS_PER_GROUP];
        for row in 0..ROWS_PER_GROUP {
            padded[row] = &group[row.min(group.len() - 1)][..n_blocks];
        }
        let mut sums = [[i32x16::splat(simd, 0); PANELS]; ROWS_PER_GROUP];
        for block in 0..n_blocks {
            for pair in 0..LANES {
                for row in 0..ROWS_PER_GROUP {
                    let x: i16x32<S> = i32x16::splat(simd, padded[row][block].0[pair]).bitcast();
                    for panel in 0..PANELS {
                        let y = centres[panel][block][pair].load(simd);
                        sums[row][panel] += x.pairwise_dot_product(y);
                    }
                }
            }
        }
        for row in 0..ROWS_PER_GROUP {
            for panel in 0..PANELS {
                if row < group.len() {
                    let products = sums[row][panel].to_float();
                    visit(first_row + row, first_panel + panel, products);
                }
            }
        }
    }
}
