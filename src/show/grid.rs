//! What a chunk grid means for the people who read the array.

use super::format::{counted, number, printable};
use crate::setup::ArrayPlan;
use crate::units::Size;

/// An array's shape under one grid.
#[derive(Debug, Clone, Copy)]
pub struct Grid<'a> {
    pub shape: &'a [u64],
    pub cell: &'a [u64],
    /// None for strings of variable length.
    pub item_bytes: Option<u64>,
}

pub fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

impl<'a> Grid<'a> {
    pub fn of(array: &'a ArrayPlan, cell: &'a [u64]) -> Self {
        Self { shape: &array.shape, cell, item_bytes: array.item_bytes }
    }

    pub fn of_source(array: &'a ArrayPlan, cell: &'a [u64]) -> Self {
        Self { item_bytes: array.source_item_bytes, ..Self::of(array, cell) }
    }

    pub fn cells_along(&self, axis: usize) -> u64 {
        self.shape[axis].div_ceil(self.cell[axis].max(1))
    }

    /// The cells touched by a read that spans the chosen axes, at one index of the others.
    pub fn cells_touched(&self, spans: impl Fn(usize) -> bool) -> u64 {
        product((0..self.shape.len()).filter(|&axis| spans(axis)).map(|axis| self.cells_along(axis)))
    }

    /// The decoded size of so many cells.
    pub fn size_of(&self, cells: u64) -> String {
        let items = product(self.cell.iter().copied().chain([cells]));
        match self.item_bytes {
            Some(bytes) => Size(items.saturating_mul(bytes)).to_string(),
            None => counted(items, "string", "strings"),
        }
    }

    /// `35 of 190 kB`.
    pub fn count_and_size(&self) -> String {
        format!("{} of {}", number(self.cells_touched(|_| true)), self.size_of(1))
    }

    /// `124 chunks, 4.81 MB`.
    pub fn cost_of_read(&self, spans: impl Fn(usize) -> bool) -> String {
        let cells = self.cells_touched(spans);
        format!("{}, {}", counted(cells, "chunk", "chunks"), self.size_of(cells))
    }
}

pub fn axis_name(array: &ArrayPlan, axis: usize) -> String {
    array.dims.get(axis).and_then(Option::as_deref).map_or_else(|| format!("axis {axis}"), printable)
}

/// Strings count as eight bytes, which is enough to rank arrays by.
pub fn weight(array: &ArrayPlan) -> u64 {
    product(array.shape.iter().copied().chain([array.item_bytes.unwrap_or(8)]))
}

/// How many times longer the chunks become along `axis`.
pub fn growth(array: &ArrayPlan, axis: usize) -> f64 {
    let length = |chunks: &[u64]| chunks[axis].min(array.shape[axis]).max(1) as f64;
    length(&array.chunks) / length(&array.source_chunks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_costs_whole_chunks() {
        let maps = Grid { shape: &[744, 33, 49], cell: &[6, 33, 49], item_bytes: Some(4) };
        assert_eq!(maps.cost_of_read(|axis| axis == 0), "124 chunks, 4.81 MB");
        let series = Grid { cell: &[744, 8, 8], ..maps };
        assert_eq!(series.cost_of_read(|axis| axis == 0), "1 chunk, 190 kB");
        assert_eq!(series.cost_of_read(|axis| axis != 0), "35 chunks, 6.67 MB");
    }
}
