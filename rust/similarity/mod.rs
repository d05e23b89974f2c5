//! Park et al.'s pairwise similarity, and the drop-out rule built on it.
