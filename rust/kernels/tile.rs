//! The innermost distance loop. A tile holds one row in each lane, a [`Lanes`] a column, so a
//! distance needs no sum across lanes and the speed does not depend on the dimension.

use fearless_simd::prelude::*;

use super::{Float, Lanes};
use crate::matrix::Matrix;

/// Tiles that the brute-force kernels take at once where there are 32 wide registers.
pub const PANEL: usize = 4;

#[inline(always)]
pub fn has_wide_registers<S: Simd>() -> bool {
    S::f32s::LEN >= 16
}

#[inline(always)]
pub fn splat<S: Simd, T: Float>(simd: S, value: T) -> T::Vector<S> {
    SimdBase::splat(simd, value)
}

/// Writes `rows` into consecutive tiles. Spare lanes keep their values.
#[inline(always)]
pub fn transpose<T: Float>(rows: Matrix<T>, tiles: &mut [Lanes<T>]) {
    let d = rows.n_columns();
    for (rows, tile) in rows
        .values()
        .chunks(T::LANES * d)
        .zip(tiles.chunks_exact_mut(d))
    {
        for (lane, row) in rows.chunks_exact(d).take(T::LANES).enumerate() {
            for (lanes, &value) in tile.iter_mut().zip(row) {
                lanes[lane] = value;
            }
        }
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
