//! The pass that gives each row to its cheapest cluster under the prices, and notes the moves that
//! the limits are likely to ask for.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::problem::{Centres, Problem};
use crate::error::Result;
use crate::kernels::range_chunks;
use crate::kernels::tile::lanes_in_mask;
use crate::parallel::{self, Cancel};
use crate::with_simd;

pub const NONE: usize = usize::MAX;
/// One row in so many counts as near a border.
const NEAR: usize = 4;
const ROWS_JUDGED: usize = 64;

#[derive(Clone, Copy)]
pub struct Part {
    pub row: usize,
    pub cluster: usize,
    pub weight: f64,
    pub distance: f64,
}

/// What it would add to a row's distance to go `to` another cluster.
#[derive(Clone, Copy)]
pub struct Move {
    pub row: u32,
    pub to: u32,
    pub cost: f64,
}

/// For each pair of clusters, at most the cost of the cheapest move, and the part that had it.
pub struct Cheapest {
    pub costs: Vec<f64>,
    pub parts: Vec<usize>,
}

impl Cheapest {
    fn new(size: usize) -> Self {
        Self {
            costs: vec![f64::INFINITY; size],
            parts: vec![NONE; size],
        }
    }

    /// Notes the moves of the part `at`, which has these `distances`, where they are the cheapest.
    #[inline(always)]
    pub fn offer<S: Simd>(&mut self, simd: S, at: usize, cluster: usize, distances: &[f64]) {
        let (first, own) = (cluster * distances.len(), distances[cluster]);
        for (octet, first) in distances
            .as_chunks::<8>()
            .0
            .iter()
            .zip((first..).step_by(8))
        {
            let costs = f64x8::from_slice(simd, octet) - own;
            let known = f64x8::from_slice(simd, &self.costs[first..first + 8]);
            for lane in lanes_in_mask(costs.simd_lt(known).to_bitmask()) {
                (self.costs[first + lane], self.parts[first + lane]) = (octet[lane] - own, at);
            }
        }
    }
}

/// One cluster's rows among those of one task.
#[derive(Clone, Default)]
pub struct Share {
    pub rows: Vec<u32>,
    pub weight: f64,
    /// All their moves that cost less than the margin, prices included.
    pub near: Vec<Move>,
}

pub struct Pricing {
    /// One for each row, in order.
    pub parts: Vec<Part>,
    pub cheapest: Cheapest,
    /// By task, and then by cluster.
    pub shares: Vec<Vec<Share>>,
    pub margin: f64,
}

/// Gives each row to the least of distance plus price, whatever the limits.
pub fn price(
    problem: &Problem,
    centres: &Centres,
    prices: &[f64],
    cancel: &Cancel,
) -> Result<Pricing> {
    let (n, k, width) = (problem.n(), problem.k(), centres.width());
    let mut padded = prices.to_vec();
    padded.resize(width, 0.0);
    let margin = margin(problem, centres, prices);
    let chunk = n.div_ceil(64).max(32 * k).max(2048);
    let mut parts = vec![
        Part {
            row: 0,
            cluster: 0,
            weight: 0.0,
            distance: 0.0
        };
        n
    ];
    let found = parallel::try_map(
        range_chunks(0..n, chunk).zip(parts.chunks_mut(chunk)),
        cancel,
        |(rows, parts)| {
            let (mut cheapest, mut shares) = (Cheapest::new(k * width), vec![Share::default(); k]);
            let (mut distances, mut close) = (vec![0.0; width], Vec::new());
            with_simd!(simd => for (row, part) in rows.zip(parts) {
                centres.measure(problem.row(row), &mut distances);
                let octets = distances.as_chunks::<8>().0.iter().zip(padded.as_chunks::<8>().0);
                let mut least = f64x8::splat(simd, f64::INFINITY);
                for (distances, prices) in octets.clone() {
                    least = least.min(f64x8::from_slice(simd, distances) + f64x8::from_slice(simd, prices));
                }
                let least = least.reduce_min();
                close.clear();
                for ((distances, prices), first) in octets.zip((0..).step_by(8)) {
                    let priced = f64x8::from_slice(simd, distances) + f64x8::from_slice(simd, prices);
                    close.extend(lanes_in_mask(priced.simd_le(least + margin).to_bitmask()).map(|lane| first + lane));
                }
                let cluster = close.iter().copied().find(|&at| distances[at] + padded[at] == least).unwrap_or(0);
                let (weight, distance) = (problem.weights[row], distances[cluster]);
                *part = Part { row, cluster, weight, distance };
                if weight > 0.0 {
                    cheapest.offer(simd, row, cluster, &distances);
                    let (share, row) = (&mut shares[cluster], row as u32);
                    share.rows.push(row);
                    share.weight += weight;
                    for &to in close.iter().filter(|&&to| to != cluster) {
                        share.near.push(Move { row, to: to as u32, cost: distances[to] - distance });
                    }
                }
            });
            Ok((cheapest, shares))
        },
    )?;
    let (mut cheapest, mut shares) = (Cheapest::new(k * width), Vec::new());
    for (own, some) in found {
        shares.push(some);
        for (at, (cost, part)) in own.costs.into_iter().zip(own.parts).enumerate() {
            if cost < cheapest.costs[at] {
                (cheapest.costs[at], cheapest.parts[at]) = (cost, part);
            }
        }
    }
    Ok(Pricing {
        parts,
        cheapest,
        shares,
        margin,
    })
}

/// By how little its cheapest cluster leads for the rows that count as near a border.
fn margin(problem: &Problem, centres: &Centres, prices: &[f64]) -> f64 {
    let mut distances = vec![0.0; centres.width()];
    let lead = |row| {
        centres.measure(problem.row(row), &mut distances);
        let priced = distances
            .iter()
            .zip(prices)
            .map(|(distance, price)| distance + price);
        let [first, second] = priced.fold([f64::MAX; 2], |[first, second], cost| {
            [first.min(cost), second.min(cost.max(first))]
        });
        second - first
    };
    let mut leads: Vec<f64> = (0..problem.n())
        .step_by(problem.n().div_ceil(ROWS_JUDGED).max(1))
        .map(lead)
        .collect();
    leads.sort_unstable_by(f64::total_cmp);
    leads.get(leads.len() / NEAR).copied().unwrap_or(0.0)
}
