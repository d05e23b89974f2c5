//! The covariance function of the Gaussian process.
//!
//! It is a sum of terms: constant, linear, isotropic quadratic, separable
//! quadratic, general quadratic, an inverse multiquadric remainder, and two kinds of noise. The
//! isotropic term is there because the objective is nearly isotropic in a basis that has learned
//! its curvature, and then a few points determine the model.
//!
//! The loops run element by element inside `with_simd!`, where the compiler vectorises them.

use faer::Mat;

use super::hyperparameters::{
    CONSTANT, FAR_NOISE, Hyperparameters, ISOTROPIC, LINEAR, NOISE, QUADRATIC, REMAINDER,
    SEPARABLE, TERMS, Traces,
};
use crate::optimization::algebra::{add_scaled, apply, dot, multiply, scaled, squared_row_norms};
use crate::optimization::basis::Basis;
use crate::with_simd;

/// Added to the diagonal, as a fraction of it, to cover rounding.
const JITTER: f64 = 1e-13;

/// The covariance function, together with the training points.
pub struct Kernel {
    pub hyperparameters: Hyperparameters,
    /// The training points, as rows.
    pub points: Mat<f64>,
    squared_norms: Vec<f64>,
    /// A point's far noise is proportional to this. By default it is the point's squared norm.
    pub remoteness: Vec<f64>,
    /// Maps a point to its offsets along the box's axes, as fractions of the basis's extents.
    to_offsets: Mat<f64>,
    /// The points' squared offsets, which are the features of the separable term.
    features: Mat<f64>,
}

/// The covariances of one point with each training point, and their intermediate results.
pub struct Comparison {
    products: Vec<f64>,
    offsets: Vec<f64>,
    /// The remainder's correlation.
    remainders: Vec<f64>,
    pub covariances: Vec<f64>,
}

/// The intermediate results of the covariance matrix. Only the lower triangles are used.
pub struct Gram {
    products: Mat<f64>,
    remainders: Mat<f64>,
    separable: Mat<f64>,
}

impl Kernel {
    pub fn new(hyperparameters: Hyperparameters, points: Mat<f64>, basis: &Basis) -> Self {
        let extents: Vec<f64> = basis.extents().collect();
        let to_offsets = Mat::from_fn(extents.len(), extents.len(), |i, j| {
            basis.axes[(i, j)] / extents[i]
        });
        let offsets = &points * to_offsets.transpose();
        Self {
            features: Mat::from_fn(offsets.nrows(), offsets.ncols(), |i, j| {
                offsets[(i, j)].powi(2)
            }),
            to_offsets,
            hyperparameters,
            squared_norms: squared_row_norms(&points),
            remoteness: squared_row_norms(&points),
            points,
        }
    }

    /// Fills `remainders` and `covariances` between one point and the last training points, given
    /// its `squared_norm` and its inner `products` with them. On entry, `covariances` holds the
    /// inner products of the separable features.
    #[inline(always)]
    fn fill(
        &self,
        squared_norm: f64,
        products: &[f64],
        remainders: &mut [f64],
        covariances: &mut [f64],
    ) {
        let v = self.hyperparameters.variances;
        let precision = self.hyperparameters.length.powi(-2);
        let squares = &self.squared_norms[self.squared_norms.len() - products.len()..];
        let outputs = remainders.iter_mut().zip(covariances);
        for ((product, square), (remainder, covariance)) in
            products.iter().zip(squares).zip(outputs)
        {
            let squared_distance = (square + squared_norm - 2.0 * product).abs();
            *remainder = (squared_distance * precision + 1.0).sqrt().recip();
            *covariance = product * (product * v[QUADRATIC] + v[LINEAR])
                + square * (v[ISOTROPIC] * squared_norm)
                + v[CONSTANT]
                + *remainder * v[REMAINDER]
                + *covariance * v[SEPARABLE];
        }
    }

    /// The derivative of the remainder term with respect to the squared distance, divided by the
    /// cube of its correlation.
    fn decay(&self) -> f64 {
        -0.5 * self.hyperparameters.variances[REMAINDER] / self.hyperparameters.length.powi(2)
    }

    pub fn compare(&self, z: &[f64]) -> Comparison {
        let products = apply(self.points.as_ref(), z);
        let offsets = apply(self.to_offsets.as_ref(), z);
        let mut covariances = apply(self.features.as_ref(), &multiply(&offsets, &offsets));
        let mut remainders = vec![0.0; products.len()];
        with_simd!(_ => self.fill(dot(z, z), &products, &mut remainders, &mut covariances));
        Comparison {
            products,
            offsets,
            remainders,
            covariances,
        }
    }

    /// The covariances of the training points (rows) with the points that are the columns of `z`.
    pub fn covariances(&self, z: &Mat<f64>) -> Mat<f64> {
        let (products, offsets) = (&self.points * z, &self.to_offsets * z);
        let features = Mat::from_fn(z.nrows(), z.ncols(), |i, j| offsets[(i, j)].powi(2));
        let mut covariances = &self.features * features;
        let mut remainders = vec![0.0; products.nrows()];
        with_simd!(_ => for j in 0..z.ncols() {
            let (point, column) = (z.col_as_slice(j), covariances.col_as_slice_mut(j));
            self.fill(dot(point, point), products.col_as_slice(j), &mut remainders, column);
        });
        covariances
    }

    /// The gradient of the covariance with a training point `x`, without the separable term, is
    /// `x_factor * x + z_factor * z`. Returns the two factors for each `x`.
    fn gradient_factors(&self, comparison: &Comparison) -> impl Iterator<Item = (f64, f64)> {
        let (v, decay) = (self.hyperparameters.variances, self.decay());
        let terms = comparison.products.iter().zip(&comparison.remainders);
        terms
            .zip(&self.squared_norms)
            .map(move |((product, remainder), square)| {
                let derivative = decay * remainder.powi(3);
                let x_factor = v[LINEAR] + 2.0 * (v[QUADRATIC] * product - derivative);
                (x_factor, 2.0 * (v[ISOTROPIC] * square + derivative))
            })
    }

    /// The gradient at `z` of the covariances' weighted sum.
    pub fn gradient(&self, z: &[f64], comparison: &Comparison, weights: &[f64]) -> Vec<f64> {
        let weighted = self.gradient_factors(comparison).zip(weights);
        let (x_weights, z_factors): (Vec<f64>, Vec<f64>) = weighted
            .map(|((x_factor, z_factor), weight)| (x_factor * weight, z_factor))
            .unzip();
        let size = x_weights.len();
        let x_part = apply(self.points.subrows(0, size).transpose(), &x_weights);
        let gradient = add_scaled(&x_part, dot(&z_factors, weights), z);
        let coefficients = apply(self.features.subrows(0, size).transpose(), &weights[..size]);
        let separable = self.separable_gradient(comparison, &coefficients);
        add_scaled(&gradient, 1.0, &separable)
    }

    /// The gradient of the sum of the features, weighted by `coefficients` and the term's variance.
    fn separable_gradient(&self, comparison: &Comparison, coefficients: &[f64]) -> Vec<f64> {
        let weighted = multiply(coefficients, &comparison.offsets);
        let gradient = apply(self.to_offsets.transpose(), &weighted);
        scaled(&gradient, 2.0 * self.hyperparameters.variances[SEPARABLE])
    }

    /// The prior variance of the noise-free value at `z`.
    pub fn variance(&self, z: &[f64], comparison: &Comparison) -> f64 {
        self.variance_with(z, &comparison.offsets)
    }

    /// The same as [`Self::variance`], for a point that has not been compared.
    pub fn variance_at(&self, z: &[f64]) -> f64 {
        self.variance_with(z, &apply(self.to_offsets.as_ref(), z))
    }

    fn variance_with(&self, z: &[f64], offsets: &[f64]) -> f64 {
        let (v, squared_norm) = (&self.hyperparameters.variances, dot(z, z));
        let separable: f64 = offsets.iter().map(|offset| offset.powi(4)).sum();
        v[CONSTANT]
            + v[REMAINDER]
            + squared_norm * (v[LINEAR] + (v[ISOTROPIC] + v[QUADRATIC]) * squared_norm)
            + v[SEPARABLE] * separable
    }

    /// Half the gradient of [`Self::variance`].
    pub fn half_variance_gradient(&self, z: &[f64], comparison: &Comparison) -> Vec<f64> {
        let v = &self.hyperparameters.variances;
        let features = multiply(&comparison.offsets, &comparison.offsets);
        let separable = self.separable_gradient(comparison, &features);
        let z_factor = v[LINEAR] + 2.0 * (v[ISOTROPIC] + v[QUADRATIC]) * dot(z, z);
        add_scaled(&separable, z_factor, z)
    }

    /// The gradient at `z` of each covariance, as rows.
    pub fn gradients(&self, z: &[f64], comparison: &Comparison) -> Mat<f64> {
        let parts: Vec<(f64, f64)> = self.gradient_factors(comparison).collect();
        let factor = 2.0 * self.hyperparameters.variances[SEPARABLE];
        let separable = Mat::from_fn(z.len(), z.len(), |i, axis| {
            factor * comparison.offsets[i] * self.to_offsets[(i, axis)]
        });
        let others = Mat::from_fn(parts.len(), z.len(), |i, axis| {
            let (x_factor, z_factor) = parts[i];
            x_factor * self.points[(i, axis)] + z_factor * z[axis]
        });
        others + &self.features * separable
    }

    /// The prior variance of each component of the gradient at the centre.
    pub fn slope_variance(&self) -> f64 {
        self.hyperparameters.variances[LINEAR] - 2.0 * self.decay()
    }

    /// The lower triangle of the points' covariance matrix, noise included, and its parts.
    pub fn matrix(&self) -> (Mat<f64>, Gram) {
        let products = &self.points * self.points.transpose();
        let separable = &self.features * self.features.transpose();
        let mut matrix = separable.clone();
        let mut remainders = Mat::zeros(products.nrows(), products.nrows());
        with_simd!(_ => for (j, &squared_norm) in self.squared_norms.iter().enumerate() {
            let remainders = &mut remainders.col_as_slice_mut(j)[j..];
            let column = &mut matrix.col_as_slice_mut(j)[j..];
            self.fill(squared_norm, &products.col_as_slice(j)[j..], remainders, column);
            column[0] = column[0] * (1.0 + JITTER) + self.hyperparameters.noise(self.remoteness[j]);
        });
        let gram = Gram {
            products,
            remainders,
            separable,
        };
        (matrix, gram)
    }

    /// The gradient of the log likelihood with respect to a linear map of the coordinates.
    /// `by_covariance` is the lower triangle of its gradient with respect to the covariances.
    pub fn map_gradient(&self, gram: &Gram, by_covariance: &Mat<f64>) -> Mat<f64> {
        let size = by_covariance.nrows();
        let (v, decay) = (self.hyperparameters.variances, self.decay());
        // The result is a weighted sum of the outer products of all pairs of training points.
        let mut pair_weights = Mat::zeros(size, size);
        let mut row_sums = vec![0.0; size];
        with_simd!(_ => for j in 0..size {
            let matrices = [by_covariance, &gram.products, &gram.remainders];
            let [weights, products, remainders] = lower_columns(j, size, matrices);
            let squares = &self.squared_norms[j..size];
            let column = &mut pair_weights.col_as_slice_mut(j)[j..];
            let mut column_sum = 0.0;
            let entries = column.iter_mut().zip(&mut row_sums[j..]);
            for (i, (entry, row_sum)) in entries.enumerate().skip(1) {
                let (weight, derivative) = (2.0 * weights[i], decay * remainders[i].powi(3));
                *entry = weight * (2.0 * (products[i] * v[QUADRATIC] - derivative) + v[LINEAR]);
                *row_sum += weight * (squares[0] * v[ISOTROPIC] + derivative);
                column_sum += weight * (squares[i] * v[ISOTROPIC] + derivative);
            }
            let diagonal = v[LINEAR] + 2.0 * squares[0] * (v[QUADRATIC] + v[ISOTROPIC]);
            column[0] = row_sums[j] + column_sum + weights[0] * diagonal;
        });
        let points = self.points.subrows(0, size);
        let half = points.transpose() * (pair_weights * points);
        (&half + half.transpose()) / (2.0 * size as f64)
    }

    /// The [`Traces`] of a symmetric matrix on the leading points, from its lower triangle.
    pub fn traces(&self, gram: &Gram, matrix: &Mat<f64>) -> Traces {
        let size = matrix.nrows();
        let mut traces = [0.0; TERMS + 1];
        // Summed by row first, since a sum along a column could not be vectorised.
        let mut sums = [(); 7].map(|()| vec![0.0; size]);
        with_simd!(_ => for j in 0..size {
            let matrices = [matrix, &gram.products, &gram.remainders];
            let [weights, products, remainders] = lower_columns(j, size, matrices);
            let squares = &self.squared_norms[j..size];
            let features = &gram.separable.col_as_slice(j)[j..size];
            let [constant, slope, isotropic, quadratic, remainder, separable, length] =
                sums.each_mut().map(|sum| &mut sum[j..size]);
            for i in 0..size - j {
                let weight = weights[i] * if i == 0 { 1.0 } else { 2.0 };
                constant[i] += weight;
                slope[i] += weight * products[i];
                isotropic[i] += weight * squares[i] * squares[0];
                quadratic[i] += weight * products[i] * products[i];
                remainder[i] += weight * remainders[i];
                separable[i] += weight * features[i];
                let squared_distance = squares[i] + squares[0] - 2.0 * products[i];
                length[i] += weight * remainders[i].powi(3) * squared_distance;
            }
            traces[FAR_NOISE] += weights[0] * self.remoteness[j] * self.remoteness[j];
            traces[NOISE] += weights[0];
        });
        let terms = [
            CONSTANT, LINEAR, ISOTROPIC, QUADRATIC, REMAINDER, SEPARABLE, TERMS,
        ];
        for (term, sum) in terms.into_iter().zip(sums) {
            traces[term] = sum.iter().sum();
        }
        traces[TERMS] *= -2.0 * self.decay();
        traces
    }
}

/// Column `j` of each matrix, from the diagonal to row `size`.
#[inline(always)]
fn lower_columns(j: usize, size: usize, [a, b, c]: [&Mat<f64>; 3]) -> [&[f64]; 3] {
    [
        &a.col_as_slice(j)[j..size],
        &b.col_as_slice(j)[j..size],
        &c.col_as_slice(j)[j..size],
    ]
}
