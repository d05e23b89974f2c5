//! A point, and the numbers of Python's `Observation` that a search reads.

use std::borrow::Cow;

#[derive(Clone, Default)]
pub struct Evaluation {
    pub x: Vec<f64>,
    /// Infinite for a failure. With several objectives, the first.
    pub value: f64,
    /// Empty unless the value is half their sum of squares.
    pub residuals: Vec<f64>,
    /// Empty unless there are several.
    pub objectives: Vec<f64>,
    /// How far inside each simulated constraint it is.
    pub margins: Vec<f64>,
}

/// One of an evaluation's numbers, for a model to predict.
#[derive(Clone, Copy, Default)]
pub enum Output {
    /// Or the residuals.
    #[default]
    Value,
    Objective(usize),
    /// Minus a margin, so that here too the values that matter are the low ones.
    Breach(usize),
}

impl Evaluation {
    /// The sum of its breaches.
    pub fn violation(&self) -> f64 {
        self.margins
            .iter()
            .fold(0.0, |sum, margin| sum - margin.min(0.0))
    }

    /// This success with `output` as its value.
    pub fn with_value_of(&self, output: Output) -> Cow<'_, Self> {
        let value = match output {
            Output::Value => return Cow::Borrowed(self),
            Output::Objective(at) => self.objectives[at],
            Output::Breach(at) => -self.margins[at],
        };
        Cow::Owned(Self {
            x: self.x.clone(),
            value,
            ..Self::default()
        })
    }
}

/// The margin that all the allowed ones among `members` have on a constraint, as when it is true or
/// false, or is clipped at zero. It says nothing of how far away the wall is.
pub fn flat_margin<'a>(
    members: impl Iterator<Item = &'a Evaluation>,
    constraint: usize,
) -> Option<f64> {
    let margins = members.map(|each| each.margins[constraint]);
    let mut allowed = margins.filter(|&margin| margin >= 0.0);
    let first = allowed
        .next()
        .filter(|&margin| margin == 0.0 || margin == 1.0)?;
    allowed.all(|margin| margin == first).then_some(first)
}
