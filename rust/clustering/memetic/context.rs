//! The points and the stop conditions, which every step of the search needs.

use super::index::Points;
use crate::clustering::search::StopConditions;
use crate::kernels::Float;

#[derive(Clone, Copy)]
pub struct Context<'a, T: Float> {
    pub points: &'a Points<T>,
    pub stop: StopConditions<'a>,
}
