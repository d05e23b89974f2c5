//! The cheapest way to share out rows under limits, by successive shortest paths among the clusters.
//!
//! Rows start at their cheapest cluster under the last prices, so only those near a border move.
//! A row may be cut into parts. That never happens if the weights are 1 and the limits whole.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::pricing::{Cheapest, NONE, Part, Pricing, Share, price};
use super::problem::{Centres, Problem};
use crate::error::Result;
use crate::parallel::Cancel;
use crate::with_simd;

impl Part {
    fn is_in(&self, cluster: usize) -> bool {
        self.cluster == cluster && self.weight > 0.0
    }
}

/// The parts of one cluster by what a move to one other costs, as ordered bits. Some may have left.
#[derive(Clone)]
struct Queue {
    to: usize,
    heap: BinaryHeap<Reverse<(i64, usize)>>,
    /// It has all the moves that cost less than this.
    horizon: f64,
}

/// Bits in the order of their floats. The mapping is its own inverse.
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
    /// Where the rows began, and at which prices.
    shares: Vec<Vec<Share>>,
    first_prices: Vec<f64>,
    margin: f64,
    /// The parts that have come to each cluster since.
    arrivals: Vec<Vec<usize>>,
    loads: Vec<f64>,
    cheapest: Cheapest,
    /// By cluster, made when a pair is first needed.
    queues: Vec<Vec<Queue>>,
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
        let Pricing {
            parts,
            cheapest,
            shares,
            margin,
        } = price(problem, &centres, prices, cancel)?;
        Ok(Self {
            problem,
            work: n * (40 + centres.width() * (problem.d + 6) / 3),
            centres,
            parts,
            cut_rows: HashMap::new(),
            prices: [prices, &[0.0]].concat(),
            loads: (0..k)
                .map(|at| shares.iter().map(|some| some[at].weight).sum())
                .collect(),
            shares,
            first_prices: prices.to_vec(),
            margin,
            arrivals: vec![Vec::new(); k],
            cheapest,
            queues: vec![Vec::new(); k],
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
        let mut excess = [&self.loads[..], &[0.0]].concat();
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
                false => this.cheapest.costs[from * width + to],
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
                let (own, ends) = (self.prices[at], self.cheapest.costs[at * width..][..pool].iter().zip(&self.prices).zip(&barriers));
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
                self.cheapest.parts[from * width + to]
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
        let edge = from * self.centres.width() + to;
        if self
            .parts
            .get(self.cheapest.parts[edge])
            .is_some_and(|part| part.is_in(from))
        {
            return false;
        }
        let known = self.queues[from].iter().position(|queue| queue.to == to);
        let place = known.unwrap_or(self.queues[from].len());
        if known.is_none() {
            let queue = self.queue(from, to, false);
            self.queues[from].push(queue);
        }
        // Only a path that is longer than the horizon needs the cluster's other rows.
        if self.cheapest.costs[edge] >= self.queues[from][place].horizon {
            self.queues[from][place] = self.queue(from, to, true);
        }
        let Queue { heap, horizon, .. } = &mut self.queues[from][place];
        while heap
            .peek()
            .is_some_and(|top| !self.parts[top.0.1].is_in(from))
        {
            heap.pop();
        }
        let top = heap.peek().map(|&Reverse((cost, part))| {
            (
                f64::from_bits(ordered(f64::from_bits(cost as u64)) as u64),
                part,
            )
        });
        (self.cheapest.costs[edge], self.cheapest.parts[edge]) = top
            .filter(|top| top.0 < *horizon)
            .unwrap_or((*horizon, NONE));
        true
    }

    /// The moves between two clusters: all, or those of the rows that began near their border.
    fn queue(&mut self, from: usize, to: usize, is_whole: bool) -> Queue {
        let (mut moves, mut measured) = (Vec::new(), self.arrivals[from].clone());
        for share in self.shares.iter().map(|some| &some[from]) {
            if is_whole {
                measured.extend(share.rows.iter().map(|&row| row as usize));
            } else {
                let near = share.near.iter().filter(|each| each.to as usize == to);
                moves.extend(near.map(|each| Reverse((ordered(each.cost), each.row as usize))));
                self.work += 2 * share.near.len();
            }
        }
        self.work += measured.len() * (20 + 2 * self.problem.d);
        for at in measured
            .into_iter()
            .filter(|&at| self.parts[at].is_in(from))
        {
            let Part { row, distance, .. } = self.parts[at];
            let cost = self.centres.distance(self.problem.row(row), to) - distance;
            moves.push(Reverse((ordered(cost), at)));
        }
        let horizon = match is_whole {
            true => f64::INFINITY,
            false => self.margin + self.first_prices[from] - self.first_prices[to],
        };
        Queue {
            to,
            heap: moves.into(),
            horizon,
        }
    }

    /// Moves `weight` of a part.
    fn shift(&mut self, mut at: usize, cluster: usize, weight: f64) {
        let (row, width) = (self.parts[at].row, self.centres.width());
        self.loads[self.parts[at].cluster] -= weight;
        self.loads[cluster] += weight;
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
        self.arrivals[cluster].push(at);
        with_simd!(simd => self.cheapest.offer(simd, at, cluster, &distances));
        for queue in &mut self.queues[cluster] {
            let cost = distances[queue.to] - distance;
            queue
                .heap
                .extend((cost < queue.horizon).then(|| Reverse((ordered(cost), at))));
        }
        self.work += 200 + width * self.problem.d;
    }
}
