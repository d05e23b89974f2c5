//! The best evaluations of their surroundings: a bounded summary of a window.

use super::constants::TUNED;
use super::evaluation::Evaluation;
use super::window::Window;

#[derive(Clone)]
pub struct Representatives {
    pub window: Window,
    pub members: Vec<usize>,
    /// The distance within which one stands for others. It grows to keep them within `limit`.
    spacing: f64,
    limit: usize,
}

impl Representatives {
    pub fn new(window: Window, limit: usize) -> Self {
        Self {
            window,
            members: Vec::new(),
            spacing: TUNED.first_spacing,
            limit,
        }
    }

    pub fn add(&mut self, all: &[Evaluation], index: usize) {
        self.members.retain(|&other| other != index);
        self.offer(all, index);
        while self.members.len() > self.limit {
            self.spacing *= 1.14;
            for other in std::mem::take(&mut self.members) {
                self.offer(all, other);
            }
        }
    }

    /// Lets an evaluation stand for worse ones near it, unless a better one is near.
    fn offer(&mut self, all: &[Evaluation], index: usize) {
        let is_near =
            |other: usize| self.window.distance(&all[other].x, &all[index].x) < self.spacing;
        let covers = |&other: &usize| all[other].rank() <= all[index].rank() && is_near(other);
        if !self.members.iter().any(covers) {
            self.members.retain(|&other| !is_near(other));
            self.members.push(index);
        }
    }
}
