//! Nopiah et al.'s genetic clustering.
