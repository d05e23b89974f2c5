//! The user's cheap constraints, which a search can test without evaluating the objective.

/// Returns each constraint's margin at a point of the box, which is at least 0 if it is satisfied.
/// A Boolean constraint gives 1 or -1.
pub type Margins<'a> = &'a dyn Fn(&[f64]) -> Vec<f64>;

#[derive(Clone, Copy)]
pub struct Constraints<'a>(pub Option<Margins<'a>>);

impl Constraints<'_> {
    pub fn margins(&self, x: &[f64]) -> Vec<f64> {
        let nan_as_violated = |margin: f64| if margin.is_nan() { -1.0 } else { margin };
        let margins = self.0.map_or_else(Vec::new, |margins| margins(x));
        margins.into_iter().map(nan_as_violated).collect()
    }

    /// The sum of the constraints' violations, which is 0 if `x` is feasible.
    pub fn violation(&self, x: &[f64]) -> f64 {
        self.margins(x)
            .iter()
            .map(|margin| (-margin).max(0.0))
            .sum()
    }

    pub fn is_feasible(&self, x: &[f64]) -> bool {
        self.violation(x) == 0.0
    }
}
