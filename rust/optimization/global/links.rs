//! Nearest-better clustering (Preuss, 2010), which links each evaluation to the nearest better one.
//! Inside a basin the links are short, so a long link may lead out of a basin.

use std::collections::HashSet;

use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::representatives::Representatives;

/// The best evaluation of a cluster, and the nearest better one.
#[derive(Clone, Copy)]
pub struct Link {
    pub root: usize,
    pub better: usize,
    pub length: f64,
}

impl Link {
    /// Whether its ends differ in a categorical parameter, so that there is no point between them.
    pub fn changes_choice(&self, archive: &Archive) -> bool {
        !archive
            .grid
            .same_choices(&archive[self.root].x, &archive[self.better].x)
    }
}

/// The link from the best evaluation that may lie in a new basin. The basins of the `assigned`
/// evaluations are known.
pub fn candidate(
    archive: &Archive,
    summary: &Representatives,
    assigned: &HashSet<usize>,
) -> Option<Link> {
    let mut members = summary.members.clone();
    members.retain(|&member| archive[member].value.is_finite());
    archive.sort_by_rank(&mut members);
    let nearest_better = |rank: usize| {
        let root = members[rank];
        let links = members[..rank].iter().map(|&better| {
            let length = summary
                .window
                .distance(&archive[root].x, &archive[better].x);
            Link {
                root,
                better,
                length,
            }
        });
        links.min_by(|a, b| a.length.total_cmp(&b.length))
    };
    let links: Vec<Link> = (1..members.len()).filter_map(nearest_better).collect();
    let mean = links.iter().map(|link| link.length).sum::<f64>() / links.len() as f64;
    let is_long =
        |link: &Link| link.length >= TUNED.long_link * mean || link.changes_choice(archive);
    links
        .into_iter()
        .find(|link| !assigned.contains(&link.root) && is_long(link))
}
