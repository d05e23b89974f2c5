//! The distinct rows, sorted so that neighbours share a tile, with boxes around them.
//!
//! There are three levels, each a vector wide: a *tile* has a point in each lane, a *group* a
//! tile, and a *block* a group. So one vector operation tests a centre against all of a node.

use fearless_simd::prelude::*;

use super::boxes::Extent;
use super::order::Sorter;
use crate::error::Result;
use crate::kernels::tile::{self, splat};
use crate::kernels::{Float, Lanes};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Rows are padded with zeros to whole octets, so that loops along a row have no remainder.
pub type Octet<T> = [T; 8];

pub struct Points<T: Float> {
    pub n: usize,
    pub d: usize,
    /// Octets in a row.
    pub width: usize,
    /// The point, in the user's units, that is zero here.
    pub origin: Vec<f64>,
    factor: Vec<f64>,
    /// Weights are divided by this, which leaves the largest at one.
    pub weight_unit: f64,
    /// The weighted sum of squared lengths, against which rounding is judged.
    pub magnitude: f64,
    rows: Vec<Octet<T>>,
    tiles: Vec<Lanes<T>>,
    /// Zero in the spare lanes of the last tile, which repeat its last point.
    pub weights: Vec<Lanes<T>>,
    tile_boxes: Vec<Extent<T>>,
    group_boxes: Vec<Extent<T>>,
}

impl<T: Float> Points<T> {
    pub fn new<U: Float>(
        rows: Matrix<U>,
        distinct: &[(u32, f64)],
        factor: &[f64],
        cancel: &Cancel,
    ) -> Result<Self> {
        let (n, d, lanes) = (distinct.len(), rows.n_columns(), T::LANES);
        let row_of = |entry: u64| rows.row(distinct[entry as u32 as usize].0 as usize);
        let origin = medians(d, (0..n.min(15) as u64).map(row_of));
        let mut order: Vec<u64> = (0..n as u64).collect();
        Sorter {
            row_of,
            origin: &origin,
            factor,
            lanes,
            cancel,
        }
        .sort(&mut order)?;

        let (width, n_tiles) = (d.div_ceil(8), n.div_ceil(lanes));
        let n_groups = n_tiles.div_ceil(lanes);
        let no_box = [Lanes::filled(T::INFINITY); 2];
        let mut points = Self {
            n,
            d,
            width,
            origin,
            factor: factor.to_vec(),
            weight_unit: distinct.iter().fold(0.0, |most, row| row.1.max(most)),
            magnitude: 0.0,
            rows: vec![[T::ZERO; 8]; n * width],
            tiles: vec![Lanes::default(); n_tiles * d],
            weights: vec![Lanes::default(); n_tiles],
            tile_boxes: vec![no_box; n_groups * d],
            group_boxes: vec![no_box; n_groups.div_ceil(lanes) * d],
        };
        for (point, &entry) in order.iter().enumerate() {
            let weight = distinct[entry as u32 as usize].1 / points.weight_unit;
            points.weights[point / lanes][point % lanes] = T::from_f64(weight.max(1e-30));
        }
        let per_group = lanes * lanes;
        let groups = order
            .chunks(per_group)
            .zip(points.rows.chunks_mut(per_group * width))
            .zip(points.tiles.chunks_mut(lanes * d))
            .zip(points.tile_boxes.chunks_mut(d))
            .zip(points.weights.chunks(lanes));
        let origin = &points.origin;
        let magnitudes = parallel::try_map(groups, cancel, |group| {
            let ((((order, own), tiles), boxes), weights) = group;
            with_simd!(simd => {
                for (&entry, own) in order.iter().zip(own.chunks_exact_mut(width)) {
                    normalise(row_of(entry), origin, factor, own.as_flattened_mut());
                }
                fill_group(simd, own, weights, tiles, boxes)
            })
        })?;
        points.magnitude = magnitudes.iter().sum();
        for (group, tiles) in points.tile_boxes.chunks_exact(d).enumerate() {
            let used = (n_tiles - group * lanes).min(lanes);
            for (outer, [low, high]) in points.group_boxes[group / lanes * d..]
                .iter_mut()
                .zip(tiles)
            {
                outer[0][group % lanes] = extreme(&low[..used], |a, b| a < b);
                outer[1][group % lanes] = extreme(&high[..used], |a, b| a > b);
            }
        }
        Ok(points)
    }

    #[inline(always)]
    pub fn n_tiles(&self) -> usize {
        self.weights.len()
    }

    #[inline(always)]
    pub fn n_groups(&self) -> usize {
        self.n_tiles().div_ceil(T::LANES)
    }

    #[inline(always)]
    pub fn n_blocks(&self) -> usize {
        self.n_groups().div_ceil(T::LANES)
    }

    #[inline(always)]
    pub fn row(&self, point: usize) -> &[Octet<T>] {
        &self.rows[point * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn weight(&self, point: usize) -> f64 {
        self.weights[point / T::LANES][point % T::LANES].to_f64()
    }

    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[Lanes<T>] {
        &self.tiles[tile * self.d..][..self.d]
    }

    /// The boxes of the tiles in `group`.
    #[inline(always)]
    pub fn tile_boxes(&self, group: usize) -> &[Extent<T>] {
        &self.tile_boxes[group * self.d..][..self.d]
    }

    /// The boxes of the groups in `block`.
    #[inline(always)]
    pub fn group_boxes(&self, block: usize) -> &[Extent<T>] {
        &self.group_boxes[block * self.d..][..self.d]
    }

    /// A point in the user's units as a padded row.
    pub fn encode(&self, point: &[f64]) -> Vec<Octet<T>> {
        let mut row = vec![[T::ZERO; 8]; self.width];
        normalise(point, &self.origin, &self.factor, row.as_flattened_mut());
        row
    }

    /// A padded row in the user's units.
    pub fn decode<'a>(&'a self, row: &'a [Octet<T>]) -> impl Iterator<Item = f64> + 'a {
        let columns = row
            .as_flattened()
            .iter()
            .zip(&self.origin)
            .zip(&self.factor);
        columns.map(|((value, origin), factor)| value.to_f64() / factor + origin)
    }
}

#[inline(always)]
fn normalise<U: Float, T: Float>(row: &[U], origin: &[f64], factor: &[f64], into: &mut [T]) {
    for (((into, value), origin), factor) in into.iter_mut().zip(row).zip(origin).zip(factor) {
        *into = T::from_f64((value.to_f64() - origin) * factor);
    }
}

fn extreme<T: Float>(values: &[T], beats: impl Fn(T, T) -> bool) -> T {
    values.iter().fold(
        values[0],
        |best, &value| if beats(value, best) { value } else { best },
    )
}

/// Transposes a group's rows into its tiles and boxes. Returns its part of the magnitude.
#[inline(always)]
fn fill_group<S: Simd, T: Float>(
    simd: S,
    rows: &[Octet<T>],
    weights: &[Lanes<T>],
    tiles: &mut [Lanes<T>],
    boxes: &mut [Extent<T>],
) -> Result<f64> {
    let (d, width) = (boxes.len(), boxes.len().div_ceil(8));
    let padded = Matrix::new(rows.as_flattened(), 8 * width)?;
    let mut square = vec![Lanes::default(); 8 * width];
    let mut magnitude = splat(simd, T::ZERO);
    for (place, (tile, rows)) in tiles
        .chunks_exact_mut(d)
        .zip(rows.chunks(T::LANES * width))
        .enumerate()
    {
        tile::transpose(
            simd,
            padded,
            place * T::LANES..((place + 1) * T::LANES).min(padded.n_rows()),
            &mut square,
        );
        tile.copy_from_slice(&square[..d]);
        let used = rows.len() / width;
        if used < T::LANES {
            tile.iter_mut().for_each(|lanes| {
                let last = lanes[used - 1];
                lanes[used..].fill(last)
            });
        }
        for (lanes, [low, high]) in tile.iter().zip(&mut *boxes) {
            let values = lanes.load(simd);
            (low[place], high[place]) = (values.reduce_min(), values.reduce_max());
            magnitude = (values * values).mul_add(weights[place].load(simd), magnitude);
        }
    }
    Ok(magnitude.reduce_sum().to_f64())
}

/// Unlike the mean, a median stays among the bulk of the rows, where precision is needed.
fn medians<'a, U: Float>(d: usize, rows: impl Iterator<Item = &'a [U]> + Clone) -> Vec<f64> {
    let mut values = Vec::new();
    let median = |column| {
        values.clear();
        values.extend(rows.clone().map(|row| U::to_f64(row[column])));
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    (0..d).map(median).collect()
}

/// The squared distance between two padded rows.
#[inline(always)]
pub fn distance<S: Simd, T: Float>(simd: S, a: &[Octet<T>], b: &[Octet<T>]) -> T {
    let mut sum = T::Vector8::<S>::splat(simd, T::ZERO);
    for (a, b) in a.iter().zip(b) {
        let difference =
            T::Vector8::<S>::from_slice(simd, a) - T::Vector8::<S>::from_slice(simd, b);
        sum = difference.mul_add(difference, sum);
    }
    sum.reduce_sum()
}
