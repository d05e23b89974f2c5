//! The innermost distance loop, and the transposed layout that it reads.
//!
//! - A *lane* is one element of a SIMD vector. A vector has L = [`Float::LANES`] lanes.
//! - A *tile* holds L rows, transposed to shape (d, L). It is a slice of d [`Lanes`], and
//!   `tile[column][lane]` is the value of row number `lane` in that column.
//! - A *row panel* is [`TILES_PER_PANEL`] consecutive tiles, with shape (TILES_PER_PANEL, d, L).
//!
//! Every lane accumulates the distance of its own row. No sum across lanes is needed, and the
//! vectors are full even when d is small.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Float, Lanes, range_chunks};
use crate::matrix::Matrix;

/// The number of tiles that the kernels process together on a CPU with AVX-512.
pub const TILES_PER_PANEL: usize = 4;

/// Returns whether the CPU has 512-bit vectors, and so the registers to process more rows at once.
#[inline(always)]
pub fn has_512_bit_vectors<S: Simd>(_: S) -> bool {
    S::f32s::LEN >= 16
}

/// Returns a vector with `value` in every lane.
#[inline(always)]
pub fn splat<S: Simd, T: Float>(simd: S, value: T) -> T::Vector<S> {
    SimdBase::splat(simd, value)
}

/// Copies `rows` into tiles: a SIMD vector per column, a row per lane. Spare lanes are unchanged.
#[inline(always)]
pub fn transpose<S: Simd, T: Float>(
    simd: S,
    data: Matrix<T>,
    rows: Range<usize>,
    tiles: &mut [Lanes<T>],
) {
    let d = data.n_columns();
    for (rows, tile) in range_chunks(rows, T::LANES).zip(tiles.chunks_exact_mut(d)) {
        let values = &data.values()[rows.start * d..];
        let is_full = rows.len() == T::LANES;
        match d {
            1 if is_full => transpose_few_columns::<T, 1>(values, tile),
            2 if is_full => {
                // The values alternate between the two columns: x0, y0, x1, y1, ...
                let first = T::Vector::<S>::from_slice(simd, &values[..T::LANES]);
                let second = T::Vector::<S>::from_slice(simd, &values[T::LANES..2 * T::LANES]);
                let (x, y) = first.deinterleave(second);
                tile[0].store::<S>(x);
                tile[1].store::<S>(y);
            }
            3 if is_full => transpose_few_columns::<T, 3>(values, tile),
            4 if is_full => transpose_few_columns::<T, 4>(values, tile),
            // This reads past the end of the last row, so more data must follow the tile.
            _ if is_full && values.len() >= (d + 1) * T::LANES => {
                transpose_in_blocks(simd, values, tile)
            }
            _ => {
                let tile_rows = values.chunks_exact(d).take(rows.len().min(T::LANES));
                for (lane, row) in tile_rows.enumerate() {
                    write_lane(tile, lane, row);
                }
            }
        }
    }
}

/// Writes `row` to one SIMD lane of a tile, which holds several rows as one vector per column.
#[inline(always)]
fn write_lane<T: Float>(tile: &mut [Lanes<T>], lane: usize, row: &[T]) {
    for (column, &value) in tile.iter_mut().zip(row) {
        column[lane] = value;
    }
}

/// Transposes rows of `D` columns into one SIMD vector per column. A constant `D` gives shuffles.
#[inline(always)]
fn transpose_few_columns<T: Float, const D: usize>(values: &[T], tile: &mut [Lanes<T>]) {
    let mut columns = [Lanes::default(); D];
    for (lane, row) in values[..D * T::LANES].as_chunks::<D>().0.iter().enumerate() {
        write_lane(&mut columns, lane, row);
    }
    tile.copy_from_slice(&columns);
}

/// Fills one tile from row-major `values` by transposing square blocks of L rows and L columns,
/// where L = `T::LANES`. A block takes log2(L) rounds of interleaving (perfect shuffles).
#[inline(always)]
fn transpose_in_blocks<S: Simd, T: Float>(simd: S, values: &[T], tile: &mut [Lanes<T>]) {
    let (d, half) = (tile.len(), T::LANES / 2);
    // The hardware prefetcher cannot follow reads from L rows at once, so the rows of a later
    // tile are prefetched explicitly, in address order.
    let lookahead = (d * T::LANES).max(8192 / size_of::<T>()); // At least 8 KiB ahead.
    for (block, columns) in tile.chunks_mut(T::LANES).enumerate() {
        let mut square = [splat(simd, T::ZERO); 16];
        for (row, vector) in square[..T::LANES].iter_mut().enumerate() {
            *vector = SimdBase::from_slice(simd, &values[row * d + block * T::LANES..][..T::LANES]);
            prefetch(values, lookahead + (block * T::LANES + row) * T::LANES);
        }
        for _ in 0..T::LANES.ilog2() {
            let previous = square;
            for pair in 0..half {
                (square[2 * pair], square[2 * pair + 1]) =
                    previous[pair].interleave(previous[pair + half]);
            }
        }
        for (column, vector) in square[..T::LANES].iter().enumerate() {
            if let Some(lanes) = columns.get_mut(column) {
                lanes.store::<S>(*vector);
            }
        }
    }
}

/// Asks the CPU to load `values[index]` into its L2 cache. `index` may be out of bounds.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Every x86-64 CPU has this instruction. It is only a hint, and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().wrapping_add(index).cast());
    }
}

/// Returns the squared distances from the rows in `TILES` consecutive tiles of `d` columns to
/// `centres`, indexed as `[centre][tile][lane]`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "index loops are unrolled")]
pub fn squared_distances<S: Simd, T: Float, const TILES: usize, const CENTRES: usize>(
    simd: S,
    d: usize,
    tiles: &[Lanes<T>],
    mut centres: [&[T]; CENTRES],
) -> [[T::Vector<S>; TILES]; CENTRES] {
    let mut columns = [tiles; TILES];
    for tile in 0..TILES {
        columns[tile] = &tiles[tile * d..][..d];
    }
    for centre in &mut centres {
        *centre = &centre[..d];
    }
    let mut sums = [[splat(simd, T::ZERO); TILES]; CENTRES];
    for column in 0..d {
        for centre in 0..CENTRES {
            let coordinate = splat(simd, centres[centre][column]);
            for tile in 0..TILES {
                let difference = columns[tile][column].load(simd) - coordinate;
                sums[centre][tile] = difference.mul_add(difference, sums[centre][tile]);
            }
        }
    }
    sums
}

/// Returns the squared distance from each row of `tile` to `point`, and the number of columns used.
/// A column is skipped if either value is missing (NaN). If no value is missing, the distances
/// equal those of [`squared_distances`] exactly.
#[inline(always)]
pub fn nan_squared_distance<S: Simd, T: Float>(
    simd: S,
    tile: &[Lanes<T>],
    point: &[T],
) -> (T::Vector<S>, T::Vector<S>) {
    let (zero, one) = (splat(simd, T::ZERO), splat(simd, T::from_f64(1.0)));
    let (mut sum, mut count) = (zero, zero);
    for (lanes, &coordinate) in tile.iter().zip(point) {
        let difference = lanes.load(simd) - splat(simd, coordinate);
        let is_present = difference.simd_eq(difference);
        let difference = is_present.select(difference, zero);
        sum = difference.mul_add(difference, sum);
        count += is_present.select(one, zero);
    }
    (sum, count)
}

/// Calls `visit(centre_index, squared_distances)` for every centre in order, with one vector for
/// each of the first `TILES` tiles (one row per SIMD lane). Four centres share each load of a tile.
#[inline(always)]
pub fn for_each_centre<S: Simd, T: Float, const TILES: usize>(
    simd: S,
    tiles: &[Lanes<T>],
    centres: Matrix<T>,
    mut visit: impl FnMut(usize, [T::Vector<S>; TILES]),
) {
    let d = centres.n_columns();
    let n_grouped = centres.n_rows() / 4 * 4;
    for first in (0..n_grouped).step_by(4) {
        let row = |offset| centres.row(first + offset);
        let group = [row(0), row(1), row(2), row(3)];
        let distances = squared_distances::<S, T, TILES, 4>(simd, d, tiles, group);
        visit(first, distances[0]);
        visit(first + 1, distances[1]);
        visit(first + 2, distances[2]);
        visit(first + 3, distances[3]);
    }
    if centres.n_rows() - n_grouped == 3 {
        let row = |offset| centres.row(n_grouped + offset);
        let group = [row(0), row(1), row(2)];
        let distances = squared_distances::<S, T, TILES, 3>(simd, d, tiles, group);
        visit(n_grouped, distances[0]);
        visit(n_grouped + 1, distances[1]);
        visit(n_grouped + 2, distances[2]);
        return;
    }
    for centre in n_grouped..centres.n_rows() {
        let [distances] =
            squared_distances::<S, T, TILES, 1>(simd, d, tiles, [centres.row(centre)]);
        visit(centre, distances);
    }
}

/// Iterates over the indices of the bits that are set in `mask`, in increasing order.
#[inline(always)]
pub fn lanes_in_mask(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Returns a bit mask of the lanes where `a` and `b`, indices stored as float bits, are equal.
#[inline(always)]
pub fn equal_index_mask<S: Simd, T: Float>(a: T::Vector<S>, b: T::Vector<S>) -> u64 {
    a.to_bits().simd_eq(b.to_bits()).to_bitmask()
}

/// Takes lane i from `if_set` if bit i of `mask` is set, and from `if_clear` otherwise.
#[inline(always)]
pub fn select_by_mask<S: Simd, T: Float>(
    simd: S,
    mask: u64,
    if_set: T::Vector<S>,
    if_clear: T::Vector<S>,
) -> T::Vector<S> {
    <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, mask).select(if_set, if_clear)
}
