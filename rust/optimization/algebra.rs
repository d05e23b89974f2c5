//! Vectors as slices, and the few factorisations that the search takes from faer.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::{self, LdltRegularization};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, ColMut, ColRef, Mat, MatMut, MatRef, Par, Side};

/// The factorisation `K = L transpose(L)` of a covariance matrix.
pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// Factorises the symmetric matrix whose lower triangle is given. The matrix may be singular: a
    /// linearly dependent row gets a huge pivot, which removes it from every solve.
    pub fn new(mut lower: Mat<f64>) -> Self {
        let size = lower.nrows();
        // Use `L D transpose(L)`, because faer's `llt` does not store a replaced pivot.
        let signs = vec![1; size];
        let regularisation = LdltRegularization {
            dynamic_regularization_signs: Some(&signs),
            dynamic_regularization_epsilon: 1e-280,
            dynamic_regularization_delta: 1e280,
        };
        let scratch_size =
            factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(scratch_size);
        let (matrix, stack) = (lower.as_mut(), MemStack::new(&mut scratch));
        if factor::cholesky_in_place(matrix, regularisation, Par::Seq, stack, Default::default())
            .is_err()
        {
            // The matrix has a NaN or an infinite entry, so remove every row.
            lower = diagonal(&vec![1e280; size]);
        }
        for j in 0..size {
            let (pivot, below) = lower.col_as_slice_mut(j)[j..].split_at_mut(1);
            pivot[0] = pivot[0].sqrt();
            below.iter_mut().for_each(|entry| *entry *= pivot[0]);
        }
        Self(lower)
    }

    /// The logarithm of the determinant of `K`.
    pub fn log_determinant(&self) -> f64 {
        (0..self.0.nrows()).map(|i| 2.0 * self.0[(i, i)].ln()).sum()
    }

    /// Multiplies by `inverse(L)`. Columns with fewer rows than `L` use its leading block.
    pub fn whiten(&self, columns: MatMut<f64>) {
        self.leading(columns.nrows())
            .solve_lower_triangular_in_place(columns);
    }

    /// Multiplies by `transpose(inverse(L))`, which completes a solve that [`Self::whiten`] began.
    pub fn back_substitute(&self, columns: MatMut<f64>) {
        let upper = self.leading(columns.nrows()).transpose();
        upper.solve_upper_triangular_in_place(columns);
    }

    /// Multiplies by `inverse(K)`.
    pub fn solve(&self, mut columns: MatMut<f64>) {
        self.whiten(columns.as_mut());
        self.back_substitute(columns);
    }

    /// The lower triangle of the inverse of the leading `size` rows and columns.
    pub fn inverse(&self, size: usize) -> Mat<f64> {
        let [mut inverse_factor, mut inverse] = [(); 2].map(|()| Mat::zeros(size, size));
        invert_lower_triangular(inverse_factor.as_mut(), self.leading(size), Par::Seq);
        triangular::matmul(
            &mut inverse,
            BlockStructure::TriangularLower,
            Accum::Replace,
            inverse_factor.transpose(),
            BlockStructure::TriangularUpper,
            &inverse_factor,
            BlockStructure::TriangularLower,
            1.0,
            Par::Seq,
        );
        inverse
    }

    fn leading(&self, size: usize) -> MatRef<'_, f64> {
        self.0.submatrix(0, 0, size, size)
    }
}

/// The eigenvalues of a symmetric matrix, and its unit eigenvectors as columns.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Mat<f64>,
}

impl Eigen {
    /// A matrix that is not finite counts as zero.
    pub fn new(symmetric: &Mat<f64>) -> Self {
        let scale = symmetric.norm_max();
        let is_usable = scale.is_normal() && symmetric.is_all_finite();
        match is_usable.then(|| (symmetric / scale).self_adjoint_eigen(Side::Lower)) {
            Some(Ok(eigen)) => Self {
                values: (0..symmetric.nrows())
                    .map(|i| scale * eigen.S()[i])
                    .collect(),
                vectors: eigen.U().to_owned(),
            },
            _ => Self::of_diagonal(vec![0.0; symmetric.nrows()]),
        }
    }

    pub fn of_diagonal(values: Vec<f64>) -> Self {
        let vectors = Mat::identity(values.len(), values.len());
        Self { values, vectors }
    }

    /// `transpose(vector) * matrix * vector`.
    pub fn quadratic_form(&self, vector: &[f64]) -> f64 {
        let rotated = apply(self.vectors.transpose(), vector);
        dot(&rotated, &multiply(&rotated, &self.values))
    }

    /// The matrix that has the same eigenvectors, but the given eigenvalues.
    pub fn with_values(&self, values: &[f64]) -> Mat<f64> {
        let size = values.len();
        Mat::from_fn(size, size, |i, k| self.vectors[(i, k)] * values[k]) * self.vectors.transpose()
    }
}

pub fn diagonal(values: &[f64]) -> Mat<f64> {
    let size = values.len();
    Mat::from_fn(size, size, |i, j| if i == j { values[i] } else { 0.0 })
}

pub fn as_column(vector: &mut [f64]) -> MatMut<'_, f64> {
    ColMut::from_slice_mut(vector).as_mat_mut()
}

pub fn row(matrix: &Mat<f64>, index: usize) -> Vec<f64> {
    matrix.row(index).iter().copied().collect()
}

/// Each row's sum of squares.
pub fn squared_row_norms(points: &Mat<f64>) -> Vec<f64> {
    let mut squares = vec![0.0; points.nrows()];
    for axis in 0..points.ncols() {
        for (square, value) in squares.iter_mut().zip(points.col_as_slice(axis)) {
            *square += value * value;
        }
    }
    squares
}

/// `matrix * vector`.
pub fn apply(matrix: MatRef<f64>, vector: &[f64]) -> Vec<f64> {
    let mut product = vec![0.0; matrix.nrows()];
    let (out, vector) = (as_column(&mut product), ColRef::from_slice(vector));
    matmul(out, Accum::Replace, matrix, vector.as_mat(), 1.0, Par::Seq);
    product
}

#[inline(always)]
pub fn dot(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

pub fn norm(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

pub fn squared_distance(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| (a - b).powi(2)).sum()
}

/// `base + factor * step`.
pub fn add_scaled(base: &[f64], factor: f64, step: &[f64]) -> Vec<f64> {
    base.iter().zip(step).map(|(a, b)| a + factor * b).collect()
}

pub fn subtract(first: &[f64], second: &[f64]) -> Vec<f64> {
    add_scaled(first, -1.0, second)
}

/// The element-wise product.
pub fn multiply(first: &[f64], second: &[f64]) -> Vec<f64> {
    first.iter().zip(second).map(|(a, b)| a * b).collect()
}

pub fn scaled(vector: &[f64], factor: f64) -> Vec<f64> {
    vector.iter().map(|value| value * factor).collect()
}

/// The indices of `keys`, from the lowest key to the highest.
pub fn ascending(keys: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
    order
}
