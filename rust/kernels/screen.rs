//! A fast nearest-centre search for many centres and many columns.
//!
//! The nearest centre c to a row x has the lowest *score*, ‖c‖² - 2 x·c. Quantized dot products
//! give every score to within a *margin* of 2E ‖x‖ ‖c‖ + 0.02E ‖c‖², where E is
//! [`quantized::dot_error_bound`] and the second term covers the `f32` rounding of ‖c‖². A centre
//! is ruled out if its score - margin exceeds the score + margin of another centre. Exact distances
//! are computed only for the few candidates that remain.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::quantized::{self, CentrePanel, I16Pairs, LANES};
use super::tile::lanes_in_mask;
use super::{Float, Lanes, range_chunks};
use crate::matrix::Matrix;
use crate::{parallel, with_simd};

/// The number of rows that are quantized at a time. They fit in the L2 cache.
const CHUNK_ROWS: usize = 64;

/// Quantized centres, which are used to rule out most centres before exact distances are computed.
pub struct CentreScreen<T> {
    /// The unscaled centres, with shape (k, d).
    centres: Vec<T>,
    /// The mean of the centres. It is subtracted before quantizing, to reduce cancellation.
    origin: Vec<T>,
    factor: Vec<T>,
    panels: Vec<CentrePanel>,
    panel_scales: Vec<PanelScales>,
}

/// The quantization step, ‖c‖ and ‖c‖² of the 16 centres in one panel.
struct PanelScales {
    steps: Lanes<f32>,
    norms: Lanes<f32>,
    squared_norms: Lanes<f32>, // Unused lanes are infinite, so that their scores are infinite too.
}

/// A centre that may be the nearest to a row.
struct Candidate {
    row: u32,
    centre: u32,
    score_lower_bound: f32,
}

impl<T: Float> CentreScreen<T> {
    /// Returns whether `n` rows, `d` columns and `k` centres are enough that ruling out centres
    /// with 16-bit dot products is faster than computing every distance.
    pub fn is_worthwhile(n: usize, d: usize, k: usize) -> bool {
        n >= CHUNK_ROWS && d >= 32 && k >= 12 && k * d >= 1 << 13
    }

    /// Rounds `(centre - mean centre) * factor` to 16-bit integers, in SIMD panels of 16 centres.
    pub fn new(centres: Matrix<T>, factor: &[T]) -> Self {
        let (k, d) = (centres.n_rows(), centres.n_columns());
        let n_blocks = quantized::blocks_per_row(d);
        let mut sums = vec![0.0; d];
        for centre in centres.rows() {
            for (sum, value) in sums.iter_mut().zip(centre) {
                *sum += value.to_f64();
            }
        }
        let origin: Vec<T> = sums.iter().map(|sum| T::from_f64(sum / k as f64)).collect();
        let panels_and_scales = parallel::map(range_chunks(0..k, LANES), |indices| {
            let mut scaled = vec![Lanes::default(); 2 * n_blocks];
            let mut integers = vec![I16Pairs::default(); indices.len() * n_blocks];
            let mut scales = PanelScales {
                steps: Lanes::default(),
                norms: Lanes::default(),
                squared_norms: Lanes::filled(f32::INFINITY), // Unused lanes are never nearest.
            };
            with_simd!(simd => for (lane, output) in integers.chunks_mut(n_blocks).enumerate() {
                let centre = centres.row(indices.start + lane);
                quantized::scale_row(centre, &origin, factor, &mut scaled);
                let (step, squared_norm) = quantized::quantize(simd, &scaled, output);
                scales.steps[lane] = step;
                scales.norms[lane] = squared_norm.sqrt();
                scales.squared_norms[lane] = squared_norm;
            });
            let panel = CentrePanel::new(integers.chunks(n_blocks), n_blocks);
            (panel, scales)
        });
        let (panels, panel_scales) = panels_and_scales.into_iter().unzip();
        Self {
            centres: centres.values().to_vec(),
            origin,
            factor: factor.to_vec(),
            panels,
            panel_scales,
        }
    }

    /// Writes the nearest centre of each row to `labels`, and its squared distance to `distances`.
    /// Gives up and returns false if a row has a missing value or a norm that is unsafe in `f32`.
    pub fn try_nearest(
        &self,
        data: Matrix<T>,
        rows: Range<usize>,
        labels: &mut [i32],
        distances: &mut [f64],
    ) -> bool {
        let d = data.n_columns();
        let (k, n_blocks) = (self.centres.len() / d, quantized::blocks_per_row(d));
        let mut scaled = vec![Lanes::default(); 2 * n_blocks];
        let mut integers = vec![I16Pairs::default(); CHUNK_ROWS * n_blocks];
        let mut candidates = Vec::new();
        let outputs = (labels.chunks_mut(CHUNK_ROWS)).zip(distances.chunks_mut(CHUNK_ROWS));
        with_simd!(simd => {
            for (chunk, (labels, distances)) in range_chunks(rows, CHUNK_ROWS).zip(outputs) {
                let chunk = data.slice(chunk);
                let mut row_scales = [(0.0, 0.0); CHUNK_ROWS];
                let outputs = integers.chunks_mut(n_blocks).zip(&mut row_scales);
                for (row, (output, step_and_norm)) in chunk.rows().zip(outputs) {
                    quantized::scale_row(row, &self.origin, &self.factor, &mut scaled);
                    let (step, squared_norm) = quantized::quantize(simd, &scaled, output);
                    if !(1e-20..1e20).contains(&squared_norm) {
                        return false;
                    }
                    *step_and_norm = (step, squared_norm.sqrt());
                }
                let integer_rows: Vec<_> = integers.chunks(n_blocks).take(chunk.n_rows()).collect();
                let upper_bounds =
                    self.find_candidates(simd, &integer_rows, &row_scales, &mut candidates);
                distances.fill(f64::INFINITY);
                for candidate in &candidates {
                    let (row, centre) = (candidate.row as usize, candidate.centre as usize);
                    if candidate.score_lower_bound <= upper_bounds[row] && centre < k {
                        let coordinates = &self.centres[centre * d..][..d];
                        let distance = self.exact_distance(simd, chunk.row(row), coordinates);
                        if distance < distances[row] {
                            (labels[row], distances[row]) = (centre as i32, distance);
                        }
                    }
                }
            }
            true
        })
    }

    /// Fills `candidates` with the centres that may be nearest to each of the quantized `rows`. The
    /// nearest has the lowest score, ‖x - c‖² - ‖x‖², which is known to within a rounding margin.
    /// `row_scales` has each row's (step, norm). Returns an upper bound on each row's lowest score.
    #[inline(always)]
    fn find_candidates<S: Simd>(
        &self,
        simd: S,
        rows: &[&[I16Pairs]],
        row_scales: &[(f32, f32); CHUNK_ROWS],
        candidates: &mut Vec<Candidate>,
    ) -> [f32; CHUNK_ROWS] {
        let error = quantized::dot_error_bound(self.origin.len());
        let mut upper_bounds = [f32::INFINITY; CHUNK_ROWS];
        candidates.clear();
        quantized::for_each_dot_product(
            simd,
            rows,
            &self.panels,
            #[inline(always)]
            |row, panel, products| {
                // score = ‖c‖² - 2 x·c ± error * (2 ‖x‖ ‖c‖ + 0.02 ‖c‖² for `f32` rounding).
                let (row_step, row_norm) = row_scales[row];
                let centres = &self.panel_scales[panel];
                let norms = centres.norms.load(simd);
                let scores = (products * centres.steps.load(simd))
                    .mul_add(-2.0 * row_step, centres.squared_norms.load(simd));
                let row_error = f32x16::splat(simd, 2.0 * error * row_norm);
                let margins = norms * norms.mul_add(0.02 * error, row_error);
                let (lower_bounds, upper_bound) = (scores - margins, &mut upper_bounds[row]);
                if lower_bounds.simd_le(*upper_bound).any_true() {
                    *upper_bound = upper_bound.min((scores + margins).reduce_min());
                    for lane in lanes_in_mask(lower_bounds.simd_le(*upper_bound).to_bitmask()) {
                        candidates.push(Candidate {
                            row: row as u32,
                            centre: (panel * LANES + lane) as u32,
                            score_lower_bound: lower_bounds[lane],
                        });
                    }
                }
            },
        );
        upper_bounds
    }

    /// Returns the squared distance Σ ((row_j - centre_j) * factor_j)², computed in `f64`.
    #[inline(always)]
    fn exact_distance<S: Simd>(&self, simd: S, row: &[T], centre: &[T]) -> f64 {
        let (row_chunks, row_tail) = row.as_chunks::<8>();
        let (centre_chunks, centre_tail) = centre.as_chunks::<8>();
        let (factor_chunks, factor_tail) = self.factor.as_chunks::<8>();
        let mut sums = f64x8::splat(simd, 0.0);
        for ((x, c), factor) in row_chunks.iter().zip(centre_chunks).zip(factor_chunks) {
            let difference = T::load_as_f64x8(simd, x) - T::load_as_f64x8(simd, c);
            let scaled = difference * T::load_as_f64x8(simd, factor);
            sums = scaled.mul_add(scaled, sums);
        }
        let tail = row_tail.iter().zip(centre_tail).zip(factor_tail);
        let squares =
            tail.map(|((x, c), factor)| ((x.to_f64() - c.to_f64()) * factor.to_f64()).powi(2));
        sums.reduce_sum() + squares.sum::<f64>()
    }
}
