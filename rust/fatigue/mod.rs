//! Fatigue kernels: rainflow counting, damage, segmentation, and the steps of shortening a record.
//!
//! A channel is a slice of samples, and a record is a matrix with one channel in each row.

#[cfg(test)]
mod tests;

pub mod damage;
pub mod joins;
pub mod motion;
pub mod segments;
pub mod selection;
pub mod spikes;

mod hysteresis;
pub mod statistics;

pub mod curves;
pub mod rainflow;

mod powers;
mod reversals;

mod bit_set;
mod blocks;
