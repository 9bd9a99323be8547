//! Makes the items that a tile takes of a decoded source chunk into those of the target.

use crate::block::Part;
use crate::engine::array::ArrayRun;
use crate::error::{Error, Result};
use crate::grid::{Picks, Region};
use crate::key;
use crate::zarr::conversion::{Misfit, Rounding};

/// A decoded source chunk, from the first item that is taken of it.
pub struct Decoded<'a> {
    pub items: &'a mut [u8],
    /// Its shape, and its axes from the slowest to the fastest.
    pub chunk: &'a [u64],
    pub order: &'a [usize],
}

impl Decoded<'_> {
    /// Leaves `region` of the target at the start of the items, laid out as in a chunk of the target's type. `gaps` are
    /// its picks, if they have any.
    pub fn prepare(self, array: &ArrayRun, region: &Region, gaps: Option<&[Picks]>) -> Result<()> {
        let rounding = array.transfer.rounding.as_deref();
        if gaps.is_none() && rounding.is_none() {
            return Ok(());
        }
        let part = Part { shape: &region.shape(), chunk: self.chunk, order: self.order };
        if let Some(picks) = gaps {
            part.close_gaps(self.items, picks, array.spec().source_item as usize);
        }
        let Some(rounding) = rounding else { return Ok(()) };
        rounding.apply(self.items, &part).map_err(|misfit| misfit_error(array, region, rounding, misfit))
    }
}

fn misfit_error(array: &ArrayRun, region: &Region, rounding: &Rounding, misfit: Misfit) -> Error {
    let positions = misfit.index.iter().zip(&region.0).map(|(within, range)| range.start + within);
    Error::Misfit {
        array: key::shown(&array.transfer.path).to_owned(),
        index: positions.zip(&array.transfer.picks).map(|(position, picks)| picks.index_at(position)).collect(),
        value: misfit.value,
        rounded: misfit.rounded,
        option: if rounding.is_misfit_by_type(misfit.value) { "--dtype" } else { "--keepbits" },
    }
}
