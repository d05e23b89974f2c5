//! The population, advanced one generation at a time by Python.

use std::time::Instant;

use rand::RngExt;

use super::descent::{Context, Descent, Goal};
use super::distinct::distinct_rows;
use super::points::Points;
use super::seeding::{Survey, seed};
use super::solution::Solution;
use super::tune;
use super::variation::{cross, mutate};
use crate::ensure;
use crate::error::Result;
use crate::kernels::{Float, Scaling, Weights, check_weights};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::random::{Rng, stream};

/// float32 is too coarse once the inertia is under this share of the points' squared lengths.
const SINGLE_PRECISION_LIMIT: f64 = 1e-9;

pub struct Settings<'a> {
    pub k: usize,
    pub population_size: usize,
    pub seed: u64,
    /// Centres, in the user's units, that the first member starts from; any missing are seeded.
    pub init: Option<Matrix<'a, f64>>,
    pub deadline: Option<Instant>,
}

/// A running search, in whichever precision the data need.
pub trait Search: Send + Sync {
    /// Gives each member about `work` cycles' worth of children.
    fn breed(&mut self, work: usize, deadline: Option<Instant>, cancel: &Cancel) -> Result<()>;
    /// The lowest inertia in the population, in the scaled space.
    fn best_inertia(&self) -> f64;
    /// The best member's centres, row-major, in the user's units.
    fn best_centres(&self) -> Vec<f64>;
    /// The children made and the work done so far, by all members together.
    fn effort(&self) -> (usize, usize);
    /// The number of distinct rows.
    fn n_points(&self) -> usize;
}

/// Builds the first generation. It has fewer than `k` centres if there are fewer distinct rows.
pub fn start<U: Float>(
    rows: Matrix<U>,
    weights: Weights,
    scaling: Scaling,
    settings: &Settings,
    cancel: &Cancel,
) -> Result<Box<dyn Search>> {
    let (n, d) = (rows.n_rows(), rows.n_columns());
    check_weights(weights, n)?;
    ensure!(
        n < u32::MAX as usize,
        "a search takes fewer than {} rows",
        u32::MAX
    );
    ensure!(
        settings.k > 0 && settings.population_size > 0,
        "a search needs centres and members"
    );
    ensure!(
        scaling.factor.len() == d,
        "the scaling does not match the {d} columns"
    );
    ensure!(
        settings.init.is_none_or(|init| init.n_columns() == d),
        "init must have {d} columns"
    );
    let distinct = distinct_rows(rows, weights, cancel)?;
    ensure!(!distinct.is_empty(), "no row has any weight");
    if distinct.len() <= settings.k {
        let centres = distinct.iter().flat_map(|&(row, _)| rows.row(row as usize));
        return Ok(Box::new(Exact {
            centres: centres.map(|value| value.to_f64()).collect(),
            d,
        }));
    }
    let single = Population::<f32>::new(
        Points::new(rows, &distinct, scaling, cancel)?,
        settings,
        cancel,
    )?;
    if single.best().inertia > SINGLE_PRECISION_LIMIT * single.points.magnitude
        && single.best().inertia > 1e-25
    {
        return Ok(Box::new(single));
    }
    drop(single);
    Ok(Box::new(Population::<f64>::new(
        Points::new(rows, &distinct, scaling, cancel)?,
        settings,
        cancel,
    )?))
}

/// With a centre for every distinct row there is nothing to search for.
struct Exact {
    centres: Vec<f64>,
    d: usize,
}

impl Search for Exact {
    fn breed(&mut self, _work: usize, _deadline: Option<Instant>, _cancel: &Cancel) -> Result<()> {
        Ok(())
    }

    fn best_inertia(&self) -> f64 {
        0.0
    }

    fn best_centres(&self) -> Vec<f64> {
        self.centres.clone()
    }

    fn effort(&self) -> (usize, usize) {
        (0, 0)
    }

    fn n_points(&self) -> usize {
        self.centres.len() / self.d
    }
}

struct Member<T: Float> {
    solution: Solution<T>,
    /// Equal to `solution` between children.
    child: Solution<T>,
    descent: Descent<T>,
    survey: Survey<T>,
    rng: Rng,
    n_children: usize,
}

impl<T: Float> Member<T> {
    fn new(context: Context<T>, settings: &Settings, index: usize) -> Result<Self> {
        let (points, mut rng) = (context.points, stream(settings.seed, &[index as u64]));
        let (mut descent, mut survey) = (Descent::new(), Survey::default());
        let mut solution = Solution::new(points, settings.k);
        match settings.init.filter(|_| index == 0) {
            Some(init) => {
                for (cluster, centre) in init.rows().take(settings.k).enumerate() {
                    solution.place(cluster, &points.encode(centre));
                }
            }
            None => seed(context, &mut solution, 0, &mut survey, &mut rng)?,
        }
        let goal = Goal {
            to_beat: f64::INFINITY,
            tolerance: tune(20, 1e-3),
        };
        descent.run(context, &mut solution, goal, &mut rng)?;
        solution.forget_changes();
        Ok(Self {
            child: solution.clone(),
            solution,
            descent,
            survey,
            rng,
            n_children: 0,
        })
    }

    fn work(&self) -> usize {
        self.descent.work() + self.survey.work
    }

    fn breed(&mut self, context: Context<T>, mates: &[&Solution<T>], work: usize) -> Result<()> {
        let until = self.work() + work;
        while self.work() < until && !context.is_late() {
            let (child, rng) = (&mut self.child, &mut self.rng);
            let mut crossed = None;
            if !mates.is_empty() && rng.random::<f64>() < tune(21, 0.4) {
                let mate = mates[rng.random_range(0..mates.len() as u32) as usize];
                crossed = cross(context.points, child, mate, rng);
            }
            match crossed {
                Some(work) => self.descent.add_work(work),
                None => mutate(context.points, child, &mut self.survey, rng),
            }
            let goal = Goal {
                to_beat: self.solution.inertia * (1.0 - 1e-7),
                tolerance: tune(22, 1e-3),
            };
            let better = self.descent.run(context, child, goal, rng)?;
            let clone = mates
                .iter()
                .any(|mate| (mate.inertia / child.inertia - 1.0).abs() < tune(23, 1e-6));
            child.merge_changes(&mut self.solution, better && !clone);
            self.n_children += 1;
        }
        Ok(())
    }
}

struct Population<T: Float> {
    points: Points<T>,
    members: Vec<Member<T>>,
}

impl<T: Float> Population<T> {
    fn new(points: Points<T>, settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let context = Context {
            points: &points,
            cancel,
            deadline: settings.deadline,
        };
        let members = parallel::try_map(0..settings.population_size, cancel, |index| {
            Member::new(context, settings, index)
        })?;
        Ok(Self { points, members })
    }

    fn best(&self) -> &Solution<T> {
        let solutions = self.members.iter().map(|member| &member.solution);
        solutions.fold(&self.members[0].solution, |best, other| {
            if other.inertia < best.inertia {
                other
            } else {
                best
            }
        })
    }
}

impl<T: Float> Search for Population<T> {
    fn breed(&mut self, work: usize, deadline: Option<Instant>, cancel: &Cancel) -> Result<()> {
        let context = Context {
            points: &self.points,
            cancel,
            deadline,
        };
        let parents: Vec<_> = self
            .members
            .iter()
            .map(|member| member.solution.clone())
            .collect();
        parallel::try_map(
            self.members.iter_mut().enumerate(),
            cancel,
            |(index, member)| {
                let mates: Vec<_> = parents[..index]
                    .iter()
                    .chain(&parents[index + 1..])
                    .collect();
                member.breed(context, &mates, work)
            },
        )?;
        Ok(())
    }

    fn best_inertia(&self) -> f64 {
        self.best().inertia * self.points.weight_unit
    }

    fn best_centres(&self) -> Vec<f64> {
        let best = self.best();
        (0..best.k())
            .flat_map(|cluster| self.points.decode(best.mean(cluster)))
            .collect()
    }

    fn effort(&self) -> (usize, usize) {
        if tune(39, 0.0) > 0.0 {
            eprintln!(
                "rounds {}",
                self.members.iter().map(|m| m.descent.rounds).sum::<usize>()
            );
        }
        self.members.iter().fold((0, 0), |sum, member| {
            (sum.0 + member.n_children, sum.1 + member.work())
        })
    }

    fn n_points(&self) -> usize {
        self.points.n
    }
}
