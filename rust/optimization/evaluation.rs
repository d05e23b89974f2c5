//! A point, and the numbers of Python's `Observation` that a search reads.

use std::borrow::Cow;

#[derive(Clone, Default)]
pub struct Evaluation {
    pub x: Vec<f64>,
    /// Infinite for a failure. With several objectives, this is the first.
    pub value: f64,
    /// Empty unless the value is half their sum of squares.
    pub residuals: Vec<f64>,
    /// Empty unless there are several objectives.
    pub objectives: Vec<f64>,
    /// The constraints that the objective returned. Each is at least 0 if it is satisfied.
    pub margins: Vec<f64>,
}

/// One of an evaluation's numbers, for a model to predict.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Output {
    /// The value, or the residuals in a least-squares problem.
    #[default]
    Value,
    Objective(usize),
    /// Minus a margin, so that lower is better, as for the other outputs.
    Violation(usize),
}

impl Evaluation {
    /// The sum of the constraints' violations.
    pub fn violation(&self) -> f64 {
        self.margins.iter().map(|margin| (-margin).max(0.0)).sum()
    }

    pub fn is_feasible(&self) -> bool {
        self.value.is_finite() && self.violation() == 0.0
    }

    /// The value, or infinity if the point is infeasible.
    pub fn feasible_value(&self) -> f64 {
        if self.is_feasible() {
            self.value
        } else {
            f64::INFINITY
        }
    }

    /// A sort key: feasible points by value, then infeasible ones by violation, then failures.
    pub fn rank(&self) -> (f64, f64) {
        let violation = if self.value.is_finite() {
            self.violation()
        } else {
            f64::INFINITY
        };
        (violation, self.value)
    }

    /// This successful evaluation, with `output` as its value.
    pub fn with_value_of(&self, output: Output) -> Cow<'_, Self> {
        let value = match output {
            Output::Value => return Cow::Borrowed(self),
            Output::Objective(index) => self.objectives[index],
            Output::Violation(index) => -self.margins[index],
        };
        Cow::Owned(Self {
            x: self.x.clone(),
            value,
            ..Self::default()
        })
    }
}

/// The margin, 0 or 1, if it is the same in all the `evaluations` that satisfy the constraint. Such
/// a constraint is clipped at zero or is Boolean, so it gives no distance to its boundary.
pub fn constant_margin<'a>(
    evaluations: impl Iterator<Item = &'a Evaluation>,
    constraint: usize,
) -> Option<f64> {
    let margins = evaluations.map(|evaluation| evaluation.margins[constraint]);
    let mut satisfied = margins.filter(|&margin| margin >= 0.0);
    let first = satisfied
        .next()
        .filter(|&margin| margin == 0.0 || margin == 1.0)?;
    satisfied.all(|margin| margin == first).then_some(first)
}
