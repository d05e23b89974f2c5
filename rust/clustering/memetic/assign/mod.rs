//! The exact assignment step of the search, which visits only the points near moved centres.

mod pass;

mod nearest;

mod filter;

pub use nearest::PointMove;
pub use pass::Assigner;
