//! The innermost distance loop. A tile holds one row in each lane, a [`Lanes`] a column, so a
//! distance needs no sum across lanes and the speed does not depend on the dimension.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Float, Lanes, pieces};
use crate::matrix::Matrix;

/// Tiles that the brute-force kernels take at once where there are 32 wide registers.
pub const PANEL: usize = 4;

#[inline(always)]
pub fn has_wide_registers<S: Simd>(_: S) -> bool {
    S::f32s::LEN >= 16
}

#[inline(always)]
pub fn splat<S: Simd, T: Float>(simd: S, value: T) -> T::Vector<S> {
    SimdBase::splat(simd, value)
}

/// Writes `rows` of `data` into consecutive tiles. Spare lanes of the last one keep their values.
#[inline(always)]
pub fn transpose<S: Simd, T: Float>(
    simd: S,
    data: Matrix<T>,
    rows: Range<usize>,
    tiles: &mut [Lanes<T>],
) {
    let d = data.n_columns();
    for (rows, tile) in pieces(rows, T::LANES).zip(tiles.chunks_exact_mut(d)) {
        // Vector loads run past the end of a row, so the last rows of the data go one by one.
        let values = &data.values()[rows.start * d..];
        let whole = rows.len() == T::LANES;
        match d {
            1 if whole => transpose_narrow::<T, 1>(values, tile),
            2 if whole => {
                let first = T::Vector::<S>::from_slice(simd, &values[..T::LANES]);
                let second = T::Vector::<S>::from_slice(simd, &values[T::LANES..2 * T::LANES]);
                let (x, y) = first.deinterleave(second);
                tile[0].store::<S>(x);
                tile[1].store::<S>(y);
            }
            3 if whole => transpose_narrow::<T, 3>(values, tile),
            4 if whole => transpose_narrow::<T, 4>(values, tile),
            _ if whole && values.len() >= (d + 1) * T::LANES => {
                transpose_squares(simd, values, tile)
            }
            _ => {
                for (lane, row) in values
                    .chunks_exact(d)
                    .take(rows.len().min(T::LANES))
                    .enumerate()
                {
                    tile.iter_mut()
                        .zip(row)
                        .for_each(|(lanes, &value)| lanes[lane] = value);
                }
            }
        }
    }
}

/// With the width known, the compiler turns this into shuffles.
#[inline(always)]
fn transpose_narrow<T: Float, const D: usize>(values: &[T], tile: &mut [Lanes<T>]) {
    let mut columns = [Lanes::default(); D];
    for (lane, row) in values[..D * T::LANES].as_chunks::<D>().0.iter().enumerate() {
        columns
            .iter_mut()
            .zip(row)
            .for_each(|(lanes, &value)| lanes[lane] = value);
    }
    tile.copy_from_slice(&columns);
}

/// A square of vectors is transposed by one perfect shuffle for each bit of its side.
#[inline(always)]
fn transpose_squares<S: Simd, T: Float>(simd: S, values: &[T], tile: &mut [Lanes<T>]) {
    let (d, half) = (tile.len(), T::LANES / 2);
    // Reading many rows abreast defeats the processor's own prefetching, so later rows are
    // asked for in the order of their addresses.
    let ahead = (d * T::LANES).max(8192 / size_of::<T>());
    for (part, columns) in tile.chunks_mut(T::LANES).enumerate() {
        let mut square = [splat(simd, T::ZERO); 16];
        for (row, vector) in square[..T::LANES].iter_mut().enumerate() {
            *vector = SimdBase::from_slice(simd, &values[row * d + part * T::LANES..][..T::LANES]);
            prefetch(values, ahead + (part * T::LANES + row) * T::LANES);
        }
        for _ in 0..T::LANES.ilog2() {
            let before = square;
            for pair in 0..half {
                (square[2 * pair], square[2 * pair + 1]) =
                    before[pair].interleave(before[pair + half]);
            }
        }
        for (column, vector) in square[..T::LANES].iter().enumerate() {
            if let Some(lanes) = columns.get_mut(column) {
                lanes.store::<S>(*vector);
            }
        }
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it is only a hint that no address can fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().wrapping_add(index).cast());
    }
}

/// Squared distances from `TILES` consecutive tiles of `d` columns to each centre.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "fixed index loops unroll into registers"
)]
pub fn distances<S: Simd, T: Float, const TILES: usize, const CENTRES: usize>(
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

/// Squared distances from a tile to a point over the columns where neither has a gap (NaN), and
/// the number of those columns. Without gaps, the bits are those of [`distances`].
#[inline(always)]
pub fn observed_distance<S: Simd, T: Float>(
    simd: S,
    tile: &[Lanes<T>],
    point: &[T],
) -> (T::Vector<S>, T::Vector<S>) {
    let (zero, one) = (splat(simd, T::ZERO), splat(simd, T::from_f64(1.0)));
    let (mut sum, mut count) = (zero, zero);
    for (lanes, &coordinate) in tile.iter().zip(point) {
        let difference = lanes.load(simd) - splat(simd, coordinate);
        let is_there = difference.simd_eq(difference);
        let difference = is_there.select(difference, zero);
        sum = difference.mul_add(difference, sum);
        count += is_there.select(one, zero);
    }
    (sum, count)
}

/// Calls `visit(centre, distances)` for every centre in order, on `TILES` consecutive tiles.
#[inline(always)]
pub fn for_each_centre<S: Simd, T: Float, const TILES: usize>(
    simd: S,
    tiles: &[Lanes<T>],
    centres: Matrix<T>,
    mut visit: impl FnMut(usize, [T::Vector<S>; TILES]),
) {
    let d = centres.n_columns();
    let whole = centres.n_rows() / 4 * 4;
    for first in (0..whole).step_by(4) {
        let row = |offset| centres.row(first + offset);
        let [a, b, c, e] =
            distances::<S, T, TILES, 4>(simd, d, tiles, [row(0), row(1), row(2), row(3)]);
        visit(first, a);
        visit(first + 1, b);
        visit(first + 2, c);
        visit(first + 3, e);
    }
    if centres.n_rows() - whole == 3 {
        let row = |offset| centres.row(whole + offset);
        let [a, b, c] = distances::<S, T, TILES, 3>(simd, d, tiles, [row(0), row(1), row(2)]);
        visit(whole, a);
        visit(whole + 1, b);
        return visit(whole + 2, c);
    }
    for centre in whole..centres.n_rows() {
        let [only] = distances::<S, T, TILES, 1>(simd, d, tiles, [centres.row(centre)]);
        visit(centre, only);
    }
}

/// The positions of the set bits of a lane mask, lowest first.
#[inline(always)]
pub fn set_lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes that hold the same index.
#[inline(always)]
pub fn same<S: Simd, T: Float>(a: T::Vector<S>, b: T::Vector<S>) -> u64 {
    a.to_bits().simd_eq(b.to_bits()).to_bitmask()
}

/// `lanes` of `a`, and the others of `b`.
#[inline(always)]
pub fn blend<S: Simd, T: Float>(
    simd: S,
    lanes: u64,
    a: T::Vector<S>,
    b: T::Vector<S>,
) -> T::Vector<S> {
    <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, lanes).select(a, b)
}
