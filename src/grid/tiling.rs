//! A region cut at uneven places.

use std::ops::Range;

use super::region::{Region, product, unravel};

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

    pub fn tile(&self, number: u64) -> Region {
        self.tile_at(&unravel(number, &self.counts))
    }

    pub fn tile_at(&self, index: &[u64]) -> Region {
        self.edges.iter().zip(index).map(|(along, &i)| along[i as usize]..along[i as usize + 1]).collect()
    }

    /// Every tile, in the order of their numbers.
    pub fn tiles(&self) -> impl Iterator<Item = Region> + Send + '_ {
        (0..self.len()).map(|number| self.tile(number))
    }

    pub fn into_tiles(self) -> impl Iterator<Item = Region> + Send {
        (0..self.len()).map(move |number| self.tile(number))
    }

    /// The indices of the tiles that meet `region`, which must overlap this tiling.
    pub fn span(&self, region: &Region) -> Region {
        let along_axis = |(along, range): (&Vec<u64>, &Range<u64>)| {
            let first = along.partition_point(|&edge| edge <= range.start).saturating_sub(1);
            let end = along.partition_point(|&edge| edge < range.end).min(along.len() - 1);
            first as u64..end as u64
        };
        self.edges.iter().zip(&region.0).map(along_axis).collect()
    }

    /// The numbers of the tiles in [`Self::span`].
    pub fn meeting(&self, region: &Region) -> impl Iterator<Item = u64> + Send + use<> {
        self.numbers(&self.span(region))
    }

    /// The numbers of the tiles at `indices`.
    pub fn numbers(&self, indices: &Region) -> impl Iterator<Item = u64> + Send + use<> {
        let (indices, counts) = (indices.clone(), self.counts.clone());
        (0..indices.len()).map(move |mut position| {
            let (mut number, mut stride) = (0, 1);
            for (range, count) in indices.0.iter().zip(&counts).rev() {
                let len = range.end - range.start;
                number += (range.start + position % len) * stride;
                (position, stride) = (position / len, stride * count);
            }
            number
        })
    }

    /// The region that the tiles at `indices` make up.
    pub fn covered(&self, indices: &Region) -> Region {
        let ends = |(along, range): (&Vec<u64>, &Range<u64>)| along[range.start as usize]..along[range.end as usize];
        self.edges.iter().zip(&indices.0).map(ends).collect()
    }

    /// The tiles at `indices`, as a tiling of their own.
    pub fn part(&self, indices: &Region) -> Self {
        let cut = |(along, range): (&Vec<u64>, &Range<u64>)| along[range.start as usize..=range.end as usize].to_vec();
        Self { edges: self.edges.iter().zip(&indices.0).map(cut).collect(), counts: indices.shape() }
    }
}
