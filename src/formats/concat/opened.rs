//! A dataset that is already open, in the terms of joining.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::labels::Labels;
use crate::error::Result;
use crate::formats::part::{Form, PACKING};
use crate::formats::scan_part::forms;
use crate::grid::{Picks, Region};
use crate::request::names::Names;
use crate::store::Store;
use crate::zarr::members::{Members, read_values};
use crate::zarr::{Array, Choice, Dataset, framing};

/// The source or the target of a revision.
pub struct OpenDataset<'a> {
    pub names: Names<'a>,
    store: Arc<Store>,
    forms: Vec<Option<Form>>,
    /// The forms that some arrays have once they are rounded.
    rounded: BTreeMap<usize, Form>,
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
        Self { names, store: Arc::new(store.clone()), forms, rounded: BTreeMap::new() }
    }

    pub fn with_roundings(mut self, choices: &[Choice]) -> Result<Self> {
        for (index, rounding) in choices.iter().filter_map(|choice| Some((choice.array, choice.rounding.as_ref()?))) {
            let (array, mut form) = (self.array(index).rounded(rounding)?.0, self.form(index)?.clone());
            (form.data_type, form.mask) = (array.data_type()?.clone(), form.mask.and(array.mask()));
            for (name, value) in PACKING.into_iter().filter_map(|name| Some((name, array.attributes.raw(name)?))) {
                form.meaning.set_raw(name, value.to_owned());
            }
            self.rounded.insert(index, form);
        }
        Ok(self)
    }

    /// The form that an array arrives in.
    pub fn rounded_form(&self, index: usize) -> Result<&Form> {
        self.rounded.get(&index).map_or_else(|| self.form(index), Ok)
    }

    pub fn array(&self, index: usize) -> &'a Array {
        self.names.array(index)
    }

    /// Fails for an array that cannot be read.
    pub fn form(&self, index: usize) -> Result<&Form> {
        self.array(index).data_type().map(|_| self.forms[index].as_ref().expect("an array with a type has a form"))
    }

    pub fn members(&self, index: usize) -> Result<Arc<Members>> {
        self.array(index).as_members(&self.store)
    }

    /// All the items of an array, in C order.
    pub async fn read(&self, index: usize, memory: u64) -> Result<Vec<u8>> {
        read_values(&self.members(index)?, &Region::whole(&self.array(index).shape), memory).await
    }

    /// These `picks` of a coordinate as labels, if they are any.
    pub async fn labels(&self, index: usize, picks: &Picks, memory: u64) -> Result<Option<Labels>> {
        let (members, form, mut pieces) = (self.members(index)?, self.form(index)?, Vec::new());
        for (leg, _) in picks.legs() {
            let hull = Region(vec![leg.hull()]);
            let items = read_values(&members, &hull, left(memory, &pieces)).await?;
            pieces.push(if leg.has_gaps() { take(&items, &hull, &[leg], form.data_type.item()) } else { items });
        }
        Ok(one_after_another(form, &pieces))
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

/// These `picks` of the `items` of a box, in C order. Without an `item` size, both are framed strings.
pub fn take(items: &[u8], from: &Region, picks: &[Picks], item: Option<usize>) -> Vec<u8> {
    let taken: Region = picks.iter().map(|picks| 0..picks.len()).collect();
    let place =
        |at: Vec<u64>| from.position_of(&picks.iter().zip(at).map(|(own, at)| own.index_at(at)).collect::<Vec<_>>());
    let places = taken.indices().map(|at| place(at) as usize);
    match item {
        Some(item) => places.flat_map(|place| &items[place * item..][..item]).copied().collect(),
        None => {
            let strings: Vec<&[u8]> = framing::items(items).collect();
            framing::chunk(places.map(|place| strings[place]).collect::<Vec<_>>().into_iter(), taken.len())
        }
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
