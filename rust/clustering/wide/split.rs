//! Cutting one cluster in two, by a few steps of 2-means along the line between the halves.

use fearless_simd::prelude::*;
use rand::RngExt;

use super::criterion::Criterion;
use super::partition::Partition;
use super::space::Space;
use crate::kernels::Lanes;
use crate::random::Rng;
use crate::with_simd;

const STEPS: usize = 3;
/// A large cluster's direction is found on about this many of its rows.
const SAMPLE: usize = 96;

/// The rows that leave, as places among the entries, and what that saves.
pub struct Split {
    pub leavers: Vec<u32>,
    pub gain: f64,
}

/// Cuts up to `most` parts off a cluster, each from the larger part of the cut before. One that
/// holds many small groups would otherwise lose only one of them in a step.
///
/// `direction` is scratch, and zero before and after.
pub fn splits<P: Space>(
    partition: &Partition<P>,
    cluster: usize,
    members: &[u32],
    most: usize,
    direction: &mut [Lanes<f32>],
    rng: &mut Rng,
) -> Vec<Split> {
    let Partition {
        space,
        entries,
        criterion,
        ..
    } = partition;
    let (mut rest, mut found, mut square) =
        (members.to_vec(), Vec::new(), partition.squares[cluster]);
    while found.len() < most && rest.len() > 1 {
        let own = || rest.iter().map(|&at| &entries[at as usize]);
        let (rows, weights): (Vec<_>, Vec<_>) =
            own().map(|entry| (entry.row, entry.weight)).unzip();
        // As in k-means++, so that a few far rows are found among many near ones.
        let mut drawn = rng.random::<f32>() * own().map(|entry| entry.cost).sum::<f32>();
        let first = own()
            .position(|entry| {
                drawn -= entry.cost;
                drawn < 0.0
            })
            .unwrap_or(0) as u32;
        let cut = with_simd!(simd => split(simd, space, (&rows, &weights), first, direction, rng));
        let (leavers, [upper, lower], mut gain) = (&cut.leavers, cut.squares(square), cut.gain);
        if *criterion == Criterion::Spherical && gain > 0.0 {
            gain = 2.0 * (upper.sqrt() + lower.sqrt() - square.sqrt());
        }
        if gain <= 0.0 {
            break;
        }
        let mut halves = (Vec::new(), Vec::new());
        let mut leaves = vec![false; rest.len()];
        leavers.iter().for_each(|&at| leaves[at as usize] = true);
        for (&at, leaves) in rest.iter().zip(leaves) {
            if leaves == (2 * leavers.len() < rest.len()) {
                halves.0.push(at)
            } else {
                halves.1.push(at)
            }
        }
        found.push(Split {
            leavers: halves.0,
            gain,
        });
        (rest, square) = (
            halves.1,
            if 2 * leavers.len() < rows.len() {
                lower
            } else {
                upper
            },
        );
    }
    found
}

/// The best cut of some rows, with the leavers as places among them.
#[derive(Default)]
struct Cut {
    leavers: Vec<u32>,
    /// Under the Euclidean criterion.
    gain: f64,
    /// The weights of the leavers and the others.
    weights: [f64; 2],
    /// The product of the rows' mean with the difference of the halves' means.
    lean: f64,
}

impl Cut {
    /// The squared lengths of the halves' sums, from that of the whole's.
    fn squares(&self, square: f64) -> [f64; 2] {
        let [upper, lower] = self.weights;
        let (whole, apart) = (upper + lower, self.gain * (upper + lower) / (upper * lower));
        [(upper, lower / whole), (lower, -upper / whole)].map(|(weight, step)| {
            let mean = square / (whole * whole) + step * (2.0 * self.lean + step * apart);
            weight * weight * mean.max(0.0)
        })
    }
}

/// The leavers start from the row at `first`.
#[inline(always)]
fn split<S: Simd, P: Space>(
    simd: S,
    space: &P,
    (rows, weights): (&[u32], &[f32]),
    first: u32,
    direction: &mut [Lanes<f32>],
    rng: &mut Rng,
) -> Cut {
    let mut best = Cut::default();
    let all: Vec<u32> = (0..rows.len() as u32).collect();
    let stride = rows.len().div_ceil(SAMPLE);
    let sample: Vec<u32> = all
        .iter()
        .copied()
        .skip(rng.random_range(0..stride))
        .step_by(stride)
        .filter(|&at| at != first)
        .chain([first])
        .collect();
    // The first half is a single row, so that a small, tight group can be found too.
    let (mut members, mut leavers) = (&sample, vec![first]);
    let mut shares = vec![0.0; rows.len()];
    for step in 0..=STEPS + usize::from(stride > 1) {
        let total = |places: &[u32]| {
            places
                .iter()
                .map(|&at| f64::from(weights[at as usize]))
                .sum::<f64>()
        };
        let (leaving, whole) = (total(&leavers), total(members));
        if !(leaving > 0.0 && whole - leaving > 1e-6 * whole) {
            break;
        }
        // The direction is the difference of the halves' means.
        members
            .iter()
            .for_each(|&at| shares[at as usize] = -weights[at as usize] / (whole - leaving) as f32);
        leavers
            .iter()
            .for_each(|&at| shares[at as usize] = weights[at as usize] / leaving as f32);
        for (place, &at) in members.iter().enumerate() {
            space.prefetch(rows[*members.get(place + 1).unwrap_or(&at) as usize]);
            space.add_to(simd, rows[at as usize], shares[at as usize], direction);
        }
        let is_last = step == STEPS + usize::from(stride > 1);
        let measured = if step >= STEPS { &all } else { members };
        let (mut length, mut moment, mut places) = (0.0, 0.0, Vec::with_capacity(measured.len()));
        for &at in measured {
            let (row, share) = (rows[at as usize], shares[at as usize]);
            let along = space.along(simd, row, direction);
            moment += f64::from(weights[at as usize] * along);
            length += f64::from(share * along);
            // A row's own part in the direction would hold it in its half.
            places.push((along - 0.5 * share * space.squares()[row as usize], at));
        }
        space.clear(rows, direction);
        let gain = length * leaving * (whole - leaving) / whole;
        if members.len() == rows.len() && gain > best.gain {
            best = Cut {
                weights: [leaving, whole - leaving],
                lean: moment / whole,
                leavers: leavers.clone(),
                gain,
            };
        }
        if !is_last {
            (members, leavers) = (measured, upper_half(places, weights));
        }
    }
    best
}

/// The rows above the cut that parts their `places` on a line best.
fn upper_half(mut places: Vec<(f32, u32)>, weights: &[f32]) -> Vec<u32> {
    places.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let moments = places
        .iter()
        .map(|&(along, at)| (f64::from(weights[at as usize]), f64::from(along)));
    let (whole, sum) = moments
        .clone()
        .fold((0.0, 0.0), |(whole, sum), (weight, along)| {
            (whole + weight, sum + weight * along)
        });
    let (mut above, mut offset, mut best) = (0.0, 0.0, (0.0, 1));
    for (count, (weight, along)) in (1..places.len()).zip(moments) {
        (above, offset) = (above + weight, offset + weight * (along - sum / whole));
        let between = offset * offset / (above * (whole - above));
        best = if between > best.0 {
            (between, count)
        } else {
            best
        };
    }
    places[..best.1].iter().map(|place| place.1).collect()
}
