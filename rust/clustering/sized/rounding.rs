//! The final step: round the fractional assignment, so that each row is in exactly one cluster.
//! With weighted rows this is a bin-packing problem, and the heuristics here can fail.

use super::assignment::RowPart;
use super::lloyd::{LloydSettings, SizedSolution, means_and_inertia};
use super::problem::{PackedCentres, SizedProblem};
use super::transport::Transport;
use crate::clustering::search::StopConditions;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

const MAX_ROUNDING_ATTEMPTS: usize = 40;
/// A repair first tries the 16 cheapest moves in each direction between two clusters, and then 400.
const CANDIDATE_COUNTS: [usize; 2] = [16, 400];

pub struct SizedFit {
    pub labels: Vec<i32>,
    pub centres: Vec<f64>, // In the original units, with shape (k, d).
    pub inertia: f64,
}

/// Runs the final Lloyd iterations from `centres`, and gives each row one label. Returns `None` if
/// no such labelling is found that satisfies the size limits.
pub fn finish_fit(
    problem: &SizedProblem,
    centres: Matrix<f64>,
    (tolerance, max_iterations): (f64, usize),
    stop: StopConditions,
) -> Result<Option<SizedFit>> {
    let cancel = stop.cancel;
    let mut solution = SizedSolution::new(problem, problem.scale_centres(centres)?, cancel)?;
    if !stop.is_past_deadline() {
        let settings = LloydSettings {
            tolerance,
            max_iterations,
            inertia_to_beat: f64::INFINITY, // Never give up early.
        };
        solution.run_lloyd(problem, settings, stop)?;
    }
    let centres = PackedCentres::new(&solution.centres, problem.d);
    let rounded = solve_and_round(problem, &solution, cancel)?;
    let mut parts = rounded.clone();
    if !repair_sizes(problem, &centres, &mut parts, cancel)? {
        parts = assign_heavy_rows_first(problem, &solution, rounded, cancel)?;
        if !repair_sizes(problem, &centres, &mut parts, cancel)? {
            return Ok(None);
        }
    }
    let (means, _) = means_and_inertia(problem, &parts, &solution.centres);
    let centres = PackedCentres::new(&means, problem.d);
    let cost = |part: &RowPart| part.weight * centres.distance(problem.row(part.row), part.cluster);
    Ok(Some(SizedFit {
        labels: parts.iter().map(|part| part.cluster as i32).collect(),
        centres: problem.unscale_centres(&means),
        inertia: parts.iter().map(cost).sum(),
    }))
}

/// Solves the transportation problem and rounds each row to a single cluster. Each limit
/// that rounding violates is tightened by the violation, and the problem is solved again. This
/// shifts cluster borders instead of moving isolated rows. The result may still violate a limit.
fn solve_and_round(
    problem: &SizedProblem,
    solution: &SizedSolution,
    cancel: &Cancel,
) -> Result<Vec<RowPart>> {
    let mut transport = Transport::new(problem, &solution.centres, &solution.duals, cancel)?;
    let (mut tightened, mut parts) = (problem.limits.clone(), Vec::new());
    for _ in 0..MAX_ROUNDING_ATTEMPTS {
        transport.solve(&tightened, cancel)?;
        parts = round_to_largest_part(problem, &transport.parts);
        let (sizes, previous) = (cluster_sizes(problem, &parts), tightened.clone());
        let limits = tightened.iter_mut().zip(&problem.limits);
        for (([low, high], [min, max]), size) in limits.zip(sizes) {
            *low = (*low + (min - size).max(0.0)).min(*high);
            *high = (*high - (size - max).max(0.0)).max(*low);
        }
        if tightened == previous || !total_weight_fits(&tightened, &problem.weights) {
            break;
        }
    }
    Ok(parts)
}

/// Returns whether Σ minimum sizes ≤ Σ weights ≤ Σ maximum sizes.
fn total_weight_fits(limits: &[[f64; 2]], weights: &[f64]) -> bool {
    let sum_limits = |side: usize| limits.iter().map(|pair| pair[side]).sum::<f64>();
    (sum_limits(0)..=sum_limits(1)).contains(&weights.iter().sum())
}

/// The fallback when rounding fails. Rows that are heavier than the narrowest range between a
/// cluster's limits are fixed first, heaviest first. The light rows then fill the space left.
fn assign_heavy_rows_first(
    problem: &SizedProblem,
    solution: &SizedSolution,
    mut parts: Vec<RowPart>,
    cancel: &Cancel,
) -> Result<Vec<RowPart>> {
    let centres = PackedCentres::new(&solution.centres, problem.d);
    let range = |&[min, max]: &[f64; 2]| (max - min).max(0.01 * max); // At least 1% of the maximum.
    let ranges = problem.limits.iter().map(range);
    let threshold = ranges.fold(f64::INFINITY, f64::min);
    let mut heavy: Vec<_> = parts.iter_mut().filter(|p| p.weight > threshold).collect();
    heavy.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let mut light = problem.clone(); // The problem that remains after the heavy rows are fixed.
    for part in heavy {
        // Keep the row's cluster if it has capacity, and otherwise take the nearest one that has.
        let distance = |cluster: usize| centres.distance(problem.row(part.row), cluster);
        let rank = |c: usize| if c == part.cluster { -1.0 } else { distance(c) }; // -1 ranks first.
        let has_capacity = |[_, max]: [f64; 2]| max >= part.weight;
        let cluster = (0..problem.k())
            .filter(|&cluster| has_capacity(light.limits[cluster]))
            .min_by(|&a, &b| rank(a).total_cmp(&rank(b)))
            .unwrap_or(part.cluster);
        (part.cluster, part.distance) = (cluster, distance(cluster));
        light.limits[cluster] = light.limits[cluster].map(|limit| (limit - part.weight).max(0.0));
        light.weights[part.row] = 0.0;
    }
    let has_light_rows = light.weights.iter().any(|&weight| weight > 0.0);
    if has_light_rows && total_weight_fits(&light.limits, &light.weights) {
        for part in solve_and_round(&light, solution, cancel)? {
            if part.weight > 0.0 {
                parts[part.row] = part;
            }
        }
    }
    Ok(parts)
}

/// Gives each row's full weight to the cluster that had most of it. `parts` has one entry per row,
/// then the extra parts of rows that are divided between clusters. Returns one entry per row.
fn round_to_largest_part(problem: &SizedProblem, parts: &[RowPart]) -> Vec<RowPart> {
    let mut rounded = parts[..problem.n()].to_vec();
    for part in &parts[problem.n()..] {
        if part.weight > rounded[part.row].weight {
            rounded[part.row] = *part;
        }
    }
    for part in &mut rounded {
        part.weight = problem.weights[part.row];
    }
    rounded
}

/// Returns the total weight of each cluster.
fn cluster_sizes(problem: &SizedProblem, parts: &[RowPart]) -> Vec<f64> {
    let mut sizes = vec![0.0; problem.k()];
    for part in parts {
        sizes[part.cluster] += part.weight;
    }
    sizes
}

/// One direction of an exchange between two clusters. The default moves no row.
#[derive(Default)]
struct RepairMove {
    cost: f64, // The increase in inertia.
    weight: f64,
    row: Option<usize>,
}

/// Greedily moves or swaps rows between clusters to remove violations of the size limits. `parts`
/// has one entry for each row. Returns whether all limits are satisfied.
fn repair_sizes(
    problem: &SizedProblem,
    centres: &PackedCentres,
    parts: &mut [RowPart],
    cancel: &Cancel,
) -> Result<bool> {
    let (k, mut sizes) = (problem.k(), cluster_sizes(problem, parts));
    let tolerance = 1e-12 * sizes.iter().sum::<f64>();
    let violation = |cluster: usize, size: f64| {
        let [min, max] = problem.limits[cluster];
        (min - size).max(size - max).max(0.0)
    };
    // Squaring rewards spreading a large violation over clusters that are already full.
    let penalty = |cluster: usize, size: f64| violation(cluster, size).powi(2);
    let distance = |row: usize, cluster: usize| centres.distance(problem.row(row), cluster);
    let mut members = vec![Vec::new(); k];
    for part in parts.iter().filter(|part| part.weight > 0.0) {
        members[part.cluster].push(part.row);
    }
    let max_exchanges = 50 * k;
    for _ in 0..max_exchanges {
        // Lists the `count` cheapest moves between two clusters, and the option of moving no row.
        let cheapest_moves = |from: usize, to: usize, count: usize| {
            let move_row = |&row: &usize| RepairMove {
                cost: parts[row].weight * (distance(row, to) - parts[row].distance),
                weight: parts[row].weight,
                row: Some(row),
            };
            let mut moves: Vec<_> = members[from].iter().map(move_row).collect();
            if moves.len() > count {
                moves.select_nth_unstable_by(count, |a, b| a.cost.total_cmp(&b.cost));
                moves.truncate(count);
            }
            moves.push(RepairMove::default());
            moves
        };
        // Finds the exchange between cluster `a` and any cluster `b` with the lowest ratio of cost
        // to decrease in penalty, which must exceed 0.1%. It is two pairs of (row, new cluster).
        let best_exchange = |a: usize, count: usize| {
            let (mut best_ratio, mut best) = (f64::INFINITY, None);
            for b in (0..k).filter(|&b| b != a && cancel.check().is_ok()) {
                let before = penalty(a, sizes[a]) + penalty(b, sizes[b]);
                let moves_to_a = cheapest_moves(b, a, count);
                for to_b in &cheapest_moves(a, b, count) {
                    for to_a in &moves_to_a {
                        let net = to_b.weight - to_a.weight;
                        let gain = before - penalty(a, sizes[a] - net) - penalty(b, sizes[b] + net);
                        let cost = (to_b.cost + to_a.cost).max(0.0);
                        if gain > 1e-3 * before && cost / gain < best_ratio {
                            best_ratio = cost / gain;
                            best = Some([(to_b.row, b), (to_a.row, a)]);
                        }
                    }
                }
            }
            best
        };
        let is_violated = |&cluster: &usize| violation(cluster, sizes[cluster]) > tolerance;
        let violated: Vec<usize> = (0..k).filter(is_violated).collect();
        let find_exchange = |count| violated.iter().find_map(|&a| best_exchange(a, count));
        let exchange = CANDIDATE_COUNTS.into_iter().find_map(find_exchange);
        cancel.check()?;
        let Some(exchange) = exchange else {
            return Ok(violated.is_empty());
        };
        for (row, cluster) in exchange {
            let Some(row) = row else { continue };
            let part = &mut parts[row];
            sizes[part.cluster] -= part.weight;
            sizes[cluster] += part.weight;
            members[part.cluster].retain(|&member| member != row);
            members[cluster].push(row);
            (part.cluster, part.distance) = (cluster, distance(row, cluster));
        }
    }
    Ok(false)
}
