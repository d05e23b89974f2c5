//! Distances from dense rows, which are scaled and transposed a panel at a time, never copied whole.
//!
//! NaN is a gap, which adds nothing to a distance. Rows without gaps pay nothing for that: the
//! slower loops take over once the plain ones have given a distance that is not finite.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::passes::are_finite;
use super::screen::Screen;
use super::tile::{self, PANEL, splat};
use super::{Distances, Float, Lanes, NO_CLUSTER, Scaling, Weights, pieces, weight_of};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::with_simd;

pub struct DenseDistances<'a, T> {
    rows: Matrix<'a, T>,
    centres: Matrix<'a, f64>,
    origin: Vec<T>,
    factor: Vec<T>,
    scaled_centres: Vec<T>,
    has_gaps: AtomicBool,
    /// With the unscaled centres, where it pays.
    screen: Option<(Screen<T>, Vec<T>)>,
}

impl<'a, T: Float> DenseDistances<'a, T> {
    pub fn new(rows: Matrix<'a, T>, centres: Matrix<'a, f64>, scaling: Scaling) -> Result<Self> {
        scaling.check(rows.n_columns(), centres)?;
        let narrow = |values: &[f64]| values.iter().map(|&value| T::from_f64(value)).collect();
        let (origin, factor): (Vec<T>, Vec<T>) = (narrow(scaling.origin), narrow(scaling.factor));
        let mut scaled_centres: Vec<T> = narrow(centres.values());
        let screen =
            Screen::<T>::pays(rows.n_rows(), rows.n_columns(), centres.n_rows()).then(|| {
                (
                    Screen::new(centres.with_values(&scaled_centres), &factor),
                    scaled_centres.clone(),
                )
            });
        for centre in scaled_centres.chunks_exact_mut(rows.n_columns()) {
            for ((value, &origin), &factor) in centre.iter_mut().zip(&origin).zip(&factor) {
                *value = (*value - origin) * factor;
            }
        }
        Ok(Self {
            rows,
            centres,
            origin,
            factor,
            scaled_centres,
            has_gaps: AtomicBool::new(false),
            screen,
        })
    }

    /// Fills `distances` by the `plain` loops, and says whether those were enough.
    fn without_gaps(&self, distances: &mut [f64], plain: impl FnOnce(&mut [f64])) -> bool {
        if !self.has_gaps.load(Relaxed) {
            plain(distances);
            if are_finite(distances) {
                return true;
            }
            self.has_gaps.store(true, Relaxed);
        }
        false
    }

    #[inline(always)]
    fn nearest_observed<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        labels: &mut [i32],
        distances: &mut [f64],
    ) {
        let centres = self.centres.with_values(&self.scaled_centres);
        let mut tile = vec![Lanes::default(); centres.n_columns()];
        let mut found = [Lanes::<T>::default(); 2];
        for (place, some) in (0..).step_by(T::LANES).zip(pieces(rows.clone(), T::LANES)) {
            self.load(simd, some, &mut tile);
            let (mut least, mut label) = (splat(simd, T::INFINITY), splat(simd, T::from_index(0)));
            for (index, centre) in centres.rows().enumerate() {
                let distance = tile::observed_distance::<S, T>(simd, &tile, centre).0;
                let index = splat(simd, T::from_index(index as u32));
                label = distance.simd_lt(least).select(index, label);
                least = distance.min(least);
            }
            found[0].store::<S>(label);
            found[1].store::<S>(least);
            let (labels, distances) = (&mut labels[place..], &mut distances[place..]);
            unpack(&found[0], &found[1], labels, distances);
        }
        for ((row, label), &distance) in rows.zip(labels).zip(&*distances) {
            let is_gap = |value: &T| value.to_f64().is_nan();
            if distance == 0.0 && self.rows.row(row).iter().all(is_gap) {
                *label = NO_CLUSTER;
            }
        }
    }

    /// The places of squares that float32 could not hold, as when one row is 1e30 times the rest.
    fn out_of_range(distances: &[f64]) -> Vec<usize> {
        let lost = |distance: f64| (distance < 1e-30) | (distance == f64::INFINITY);
        let single = size_of::<T>() < size_of::<f64>();
        if single
            && with_simd!(_ => distances.iter().fold(false, |any, &distance| any | lost(distance)))
        {
            return (0..distances.len())
                .filter(|&place| lost(distances[place]))
                .collect();
        }
        Vec::new()
    }

    fn careful_distance(&self, row: usize, centre: usize) -> f64 {
        let (row, centre) = (self.rows.row(row), self.centres.row(centre));
        let columns = row.iter().zip(centre).zip(&self.factor);
        columns
            .map(|((value, centre), factor)| ((value.to_f64() - centre) * factor.to_f64()).powi(2))
            .filter(|square| !square.is_nan())
            .sum()
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, rows: Range<usize>, tiles: &mut [Lanes<T>]) {
        tile::transpose(simd, self.rows, rows, tiles);
        for tile in tiles.chunks_exact_mut(self.origin.len()) {
            for ((lanes, &origin), &factor) in tile.iter_mut().zip(&self.origin).zip(&self.factor) {
                lanes.store::<S>((lanes.load(simd) - origin) * factor);
            }
        }
    }

    #[inline(always)]
    fn nearest_in_panels<S: Simd, const TILES: usize>(
        &self,
        simd: S,
        rows: Range<usize>,
        labels: &mut [i32],
        distances: &mut [f64],
    ) {
        let centres = self.centres.with_values(&self.scaled_centres);
        let height = TILES * T::LANES;
        let mut tiles = vec![Lanes::default(); TILES * centres.n_columns()];
        let mut results = vec![[Lanes::<T>::default(); 2]; TILES];
        let outputs = labels.chunks_mut(height).zip(distances.chunks_mut(height));
        for (rows, (labels, distances)) in pieces(rows, height).zip(outputs) {
            self.load(simd, rows, &mut tiles);
            let mut best = [(splat(simd, T::INFINITY), splat(simd, T::from_index(0))); TILES];
            tile::for_each_centre::<S, T, TILES>(
                simd,
                &tiles,
                centres,
                #[inline(always)]
                |centre, found| {
                    let index = splat(simd, T::from_index(centre as u32));
                    for ((least, label), distance) in best.iter_mut().zip(found) {
                        *label = distance.simd_lt(*least).select(index, *label);
                        *least = distance.min(*least);
                    }
                },
            );
            for (lanes, (least, label)) in results.iter_mut().zip(&best) {
                lanes[0].store::<S>(*label);
                lanes[1].store::<S>(*least);
            }
            let outputs = labels
                .chunks_mut(T::LANES)
                .zip(distances.chunks_mut(T::LANES));
            for ((labels, distances), [label, least]) in outputs.zip(&results) {
                // Whole tiles have a length that the compiler knows, and are stored as vectors.
                if labels.len() == T::LANES {
                    unpack(
                        label,
                        least,
                        &mut labels[..T::LANES],
                        &mut distances[..T::LANES],
                    );
                } else {
                    unpack(label, least, labels, distances);
                }
            }
        }
    }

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
        for (row, &label) in rows.zip(labels).filter(|each| *each.1 != NO_CLUSTER) {
            let (weight, start) = (weight_of(weights, row), label as usize * d);
            let (values, rest) = self.rows.values()[row * d..][..d].as_chunks::<8>();
            let (centre, centre_rest) = self.centres.values()[start..][..d].as_chunks::<8>();
            let (sums, sums_rest) = sums[start..][..d].as_chunks_mut::<8>();
            for ((sums, values), centre) in sums.iter_mut().zip(values).zip(centre) {
                let offsets = T::widen(simd, values) - f64x8::from_slice(simd, centre);
                offsets
                    .mul_add(weight, f64x8::from_slice(simd, sums))
                    .store_slice(sums);
            }
            for ((sum, value), centre) in sums_rest.iter_mut().zip(rest).zip(centre_rest) {
                *sum += weight * (value.to_f64() - centre);
            }
        }
    }

    #[inline(always)]
    fn all_in_tiles<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        distances: &mut [f64],
        gaps: bool,
    ) {
        let centres = self.centres.with_values(&self.scaled_centres);
        let mut tile = vec![Lanes::default(); centres.n_columns()];
        let mut by_centre = vec![Lanes::<T>::default(); centres.n_rows()];
        let mut outputs = distances.chunks_exact_mut(centres.n_rows());
        for rows in pieces(rows, T::LANES) {
            self.load(simd, rows, &mut tile);
            if gaps {
                for (lanes, centre) in by_centre.iter_mut().zip(centres.rows()) {
                    lanes.store::<S>(tile::observed_distance::<S, T>(simd, &tile, centre).0);
                }
            } else {
                tile::for_each_centre::<S, T, 1>(
                    simd,
                    &tile,
                    centres,
                    #[inline(always)]
                    |centre, [found]| by_centre[centre].store::<S>(found),
                );
            }
            for (lane, output) in (0..T::LANES).zip(&mut outputs) {
                output
                    .iter_mut()
                    .zip(&by_centre)
                    .for_each(|(to, from)| *to = from[lane].to_f64());
            }
        }
    }
}

#[inline(always)]
fn unpack<T: Float>(label: &[T], least: &[T], labels: &mut [i32], distances: &mut [f64]) {
    labels
        .iter_mut()
        .zip(label)
        .for_each(|(to, from)| *to = from.to_index() as i32);
    distances
        .iter_mut()
        .zip(least)
        .for_each(|(to, from)| *to = from.to_f64());
}

impl<T: Float> Distances for DenseDistances<'_, T> {
    fn n_rows(&self) -> usize {
        self.rows.n_rows()
    }

    fn centres(&self) -> Matrix<'_, f64> {
        self.centres
    }

    fn row_size(&self) -> usize {
        self.rows.n_columns()
    }

    fn nearest(&self, rows: Range<usize>, labels: &mut [i32], distances: &mut [f64]) {
        if let Some((screen, centres)) = &self.screen
            && !self.has_gaps.load(Relaxed)
            && screen.nearest(
                self.rows,
                self.centres.with_values(centres),
                rows.clone(),
                labels,
                distances,
            )
            && are_finite(distances)
        {
            return;
        }
        // A panel must have rows to fill it, and stay well inside the second-level cache.
        let panel_pays = rows.len() > T::LANES && self.origin.len() <= 1024;
        let plain = |distances: &mut [f64]| {
            with_simd!(simd => if tile::has_wide_registers(simd) && panel_pays {
                self.nearest_in_panels::<_, PANEL>(simd, rows.clone(), labels, distances);
            } else {
                self.nearest_in_panels::<_, 1>(simd, rows.clone(), labels, distances);
            })
        };
        if !self.without_gaps(distances, plain) {
            with_simd!(simd => self.nearest_observed(simd, rows.clone(), labels, distances));
        }
        for place in Self::out_of_range(distances) {
            if labels[place] == NO_CLUSTER {
                continue;
            }
            let row = rows.start + place;
            let to = |centre: usize| (centre as i32, self.careful_distance(row, centre));
            let mut best = to(labels[place] as usize);
            // Most such rows simply equal their centre.
            if best.1 > 0.0 {
                best = (0..self.centres.n_rows())
                    .map(to)
                    .min_by(|a, b| a.1.total_cmp(&b.1))
                    .unwrap_or(best);
            }
            (labels[place], distances[place]) = best;
        }
    }

    fn to_every_centre(&self, rows: Range<usize>, distances: &mut [f64]) {
        let fill = |distances: &mut [f64], gaps| with_simd!(simd => self.all_in_tiles(simd, rows.clone(), distances, gaps));
        if !self.without_gaps(distances, |distances| fill(distances, false)) {
            fill(distances, true);
        }
        let k = self.centres.n_rows();
        for place in Self::out_of_range(distances) {
            distances[place] = self.careful_distance(rows.start + place / k, place % k);
        }
    }

    // Offsets from the centre are summed, so a cluster of equal rows gets exactly that row.
    fn accumulate(&self, rows: Range<usize>, labels: &[i32], weights: Weights, sums: &mut [f64]) {
        with_simd!(simd => match self.rows.n_columns() {
            2 => self.add_offsets(simd, 2, rows, labels, weights, sums),
            3 => self.add_offsets(simd, 3, rows, labels, weights, sums),
            d => self.add_offsets(simd, d, rows, labels, weights, sums),
        });
    }

    fn accumulate_observed(
        &self,
        rows: Range<usize>,
        labels: &[i32],
        weights: Weights,
        sums: &mut [f64],
        cell_weights: &mut [f64],
    ) {
        let d = self.rows.n_columns();
        with_simd!(_ => for (row, &label) in rows.zip(labels).filter(|each| *each.1 != NO_CLUSTER) {
            let (weight, start) = (weight_of(weights, row), label as usize * d);
            let cells = self.rows.row(row).iter().zip(self.centres.row(label as usize));
            let totals = sums[start..][..d].iter_mut().zip(&mut cell_weights[start..][..d]);
            for ((value, centre), (sum, total)) in cells.zip(totals) {
                let offset = value.to_f64() - centre;
                let there = if offset.is_nan() { 0 } else { u64::MAX };
                // Masks, since a branch on random gaps would be mispredicted.
                *sum += f64::from_bits((weight * offset).to_bits() & there);
                *total += f64::from_bits(weight.to_bits() & there);
            }
        });
    }

    fn mean(&self, centre: f64, average: f64) -> f64 {
        centre + average
    }
}
