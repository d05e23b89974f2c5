//! The nearest of many centres to wide rows. Rounded products rule out all but a few, with a proven
//! margin, and those few are measured exactly.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8};

use super::narrow::{self, LANES, Pairs, Panel};
use super::tile::set_lanes;
use super::{Float, Lanes, pieces};
use crate::matrix::Matrix;
use crate::{parallel, with_simd};

/// Rows that are rounded at a time, which stay in the second cache.
const CHUNK: usize = 64;

pub struct Screen<T> {
    /// The centres' mean: products about it cancel least.
    origin: Vec<T>,
    factor: Vec<T>,
    panels: Vec<Panel>,
    /// For each panel: the centres' steps, lengths, and squared lengths or infinity.
    sizes: Vec<[Lanes<f32>; 3]>,
}

impl<T: Float> Screen<T> {
    /// Whether screening is quicker than measuring every centre.
    pub fn pays(n: usize, d: usize, k: usize) -> bool {
        n >= CHUNK && d >= 32 && k >= 12 && k * d >= 1 << 13
    }

    pub fn new(centres: Matrix<T>, factor: &[T]) -> Self {
        let (d, width) = (centres.n_columns(), narrow::width_of(centres.n_columns()));
        let mut mean = vec![0.0; d];
        for centre in centres.rows() {
            mean.iter_mut()
                .zip(centre)
                .for_each(|(sum, value)| *sum += value.to_f64());
        }
        let origin: Vec<T> = mean
            .iter()
            .map(|sum| T::from_f64(sum / centres.n_rows() as f64))
            .collect();
        let (panels, sizes) = parallel::map(pieces(0..centres.n_rows(), LANES), |some| {
            let mut floats = vec![Lanes::default(); 2 * width];
            let mut rounded = vec![Pairs::default(); some.len() * width];
            let mut sizes = [0.0, 0.0, f32::INFINITY].map(Lanes::filled);
            with_simd!(simd => for (lane, output) in rounded.chunks_mut(width).enumerate() {
                narrow::shift(centres.row(some.start + lane), &origin, factor, &mut floats);
                let (step, square) = narrow::round(simd, &floats, output);
                (sizes[0][lane], sizes[1][lane], sizes[2][lane]) = (step, square.sqrt(), square);
            });
            (Panel::new(rounded.chunks(width), width), sizes)
        })
        .into_iter()
        .unzip();
        Self {
            origin,
            factor: factor.to_vec(),
            panels,
            sizes,
        }
    }

    /// As [`super::Distances::nearest`]. Returns false for rows that float32 cannot hold, or gaps.
    pub fn nearest(
        &self,
        data: Matrix<T>,
        centres: Matrix<T>,
        rows: Range<usize>,
        labels: &mut [i32],
        distances: &mut [f64],
    ) -> bool {
        let (width, error) = (
            narrow::width_of(data.n_columns()),
            narrow::product_error(data.n_columns()),
        );
        let mut floats = vec![Lanes::default(); 2 * width];
        let mut rounded = vec![Pairs::default(); CHUNK * width];
        let mut kept: Vec<(u32, u32, f32)> = Vec::new();
        let outputs = labels.chunks_mut(CHUNK).zip(distances.chunks_mut(CHUNK));
        with_simd!(simd => {
            for (some, (labels, distances)) in pieces(rows, CHUNK).zip(outputs) {
                // Each row's step and length, and the least that its nearest centre is sure to score.
                let mut sizes = [(0.0, 0.0, f32::INFINITY); CHUNK];
                for ((row, output), size) in some.clone().zip(rounded.chunks_mut(width)).zip(&mut sizes) {
                    narrow::shift(data.row(row), &self.origin, &self.factor, &mut floats);
                    let (step, square) = narrow::round(simd, &floats, output);
                    if !(1e-20..1e20).contains(&square) {
                        return false;
                    }
                    (size.0, size.1) = (step, square.sqrt());
                }
                let own: Vec<&[Pairs]> = rounded.chunks(width).take(some.len()).collect();
                kept.clear();
                narrow::for_each_product(simd, &own, &self.panels, #[inline(always)] |row, panel, products| {
                    let ([steps, lengths, squares], (step, length, bound)) = (&self.sizes[panel], &mut sizes[row]);
                    let scores = (products * steps.load(simd)).mul_add(-2.0 * *step, squares.load(simd));
                    let lengths = lengths.load(simd);
                    let margins = lengths * lengths.mul_add(0.02 * error, f32x16::splat(simd, 2.0 * error * *length));
                    let lows = scores - margins;
                    if lows.simd_le(f32x16::splat(simd, *bound)).any_true() {
                        *bound = bound.min((scores + margins).reduce_min());
                        for lane in set_lanes(lows.simd_le(f32x16::splat(simd, *bound)).to_bitmask()) {
                            kept.push((row as u32, (panel * LANES + lane) as u32, lows[lane]));
                        }
                    }
                });
                distances.fill(f64::INFINITY);
                for &(row, centre, low) in &kept {
                    let (row, centre) = (row as usize, centre as usize);
                    if low <= sizes[row].2 && centre < centres.n_rows() {
                        let distance = self.exact(simd, data.row(some.start + row), centres.row(centre));
                        if distance < distances[row] {
                            (labels[row], distances[row]) = (centre as i32, distance);
                        }
                    }
                }
            }
            true
        })
    }

    #[inline(always)]
    fn exact<S: Simd>(&self, simd: S, row: &[T], centre: &[T]) -> f64 {
        let [row, centre, factor] =
            [row, centre, &self.factor].map(|values| values.as_chunks::<8>());
        let mut sums = f64x8::splat(simd, 0.0);
        for ((row, centre), factor) in row.0.iter().zip(centre.0).zip(factor.0) {
            let offsets = (T::widen(simd, row) - T::widen(simd, centre)) * T::widen(simd, factor);
            sums = offsets.mul_add(offsets, sums);
        }
        let rest = row.1.iter().zip(centre.1).zip(factor.1);
        let squares =
            rest.map(|((a, b), factor)| ((a.to_f64() - b.to_f64()) * factor.to_f64()).powi(2));
        sums.reduce_sum() + squares.sum::<f64>()
    }
}
