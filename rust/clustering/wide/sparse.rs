//! Sparse rows in CSR format. The sums of the clusters are dense.

use fearless_simd::{f32x16, prelude::*};

use super::space::{N_CANDIDATES, Space, SumUpdate, updates_for};
use crate::kernels::quantized::LANES;
use crate::kernels::{Float, Lanes, SparseRows};
use crate::parallel;

pub struct SparseSpace {
    columns: Vec<(usize, f64)>, // The (original column, scale factor) of each stored column.
    entries: Vec<(u32, f32)>,   // The (stored column, scaled value) pairs of all rows.
    row_starts: Vec<usize>,
    squared_norms: Vec<f32>,
}

impl SparseSpace {
    /// Copies and scales `rows`. The columns are renumbered in order of first appearance, which
    /// drops the empty columns and keeps the frequent ones close together in memory.
    pub fn new<T: Float>(rows: SparseRows<T>, factor: &[f64]) -> Self {
        let mut space = Self {
            columns: Vec::new(),
            entries: Vec::new(),
            row_starts: vec![0],
            squared_norms: Vec::new(),
        };
        let mut stored_column = vec![u32::MAX; factor.len()]; // MAX means not yet seen.
        for row in 0..rows.n_rows() {
            let mut squared_norm = 0.0;
            for (column, value) in rows.row(row) {
                if stored_column[column] == u32::MAX {
                    stored_column[column] = space.columns.len() as u32;
                    space.columns.push((column, factor[column]));
                }
                let scaled = (value * factor[column]) as f32;
                space.entries.push((stored_column[column], scaled));
                squared_norm += scaled * scaled;
            }
            space.row_starts.push(space.entries.len());
            space.squared_norms.push(squared_norm);
        }
        space
    }

    #[inline(always)]
    fn row(&self, row: u32) -> impl Iterator<Item = (usize, f32)> {
        self.entries[self.row_starts[row as usize]..self.row_starts[row as usize + 1]]
            .iter()
            .map(|&(column, value)| (column as usize, value))
    }

    /// Returns the mean number of entries in a row, rounded down, plus one.
    fn entries_per_row(&self) -> usize {
        self.entries.len() / self.squared_norms.len().max(1) + 1
    }
}

impl Space for SparseSpace {
    /// Indexed as `sums[cluster / 16][stored column][cluster % 16]`, which needs no packing.
    type Sums = Vec<Vec<Lanes<f32>>>;
    type PackedSums = ();

    fn squared_norms(&self) -> &[f32] {
        &self.squared_norms
    }

    fn direction_len(&self) -> usize {
        self.columns.len().div_ceil(LANES)
    }

    /// Estimated CPU cycles: a fixed overhead, and a cost for each stored value.
    fn work_per_row(&self) -> usize {
        150 + 24 * self.entries_per_row()
    }

    /// Estimated CPU cycles to multiply a row by 16 sums.
    fn work_per_panel(&self) -> usize {
        20 + 4 * self.entries_per_row()
    }

    fn grow_sums(&self, sums: &mut Self::Sums, k: usize) {
        let zero_panel = |_| vec![Lanes::default(); self.columns.len()];
        sums.extend(parallel::map(sums.len()..k.div_ceil(LANES), zero_panel));
    }

    /// Adds each update's weight * row to its cluster's sum and norm. A panel holds 16 sums.
    fn update_sums(&self, sums: &mut Self::Sums, updates: &[SumUpdate], squared_norms: &mut [f64]) {
        let outputs = sums.iter_mut().zip(squared_norms.chunks_mut(LANES));
        let tasks = outputs.zip((0..).step_by(LANES));
        parallel::map(tasks, |((panel, squared_norms), first_cluster)| {
            for update in updates_for(updates, first_cluster..first_cluster + LANES) {
                let lane = update.cluster as usize - first_cluster;
                let mut increase = 0.0;
                for (column, value) in self.row(update.row) {
                    let sum = &mut panel[column][lane];
                    let old_sum = f64::from(*sum);
                    *sum += update.weight * value;
                    increase += f64::from(*sum).powi(2) - old_sum * old_sum;
                }
                squared_norms[lane] += increase;
            }
        });
    }

    /// Writes a cluster's mean, sum / `weight`, to the zeroed `output` in the original units.
    fn write_mean(&self, sums: &Self::Sums, cluster: usize, weight: f64, output: &mut [f64]) {
        for (lanes, &(column, factor)) in sums[cluster / LANES].iter().zip(&self.columns) {
            if lanes[cluster % LANES] != 0.0 {
                output[column] = f64::from(lanes[cluster % LANES]) / (weight * factor);
            }
        }
    }

    /// Stores the scaled `centre` as a cluster's sum, and returns the squared norm of that sum.
    fn set_sum(&self, sums: &mut Self::Sums, cluster: usize, centre: &[f64]) -> f64 {
        let mut squared_norm = 0.0;
        for (lanes, &(column, factor)) in sums[cluster / LANES].iter_mut().zip(&self.columns) {
            lanes[cluster % LANES] = (centre[column] * factor) as f32;
            squared_norm += f64::from(lanes[cluster % LANES]).powi(2);
        }
        squared_norm
    }

    fn pack_sums(&self, _sums: &Self::Sums) {}

    #[inline(always)]
    fn dot_candidates<S: Simd>(
        &self,
        _simd: S,
        sums: &Self::Sums,
        row: u32,
        candidates: &[u32; N_CANDIDATES],
    ) -> [f32; N_CANDIDATES] {
        let panel_and_lane = |cluster: usize| (&sums[cluster / LANES][..], cluster % LANES);
        let locations = candidates.map(|cluster| panel_and_lane(cluster as usize));
        let mut dots = [0.0; N_CANDIDATES]; // row · (the sum of each candidate cluster's rows)
        for (column, value) in self.row(row) {
            for (dot, (panel, lane)) in dots.iter_mut().zip(locations) {
                *dot += value * panel[column][lane];
            }
        }
        dots
    }

    /// Calls `visit(index in rows, panel, row · sums)` for each row and panel of 16 cluster sums.
    #[inline(always)]
    fn dot_all<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        _packed: &(),
        rows: &[u32],
        mut visit: impl FnMut(usize, usize, f32x16<S>),
    ) {
        for (panel, panel_sums) in sums.iter().enumerate() {
            for (index, &row) in rows.iter().enumerate() {
                let mut dots = f32x16::splat(simd, 0.0);
                for (column, value) in self.row(row) {
                    dots = panel_sums[column].load(simd).mul_add(value, dots);
                }
                visit(index, panel, dots);
            }
        }
    }

    #[inline(always)]
    fn add_row<S: Simd>(&self, _simd: S, row: u32, scale: f32, direction: &mut [Lanes<f32>]) {
        self.row(row)
            .for_each(|(column, value)| direction[column / LANES][column % LANES] += scale * value);
    }

    #[inline(always)]
    fn dot_direction<S: Simd>(&self, _simd: S, row: u32, direction: &[Lanes<f32>]) -> f32 {
        self.row(row)
            .map(|(column, value)| value * direction[column / LANES][column % LANES])
            .sum()
    }

    /// Zeroes a dense vector to which only `rows` were added, by visiting only their columns.
    fn clear_direction(&self, rows: &[u32], direction: &mut [Lanes<f32>]) {
        for (column, _) in rows.iter().flat_map(|&row| self.row(row)) {
            direction[column / LANES][column % LANES] = 0.0;
        }
    }
}
