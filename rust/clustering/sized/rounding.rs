//! The last step: each row goes whole to one cluster. With weights that is bin packing, and may fail.

use super::descent::{Patience, Solution, means};
use super::pricing::Part;
use super::problem::{Centres, Problem};
use super::transport::Transport;
use crate::clustering::search::StopConditions;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

const TIGHTENINGS: usize = 40;
/// A repair looks at this many of the cheapest rows on each side of a border, and at more if it must.
const CANDIDATES: [usize; 2] = [16, 400];

pub struct Fit {
    pub labels: Vec<i32>,
    /// In the user's units.
    pub centres: Vec<f64>,
    pub inertia: f64,
}

/// Descends from `centres`, and returns whole rows under the limits if it finds a way.
pub fn conclude(
    problem: &Problem,
    centres: Matrix<f64>,
    (tolerance, rounds): (f64, usize),
    limits: StopConditions,
) -> Result<Option<Fit>> {
    let mut solution = Solution::at(problem, problem.scaled(centres)?, limits.cancel)?;
    if !limits.is_past_deadline() {
        solution.descend(
            problem,
            Patience {
                tolerance,
                rounds,
                rival: f64::INFINITY,
            },
            limits,
        )?;
    }
    let (cancel, measured) = (limits.cancel, Centres::new(&solution.centres, problem.d));
    let first = rounded(problem, &solution, cancel)?;
    let mut parts = first.clone();
    if !repair(problem, &measured, &mut parts, cancel)? {
        parts = around_heavy_rows(problem, &solution, first, cancel)?;
        if !repair(problem, &measured, &mut parts, cancel)? {
            return Ok(None);
        }
    }
    let centres = means(problem, &parts, &solution.centres).0;
    let measured = Centres::new(&centres, problem.d);
    let cost = |part: &Part| part.weight * measured.distance(problem.row(part.row), part.cluster);
    Ok(Some(Fit {
        labels: parts.iter().map(|part| part.cluster as i32).collect(),
        centres: problem.unscaled(&centres),
        inertia: parts.iter().map(cost).sum(),
    }))
}

/// Whole rows that keep to the limits, or nearly.
fn rounded(problem: &Problem, solution: &Solution, cancel: &Cancel) -> Result<Vec<Part>> {
    let mut transport = Transport::new(problem, &solution.centres, &solution.prices, cancel)?;
    // Narrower limits leave room for rounding, and make that room by shifting borders, not stray rows.
    let (mut narrow, mut parts) = (problem.limits.clone(), Vec::new());
    for _ in 0..TIGHTENINGS {
        transport.balance(&narrow, cancel)?;
        parts = whole_rows(problem, &transport.parts);
        let (loads, before) = (loads(problem, &parts), narrow.clone());
        for ((pair, [low, high]), load) in narrow.iter_mut().zip(&problem.limits).zip(loads) {
            pair[0] = (pair[0] + (low - load).max(0.0)).min(pair[1]);
            pair[1] = (pair[1] - (load - high).max(0.0)).max(pair[0]);
        }
        if narrow == before || !can_hold(&narrow, &problem.weights) {
            break;
        }
    }
    Ok(parts)
}

fn can_hold(limits: &[[f64; 2]], weights: &[f64]) -> bool {
    let sum = |side: usize| limits.iter().map(|pair| pair[side]).sum::<f64>();
    (sum(0)..=sum(1)).contains(&weights.iter().sum())
}

/// Fixes the rows that are too heavy to be rounded, the heaviest first and each as near as there is
/// room, and shares out the light ones again.
fn around_heavy_rows(
    problem: &Problem,
    solution: &Solution,
    mut parts: Vec<Part>,
    cancel: &Cancel,
) -> Result<Vec<Part>> {
    let (mut light, centres) = (problem.clone(), Centres::new(&solution.centres, problem.d));
    let slack = problem
        .limits
        .iter()
        .map(|[low, high]| (high - low).max(0.01 * high))
        .fold(f64::INFINITY, f64::min);
    let mut heavy: Vec<&mut Part> = parts
        .iter_mut()
        .filter(|part| part.weight > slack)
        .collect();
    heavy.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    for part in heavy {
        let distance = |at: usize| centres.distance(problem.row(part.row), at);
        let cost = |at: usize| {
            if at == part.cluster {
                -1.0
            } else {
                distance(at)
            }
        };
        let roomy = (0..problem.k()).filter(|&at| light.limits[at][1] >= part.weight);
        let cluster = roomy
            .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))
            .unwrap_or(part.cluster);
        (part.cluster, part.distance) = (cluster, distance(cluster));
        light.limits[cluster] = light.limits[cluster].map(|end| (end - part.weight).max(0.0));
        light.weights[part.row] = 0.0;
    }
    if can_hold(&light.limits, &light.weights) && light.weights.iter().any(|&weight| weight > 0.0) {
        let shared = rounded(&light, solution, cancel)?;
        shared
            .into_iter()
            .filter(|part| part.weight > 0.0)
            .for_each(|part| parts[part.row] = part);
    }
    Ok(parts)
}

/// Each row where its heaviest part is.
fn whole_rows(problem: &Problem, parts: &[Part]) -> Vec<Part> {
    let mut whole = parts[..problem.n()].to_vec();
    for part in &parts[problem.n()..] {
        if part.weight > whole[part.row].weight {
            whole[part.row] = *part;
        }
    }
    whole
        .iter_mut()
        .for_each(|part| part.weight = problem.weights[part.row]);
    whole
}

fn loads(problem: &Problem, parts: &[Part]) -> Vec<f64> {
    let mut loads = vec![0.0; problem.k()];
    parts
        .iter()
        .for_each(|part| loads[part.cluster] += part.weight);
    loads
}

/// Moves or swaps rows, each time where that lessens a breach most cheaply. Returns whether none is left.
fn repair(
    problem: &Problem,
    centres: &Centres,
    parts: &mut [Part],
    cancel: &Cancel,
) -> Result<bool> {
    let (k, mut loads) = (problem.k(), loads(problem, parts));
    let tiny = 1e-12 * loads.iter().sum::<f64>();
    let breach = |at: usize, load: f64| {
        (problem.limits[at][0] - load)
            .max(load - problem.limits[at][1])
            .max(0.0)
    };
    // Squared, so that it pays to spread a large breach over clusters that are full already.
    let strain = |at: usize, load: f64| breach(at, load).powi(2);
    let mut members = vec![Vec::new(); k];
    parts
        .iter()
        .filter(|part| part.weight > 0.0)
        .for_each(|part| members[part.cluster].push(part.row));
    for _ in 0..50 * k {
        // The cost, weight and row of the cheapest moves, and of no move.
        let offers = |from: usize, to: usize, count: usize| {
            let offer = |&row: &usize| {
                (
                    parts[row].weight
                        * (centres.distance(problem.row(row), to) - parts[row].distance),
                    parts[row].weight,
                    Some(row),
                )
            };
            let mut offers: Vec<_> = members[from].iter().map(offer).collect();
            if offers.len() > count {
                offers.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
                offers.truncate(count);
            }
            offers.push((0.0, 0.0, None));
            offers
        };
        let best_exchange = |(count, a): (usize, usize)| {
            let mut best = (f64::INFINITY, None);
            for b in (0..k).filter(|&b| b != a && cancel.check().is_ok()) {
                let (before, back) = (
                    strain(a, loads[a]) + strain(b, loads[b]),
                    offers(b, a, count),
                );
                for (out, back) in offers(a, b, count)
                    .iter()
                    .flat_map(|out| back.iter().map(move |back| (out, back)))
                {
                    let sent = out.1 - back.1;
                    let mended = before - strain(a, loads[a] - sent) - strain(b, loads[b] + sent);
                    if mended > 1e-3 * before && (out.0 + back.0).max(0.0) / mended < best.0 {
                        best = (
                            (out.0 + back.0).max(0.0) / mended,
                            Some([(out.2, b), (back.2, a)]),
                        );
                    }
                }
            }
            best.1
        };
        let breached: Vec<usize> = (0..k).filter(|&at| breach(at, loads[at]) > tiny).collect();
        let mut tries = CANDIDATES
            .iter()
            .flat_map(|&count| breached.iter().map(move |&at| (count, at)));
        let exchange = tries.find_map(best_exchange);
        cancel.check()?;
        let Some(exchange) = exchange else {
            return Ok(breached.is_empty());
        };
        for (row, cluster) in exchange
            .into_iter()
            .filter_map(|(row, to)| Some((row?, to)))
        {
            let part = &mut parts[row];
            loads[part.cluster] -= part.weight;
            loads[cluster] += part.weight;
            members[part.cluster].retain(|&each| each != row);
            members[cluster].push(row);
            (part.cluster, part.distance) = (cluster, centres.distance(problem.row(row), cluster));
        }
    }
    Ok(false)
}
