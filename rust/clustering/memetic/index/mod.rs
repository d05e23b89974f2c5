//! A k-d tree over the distinct rows. It is built once and shared by the whole population.

mod points;

mod order;

pub use order::distinct_rows;
pub use points::{
    BoxBounds, Chunk, Points, max_box_distances, min_box_distances, squared_distance,
};
