//! How similar the values at two points are expected to be.
//!
//! The covariance is a sum of terms: a constant, a slope, a round bowl, any other quadratic, an
//! inverse multiquadric remainder and two kinds of noise. The bowl has its own term because a basis
//! that has learned the curvature leaves little else, and then a few points fix the model.
//!
//! The loops run element by element inside `with_simd!`, where the compiler vectorises them.

use faer::Mat;

use super::hyperparameters::{
    BOWL, CONSTANT, FAR_NOISE, Hyperparameters, NOISE, QUADRATIC, REMAINDER, SEPARABLE, SLOPE,
    TERMS, Traces,
};
use crate::optimization::algebra::{add_scaled, apply, dot, multiply, scaled, squared_radii};
use crate::optimization::basis::Basis;
use crate::with_simd;

/// Added to the diagonal, as a share of it, to cover rounding.
const JITTER: f64 = 1e-13;

/// The points that a model stands on, one a row.
pub struct Kernel {
    pub hyperparameters: Hyperparameters,
    pub places: Mat<f64>,
    /// The points' squared radii.
    squares: Vec<f64>,
    /// Maps a point to its offsets along the axes of the box, each as a fraction of the basis's extent.
    to_offsets: Mat<f64>,
    /// The points' squared offsets, which are the features of the separable term.
    features: Mat<f64>,
}

/// One point against each of the kernel's.
pub struct Comparison {
    products: Vec<f64>,
    offsets: Vec<f64>,
    /// The remainder's correlation.
    remainders: Vec<f64>,
    pub covariances: Vec<f64>,
}

/// The kernel's points against each other, in lower triangles.
pub struct Gram {
    products: Mat<f64>,
    remainders: Mat<f64>,
    separable: Mat<f64>,
}

impl Kernel {
    pub fn new(hyperparameters: Hyperparameters, places: Mat<f64>, basis: &Basis) -> Self {
        let extents: Vec<f64> = basis.extents().collect();
        let to_offsets = Mat::from_fn(extents.len(), extents.len(), |i, j| {
            basis.axes[(i, j)] / extents[i]
        });
        let offsets = &places * to_offsets.transpose();
        Self {
            features: Mat::from_fn(offsets.nrows(), offsets.ncols(), |i, j| {
                offsets[(i, j)].powi(2)
            }),
            to_offsets,
            hyperparameters,
            squares: squared_radii(&places),
            places,
        }
    }

    /// Fills `remainders` and `covariances` for a point of a `squared` radius and the last points.
    /// On entry, `covariances` holds the products of their features.
    #[inline(always)]
    fn fill(
        &self,
        squared: f64,
        products: &[f64],
        remainders: &mut [f64],
        covariances: &mut [f64],
    ) {
        let (v, rate) = (
            self.hyperparameters.variances,
            self.hyperparameters.length.powi(-2),
        );
        let squares = &self.squares[self.squares.len() - products.len()..];
        let outputs = remainders.iter_mut().zip(covariances);
        for ((product, square), (remainder, covariance)) in
            products.iter().zip(squares).zip(outputs)
        {
            let distance = (square + squared - 2.0 * product).abs();
            *remainder = (distance * rate + 1.0).sqrt().recip();
            *covariance = product * (product * v[QUADRATIC] + v[SLOPE])
                + square * (v[BOWL] * squared)
                + v[CONSTANT]
                + *remainder * v[REMAINDER]
                + *covariance * v[SEPARABLE];
        }
    }

    /// The derivative of the remainder's term by the squared distance, over its cubed correlation.
    fn decay(&self) -> f64 {
        -0.5 * self.hyperparameters.variances[REMAINDER] / self.hyperparameters.length.powi(2)
    }

    pub fn compare(&self, z: &[f64]) -> Comparison {
        let products = apply(self.places.as_ref(), z);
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

    /// The gradient of each covariance at `z` is `towards * point + outwards * z`.
    fn gradient_parts(&self, at: &Comparison) -> impl Iterator<Item = (f64, f64)> {
        let (v, decay) = (self.hyperparameters.variances, self.decay());
        let terms = at.products.iter().zip(&at.remainders).zip(&self.squares);
        terms.map(move |((product, remainder), square)| {
            let pull = decay * remainder.powi(3);
            let towards = v[SLOPE] + 2.0 * (v[QUADRATIC] * product - pull);
            (towards, 2.0 * (v[BOWL] * square + pull))
        })
    }

    /// The gradient at `z` of the covariances' weighted sum.
    pub fn gradient(&self, z: &[f64], at: &Comparison, weights: &[f64]) -> Vec<f64> {
        let weighted = self.gradient_parts(at).zip(weights);
        let (towards, outwards): (Vec<f64>, Vec<f64>) = weighted
            .map(|((towards, outwards), weight)| (towards * weight, outwards))
            .unzip();
        let places = self.places.subrows(0, towards.len());
        let gradient = add_scaled(
            &apply(places.transpose(), &towards),
            dot(&outwards, weights),
            z,
        );
        let coefficients = apply(
            self.features.subrows(0, towards.len()).transpose(),
            &weights[..towards.len()],
        );
        add_scaled(&gradient, 1.0, &self.separable_gradient(at, &coefficients))
    }

    /// The gradient of the sum of the features, weighted by `coefficients` and the term's variance.
    fn separable_gradient(&self, at: &Comparison, coefficients: &[f64]) -> Vec<f64> {
        let gradient = apply(
            self.to_offsets.transpose(),
            &multiply(coefficients, &at.offsets),
        );
        scaled(&gradient, 2.0 * self.hyperparameters.variances[SEPARABLE])
    }

    /// The prior variance of the noise-free value at `z`.
    pub fn variance(&self, z: &[f64], at: &Comparison) -> f64 {
        let (v, squared) = (&self.hyperparameters.variances, dot(z, z));
        let separable: f64 = at.offsets.iter().map(|offset| offset.powi(4)).sum();
        v[CONSTANT]
            + v[REMAINDER]
            + squared * (v[SLOPE] + (v[BOWL] + v[QUADRATIC]) * squared)
            + v[SEPARABLE] * separable
    }

    /// Half the gradient of [`Self::variance`].
    pub fn half_variance_gradient(&self, z: &[f64], at: &Comparison) -> Vec<f64> {
        let v = &self.hyperparameters.variances;
        let separable = self.separable_gradient(at, &multiply(&at.offsets, &at.offsets));
        add_scaled(
            &separable,
            v[SLOPE] + 2.0 * (v[BOWL] + v[QUADRATIC]) * dot(z, z),
            z,
        )
    }

    /// The gradient at `z` of each covariance, one a row.
    pub fn gradients(&self, z: &[f64], at: &Comparison) -> Mat<f64> {
        let parts: Vec<(f64, f64)> = self.gradient_parts(at).collect();
        let factor = 2.0 * self.hyperparameters.variances[SEPARABLE];
        let separable = Mat::from_fn(z.len(), z.len(), |i, axis| {
            factor * at.offsets[i] * self.to_offsets[(i, axis)]
        });
        let others = Mat::from_fn(parts.len(), z.len(), |i, axis| {
            parts[i].0 * self.places[(i, axis)] + parts[i].1 * z[axis]
        });
        others + &self.features * separable
    }

    /// The prior variance of each slope at the centre.
    pub fn slope_variance(&self) -> f64 {
        self.hyperparameters.variances[SLOPE] - 2.0 * self.decay()
    }

    /// The lower triangle of the points' covariance matrix, noise included, and its parts.
    pub fn matrix(&self) -> (Mat<f64>, Gram) {
        let products = &self.places * self.places.transpose();
        let separable = &self.features * self.features.transpose();
        let mut matrix = separable.clone();
        let mut remainders = Mat::zeros(products.nrows(), products.nrows());
        with_simd!(_ => for (j, &squared) in self.squares.iter().enumerate() {
            let remainders = &mut remainders.col_as_slice_mut(j)[j..];
            let column = &mut matrix.col_as_slice_mut(j)[j..];
            self.fill(squared, &products.col_as_slice(j)[j..], remainders, column);
            column[0] = column[0] * (1.0 + JITTER) + self.hyperparameters.noise(squared);
        });
        (
            matrix,
            Gram {
                products,
                remainders,
                separable,
            },
        )
    }

    /// The likelihood's gradient by a linear map of the coordinates, from the lower triangle of
    /// its gradient by the covariances.
    pub fn map_gradient(&self, gram: &Gram, by_covariance: &Mat<f64>) -> Mat<f64> {
        let (size, v, decay) = (
            by_covariance.nrows(),
            self.hyperparameters.variances,
            self.decay(),
        );
        let mut links = Mat::zeros(size, size);
        let mut own = vec![0.0; size];
        with_simd!(_ => for j in 0..size {
            let [weights, products, remainders] = below(j, size, [by_covariance, &gram.products, &gram.remainders]);
            let (squares, column) = (&self.squares[j..size], &mut links.col_as_slice_mut(j)[j..]);
            let mut outwards = 0.0;
            for (i, (link, own)) in column.iter_mut().zip(&mut own[j..]).enumerate().skip(1) {
                let (weight, pull) = (2.0 * weights[i], decay * remainders[i].powi(3));
                *link = weight * (2.0 * (products[i] * v[QUADRATIC] - pull) + v[SLOPE]);
                *own += weight * (squares[0] * v[BOWL] + pull);
                outwards += weight * (squares[i] * v[BOWL] + pull);
            }
            let alone = v[SLOPE] + 2.0 * squares[0] * (v[QUADRATIC] + v[BOWL]);
            column[0] = own[j] + outwards + weights[0] * alone;
        });
        let places = self.places.subrows(0, size);
        let half = places.transpose() * (links * places);
        (&half + half.transpose()) / (2.0 * size as f64)
    }

    /// The [`Traces`] of a symmetric matrix on the leading points, from its lower triangle.
    pub fn traces(&self, gram: &Gram, matrix: &Mat<f64>) -> Traces {
        let size = matrix.nrows();
        let mut traces = [0.0; TERMS + 1];
        // Summed by row first, since a sum along a column could not be vectorised.
        let mut sums = [(); 7].map(|()| vec![0.0; size]);
        with_simd!(_ => for j in 0..size {
            let [weights, products, remainders] = below(j, size, [matrix, &gram.products, &gram.remainders]);
            let (squares, features) = (&self.squares[j..size], &gram.separable.col_as_slice(j)[j..size]);
            let [constant, slope, bowl, quadratic, remainder, separable, length] = sums.each_mut().map(|sum| &mut sum[j..size]);
            for i in 0..size - j {
                let weight = weights[i] * if i == 0 { 1.0 } else { 2.0 };
                constant[i] += weight;
                slope[i] += weight * products[i];
                bowl[i] += weight * squares[i] * squares[0];
                quadratic[i] += weight * products[i] * products[i];
                remainder[i] += weight * remainders[i];
                separable[i] += weight * features[i];
                length[i] += weight * remainders[i].powi(3) * (squares[i] + squares[0] - 2.0 * products[i]);
            }
            traces[FAR_NOISE] += weights[0] * squares[0] * squares[0];
            traces[NOISE] += weights[0];
        });
        for (term, sum) in [
            CONSTANT, SLOPE, BOWL, QUADRATIC, REMAINDER, SEPARABLE, TERMS,
        ]
        .into_iter()
        .zip(sums)
        {
            traces[term] = sum.iter().sum();
        }
        traces[TERMS] *= -2.0 * self.decay();
        traces
    }
}

/// Column `j` of each matrix, from the diagonal to row `size`.
#[inline(always)]
fn below(j: usize, size: usize, [a, b, c]: [&Mat<f64>; 3]) -> [&[f64]; 3] {
    [
        &a.col_as_slice(j)[j..size],
        &b.col_as_slice(j)[j..size],
        &c.col_as_slice(j)[j..size],
    ]
}
