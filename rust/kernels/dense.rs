//! Distances from dense rows to centres. Rows are scaled and transposed a few tiles at a time (see
//! [`tile`]), so the data is never copied as a whole.
//!
//! NaN marks a missing value, which adds nothing to a distance. The slower loops that skip NaN are
//! used only after the fast loops have produced a distance that is not finite.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::{f64x8, prelude::*};

use super::passes::{ColumnScaling, DistanceSource, NO_CLUSTER, are_finite};
use super::screen::CentreScreen;
use super::tile::{self, TILES_PER_PANEL, splat};
use super::{Float, Lanes, Weights, range_chunks, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::with_simd;

/// With more columns than this, a panel of tiles would take too much of the L2 cache.
const MAX_PANEL_COLUMNS: usize = 1024;

/// The [`DistanceSource`] for dense `rows` of shape (n, d) and `centres` of shape (k, d).
pub struct DenseDistances<'a, T> {
    rows: Matrix<'a, T>,
    centres: Matrix<'a, f64>,
    origin: Vec<T>,
    factor: Vec<T>,
    scaled_centres: Vec<T>,
    /// Set as soon as any thread computes a distance that is not finite.
    may_have_missing: AtomicBool,
    /// Present if there are enough centres and columns to make screening faster.
    screen: Option<CentreScreen<T>>,
}

impl<'a, T: Float> DenseDistances<'a, T> {
    /// Checks the shapes, converts the centres to the precision of the rows, and scales them.
    pub fn new(
        rows: Matrix<'a, T>,
        centres: Matrix<'a, f64>,
        scaling: ColumnScaling,
    ) -> Result<Self> {
        let d = rows.n_columns();
        scaling.check_shapes(d, centres)?;
        let convert = |values: &[f64]| values.iter().map(|&value| T::from_f64(value)).collect();
        let origin: Vec<T> = convert(scaling.origin);
        let factor: Vec<T> = convert(scaling.factor);
        let mut centre_values: Vec<T> = convert(centres.values());
        let screen = CentreScreen::<T>::is_worthwhile(rows.n_rows(), d, centres.n_rows())
            .then(|| CentreScreen::new(centres.with_values(&centre_values), &factor));
        for centre in centre_values.chunks_exact_mut(d) {
            for ((value, &origin), &factor) in centre.iter_mut().zip(&origin).zip(&factor) {
                *value = (*value - origin) * factor;
            }
        }
        Ok(Self {
            rows,
            centres,
            origin,
            factor,
            scaled_centres: centre_values,
            may_have_missing: AtomicBool::new(false),
            screen,
        })
    }

    /// Fills `distances` with `fast_path`, which assumes that no value is missing. Returns false if
    /// this or an earlier call gave a non-finite distance. The caller must then compute them again.
    fn try_fast_path(&self, distances: &mut [f64], fast_path: impl FnOnce(&mut [f64])) -> bool {
        if !self.may_have_missing.load(Relaxed) {
            fast_path(distances);
            if are_finite(distances) {
                return true;
            }
            self.may_have_missing.store(true, Relaxed);
        }
        false
    }

    /// Transposes `rows` into `tiles` (one row per SIMD lane), scaled as `(x - origin) * factor`.
    #[inline(always)]
    fn load_tiles<S: Simd>(&self, simd: S, rows: Range<usize>, tiles: &mut [Lanes<T>]) {
        tile::transpose(simd, self.rows, rows, tiles);
        for tile in tiles.chunks_exact_mut(self.origin.len()) {
            for ((lanes, &origin), &factor) in tile.iter_mut().zip(&self.origin).zip(&self.factor) {
                lanes.store::<S>((lanes.load(simd) - origin) * factor);
            }
        }
    }

    /// Finds each row's nearest centre and squared distance by brute force, `TILES` tiles at a
    /// time. The rows must have no missing values.
    #[inline(always)]
    fn nearest_without_missing<S: Simd, const TILES: usize>(
        &self,
        simd: S,
        rows: Range<usize>,
        labels: &mut [i32],
        distances: &mut [f64],
    ) {
        let centres = self.centres.with_values(&self.scaled_centres);
        let panel_rows = TILES * T::LANES;
        let mut tiles = vec![Lanes::default(); TILES * centres.n_columns()];
        let mut results = vec![TileNearest::<T>::default(); TILES];
        let outputs = (labels.chunks_mut(panel_rows)).zip(distances.chunks_mut(panel_rows));
        for (rows, (labels, distances)) in range_chunks(rows, panel_rows).zip(outputs) {
            self.load_tiles(simd, rows, &mut tiles);
            let mut best = [(splat(simd, T::INFINITY), splat(simd, T::from_index(0))); TILES];
            tile::for_each_centre::<S, T, TILES>(
                simd,
                &tiles,
                centres,
                #[inline(always)]
                |centre, tile_distances| {
                    let index = splat(simd, T::from_index(centre as u32));
                    for ((min_distance, label), distance) in best.iter_mut().zip(tile_distances) {
                        *label = distance.simd_lt(*min_distance).select(index, *label);
                        *min_distance = distance.min(*min_distance);
                    }
                },
            );
            for (result, (min_distance, label)) in results.iter_mut().zip(&best) {
                result.labels.store::<S>(*label);
                result.distances.store::<S>(*min_distance);
            }
            let outputs = (labels.chunks_mut(T::LANES)).zip(distances.chunks_mut(T::LANES));
            for ((labels, distances), result) in outputs.zip(&results) {
                // For a full tile the length is a constant, so the compiler uses vector stores.
                if labels.len() == T::LANES {
                    result.copy_to(&mut labels[..T::LANES], &mut distances[..T::LANES]);
                } else {
                    result.copy_to(labels, distances);
                }
            }
        }
    }

    /// Finds each row's nearest centre and squared distance, skipping missing values. A row in
    /// which every value is missing gets the label [`NO_CLUSTER`].
    #[inline(always)]
    fn nearest_with_missing<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        labels: &mut [i32],
        distances: &mut [f64],
    ) {
        let centres = self.centres.with_values(&self.scaled_centres);
        let mut tile = vec![Lanes::default(); centres.n_columns()];
        let mut result = TileNearest::<T>::default();
        for tile_rows in range_chunks(rows.clone(), T::LANES) {
            let offset = tile_rows.start - rows.start;
            self.load_tiles(simd, tile_rows, &mut tile);
            let mut min_distance = splat(simd, T::INFINITY);
            let mut label = splat(simd, T::from_index(0));
            for (index, centre) in centres.rows().enumerate() {
                let (distance, _) = tile::nan_squared_distance::<S, T>(simd, &tile, centre);
                let index = splat(simd, T::from_index(index as u32));
                label = distance.simd_lt(min_distance).select(index, label);
                min_distance = distance.min(min_distance);
            }
            result.labels.store::<S>(label);
            result.distances.store::<S>(min_distance);
            result.copy_to(&mut labels[offset..], &mut distances[offset..]);
        }
        for ((row, label), &distance) in rows.zip(labels).zip(&*distances) {
            let is_missing = |value: &T| value.to_f64().is_nan();
            if distance == 0.0 && self.rows.row(row).iter().all(is_missing) {
                *label = NO_CLUSTER;
            }
        }
    }

    /// Fills `distances`, of shape (rows.len(), k), with the squared distances to all centres.
    #[inline(always)]
    fn fill_distance_matrix<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        distances: &mut [f64],
        skip_missing: bool,
    ) {
        let centres = self.centres.with_values(&self.scaled_centres);
        let mut tile = vec![Lanes::default(); centres.n_columns()];
        let mut by_centre = vec![Lanes::<T>::default(); centres.n_rows()];
        let mut output_rows = distances.chunks_exact_mut(centres.n_rows());
        for rows in range_chunks(rows, T::LANES) {
            self.load_tiles(simd, rows, &mut tile);
            if skip_missing {
                for (lanes, centre) in by_centre.iter_mut().zip(centres.rows()) {
                    let (distance, _) = tile::nan_squared_distance::<S, T>(simd, &tile, centre);
                    lanes.store::<S>(distance);
                }
            } else {
                tile::for_each_centre::<S, T, 1>(
                    simd,
                    &tile,
                    centres,
                    #[inline(always)]
                    |centre, [distance]| by_centre[centre].store::<S>(distance),
                );
            }
            for (lane, output_row) in (0..T::LANES).zip(&mut output_rows) {
                for (distance, lanes) in output_row.iter_mut().zip(&by_centre) {
                    *distance = lanes[lane].to_f64();
                }
            }
        }
    }

    /// Returns the indices of the squared distances that may have underflowed or overflowed in
    /// `f32`, for example because one row is 1e30 times the rest. For `f64` rows there are none.
    fn find_out_of_range(distances: &[f64]) -> Vec<usize> {
        let is_extreme = |distance: f64| (distance < 1e-30) | (distance == f64::INFINITY);
        let is_f32 = size_of::<T>() < size_of::<f64>();
        // The first scan has no branches, so it is vectorised. It usually finds nothing.
        if is_f32 && with_simd!(_ => distances.iter().fold(false, |any, &x| any | is_extreme(x))) {
            let indices = 0..distances.len();
            return indices.filter(|&i| is_extreme(distances[i])).collect();
        }
        Vec::new()
    }

    /// Returns the squared distance from a row to a centre in `f64`, skipping missing values.
    fn distance_in_f64(&self, row: usize, centre: usize) -> f64 {
        let (row, centre) = (self.rows.row(row), self.centres.row(centre));
        let columns = row.iter().zip(centre).zip(&self.factor);
        columns
            .map(|((value, centre), factor)| ((value.to_f64() - centre) * factor.to_f64()).powi(2))
            .filter(|square| !square.is_nan())
            .sum()
    }

    /// Returns the nearest centre to `row` and its squared distance, computed in `f64`. The centre
    /// `guess` is tried first, because a tiny `f32` distance usually means that the row equals it.
    fn nearest_in_f64(&self, row: usize, guess: i32) -> (i32, f64) {
        let guess_distance = self.distance_in_f64(row, guess as usize);
        if guess_distance == 0.0 {
            return (guess, guess_distance);
        }
        (0..self.centres.n_rows())
            .map(|centre| (centre as i32, self.distance_in_f64(row, centre)))
            .min_by(|(_, a), (_, b)| a.total_cmp(b))
            .unwrap_or((guess, guess_distance))
    }

    /// Adds `weight * (row - centre)` to the sum of each row's cluster. `sums` has shape (k, d).
    #[inline(always)]
    fn add_offsets<S: Simd>(
        &self,
        simd: S,
        d: usize,
        rows: Range<usize>,
        labels: &[i32],
        weights: Weights,
        sums: &mut [f64],
    ) {
        for (row, &label) in rows.zip(labels).filter(|&(_, &label)| label != NO_CLUSTER) {
            let (weight, start) = (weight_of(weights, row), label as usize * d);
            let (values, values_tail) = self.rows.values()[row * d..][..d].as_chunks::<8>();
            let (centre, centre_tail) = self.centres.values()[start..][..d].as_chunks::<8>();
            let (sums, sums_tail) = sums[start..][..d].as_chunks_mut::<8>();
            for ((sums, values), centre) in sums.iter_mut().zip(values).zip(centre) {
                let offsets = T::load_as_f64x8(simd, values) - f64x8::from_slice(simd, centre);
                let new_sums = offsets.mul_add(weight, f64x8::from_slice(simd, sums));
                new_sums.store_slice(sums);
            }
            for ((sum, value), centre) in sums_tail.iter_mut().zip(values_tail).zip(centre_tail) {
                *sum += weight * (value.to_f64() - centre);
            }
        }
    }
}

/// The nearest centre of each row of a tile, and the squared distance to that centre.
#[derive(Clone, Copy, Default)]
struct TileNearest<T: Float> {
    /// Centre indices, encoded by [`Float::from_index`].
    labels: Lanes<T>,
    distances: Lanes<T>,
}

impl<T: Float> TileNearest<T> {
    /// Copies the nearest centres and squared distances of one SIMD vector of rows, as far as fits.
    #[inline(always)]
    fn copy_to(&self, labels: &mut [i32], distances: &mut [f64]) {
        for (label, encoded) in labels.iter_mut().zip(&*self.labels) {
            *label = encoded.to_index() as i32; // The index is stored in a float's bits.
        }
        for (distance, value) in distances.iter_mut().zip(&*self.distances) {
            *distance = value.to_f64();
        }
    }
}

impl<T: Float> DistanceSource for DenseDistances<'_, T> {
    fn n_rows(&self) -> usize {
        self.rows.n_rows()
    }

    fn centres(&self) -> Matrix<'_, f64> {
        self.centres
    }

    fn values_per_row(&self) -> usize {
        self.rows.n_columns()
    }

    /// Writes each row's nearest centre and squared distance. Tries screening with 16-bit integers,
    /// then brute force, then brute force that skips NaN. Redoes in `f64` what `f32` cannot hold.
    fn nearest(&self, rows: Range<usize>, labels: &mut [i32], distances: &mut [f64]) {
        if let Some(screen) = &self.screen
            && !self.may_have_missing.load(Relaxed)
            && screen.try_nearest(self.rows, rows.clone(), labels, distances)
            && are_finite(distances)
        {
            return;
        }
        let use_panels = rows.len() > T::LANES && self.rows.n_columns() <= MAX_PANEL_COLUMNS;
        let fast_path = |distances: &mut [f64]| {
            let rows = rows.clone();
            with_simd!(simd => if tile::has_512_bit_vectors(simd) && use_panels {
                self.nearest_without_missing::<_, TILES_PER_PANEL>(simd, rows, labels, distances);
            } else {
                self.nearest_without_missing::<_, 1>(simd, rows, labels, distances);
            })
        };
        if !self.try_fast_path(distances, fast_path) {
            with_simd!(simd => self.nearest_with_missing(simd, rows.clone(), labels, distances));
        }
        for i in Self::find_out_of_range(distances) {
            if labels[i] != NO_CLUSTER {
                (labels[i], distances[i]) = self.nearest_in_f64(rows.start + i, labels[i]);
            }
        }
    }

    /// Writes each row's squared distance to every centre. Redoes in `f64` what `f32` cannot hold.
    fn distance_matrix(&self, rows: Range<usize>, distances: &mut [f64]) {
        let fill = |output: &mut [f64], skip_missing| {
            with_simd!(simd => self.fill_distance_matrix(simd, rows.clone(), output, skip_missing));
        };
        if !self.try_fast_path(distances, |output| {
            fill(output, /* skip_missing */ false)
        }) {
            fill(distances, /* skip_missing */ true);
        }
        let k = self.centres.n_rows();
        for index in Self::find_out_of_range(distances) {
            distances[index] = self.distance_in_f64(rows.start + index / k, index % k);
        }
    }

    /// Adds `weight * (row - centre)` to `sums`. Offsets keep the mean exact if rows equal centres.
    fn accumulate(&self, rows: Range<usize>, labels: &[i32], weights: Weights, sums: &mut [f64]) {
        // A constant number of columns lets the compiler unroll the loop.
        with_simd!(simd => match self.rows.n_columns() {
            2 => self.add_offsets(simd, 2, rows, labels, weights, sums),
            3 => self.add_offsets(simd, 3, rows, labels, weights, sums),
            d => self.add_offsets(simd, d, rows, labels, weights, sums),
        });
    }

    /// For every value that is not missing, adds `weight * (value - centre)` to `sums` and `weight`
    /// to `present_weights`. Both have shape (k, d).
    fn accumulate_with_missing(
        &self,
        rows: Range<usize>,
        labels: &[i32],
        weights: Weights,
        sums: &mut [f64],
        present_weights: &mut [f64],
    ) {
        let d = self.rows.n_columns();
        let clustered_rows = rows.zip(labels).filter(|&(_, &label)| label != NO_CLUSTER);
        with_simd!(_ => for (row, &label) in clustered_rows {
            let (weight, start) = (weight_of(weights, row), label as usize * d);
            let columns = self.rows.row(row).iter().zip(self.centres.row(label as usize));
            let totals = sums[start..][..d].iter_mut().zip(&mut present_weights[start..][..d]);
            for ((value, centre), (sum, present_weight)) in columns.zip(totals) {
                let offset = value.to_f64() - centre;
                // A bit mask avoids a branch, which scattered missing values would make slow.
                let mask = if offset.is_nan() { 0 } else { u64::MAX };
                *sum += f64::from_bits((weight * offset).to_bits() & mask);
                *present_weight += f64::from_bits(weight.to_bits() & mask);
            }
        });
    }

    fn finish_mean(&self, centre: f64, mean_offset: f64) -> f64 {
        centre + mean_offset
    }
}
