//! Profile-likelihood intervals, by differential evolution on the emulated likelihood.
//!
//! An end of such an interval is the farthest point, in its direction, whose log likelihood is
//! above a threshold.

use rand::RngExt;

use super::density::{Density, Sample};
use crate::error::Result;
use crate::optimization::algebra::{add_scaled, dot, subtract};
use crate::parallel::{self, Cancel};
use crate::random::{Rng, stream};

/// A search ends once this many generations have gained less than the `TOLERANCE`: in log
/// likelihood, and as a fraction of the distance from the centre.
const PATIENCE: usize = 15;
const TOLERANCE: f64 = 3e-3;

/// The point that is farthest along `direction`, among those at or above `threshold`. If there is
/// none, as with an infinite threshold, it is the most likely point.
pub struct Target {
    pub direction: Vec<f64>,
    pub threshold: f64,
}

impl Target {
    pub fn peak() -> Self {
        Self {
            direction: Vec::new(),
            threshold: f64::INFINITY,
        }
    }

    /// A key that is larger for a better sample.
    fn key(&self, sample: &Sample) -> (f64, f64) {
        (
            sample.log_likelihood.min(self.threshold),
            dot(&self.direction, &sample.x),
        )
    }

    fn compare(&self, a: &Sample, b: &Sample) -> std::cmp::Ordering {
        let (a, b) = (self.key(a), self.key(b));
        a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
    }
}

/// The best sample for each target. Each search starts from the best of `samples`, which must not
/// be empty.
pub fn optimise(
    density: &Density,
    targets: &[Target],
    samples: &[Sample],
    n_generations: usize,
    seed: u64,
    cancel: &Cancel,
) -> Result<Vec<Sample>> {
    let task = |(target, index): (&Target, u64)| {
        Ok(evolve(
            density,
            target,
            samples,
            n_generations,
            &mut stream(seed, &[index]),
        ))
    };
    parallel::try_map(targets.iter().zip(0..), cancel, task)
}

/// DE/current-to-pbest/1 (Zhang and Sanderson, 2009), with Deb's rule for the threshold.
fn evolve(
    density: &Density,
    target: &Target,
    samples: &[Sample],
    n_generations: usize,
    rng: &mut Rng,
) -> Sample {
    let size = (20 + 3 * density.problem.dimension()).min(samples.len());
    let mut ranked: Vec<&Sample> = samples.iter().collect();
    ranked.sort_by(|a, b| target.compare(b, a));
    // A chain repeats its state, and equal members would give no differences.
    ranked.dedup_by(|a, b| a.x == b.x);
    let mut population: Vec<Sample> = ranked.into_iter().take(size).cloned().collect();
    let size = population.len();
    let mut earlier = target.key(&population[0]);
    for generation in 1..=n_generations {
        let mutant = |own: &Sample| {
            let elite = &population[rng.random_range(0..size.div_ceil(5))];
            let [first, second] = [(); 2].map(|()| &population[rng.random_range(0..size)].x);
            let factor = rng.random_range(0.4..1.0);
            let towards_elite = add_scaled(&own.x, factor, &subtract(&elite.x, &own.x));
            density
                .problem
                .grid
                .clip(add_scaled(&towards_elite, factor, &subtract(first, second)))
        };
        let children = density.evaluate(population.iter().map(mutant).collect());
        let is_better =
            |(parent, child): &(usize, Sample)| target.compare(child, &population[*parent]).is_gt();
        let better = children.into_iter().enumerate().filter(is_better).collect();
        density.replace_screened(&mut population, better);
        population.sort_by(|a, b| target.compare(b, a));
        if generation % PATIENCE == 0 {
            let key = target.key(&population[0]);
            let length = key.1 - dot(&target.direction, &density.modes[0].shape.basis.centre);
            if key.0 - earlier.0 <= TOLERANCE && key.1 - earlier.1 <= TOLERANCE * length.abs() {
                break;
            }
            earlier = key;
        }
    }
    population.swap_remove(0)
}
