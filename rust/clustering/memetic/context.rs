//! What every step of a search is given.

use super::index::Points;
use crate::clustering::search::Limits;
use crate::kernels::Float;

#[derive(Clone, Copy)]
pub struct Context<'a, T: Float> {
    pub points: &'a Points<T>,
    pub limits: Limits<'a>,
}

impl<'a, T: Float> Context<'a, T> {
    pub fn new(points: &'a Points<T>, limits: Limits<'a>) -> Self {
        Self { points, limits }
    }

    pub fn is_late(&self) -> bool {
        self.limits.is_late()
    }
}
