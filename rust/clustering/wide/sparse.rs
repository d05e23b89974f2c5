//! Sparse rows. The sums are dense, with the same column of sixteen clusters side by side.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::space::{Change, LISTED, Space};
use crate::kernels::quantized::LANES;
use crate::kernels::{Float, Lanes, SparseRows};
use crate::parallel;

pub struct SparseSpace {
    /// The user's column and its factor, for each column that has a value.
    columns: Vec<(usize, f64)>,
    entries: Vec<(u32, f32)>,
    starts: Vec<usize>,
    squares: Vec<f32>,
}

impl SparseSpace {
    pub fn new<T: Float>(rows: SparseRows<T>, factor: &[f64]) -> Self {
        let mut space = Self {
            columns: Vec::new(),
            entries: Vec::new(),
            starts: vec![0],
            squares: Vec::new(),
        };
        // Numbered as they come, the common columns lie together and the unused ones nowhere.
        let mut places = vec![u32::MAX; factor.len()];
        for row in 0..rows.n_rows() {
            let mut square = 0.0;
            for (column, value) in rows.row(row) {
                if places[column] == u32::MAX {
                    places[column] = space.columns.len() as u32;
                    space.columns.push((column, factor[column]));
                }
                let scaled = (value * factor[column]) as f32;
                space.entries.push((places[column], scaled));
                square += scaled * scaled;
            }
            space.starts.push(space.entries.len());
            space.squares.push(square);
        }
        space
    }

    #[inline(always)]
    fn row(&self, row: u32) -> impl Iterator<Item = (usize, f32)> {
        let entries = &self.entries[self.starts[row as usize]..self.starts[row as usize + 1]];
        entries
            .iter()
            .map(|&(column, value)| (column as usize, value))
    }
}

impl Space for SparseSpace {
    type Sums = Vec<Vec<Lanes<f32>>>;
    type Packed = ();

    fn squares(&self) -> &[f32] {
        &self.squares
    }

    fn n_lanes(&self) -> usize {
        self.columns.len().div_ceil(LANES)
    }

    fn costs(&self) -> (usize, usize) {
        let stored = self.entries.len() / self.squares.len().max(1) + 1;
        (150 + 24 * stored, 20 + 4 * stored)
    }

    fn resize(&self, sums: Option<Self::Sums>, k: usize) -> Self::Sums {
        let mut sums = sums.unwrap_or_default();
        let empty = |_| vec![Lanes::default(); self.columns.len()];
        sums.extend(parallel::map(sums.len()..k.div_ceil(LANES), empty));
        sums
    }

    fn apply(&self, sums: &mut Self::Sums, changes: &[Change], squares: &mut [f64]) {
        let tasks = sums
            .iter_mut()
            .zip(squares.chunks_mut(LANES))
            .zip((0..).step_by(LANES));
        parallel::map(tasks, |((sums, squares), first)| {
            let [from, to] = [first, first + LANES]
                .map(|end| changes.partition_point(|each| (each.cluster as usize) < end));
            for change in &changes[from..to] {
                let (lane, mut growth) = (change.cluster as usize - first, 0.0);
                for (column, value) in self.row(change.row) {
                    let sum = &mut sums[column][lane];
                    let before = f64::from(*sum);
                    *sum += change.weight * value;
                    growth += f64::from(*sum).powi(2) - before * before;
                }
                squares[lane] += growth;
            }
        });
    }

    fn mean(&self, sums: &Self::Sums, cluster: usize, weight: f64, output: &mut [f64]) {
        for (lanes, &(column, factor)) in sums[cluster / LANES].iter().zip(&self.columns) {
            if lanes[cluster % LANES] != 0.0 {
                output[column] = f64::from(lanes[cluster % LANES]) / (weight * factor);
            }
        }
    }

    fn place(&self, sums: &mut Self::Sums, cluster: usize, point: &[f64]) -> f64 {
        let mut square = 0.0;
        for (lanes, &(column, factor)) in sums[cluster / LANES].iter_mut().zip(&self.columns) {
            lanes[cluster % LANES] = (point[column] * factor) as f32;
            square += f64::from(lanes[cluster % LANES]).powi(2);
        }
        square
    }

    fn pack(&self, _sums: &Self::Sums) {}

    #[inline(always)]
    fn listed<S: Simd>(
        &self,
        _simd: S,
        sums: &Self::Sums,
        row: u32,
        list: &[u32; LISTED],
    ) -> [f32; LISTED] {
        let own = list.map(|cluster| {
            (
                &sums[cluster as usize / LANES][..],
                cluster as usize % LANES,
            )
        });
        let mut products = [0.0; LISTED];
        for (column, value) in self.row(row) {
            for (product, (sums, lane)) in products.iter_mut().zip(own) {
                *product += value * sums[column][lane];
            }
        }
        products
    }

    #[inline(always)]
    fn with_all<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        _packed: &(),
        rows: &[u32],
        mut visit: impl FnMut(usize, usize, f32x16<S>),
    ) {
        for (panel, sums) in sums.iter().enumerate() {
            for (at, &row) in rows.iter().enumerate() {
                let mut products = f32x16::splat(simd, 0.0);
                for (column, value) in self.row(row) {
                    products = sums[column].load(simd).mul_add(value, products);
                }
                visit(at, panel, products);
            }
        }
    }

    #[inline(always)]
    fn add_to<S: Simd>(&self, _simd: S, row: u32, times: f32, direction: &mut [Lanes<f32>]) {
        self.row(row)
            .for_each(|(column, value)| direction[column / LANES][column % LANES] += times * value);
    }

    #[inline(always)]
    fn along<S: Simd>(&self, _simd: S, row: u32, direction: &[Lanes<f32>]) -> f32 {
        self.row(row)
            .map(|(column, value)| value * direction[column / LANES][column % LANES])
            .sum()
    }

    fn clear(&self, rows: &[u32], direction: &mut [Lanes<f32>]) {
        for (column, _) in rows.iter().flat_map(|&row| self.row(row)) {
            direction[column / LANES][column % LANES] = 0.0;
        }
    }
}
