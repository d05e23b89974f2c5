//! Solves the transportation problem of assigning rows to clusters, by successive shortest paths.
//!
//! The graph has a node for each cluster. An edge between two clusters is the cheapest move of a
//! row. Node k is the slack node: an edge to it raises a cluster's target size, and an edge from it
//! lowers that target, within the size limits. With good initial duals, only a few rows move.
//! A row may be divided between clusters, but not if all weights are 1 and the limits are integers.
//! A [`RowPart`] is therefore a whole row, or the fraction of a row that is in one cluster.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::assignment::{CheapestMoves, ClusterRows, NO_INDEX, RowPart, assign_rows};
use super::problem::{PackedCentres, SizedProblem};
use crate::error::Result;
use crate::parallel::Cancel;
use crate::with_simd;

impl RowPart {
    fn is_in(&self, cluster: usize) -> bool {
        self.cluster == cluster && self.weight > 0.0
    }
}

/// An edge of a path. `part` indexes the [`RowPart`] to move, or is `NO_INDEX` at the slack node.
struct Edge {
    from: usize,
    to: usize,
    part: usize,
}

/// A priority queue of the moves from one cluster to the cluster `to`, cheapest first.
#[derive(Clone)]
struct MoveQueue {
    to: usize,
    /// Entries from [`heap_entry`]. Parts that have left the cluster are removed lazily.
    heap: BinaryHeap<Reverse<(i64, usize)>>,
    /// The heap contains every move that costs less than this.
    cutoff: f64,
}

/// Which rows of a cluster a [`MoveQueue`] holds, besides those that have moved into the cluster.
#[derive(Clone, Copy, PartialEq)]
enum QueuedRows {
    NearBorder,
    All,
}

/// Maps the bits of an `f64` to an integer that sorts like the float. It is its own inverse.
fn sortable_bits(bits: i64) -> i64 {
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}

/// Pairs a row part's index with the cost of moving it, so that a max-heap pops the cheapest.
fn heap_entry(cost: f64, part: usize) -> Reverse<(i64, usize)> {
    Reverse((sortable_bits(cost.to_bits() as i64), part))
}

pub struct Transport<'a> {
    problem: &'a SizedProblem,
    centres: PackedCentres,
    /// One part for each row, in row order, followed by the extra parts of divided rows.
    pub parts: Vec<RowPart>,
    /// The part indices of each divided row. These parts keep their clusters and exchange weight.
    divided_rows: HashMap<usize, Vec<usize>>,
    /// The dual variables of the k clusters and of the slack node.
    duals: Vec<f64>,
    /// The initial assignment, indexed by chunk of rows and then by cluster.
    initial_chunks: Vec<Vec<ClusterRows>>,
    initial_duals: Vec<f64>,
    border_margin: f64,
    /// The parts that have moved into each cluster since the initial assignment.
    moved_in: Vec<Vec<usize>>,
    sizes: Vec<f64>, // The total weight of each cluster.
    cheapest: CheapestMoves,
    /// The queues of the moves out of each cluster. Each is built when it is first needed.
    queues: Vec<Vec<MoveQueue>>,
    pub work: usize, // An estimate of the CPU cycles used so far.
}

impl<'a> Transport<'a> {
    /// Assigns each row by squared distance + dual. [`Self::solve`] then enforces the size limits.
    pub fn new(
        problem: &'a SizedProblem,
        centres: &[f64],
        duals: &[f64],
        cancel: &Cancel,
    ) -> Result<Self> {
        let (n, k) = (problem.n(), problem.k());
        let centres = PackedCentres::new(centres, problem.d);
        let initial = assign_rows(problem, &centres, duals, cancel)?;
        let size = |cluster: usize| initial.chunks.iter().map(|rows| rows[cluster].weight).sum();
        Ok(Self {
            problem,
            work: n * (40 + centres.padded_k() * (problem.d + 6) / 3), // Estimated CPU cycles.
            centres,
            sizes: (0..k).map(size).collect(),
            parts: initial.parts,
            divided_rows: HashMap::new(),
            duals: [duals, &[0.0]].concat(), // The slack node's dual starts at 0.
            initial_chunks: initial.chunks,
            initial_duals: duals.to_vec(),
            border_margin: initial.border_margin,
            moved_in: vec![Vec::new(); k],
            cheapest: initial.cheapest,
            queues: vec![Vec::new(); k],
        })
    }

    /// Returns the dual variable of each cluster's size limits: an offset to the squared distances
    /// to its centre. Node k (the slack node, which absorbs changes of size) defines the zero.
    pub fn cluster_duals(&self) -> Vec<f64> {
        let (k, duals) = (self.problem.k(), &self.duals);
        duals[..k].iter().map(|dual| dual - duals[k]).collect()
    }

    /// Sends weight along shortest paths, from nodes with an excess to nodes with a deficit, until
    /// the cluster sizes are within `limits` or no path remains. The nodes are the k clusters and
    /// a slack node, whose edges change a cluster's target size instead of moving a row.
    pub fn solve(&mut self, limits: &[[f64; 2]], cancel: &Cancel) -> Result<()> {
        let (slack, duals) = (self.problem.k(), self.cluster_duals());
        let total_weight: f64 = self.sizes.iter().sum();
        let tolerance = 1e-13 * total_weight;
        let dual_tolerance = 1e-12 * duals.iter().fold(0.0, |max, dual| dual.abs().max(max));
        // By complementary slackness, a cluster with a non-zero dual must be at one of its limits.
        let target_size = |(cluster, &[min, max]): (usize, &[f64; 2])| match duals[cluster] {
            dual if dual > dual_tolerance => max,
            dual if dual < -dual_tolerance => min,
            _ => self.sizes[cluster].max(min).min(max),
        };
        let mut targets: Vec<f64> = limits.iter().enumerate().map(target_size).collect();
        let mut excess: Vec<f64> = (0..slack).map(|c| self.sizes[c] - targets[c]).collect();
        excess.push(targets.iter().sum::<f64>() - total_weight);
        let mut source = 0;
        let nodes_from = |first: usize| (first..=slack).chain(0..first);
        while let Some(next_source) = nodes_from(source).find(|&node| excess[node] > tolerance) {
            cancel.check()?;
            source = next_source;
            // How far the target can rise (an edge to the slack node) or fall (an edge from it).
            let slack_capacity = |from: usize, to: usize| {
                if to == slack {
                    let [_, max] = limits[from];
                    max - targets[from]
                } else {
                    let [min, _] = limits[to];
                    targets[to] - min
                }
            };
            let is_sink = |node: usize| excess[node] < -tolerance;
            let has_capacity = |from, to| slack_capacity(from, to) > tolerance;
            let Some(path) = self.shortest_path(source, is_sink, has_capacity) else {
                break;
            };
            let sink = path[0].to; // The path lists its edges from last to first.
            let capacities = path.iter().map(|edge| match edge.part {
                NO_INDEX => slack_capacity(edge.from, edge.to), // A slack edge moves no row.
                part => self.parts[part].weight,
            });
            let flow = capacities.fold(excess[source].min(-excess[sink]), f64::min);
            for Edge { from, to, part } in path {
                match part {
                    NO_INDEX if to == slack => targets[from] += flow,
                    NO_INDEX => targets[to] -= flow,
                    _ => self.move_weight(part, to, flow),
                }
            }
            excess[source] -= flow;
            excess[sink] += flow;
            // Rotate the sources, so that the duals rise evenly. Keep the source after a flow below
            // half the mean row weight, which two sources could otherwise exchange forever.
            if flow * self.problem.n() as f64 >= 0.5 * total_weight {
                source += 1;
            }
        }
        Ok(())
    }

    /// Finds the shortest path from `source` to any sink, by Dijkstra's algorithm on the reduced
    /// costs, cost + dual[to] - dual[from]. Then raises the duals so that the path has zero reduced
    /// cost (dual ascent). Returns the edges from last to first. Nodes 0..k are the clusters, and
    /// node k (slack) absorbs changes of size, through the edges that `has_capacity` allows.
    fn shortest_path(
        &mut self,
        source: usize,
        is_sink: impl Fn(usize) -> bool,
        has_capacity: impl Fn(usize, usize) -> bool,
    ) -> Option<Vec<Edge>> {
        let (slack, padded_k) = (self.problem.k(), self.centres.padded_k());
        // A settled node gets an infinite length and penalty, so the loops need no test to skip it.
        let mut lengths = vec![f64::INFINITY; slack + 1];
        let mut penalties = vec![0.0; slack + 1];
        let mut predecessors = vec![NO_INDEX; slack + 1];
        let mut settled = Vec::<(usize, f64)>::new(); // (node, path length)
        lengths[source] = 0.0;
        let reduced_cost = |transport: &Self, from: usize, to: usize| {
            let cost = if from != slack && to != slack {
                transport.cheapest.costs[from * padded_k + to]
            } else if has_capacity(from, to) {
                0.0
            } else {
                f64::INFINITY
            };
            (cost + transport.duals[to] - transport.duals[from]).max(0.0)
        };
        let (sink, sink_length) = with_simd!(_simd => loop {
            self.work += 100 + 4 * slack; // Estimated CPU cycles.
            // Non-negative floats sort like their bits, and an integer minimum vectorises.
            let min_bits = lengths.iter().map(|length| length.abs().to_bits() as i64).min()?;
            let length = Some(f64::from_bits(min_bits as u64)).filter(|length| length.is_finite())?;
            let node = lengths.iter().position(|&other| other == length)?;
            // If the edge into this node had an outdated cost, find its best predecessor again.
            let previous = predecessors[node];
            if previous < slack && node < slack && self.refresh_edge(previous, node) {
                (lengths[node], predecessors[node]) = settled
                    .iter()
                    .map(|&(from, length)| (length + reduced_cost(self, from, node), from))
                    .min_by(|(a, _), (b, _)| a.total_cmp(b))?;
                continue;
            }
            if is_sink(node) {
                break Some((node, length));
            }
            (lengths[node], penalties[node]) = (f64::INFINITY, f64::INFINITY);
            settled.push((node, length));
            // Relax the edges from or to the slack node.
            let neighbours = if node == slack { 0..slack } else { slack..slack + 1 };
            for to in neighbours {
                let new_length = length + reduced_cost(self, node, to) + penalties[to];
                if new_length < lengths[to] {
                    (lengths[to], predecessors[to]) = (new_length, node);
                }
            }
            // Relax the edges to the other clusters, in a form that the compiler vectorises.
            if node < slack {
                let node_dual = self.duals[node];
                let costs = &self.cheapest.costs[node * padded_k..][..slack];
                let edges = costs.iter().zip(&self.duals).zip(&penalties);
                let labels = lengths.iter_mut().zip(&mut predecessors);
                for (((cost, dual), penalty), (best, from)) in edges.zip(labels) {
                    let reduced = cost + dual - node_dual;
                    let new_length = length + if reduced > 0.0 { reduced } else { 0.0 } + penalty;
                    let is_shorter = new_length < *best;
                    (*best, *from) = if is_shorter { (new_length, node) } else { (*best, *from) };
                }
            }
        })?;
        for (node, length) in settled {
            self.duals[node] += sink_length - length;
        }
        Some(self.trace_path(source, sink, &predecessors))
    }

    /// Follows `predecessors` back from `sink` to `source`, and returns the edges in that order.
    /// Each edge names the row part that it moves. An edge at node k, the slack node, moves none.
    fn trace_path(&self, source: usize, sink: usize, predecessors: &[usize]) -> Vec<Edge> {
        let (slack, padded_k) = (self.problem.k(), self.centres.padded_k());
        let row_of = |part: usize| self.parts.get(part).map(|part| part.row);
        let mut path: Vec<Edge> = Vec::new();
        let mut node = sink;
        while node != source {
            let (from, mut to) = (predecessors[node], node);
            let mut part = NO_INDEX;
            if from != slack && to != slack {
                part = self.cheapest.parts[from * padded_k + to];
            }
            // If a later edge moves the same row, send the row directly to the end of that edge.
            // Otherwise a tiny part of the row in between would limit the flow of every path.
            let moves_same_row =
                |edge: &Edge| part != NO_INDEX && row_of(edge.part) == row_of(part);
            if let Some(later) = path.iter().position(moves_same_row) {
                to = path[later].to;
                path.truncate(later);
            }
            path.push(Edge { from, to, part });
            node = from;
        }
        path
    }

    /// The cost of the edge between two clusters is that of the cheapest row to move. If that row
    /// has since left `from`, this replaces it with the next cheapest. Returns whether it did.
    fn refresh_edge(&mut self, from: usize, to: usize) -> bool {
        let edge = from * self.centres.padded_k() + to;
        let cheapest_part = self.parts.get(self.cheapest.parts[edge]);
        if cheapest_part.is_some_and(|part| part.is_in(from)) {
            return false;
        }
        let existing = self.queues[from].iter().position(|queue| queue.to == to);
        let index = existing.unwrap_or(self.queues[from].len());
        if existing.is_none() {
            let queue = self.build_queue(from, to, QueuedRows::NearBorder);
            self.queues[from].push(queue);
        }
        // The rows far from the border are needed only when all moves below the cutoff are used up.
        if self.cheapest.costs[edge] >= self.queues[from][index].cutoff {
            self.queues[from][index] = self.build_queue(from, to, QueuedRows::All);
        }
        let MoveQueue { heap, cutoff, .. } = &mut self.queues[from][index];
        let has_left = |&Reverse((_, part)): &Reverse<(i64, usize)>| !self.parts[part].is_in(from);
        while heap.peek().is_some_and(has_left) {
            heap.pop();
        }
        (self.cheapest.costs[edge], self.cheapest.parts[edge]) = heap
            .peek()
            .map(|&Reverse((key, part))| (f64::from_bits(sortable_bits(key) as u64), part))
            .filter(|&(cost, _)| cost < *cutoff)
            .unwrap_or((*cutoff, NO_INDEX)); // No row is queued, so the cutoff is a lower bound.
        true
    }

    /// Builds a priority queue of rows in cluster `from`, by the rise in squared distance if they
    /// move to `to`. `NearBorder` omits far rows, so its queue is complete only below `cutoff`.
    fn build_queue(&mut self, from: usize, to: usize, rows: QueuedRows) -> MoveQueue {
        let mut entries = Vec::new();
        let mut to_measure = self.moved_in[from].clone();
        for members in self.initial_chunks.iter().map(|chunk| &chunk[from]) {
            if rows == QueuedRows::All {
                to_measure.extend(members.rows.iter().map(|&row| row as usize));
            } else {
                let moves = members.border_moves.iter().filter(|m| m.to as usize == to);
                entries.extend(moves.map(|m| heap_entry(m.cost, m.row as usize)));
                self.work += 2 * members.border_moves.len();
            }
        }
        self.work += to_measure.len() * (20 + 2 * self.problem.d); // Estimated CPU cycles.
        for index in to_measure {
            let part = &self.parts[index];
            if part.is_in(from) {
                let cost = self.centres.distance(self.problem.row(part.row), to) - part.distance;
                entries.push(heap_entry(cost, index));
            }
        }
        let duals = &self.initial_duals;
        let cutoff = match rows {
            QueuedRows::All => f64::INFINITY,
            QueuedRows::NearBorder => self.border_margin + duals[from] - duals[to],
        };
        let heap = entries.into();
        MoveQueue { to, heap, cutoff }
    }

    /// Moves `weight` of the row (or fraction of a row) `self.parts[part]` to `cluster`. Moving
    /// less than its whole weight divides the row between two clusters.
    fn move_weight(&mut self, mut part: usize, cluster: usize, weight: f64) {
        let (row, padded_k) = (self.parts[part].row, self.centres.padded_k());
        self.sizes[self.parts[part].cluster] -= weight;
        self.sizes[cluster] += weight;
        if weight < self.parts[part].weight || self.divided_rows.contains_key(&row) {
            self.parts[part].weight -= weight;
            // Find or create the part of this row that belongs to the receiving cluster.
            let row_parts = self.divided_rows.entry(row).or_insert_with(|| vec![part]);
            let is_receiver = |&&index: &&usize| self.parts[index].cluster == cluster;
            match row_parts.iter().find(is_receiver) {
                Some(&existing) if self.parts[existing].weight > 0.0 => {
                    self.parts[existing].weight += weight;
                    return;
                }
                Some(&emptied) => part = emptied,
                None => {
                    self.parts.push(self.parts[part]);
                    part = self.parts.len() - 1;
                    row_parts.push(part);
                }
            }
        }
        let (values, mut distances) = (self.problem.row(row), vec![0.0; padded_k]);
        self.centres.all_distances(values, &mut distances);
        let distance = distances[cluster];
        self.parts[part] = RowPart {
            row,
            cluster,
            weight,
            distance,
        };
        // The part is new in this cluster, so record its possible moves out of it.
        self.moved_in[cluster].push(part);
        with_simd!(simd => self.cheapest.record(simd, part, cluster, &distances));
        for queue in &mut self.queues[cluster] {
            let cost = distances[queue.to] - distance;
            if cost < queue.cutoff {
                queue.heap.push(heap_entry(cost, part));
            }
        }
        self.work += 200 + padded_k * self.problem.d; // Estimated CPU cycles.
    }
}
