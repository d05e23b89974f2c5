//! What every step of a search is given.

use super::index::Points;
use crate::clustering::search::StopConditions;
use crate::kernels::Float;

#[derive(Clone, Copy)]
pub struct Context<'a, T: Float> {
    pub points: &'a Points<T>,
    pub limits: StopConditions<'a>,
}

impl<'a, T: Float> Context<'a, T> {
    pub fn new(points: &'a Points<T>, limits: StopConditions<'a>) -> Self {
        Self { points, limits }
    }

    pub fn is_past_deadline(&self) -> bool {
        self.limits.is_past_deadline()
    }
}
