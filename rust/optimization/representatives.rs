//! A summary of a window, of bounded size: the evaluations that have no better one nearby.

use super::constants::TUNED;
use super::evaluation::Evaluation;
use super::window::Window;

#[derive(Clone)]
pub struct Representatives {
    pub window: Window,
    pub members: Vec<usize>,
    /// The smallest distance between members. It grows to keep their number within `limit`.
    spacing: f64,
    limit: usize,
}

impl Representatives {
    pub fn new(window: Window, limit: usize) -> Self {
        Self {
            window,
            members: Vec::new(),
            spacing: TUNED.representative_spacing,
            limit,
        }
    }

    pub fn add(&mut self, all: &[Evaluation], index: usize) {
        self.members.retain(|&other| other != index);
        self.insert_if_best(all, index);
        while self.members.len() > self.limit {
            self.spacing *= 1.14;
            for other in std::mem::take(&mut self.members) {
                self.insert_if_best(all, other);
            }
        }
    }

    /// Adds an evaluation and removes the members near it, unless one of those is at least as good.
    fn insert_if_best(&mut self, all: &[Evaluation], index: usize) {
        let is_near =
            |other: usize| self.window.distance(&all[other].x, &all[index].x) < self.spacing;
        let is_better_neighbour =
            |&other: &usize| all[other].rank() <= all[index].rank() && is_near(other);
        if !self.members.iter().any(is_better_neighbour) {
            self.members.retain(|&other| !is_near(other));
            self.members.push(index);
        }
    }
}
