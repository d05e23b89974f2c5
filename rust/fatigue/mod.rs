//! Cycle counting, damage and segmentation of load records.
