//! From what one part declares to what is kept of it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::contents::{Contents, read_contents};
use super::file::Detail;
use super::part::{ENUMERATION, FLAGS, Form, PACKING, Part, UNITS, Variable};
use super::place::Place;
use super::spec::SourceSpec;
use crate::error::Result;
use crate::key;
use crate::request::cf::Coordinate;
use crate::request::names::Names;
use crate::request::vars::{self, BOUNDS};
use crate::store::Policy;
use crate::zarr::members::Member;
use crate::zarr::{Array, Attributes, DataType, Dataset, Kind, ZarrFormat};

/// What a scan of one part found.
pub struct Scanned {
    pub part: Part,
    /// The wanted arrays that cannot be read.
    pub unreadable: Vec<Array>,
    /// Whether each name of `--vars` and `--drop` means any of its arrays.
    pub is_meant: Vec<bool>,
    pub paths: Vec<String>,
}

/// The arrays that are wanted, and the coordinates that label them even if those are not.
fn wanted_and_labels(names: &Names, vars: &[String], drop: &[String], dim: Option<&str>) -> [BTreeSet<usize>; 2] {
    let mut wanted: BTreeSet<usize> = vars::chosen(names, vars, drop).into_iter().collect();
    let coordinates = vars::coordinates(names);
    // Without its data a part has nothing to add, and its labels would only make the other arrays lack a stretch.
    if vars.is_empty() && wanted.is_subset(&coordinates) && coordinates.len() < names.dataset.arrays.len() {
        wanted.clear();
    }
    let along =
        |array: &Array| (0..array.shape.len()).filter_map(|axis| names.coordinate(array, axis)).collect::<Vec<_>>();
    let mut labels: BTreeSet<usize> = wanted.iter().flat_map(|&index| along(names.array(index))).collect();
    let labels_part = |index: &usize| {
        let array = names.array(*index);
        let is_wanted_coordinate = wanted.contains(index) && coordinates.contains(index);
        let is_time = || Coordinate::of(array).is_some_and(|own| own.time().is_some());
        match array.shape.len() {
            0 => is_wanted_coordinate || Some(key::base_name(&array.path)) == dim,
            // Such as the valid times of a forecast, which are stacked if they differ.
            1 => is_wanted_coordinate && dim.is_some_and(|dim| array.dims[0].as_deref() != Some(dim)) && is_time(),
            _ => false,
        }
    };
    labels.extend((0..names.dataset.arrays.len()).filter(labels_part).filter(|_| !wanted.is_empty()));
    [wanted, labels]
}

/// With `reads_labels`, the values of coordinates are read too.
pub async fn scan_part(
    number: usize,
    place: &Place,
    spec: &SourceSpec<'_>,
    reads_labels: bool,
    memory: u64,
    policy: &Policy,
) -> Result<Scanned> {
    let (vars, drop, dim) = (spec.vars.to_vec(), spec.drop.to_vec(), spec.joining.concat.clone());
    let choose = move |dataset: &Dataset| {
        wanted_and_labels(&Names::new(dataset), &vars, &drop, dim.as_deref())
            .into_iter()
            .flatten()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    };
    let Contents { store, dataset, details } = read_contents(place, choose, memory, policy).await?;
    let names = Names::new(&dataset);
    let [wanted, labels] = wanted_and_labels(&names, spec.vars, spec.drop, spec.joining.concat.as_deref());
    let roles = Roles::new(&names);
    let indexes = details.iter().flat_map(|detail| &detail.stored).map(|(_, places)| places.resident_bytes());
    let mut memory = memory.saturating_sub(dataset.resident_bytes() + indexes.sum::<u64>());
    let (mut variables, mut unreadable) = (Vec::new(), Vec::new());
    for (index, mut detail) in details.into_iter().enumerate() {
        let (array, is_wanted) = (names.array(index), wanted.contains(&index));
        let (Some((encoding, places)), Ok(data_type)) = (detail.stored.take(), array.data_type()) else {
            unreadable.extend(is_wanted.then(|| array.clone()));
            continue;
        };
        if !is_wanted && !labels.contains(&index) {
            continue;
        }
        let zarray = spec.usage.is_references().then(|| zarray(array, &dataset));
        let form = Arc::new(Form { is_wanted, zarray, ..roles.form(&names, index, data_type, detail) });
        let (path, encoding) = (array.path.as_str().into(), Arc::new(encoding));
        let member = Member { part: number, store: store.clone(), path, encoding, places, conversion: None };
        let mut variable = Variable { form, member, values: None };
        if reads_labels && labels.contains(&index) && (data_type.item().is_some() || data_type.kind == Kind::Text) {
            let values = variable.read(memory / 2).await?;
            memory = memory.saturating_sub(values.len() as u64);
            variable.values = Some(values.into());
        }
        variables.push(variable);
    }
    Ok(Scanned {
        part: Part { number, place: place.clone(), store, variables },
        unreadable,
        is_meant: spec.vars.iter().chain(spec.drop).map(|name| !vars::meant_by(&names, name).is_empty()).collect(),
        paths: dataset.arrays.iter().map(|array| array.path.clone()).collect(),
    })
}

fn zarray(array: &Array, dataset: &Dataset) -> Result<Attributes, String> {
    let (mut zarray, _) = array.describe_as_v2(dataset)?;
    zarray.remove("shape");
    Ok(zarray)
}

/// The form of each array of a dataset that can be read.
pub fn forms(names: &Names) -> Vec<Option<Form>> {
    let roles = Roles::new(names);
    let form =
        |(index, array): (usize, &Array)| Some(roles.form(names, index, array.data_type().ok()?, Detail::default()));
    names.dataset.arrays.iter().enumerate().map(form).collect()
}

/// What the arrays of a dataset are to each other.
struct Roles {
    coordinates: BTreeSet<usize>,
    /// The coordinate of each array of bounds.
    bounded: HashMap<usize, usize>,
}

impl Roles {
    fn new(names: &Names) -> Self {
        let mut bounded = HashMap::new();
        for (index, array) in names.dataset.arrays.iter().enumerate() {
            let bounds = BOUNDS.iter().flat_map(|name| names.listed_in(array, name));
            bounded.extend(bounds.filter(|&bounds| bounds != index).map(|bounds| (bounds, index)));
        }
        Self { coordinates: vars::coordinates(names), bounded }
    }

    fn form(&self, names: &Names, index: usize, data_type: &DataType, detail: Detail) -> Form {
        let (array, bounded) = (names.array(index), self.bounded.get(&index).map(|&at| names.array(at)));
        let mut meaning = Attributes::default();
        for name in PACKING.into_iter().chain(UNITS).chain(FLAGS) {
            let inherited = || bounded.filter(|_| UNITS.contains(&name))?.attributes.raw(name);
            if let Some(value) = array.attributes.raw(name).or_else(inherited) {
                meaning.set_raw(name, value.to_owned());
            }
        }
        detail.enumeration.into_iter().for_each(|names| meaning.set(ENUMERATION, names.into()));
        // Plain Zarr writers leave a coordinate's own dimension unnamed.
        let labels_own_axis = array.dims == [None] && self.coordinates.contains(&index);
        let label = |axis| if labels_own_axis { Some(index) } else { names.coordinate(array, axis) };
        Form {
            dims: if labels_own_axis { vec![Some(key::base_name(&array.path).to_owned())] } else { array.dims.clone() },
            is_unlimited: detail.is_unlimited,
            coordinates: (0..array.shape.len()).map(|axis| Some(names.array(label(axis)?).path.clone())).collect(),
            data_type: data_type.clone(),
            mask: array.mask(),
            is_fill_value: array.format == ZarrFormat::V2,
            meaning,
            is_float32: detail.is_float32,
            is_coordinate: self.coordinates.contains(&index),
            bounds_of: bounded.map(|coordinate| coordinate.path.clone()),
            is_wanted: true,
            zarray: None,
        }
    }
}
