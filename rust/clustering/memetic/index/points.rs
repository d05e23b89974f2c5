//! The distinct rows (points) in k-d tree order, with bounding boxes and distances to them.
//!
//! The tree has three levels, and its branching factor is the SIMD width `T::LANES`. A *tile* holds
//! that many points, a *group* that many tiles, and a *block* that many groups. One vector
//! operation therefore tests a centre against all the bounding boxes in a group or a block.

use fearless_simd::prelude::*;

use super::order::{DistinctRow, KdSorter};
use crate::error::Result;
use crate::kernels::tile::{self, splat};
use crate::kernels::{Float, Lanes};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Eight consecutive values of a row. Rows are padded with zeros to a whole number of chunks.
pub type Chunk<T> = [T; 8];
/// The [minimum, maximum] in one column of several bounding boxes, with one box in each lane.
pub type BoxBounds<T> = [Lanes<T>; 2];

/// The distinct rows in scaled units, (value - origin) * factor, stored by row and also by tile.
pub struct Points<T: Float> {
    pub n: usize,          // the number of points
    pub d: usize,          // the number of columns
    pub row_chunks: usize, // the number of chunks in a row
    pub origin: Vec<f64>,
    factor: Vec<f64>,
    /// The largest original weight. `weights` are divided by it.
    pub max_weight: f64,
    /// The weighted sum of the points' squared norms, which sets the scale of rounding errors.
    pub sum_of_squares: f64,
    rows: Vec<Chunk<T>>,
    tiles: Vec<Lanes<T>>,
    /// The unused lanes of the last tile repeat its last point, and have weight zero.
    pub weights: Vec<Lanes<T>>,
    tile_boxes: Vec<BoxBounds<T>>,
    group_boxes: Vec<BoxBounds<T>>,
}

impl<T: Float> Points<T> {
    /// Builds the k-d tree: sorts and scales the `distinct` rows, and computes the bounding boxes.
    pub fn new<U: Float>(
        rows: Matrix<U>,
        distinct: &[DistinctRow],
        factor: &[f64],
        cancel: &Cancel,
    ) -> Result<Self> {
        let (n, d, lanes) = (distinct.len(), rows.n_columns(), T::LANES);
        let row_of = |entry: u64| rows.row(distinct[entry as u32 as usize].row as usize);
        // The distinct rows are shuffled, so the first 15 are a random sample.
        let origin = column_medians(d, (0..n.min(15) as u64).map(row_of));
        let mut order: Vec<u64> = (0..n as u64).collect();
        KdSorter {
            row_of,
            origin: &origin,
            factor,
            lanes,
            cancel,
        }
        .sort(&mut order)?;

        let (row_chunks, n_tiles) = (d.div_ceil(8), n.div_ceil(lanes));
        let n_groups = n_tiles.div_ceil(lanes);
        let unused_box = [Lanes::filled(T::INFINITY); 2];
        let mut points = Self {
            n,
            d,
            row_chunks,
            origin,
            factor: factor.to_vec(),
            max_weight: distinct.iter().fold(0.0, |max, row| row.weight.max(max)),
            sum_of_squares: 0.0,
            rows: vec![[T::ZERO; 8]; n * row_chunks],
            tiles: vec![Lanes::default(); n_tiles * d],
            weights: vec![Lanes::default(); n_tiles],
            tile_boxes: vec![unused_box; n_groups * d],
            group_boxes: vec![unused_box; n_groups.div_ceil(lanes) * d],
        };
        for (point, &entry) in order.iter().enumerate() {
            // The lower limit keeps the weight positive, as a weight of zero marks an unused lane.
            let weight = distinct[entry as u32 as usize].weight / points.max_weight;
            points.weights[point / lanes][point % lanes] = T::from_f64(weight.max(1e-30));
        }
        let group_size = lanes * lanes;
        let groups = order
            .chunks(group_size)
            .zip(points.rows.chunks_mut(group_size * row_chunks))
            .zip(points.tiles.chunks_mut(lanes * d))
            .zip(points.tile_boxes.chunks_mut(d))
            .zip(points.weights.chunks(lanes));
        let origin = &points.origin;
        let group_sums = parallel::try_map(groups, cancel, |group| {
            let ((((order, scaled_rows), tiles), boxes), weights) = group;
            with_simd!(simd => {
                for (&entry, scaled) in order.iter().zip(scaled_rows.chunks_exact_mut(row_chunks)) {
                    scale_row(row_of(entry), origin, factor, scaled.as_flattened_mut());
                }
                fill_group(simd, scaled_rows, weights, tiles, boxes)
            })
        })?;
        points.sum_of_squares = group_sums.iter().sum();
        // The bounding box of a group encloses the boxes of its tiles.
        for (group, boxes) in points.tile_boxes.chunks_exact(d).enumerate() {
            let n_used = (n_tiles - group * lanes).min(lanes);
            let group_boxes = &mut points.group_boxes[group / lanes * d..];
            for ([group_low, group_high], [low, high]) in group_boxes.iter_mut().zip(boxes) {
                group_low[group % lanes] = extreme(&low[..n_used], |a, b| a < b);
                group_high[group % lanes] = extreme(&high[..n_used], |a, b| a > b);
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
    pub fn row(&self, point: usize) -> &[Chunk<T>] {
        &self.rows[point * self.row_chunks..][..self.row_chunks]
    }

    #[inline(always)]
    pub fn weight(&self, point: usize) -> f64 {
        self.weights[point / T::LANES][point % T::LANES].to_f64()
    }

    /// Returns the points of a tile (a leaf of the k-d tree), as one SIMD vector for each column.
    #[inline(always)]
    pub fn tile(&self, tile: usize) -> &[Lanes<T>] {
        &self.tiles[tile * self.d..][..self.d]
    }

    /// Returns the bounding boxes of the tiles (leaves) under tree node `group`, column by column.
    #[inline(always)]
    pub fn tile_boxes(&self, group: usize) -> &[BoxBounds<T>] {
        &self.tile_boxes[group * self.d..][..self.d]
    }

    /// Returns the bounding boxes of the groups (children) of tree node `block`, column by column.
    #[inline(always)]
    pub fn group_boxes(&self, block: usize) -> &[BoxBounds<T>] {
        &self.group_boxes[block * self.d..][..self.d]
    }

    /// Converts a point to (value - origin) * factor, padded with zeros to a multiple of 8 columns.
    pub fn to_scaled(&self, point: &[f64]) -> Vec<Chunk<T>> {
        let mut row = vec![[T::ZERO; 8]; self.row_chunks];
        scale_row(point, &self.origin, &self.factor, row.as_flattened_mut());
        row
    }

    /// Converts a row from (value - origin) * factor to the original units, without its padding.
    pub fn to_original<'a>(&'a self, row: &'a [Chunk<T>]) -> impl Iterator<Item = f64> + 'a {
        let values = row.as_flattened().iter();
        let columns = values.zip(&self.origin).zip(&self.factor);
        columns.map(|((value, origin), factor)| value.to_f64() / factor + origin)
    }
}

#[inline(always)]
fn scale_row<U: Float, T: Float>(row: &[U], origin: &[f64], factor: &[f64], output: &mut [T]) {
    for (((output, value), origin), factor) in output.iter_mut().zip(row).zip(origin).zip(factor) {
        *output = T::from_f64((value.to_f64() - origin) * factor);
    }
}

/// Returns the minimum of `values` if `is_better` is `<`, and the maximum if it is `>`.
fn extreme<T: Float>(values: &[T], is_better: impl Fn(T, T) -> bool) -> T {
    let better = |best, &value| if is_better(value, best) { value } else { best };
    values.iter().fold(values[0], better)
}

/// Transposes the `rows` of one k-d tree node into its leaves, `tiles` (one SIMD lane per row), and
/// writes each leaf's bounding box to `boxes`. Returns the weighted sum of the rows' squared norms.
#[inline(always)]
fn fill_group<S: Simd, T: Float>(
    simd: S,
    rows: &[Chunk<T>],
    weights: &[Lanes<T>],
    tiles: &mut [Lanes<T>],
    boxes: &mut [BoxBounds<T>],
) -> Result<f64> {
    let (d, row_chunks) = (boxes.len(), boxes.len().div_ceil(8));
    let padded = Matrix::new(rows.as_flattened(), 8 * row_chunks)?;
    let mut transposed = vec![Lanes::default(); 8 * row_chunks];
    let mut sum_of_squares = splat(simd, T::ZERO);
    let tile_rows = rows.chunks(T::LANES * row_chunks);
    for (lane, (tile, rows)) in tiles.chunks_exact_mut(d).zip(tile_rows).enumerate() {
        let range = lane * T::LANES..((lane + 1) * T::LANES).min(padded.n_rows());
        tile::transpose(simd, padded, range, &mut transposed);
        tile.copy_from_slice(&transposed[..d]);
        let n_used = rows.len() / row_chunks;
        // Repeat the last point in the unused lanes, so that they do not enlarge the bounding box.
        if n_used < T::LANES {
            for lanes in tile.iter_mut() {
                let last = lanes[n_used - 1];
                lanes[n_used..].fill(last);
            }
        }
        for (lanes, [low, high]) in tile.iter().zip(&mut *boxes) {
            let values = lanes.load(simd);
            (low[lane], high[lane]) = (values.reduce_min(), values.reduce_max());
            sum_of_squares = (values * values).mul_add(weights[lane].load(simd), sum_of_squares);
        }
    }
    Ok(sum_of_squares.reduce_sum().to_f64())
}

/// Returns each column's median. As an origin, it keeps most rows near zero despite outliers.
fn column_medians<'a, U: Float>(d: usize, rows: impl Iterator<Item = &'a [U]> + Clone) -> Vec<f64> {
    let mut values = Vec::new();
    let median = |column| {
        values.clear();
        values.extend(rows.clone().map(|row| U::to_f64(row[column])));
        let middle = values.len() / 2;
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    };
    (0..d).map(median).collect()
}

#[inline(always)]
pub fn squared_distance<S: Simd, T: Float>(simd: S, a: &[Chunk<T>], b: &[Chunk<T>]) -> T {
    let mut sum = T::Vector8::<S>::splat(simd, T::ZERO);
    for (a, b) in a.iter().zip(b) {
        let difference =
            T::Vector8::<S>::from_slice(simd, a) - T::Vector8::<S>::from_slice(simd, b);
        sum = difference.mul_add(difference, sum);
    }
    sum.reduce_sum()
}

/// Returns the squared distance from each centre to the nearest point of each bounding box.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "index loops are unrolled")]
pub fn min_box_distances<S: Simd, T: Float, const CENTRES: usize>(
    simd: S,
    boxes: &[BoxBounds<T>],
    mut centres: [&[T]; CENTRES],
) -> [T::Vector<S>; CENTRES] {
    for centre in &mut centres {
        *centre = &centre[..boxes.len()];
    }
    let mut sums = [splat(simd, T::ZERO); CENTRES];
    for (column, [low, high]) in boxes.iter().enumerate() {
        for centre in 0..CENTRES {
            let coordinate = splat(simd, centres[centre][column]);
            let difference = coordinate.min(high.load(simd)).max(low.load(simd)) - coordinate;
            sums[centre] = difference.mul_add(difference, sums[centre]);
        }
    }
    sums
}

/// Returns the squared distance from `centre` to the farthest corner of each bounding box.
#[inline(always)]
pub fn max_box_distances<S: Simd, T: Float>(
    simd: S,
    boxes: &[BoxBounds<T>],
    centre: &[T],
) -> T::Vector<S> {
    let mut sum = splat(simd, T::ZERO);
    for ([low, high], &coordinate) in boxes.iter().zip(centre) {
        let farthest = (high.load(simd) - coordinate).max(splat(simd, coordinate) - low.load(simd));
        sum = farthest.mul_add(farthest, sum);
    }
    sum
}
