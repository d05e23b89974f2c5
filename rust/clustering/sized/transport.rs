//! The cheapest way to share out rows under limits, by successive shortest paths among the clusters.
//!
//! Rows start at their cheapest cluster under the last prices, so only those near a border move.
//! A row may be cut into parts. That never happens if the weights are 1 and the limits whole.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::problem::{Centres, Problem};
use crate::error::Result;
use crate::kernels::pieces;
use crate::parallel::{self, Cancel};
use crate::with_simd;

const NONE: usize = usize::MAX;

#[derive(Clone, Copy)]
pub struct Part {
    pub row: usize,
    pub cluster: usize,
    pub weight: f64,
    pub distance: f64,
}

impl Part {
    fn is_in(&self, cluster: usize) -> bool {
        self.cluster == cluster && self.weight > 0.0
    }
}

/// The parts of one cluster by what a move to one other costs, as ordered bits. Some may have left.
type Queue = BinaryHeap<Reverse<(i64, usize)>>;

fn ordered(cost: f64) -> i64 {
    let bits = cost.to_bits() as i64;
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}

pub struct Transport<'a> {
    problem: &'a Problem,
    pub centres: Centres,
    /// One for each row, in order, and then those that were cut off.
    pub parts: Vec<Part>,
    /// The parts of each row that has been cut. They keep their clusters, and trade weight.
    cut_rows: HashMap<usize, Vec<usize>>,
    /// Of the clusters, and last of the pool: the node that takes up the slack between the limits.
    prices: Vec<f64>,
    /// The parts that are or have been in each cluster.
    members: Vec<Vec<usize>>,
    /// For each pair of clusters, at most the cost of the cheapest move, and the part that had it.
    costs: Vec<f64>,
    cheapest: Vec<usize>,
    /// By cluster, made when a pair is first needed.
    queues: Vec<Vec<(usize, Queue)>>,
    /// Roughly the processor cycles so far.
    pub work: usize,
}

impl<'a> Transport<'a> {
    /// Gives each row to its cheapest cluster, whatever the limits.
    pub fn new(
        problem: &'a Problem,
        centres: &[f64],
        prices: &[f64],
        cancel: &Cancel,
    ) -> Result<Self> {
        let (n, k, centres) = (problem.n(), problem.k(), Centres::new(centres, problem.d));
        let width = centres.width();
        let chunk = n.div_ceil(64).max(64 * k).max(8192);
        let found = parallel::try_map(pieces(0..n, chunk), cancel, |rows| {
            let (mut costs, mut cheapest) = (vec![f64::INFINITY; k * width], vec![NONE; k * width]);
            let (mut parts, mut distances) = (Vec::with_capacity(rows.len()), vec![0.0; width]);
            with_simd!(_simd => for row in rows {
                centres.measure(problem.row(row), &mut distances);
                let (mut cluster, mut least) = (0, f64::INFINITY);
                for (at, (distance, price)) in distances.iter().zip(prices).enumerate() {
                    if distance + price < least {
                        (cluster, least) = (at, distance + price);
                    }
                }
                let (weight, distance) = (problem.weights[row], distances[cluster]);
                parts.push(Part { row, cluster, weight, distance });
                if weight > 0.0 {
                    offer(&mut costs[cluster * width..], &mut cheapest[cluster * width..], &distances, distance, row);
                }
            });
            Ok((parts, costs, cheapest))
        })?;
        let (mut costs, mut cheapest) = (vec![f64::INFINITY; k * width], vec![NONE; k * width]);
        let (mut parts, mut members) = (Vec::with_capacity(n + k), vec![Vec::new(); k]);
        for (some, own_costs, own_cheapest) in found {
            parts.extend(some);
            for (at, cost) in own_costs.into_iter().enumerate() {
                if cost < costs[at] {
                    (costs[at], cheapest[at]) = (cost, own_cheapest[at]);
                }
            }
        }
        for part in parts.iter().filter(|part| part.weight > 0.0) {
            members[part.cluster].push(part.row);
        }
        let (prices, work) = (
            [prices, &[0.0]].concat(),
            n * (40 + width * (problem.d + 6) / 3),
        );
        Ok(Self {
            problem,
            centres,
            parts,
            cut_rows: HashMap::new(),
            prices,
            members,
            costs,
            cheapest,
            queues: vec![Vec::new(); k],
            work,
        })
    }

    pub fn prices(&self) -> Vec<f64> {
        let k = self.problem.k();
        self.prices[..k]
            .iter()
            .map(|price| price - self.prices[k])
            .collect()
    }

    /// Moves weight along the cheapest paths until `limits` hold, if they can.
    pub fn balance(&mut self, limits: &[[f64; 2]], cancel: &Cancel) -> Result<()> {
        let (pool, prices) = (self.problem.k(), self.prices());
        let mut excess = vec![0.0; pool + 1];
        self.parts
            .iter()
            .for_each(|part| excess[part.cluster] += part.weight);
        let total: f64 = excess.iter().sum();
        let (tiny, free) = (
            1e-13 * total,
            1e-12 * prices.iter().fold(0.0, |most, price| price.abs().max(most)),
        );
        // What each cluster is to hold. Only one that is at a limit may have a price.
        let quota = |(at, &[low, high]): (usize, &[f64; 2])| match prices[at] {
            price if price > free => high,
            price if price < -free => low,
            _ => excess[at].max(low).min(high),
        };
        let mut quotas: Vec<f64> = limits.iter().enumerate().map(quota).collect();
        (0..pool).for_each(|at| excess[at] -= quotas[at]);
        excess[pool] = quotas.iter().sum::<f64>() - total;
        let mut source = 0;
        while let Some(next) = (source..=pool)
            .chain(0..source)
            .find(|&at| excess[at] > tiny)
        {
            cancel.check()?;
            source = next;
            let room = |from: usize, to: usize| {
                if to == pool {
                    limits[from][1] - quotas[from]
                } else {
                    quotas[to] - limits[to][0]
                }
            };
            let Some(path) = self.shortest_path(
                source,
                |at| excess[at] < -tiny,
                |from, to| room(from, to) > tiny,
            ) else {
                break;
            };
            let sink = path[0].1;
            let capacity = |&(from, to, part): &(usize, usize, usize)| {
                if part == NONE {
                    room(from, to)
                } else {
                    self.parts[part].weight
                }
            };
            let amount = path
                .iter()
                .map(capacity)
                .fold(excess[source].min(-excess[sink]), f64::min);
            for (from, to, part) in path {
                match part {
                    NONE if to == pool => quotas[from] += amount,
                    NONE => quotas[to] -= amount,
                    _ => self.shift(part, to, amount),
                }
            }
            excess[source] -= amount;
            excess[sink] += amount;
            // Sources take turns, so that no price runs far ahead. Not after a crumb, which two
            // of them could pass to and fro for ever.
            source += usize::from(amount * self.problem.n() as f64 >= 0.5 * total);
        }
        Ok(())
    }

    /// Dijkstra's method, which also raises the prices until the path costs nothing.
    /// Returns its steps from the last to the first, each with the part that moves.
    fn shortest_path(
        &mut self,
        source: usize,
        is_sink: impl Fn(usize) -> bool,
        has_room: impl Fn(usize, usize) -> bool,
    ) -> Option<Vec<(usize, usize, usize)>> {
        let (pool, width) = (self.problem.k(), self.centres.width());
        // Only open nodes have a length here, and only they have no barrier: the loops need no branch.
        let (mut lengths, mut before) = (vec![f64::INFINITY; pool + 1], vec![NONE; pool + 1]);
        let (mut barriers, mut settled) = (vec![0.0; pool + 1], Vec::<(usize, f64)>::new());
        lengths[source] = 0.0;
        let step = |this: &Self, from: usize, to: usize| {
            let cost = match from == pool || to == pool {
                true if has_room(from, to) => 0.0,
                true => f64::INFINITY,
                false => this.costs[from * width + to],
            };
            (cost + this.prices[to] - this.prices[from]).max(0.0)
        };
        let (sink, reach) = with_simd!(_simd => loop {
            self.work += 100 + 4 * pool;
            // Lengths are not negative, so their bits are in their order.
            let least = lengths.iter().map(|length| length.abs().to_bits() as i64).min()?;
            let length = Some(f64::from_bits(least as u64)).filter(|length| length.is_finite())?;
            let at = lengths.iter().position(|&each| each == length)?;
            if before[at] < pool && at < pool && self.refresh(before[at], at) {
                let ways = settled.iter().map(|&(from, length)| (length + step(self, from, at), from));
                (lengths[at], before[at]) = ways.min_by(|a, b| a.0.total_cmp(&b.0))?;
                continue;
            }
            if is_sink(at) {
                break Some((at, length));
            }
            (lengths[at], barriers[at]) = (f64::INFINITY, f64::INFINITY);
            settled.push((at, length));
            let singly = if at == pool { 0..pool } else { pool..pool + 1 };
            for to in singly {
                let way = length + step(self, at, to) + barriers[to];
                if way < lengths[to] {
                    (lengths[to], before[to]) = (way, at);
                }
            }
            if at < pool {
                let (own, ends) = (self.prices[at], self.costs[at * width..][..pool].iter().zip(&self.prices).zip(&barriers));
                for (((cost, price), barrier), (shortest, before)) in ends.zip(lengths.iter_mut().zip(&mut before)) {
                    let reduced = cost + price - own;
                    let way = length + if reduced > 0.0 { reduced } else { 0.0 } + barrier;
                    (*shortest, *before) = if way < *shortest { (way, at) } else { (*shortest, *before) };
                }
            }
        })?;
        settled
            .iter()
            .for_each(|&(at, length)| self.prices[at] += reach - length);
        let stops = std::iter::successors(Some(sink), |&at| Some(before[at]))
            .take_while(|&at| at != source);
        let part = |from, to| {
            if from == pool || to == pool {
                NONE
            } else {
                self.cheapest[from * width + to]
            }
        };
        let mut path: Vec<(usize, usize, usize)> = Vec::new();
        for mut to in stops {
            let (from, part) = (before[to], part(before[to], to));
            // A row goes straight on, or a crumb of it on the way would limit every path.
            let row = |part: usize| self.parts.get(part).map(|part| part.row);
            if let Some(later) = path
                .iter()
                .position(|step| part != NONE && row(step.2) == row(part))
            {
                to = path[later].1;
                path.truncate(later);
            }
            path.push((from, to, part));
        }
        Some(path)
    }

    /// Finds a pair's cheapest move again if its part has left. Returns whether it had.
    fn refresh(&mut self, from: usize, to: usize) -> bool {
        let Self {
            problem,
            centres,
            parts,
            ..
        } = self;
        let edge = from * centres.width() + to;
        if parts[self.cheapest[edge]].is_in(from) {
            return false;
        }
        let cost =
            |at: usize| centres.distance(problem.row(parts[at].row), to) - parts[at].distance;
        let queues = &mut self.queues[from];
        let place = queues
            .iter()
            .position(|queue| queue.0 == to)
            .unwrap_or_else(|| {
                let present = self.members[from]
                    .iter()
                    .filter(|&&at| parts[at].is_in(from));
                queues.push((
                    to,
                    present
                        .map(|&at| Reverse((ordered(cost(at)), at)))
                        .collect(),
                ));
                self.work += self.members[from].len() * (20 + 2 * problem.d);
                queues.len() - 1
            });
        let queue = &mut queues[place].1;
        while queue.peek().is_some_and(|top| !parts[top.0.1].is_in(from)) {
            queue.pop();
        }
        (self.costs[edge], self.cheapest[edge]) = queue
            .peek()
            .map_or((f64::INFINITY, NONE), |top| (cost(top.0.1), top.0.1));
        true
    }

    /// Moves `weight` of a part.
    fn shift(&mut self, mut at: usize, cluster: usize, weight: f64) {
        let (row, width) = (self.parts[at].row, self.centres.width());
        if weight < self.parts[at].weight || self.cut_rows.contains_key(&row) {
            self.parts[at].weight -= weight;
            let own = self.cut_rows.entry(row).or_insert_with(|| vec![at]);
            match own
                .iter()
                .find(|&&other| self.parts[other].cluster == cluster)
            {
                Some(&other) if self.parts[other].weight > 0.0 => {
                    self.parts[other].weight += weight;
                    return;
                }
                Some(&other) => at = other,
                None => {
                    self.parts.push(self.parts[at]);
                    at = self.parts.len() - 1;
                    own.push(at);
                }
            }
        }
        let mut distances = vec![0.0; width];
        self.centres.measure(self.problem.row(row), &mut distances);
        let distance = distances[cluster];
        self.parts[at] = Part {
            row,
            cluster,
            weight,
            distance,
        };
        self.members[cluster].push(at);
        offer(
            &mut self.costs[cluster * width..],
            &mut self.cheapest[cluster * width..],
            &distances,
            distance,
            at,
        );
        for (to, queue) in &mut self.queues[cluster] {
            queue.push(Reverse((ordered(distances[*to] - distance), at)));
        }
        self.work += 200 + width * self.problem.d;
    }
}

/// Notes the moves of a part that is at `own` distance, where they are its cluster's cheapest.
#[inline(always)]
fn offer(costs: &mut [f64], cheapest: &mut [usize], distances: &[f64], own: f64, part: usize) {
    for ((cost, cheapest), distance) in costs.iter_mut().zip(cheapest).zip(distances) {
        if distance - own < *cost {
            (*cost, *cheapest) = (distance - own, part);
        }
    }
}
