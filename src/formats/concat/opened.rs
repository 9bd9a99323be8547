//! A dataset that is already open, in the terms of joining.

use std::ops::Range;
use std::sync::Arc;

use super::labels::Labels;
use crate::error::Result;
use crate::formats::part::Form;
use crate::formats::scan_part::forms;
use crate::grid::Region;
use crate::request::names::Names;
use crate::store::Store;
use crate::zarr::members::{Member, Members, Places, read_values};
use crate::zarr::{Array, Dataset, framing};

/// The source or the target of a revision.
pub struct OpenDataset<'a> {
    pub names: Names<'a>,
    store: Arc<Store>,
    forms: Vec<Option<Form>>,
}

impl<'a> OpenDataset<'a> {
    pub fn new(store: &Store, dataset: &'a Dataset) -> Self {
        let names = Names::new(dataset);
        let mut forms = forms(&names);
        // Without names, a fill value of Zarr v2 marks nothing.
        forms
            .iter_mut()
            .flatten()
            .filter(|form| form.is_fill_value && form.dims.contains(&None))
            .for_each(|form| form.mask = None);
        Self { names, store: Arc::new(store.clone()), forms }
    }

    pub fn array(&self, index: usize) -> &'a Array {
        self.names.array(index)
    }

    /// Fails for an array that cannot be read.
    pub fn form(&self, index: usize) -> Result<&Form> {
        self.array(index).data_type().map(|_| self.forms[index].as_ref().expect("an array with a type has a form"))
    }

    pub fn members(&self, index: usize) -> Result<Arc<Members>> {
        let array = self.array(index);
        if let Some(members) = &array.members {
            return Ok(members.clone());
        }
        let (store, path, encoding) = (self.store.clone(), array.path.as_str().into(), Arc::new(array.values()?));
        Ok(Arc::new(Members::single(Member {
            part: 0,
            store,
            path,
            encoding,
            places: Places::Objects,
            conversion: None,
        })))
    }

    /// All the items of an array, in C order.
    pub async fn read(&self, index: usize, memory: u64) -> Result<Vec<u8>> {
        read_values(&self.members(index)?, &Region::whole(&self.array(index).shape), memory).await
    }

    /// The items at these `ranges` of a coordinate as labels, if they are any.
    pub async fn labels(&self, index: usize, ranges: &[Range<u64>], memory: u64) -> Result<Option<Labels>> {
        let (members, mut pieces) = (self.members(index)?, Vec::new());
        for range in ranges {
            pieces.push(read_values(&members, &Region(vec![range.clone()]), left(memory, &pieces)).await?);
        }
        Ok(one_after_another(self.form(index)?, &pieces))
    }

    /// The labels of a coordinate in each of these `stores`, which hold it in the same form as this dataset.
    pub async fn labels_in(&self, index: usize, stores: &[Store], memory: u64) -> Result<Option<Labels>> {
        let mut pieces = Vec::new();
        for store in stores.iter().map(|store| store.sub(&self.array(index).path)) {
            let alone = Dataset::open(&store, memory).await?;
            pieces.push(OpenDataset::new(&store, &alone).read(0, left(memory, &pieces)).await?);
        }
        Ok(one_after_another(self.form(index)?, &pieces))
    }
}

/// Pieces are copied twice on their way to being labels, and then sorted by their positions.
fn left(memory: u64, pieces: &[Vec<u8>]) -> u64 {
    (memory / 2).saturating_sub(2 * pieces.iter().map(|piece| piece.len() as u64).sum::<u64>())
}

fn one_after_another(form: &Form, pieces: &[Vec<u8>]) -> Option<Labels> {
    let strings = pieces.iter().flat_map(|piece| framing::items(piece));
    let is_text = form.data_type.item().is_none();
    Labels::new(
        form,
        if is_text { framing::chunk(strings.clone(), strings.count() as u64) } else { pieces.concat() }.into(),
    )
}
