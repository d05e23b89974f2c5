//! A Gaussian process on the evaluations nearest to a search, in that search's frame.
//!
//! It models the value or, where there are residuals, each of them. Its predictions are heights:
//! values on the scale of its [`Warp`].

use super::archive::{Archive, Entry, Neighbourhood};
use super::cholesky::Cholesky;
use super::dense::{Dense, dot, moved, norm, scaled, squared_distance};
use super::frame::Frame;
use super::kernel::{Kernel, Prior, Terms};
use super::warp::{Warp, Warped};

/// What a search carries from one model to the next.
#[derive(Default, Clone)]
pub struct Learner {
    neighbourhood: Neighbourhood,
    pub prior: Prior,
    pub warp: Warp,
    keeps_warp: bool,
    fits: usize,
    lessons: usize,
}

pub struct Surrogate {
    pub frame: Frame,
    /// The archive's entries that it stands on, nearest first.
    pub members: Vec<usize>,
    /// The nearest failures, in the frame's coordinates.
    pub failures: Vec<Vec<f64>>,
    pub warped: Warped,
    kernel: Kernel,
    factor: Cholesky,
    /// `inverse(K) y`, one row an output.
    weights: Dense,
    /// The factor of the kernel that fits the data, summed over the outputs.
    variance: f64,
    /// The length of the residuals' vector, by which their error moves the height; otherwise 1.
    leverage: f64,
    terms: Terms,
}

/// A height and its gradient.
pub struct Slope {
    pub height: f64,
    pub gradient: Vec<f64>,
}

impl Learner {
    pub fn knowing(members: Vec<usize>) -> Self {
        Self {
            neighbourhood: Neighbourhood { members },
            ..Self::default()
        }
    }

    /// What this learner has learned, on other entries.
    pub fn moved_to(&self, members: Vec<usize>) -> Self {
        Self {
            neighbourhood: Neighbourhood { members },
            ..self.clone()
        }
    }

    /// This learner, kept to the values as they are.
    pub fn unwarped(self) -> Self {
        Self {
            warp: Warp::NONE,
            keeps_warp: true,
            ..self
        }
    }

    /// Brings an entry into view, and says whether it is new there.
    pub fn add(&mut self, index: usize) -> bool {
        let members = &mut self.neighbourhood.members;
        let is_new = !members.contains(&index);
        members.extend(is_new.then_some(index));
        is_new
    }

    /// The model on the `count` nearest successes, or `None` if there are none. It is as sure of
    /// the `pending` points as if they had returned what it expects.
    pub fn fit(
        &mut self,
        archive: &Archive,
        frame: &Frame,
        count: usize,
        pending: &[&[f64]],
    ) -> Option<Surrogate> {
        let near = self.neighbourhood.nearest(archive, frame, count);
        let size = near.successes.len();
        if size == 0 {
            return None;
        }
        let entries: Vec<&Entry> = near
            .successes
            .iter()
            .map(|&index| &archive.entries[index])
            .collect();
        let awaited: Vec<Vec<f64>> = pending.iter().map(|x| frame.to_frame(x)).collect();
        let places = if awaited.is_empty() {
            near.places
        } else {
            Dense::from_fn(frame.centre.len(), size + awaited.len(), |row, column| {
                if column < size {
                    near.places[row][column]
                } else {
                    awaited[column - size][row]
                }
            })
        };
        let kernel = Kernel::new(self.prior.clone(), places);
        let factor = Cholesky::new(&kernel.matrix());

        let learns = size > frame.centre.len() + 2
            && self
                .fits
                .is_multiple_of(if size > knob!("everyn", 70.0) as usize {
                    2
                } else {
                    1
                });
        self.fits += 1;
        let mut fit = Fit::new(self.warp.apply(&entries), &factor);
        if learns && !self.keeps_warp {
            self.lessons += 1;
            for warp in self
                .warp
                .variants(self.lessons, !fit.warped.base.is_empty())
            {
                let other = Fit::new(warp.apply(&entries), &factor);
                if other.log_likelihood() > fit.log_likelihood() + knob!("wmargin", 0.1) {
                    (self.warp, fit) = (warp, other);
                    break;
                }
            }
        }
        let Fit {
            warped,
            whitened: mut weights,
            variance,
        } = fit;
        for row in 0..weights.n_rows() {
            let finished = factor.finish(&weights[row]);
            weights[row].copy_from_slice(&finished);
        }
        if learns && variance.is_normal() {
            let mut standard = weights.clone();
            standard.scale(variance.sqrt().recip());
            let [explained, expected] = kernel.traces([
                &standard.transposed().times(&standard),
                &factor.inverse(size),
            ]);
            self.prior = self.prior.stepped(&explained, &expected);
        }
        let residuals: Vec<f64> = warped.base.iter().map(|base| base.sinh()).collect();
        let leverage = if residuals.is_empty() {
            1.0
        } else {
            knob!("lev", 0.3) * norm(&residuals)
        };
        Some(Surrogate {
            frame: frame.clone(),
            members: near.successes,
            failures: near.failures,
            terms: kernel.blank_terms(),
            warped,
            kernel,
            factor,
            weights,
            variance,
            leverage,
        })
    }
}

struct Fit {
    warped: Warped,
    whitened: Dense,
    variance: f64,
}

impl Fit {
    fn new(warped: Warped, factor: &Cholesky) -> Self {
        let mut whitened = warped.outputs.clone();
        for row in 0..whitened.n_rows() {
            whitened[row].copy_from_slice(&factor.whiten(&warped.outputs[row]));
        }
        let variance = whitened.norm().powi(2) / whitened.n_columns() as f64;
        Self {
            warped,
            whitened,
            variance,
        }
    }

    fn log_likelihood(&self) -> f64 {
        self.warped.log_slope - 0.5 * self.whitened.n_columns() as f64 * self.variance.ln()
    }
}

impl Surrogate {
    pub fn has_residuals(&self) -> bool {
        !self.warped.base.is_empty()
    }

    /// Whether all the values are equal, so that the model says nothing.
    pub fn is_flat(&self) -> bool {
        !self.variance.is_normal()
    }

    pub fn place(&self, member: usize) -> Vec<f64> {
        self.kernel.places.column(member)
    }

    /// Above 0 where `z` is nearer to a failure than to any success, and 1 at a failure.
    pub fn failure_risk(&self, z: &[f64]) -> f64 {
        let Some(failure) = self
            .failures
            .iter()
            .map(|failure| squared_distance(z, failure))
            .reduce(f64::min)
        else {
            return 0.0;
        };
        let success = (0..self.members.len())
            .map(|member| squared_distance(z, &self.place(member)))
            .fold(f64::INFINITY, f64::min);
        (1.0 - failure / success).max(0.0)
    }

    /// The residuals at `z`, in the objective's units.
    pub fn expected_residuals(&mut self, z: &[f64]) -> Vec<f64> {
        self.kernel.compare(z, &mut self.terms);
        scaled(&self.residuals().0, self.warped.unit())
    }

    /// The covariance of the gradient at the centre, summed over the outputs.
    pub fn gradient_covariance(&mut self) -> Dense {
        let (prior, mut links) = self.kernel.gradient_links();
        for row in 0..links.n_rows() {
            let whitened = self.factor.whiten(&links[row]);
            links[row].copy_from_slice(&whitened);
        }
        let known = links.times(&links.transposed());
        let left = |i: usize, j: usize| if i == j { prior } else { 0.0 } - known[i][j];
        Dense::from_fn(known.n_rows(), known.n_rows(), |i, j| {
            self.variance * left(i, j)
        })
    }

    /// The residuals at the point last compared, and each one's slope by its output.
    fn residuals(&self) -> (Vec<f64>, Vec<f64>) {
        let outputs = self.weights.apply(&self.terms.covariances);
        let residuals: Vec<f64> = outputs
            .iter()
            .zip(&self.warped.base)
            .map(|(output, base)| (output + base).clamp(-100.0, 100.0).sinh())
            .collect();
        let slopes = residuals
            .iter()
            .map(|residual| (1.0 + residual * residual).sqrt())
            .collect();
        (residuals, slopes)
    }

    /// The expected height at the point last compared, and the weights of its gradient.
    fn height(&self) -> (f64, Vec<f64>) {
        if !self.has_residuals() {
            return (
                self.weights.apply(&self.terms.covariances)[0],
                self.weights[0].to_vec(),
            );
        }
        let (residuals, slopes) = self.residuals();
        let pulls: Vec<f64> = residuals.iter().zip(&slopes).map(|(r, s)| r * s).collect();
        (0.5 * dot(&residuals, &residuals), self.weights.mix(&pulls))
    }

    pub fn mean(&mut self, z: &[f64]) -> f64 {
        self.kernel.compare(z, &mut self.terms);
        self.height().0
    }

    /// The expected height at `z`, and its standard deviation.
    pub fn interval(&mut self, z: &[f64]) -> (f64, f64) {
        self.kernel.compare(z, &mut self.terms);
        let whitened = self
            .factor
            .whiten(&self.terms.covariances[..self.kernel.places.n_columns()]);
        let left = self.kernel.prior.variance(dot(z, z)).0 - dot(&whitened, &whitened);
        (
            self.height().0,
            self.leverage * (self.variance * left.max(0.0)).sqrt(),
        )
    }

    /// The lower end `mean - confidence * deviation` of the interval at `z`.
    pub fn lower_bound(&mut self, z: &[f64], confidence: f64) -> Slope {
        self.kernel.compare(z, &mut self.terms);
        let (mut height, mut weights) = self.height();
        let mut outwards = 0.0;
        if confidence > 0.0 {
            let size = self.kernel.places.n_columns();
            let whitened = self.factor.whiten(&self.terms.covariances[..size]);
            let (variance, growth) = self.kernel.prior.variance(dot(z, z));
            let left = variance - dot(&whitened, &whitened);
            if left > 1e-14 * variance {
                let reach = confidence * self.leverage * (self.variance * left).sqrt();
                height -= reach;
                weights.resize(size, 0.0);
                weights = moved(&weights, reach / left, &self.factor.finish(&whitened));
                outwards = -reach / left * growth;
            }
        }
        Slope {
            height,
            gradient: moved(&self.kernel.gradient(z, &self.terms, &weights), outwards, z),
        }
    }

    /// The residuals' Jacobian at `z`, on the model's scale: one row a residual.
    pub fn jacobian(&mut self, z: &[f64]) -> Dense {
        self.kernel.compare(z, &mut self.terms);
        let (_, slopes) = self.residuals();
        let mut jacobian = Dense::zeros(slopes.len(), z.len());
        for (row, &slope) in slopes.iter().enumerate() {
            let gradient = self.kernel.gradient(z, &self.terms, &self.weights[row]);
            jacobian[row].copy_from_slice(&scaled(&gradient, slope));
        }
        jacobian
    }

    /// The height's second derivatives around the centre, averaged over the frame's scale.
    pub fn curvature(&mut self) -> Dense {
        let dimension = self.frame.centre.len();
        let mut z = vec![0.0; dimension];
        if self.has_residuals() {
            let jacobian = self.jacobian(&z);
            return jacobian.transposed().times(&jacobian);
        }
        let reach = knob!("reach", 0.5);
        let mut changes = Dense::zeros(dimension, dimension);
        for axis in 0..dimension {
            let [ahead, behind] = [reach, -reach].map(|step| {
                z[axis] = step;
                self.lower_bound(&z, 0.0).gradient
            });
            z[axis] = 0.0;
            changes[axis].copy_from_slice(&moved(&ahead, -1.0, &behind));
        }
        Dense::from_fn(dimension, dimension, |i, j| {
            (changes[i][j] + changes[j][i]) / (4.0 * reach)
        })
    }
}
