//! A region cut at uneven places.

use super::{Region, product, ravel, unravel};

/// A region cut along each axis. Its tiles are numbered in C order.
#[derive(Debug, Clone)]
pub struct Tiling {
    /// For each axis: the start, the cuts and the end, ascending.
    edges: Vec<Vec<u64>>,
    counts: Vec<u64>,
}

impl Tiling {
    /// Cuts `region` at the positions that `cuts` gives for each axis. Those outside it are ignored.
    pub fn new(region: &Region, mut cuts: impl FnMut(usize) -> Vec<u64>) -> Self {
        let mut edges = Vec::new();
        for (axis, range) in region.0.iter().enumerate() {
            let mut along = cuts(axis);
            along.retain(|cut| range.contains(cut));
            along.extend([range.start, range.end]);
            along.sort_unstable();
            along.dedup();
            edges.push(along);
        }
        let counts = edges.iter().map(|along| along.len() as u64 - 1).collect();
        Self { edges, counts }
    }

    pub fn len(&self) -> u64 {
        product(&self.counts)
    }

    pub fn edges(&self, axis: usize) -> &[u64] {
        &self.edges[axis]
    }

    pub fn tile(&self, number: u64) -> Region {
        let index = unravel(number, &self.counts);
        self.edges.iter().zip(index).map(|(along, i)| along[i as usize]..along[i as usize + 1]).collect()
    }

    /// The numbers of the tiles that meet `region`, which must overlap this tiling.
    pub fn meeting(&self, region: &Region) -> impl Iterator<Item = u64> + Send + use<> {
        let indices = self.edges.iter().zip(&region.0).map(|(along, range)| {
            let first = along.partition_point(|&edge| edge <= range.start).saturating_sub(1);
            let end = along.partition_point(|&edge| edge < range.end).min(along.len() - 1);
            first as u64..end as u64
        });
        let counts = self.counts.clone();
        indices.collect::<Region>().indices().map(move |index| ravel(&index, &counts))
    }
}
