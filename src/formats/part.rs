//! One part of an archive: reading it, and what is kept of it for joining.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::file::{self, CACHE_BYTES, Detail, Fault, FileDataset, PHONY_DIMENSION};
use super::place::Place;
use super::spec::SourceSpec;
use crate::error::{Error, Result};
use crate::grid::Region;
use crate::key;
use crate::request::cf::Coordinate;
use crate::request::names::{Names, text_attribute};
use crate::request::vars::{self, BOUNDS};
use crate::store::{Policy, Store};
use crate::zarr::members::{Member, Members, Places, read_values};
use crate::zarr::{Array, Attributes, DataType, Dataset, Kind, ZarrFormat, foreign_file};

/// The attributes that change what a stored number means, beside `_FillValue`.
pub const PACKING: [&str; 4] = ["scale_factor", "add_offset", "missing_value", "_Unsigned"];
pub const UNITS: [&str; 2] = ["units", "calendar"];
pub const FLAGS: [&str; 4] = ["flag_values", "flag_masks", "flag_meanings", ENUMERATION];
/// Stands among them for the names that an enumeration gives its numbers.
const ENUMERATION: &str = "the enumeration";
/// The units that xarray gives a `timedelta64`, whichever suits the values of each file.
pub const DURATIONS: [&str; 7] = ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"];

pub struct Part {
    /// Among the places that were found.
    pub number: usize,
    pub place: Place,
    /// Its file, or the root of its dataset.
    pub store: Arc<Store>,
    /// Sorted by path.
    pub variables: Vec<Variable>,
}

/// An array of a part.
#[derive(Clone)]
pub struct Variable {
    pub form: Arc<Form>,
    /// Its `part` is the part's number.
    pub member: Member,
    /// All its items, if it labels an axis or the part.
    pub values: Option<Arc<[u8]>>,
}

/// What joining needs to know of a variable, beside its shape. Most parts share theirs.
#[derive(Debug, Clone)]
pub struct Form {
    pub dims: Vec<Option<String>>,
    pub is_unlimited: Vec<bool>,
    /// For each axis, the path of the array that labels it.
    pub coordinates: Vec<Option<String>>,
    pub data_type: DataType,
    /// The item that marks missing data.
    pub mask: Option<Vec<u8>>,
    /// Whether that is the fill value of Zarr v2, where zero is the default and need mark nothing.
    pub is_fill_value: bool,
    /// Those of [`PACKING`], [`UNITS`] and [`FLAGS`]. Bounds have the units of their coordinate.
    pub meaning: Attributes,
    /// Whether `scale_factor` and `add_offset` are 32-bit floats.
    pub is_float32: [bool; 2],
    /// Whether it describes other arrays.
    pub is_coordinate: bool,
    pub bounds_of: Option<String>,
    /// A coordinate that is dropped still puts the parts in order.
    pub is_wanted: bool,
    /// For references only: how Zarr v2 describes its storage, without the shape, or why it cannot.
    pub zarray: Option<Result<Attributes, String>>,
}

impl Part {
    pub fn variable(&self, path: &str) -> Option<&Variable> {
        self.variables.binary_search_by(|variable| variable.path().cmp(path)).ok().map(|at| &self.variables[at])
    }
}

impl Variable {
    pub fn path(&self) -> &str {
        &self.member.path
    }

    pub fn shape(&self) -> &[u64] {
        &self.member.encoding.shape
    }

    /// Its name in a message.
    pub fn title(&self) -> String {
        if self.path().is_empty() { "the array".to_owned() } else { format!("'{}'", self.path()) }
    }

    /// Whether it labels its own axis.
    pub fn is_dimension_coordinate(&self) -> bool {
        matches!(&self.form.coordinates[..], [Some(path)] if path == self.path())
    }

    /// The same from memory, if its values are there.
    pub fn held(&self) -> Self {
        let Some(values) = self.values.clone() else { return self.clone() };
        let member = self.member.holding(self.shape(), values, self.member.item(), self.member.fill());
        Self { member, form: self.form.clone(), values: None }
    }

    /// All its converted items.
    pub async fn read(&self, memory: u64) -> Result<Vec<u8>> {
        read_values(&Arc::new(Members::single(self.member.clone())), &Region::whole(self.shape()), memory).await
    }
}

impl Form {
    /// The name of an axis, unless it has none or NetCDF made one up.
    pub fn real_name(&self, axis: usize) -> Option<&str> {
        self.dims[axis].as_deref().filter(|name| !name.starts_with(PHONY_DIMENSION))
    }

    /// How its items are read as labels.
    pub fn coordinate(&self) -> Option<Coordinate> {
        Coordinate::new(&self.data_type.numpy(), &self.meaning)
    }

    /// The same for lengths of time, such as `hours`, as if they were counted from some date.
    pub fn duration(&self) -> Option<Coordinate> {
        let units = text_attribute(&self.meaning, UNITS[0]).filter(|units| DURATIONS.contains(&units.as_str()))?;
        let mut meaning = self.meaning.clone();
        meaning.set(UNITS[0], format!("{units} since 1970-01-01").into());
        Coordinate::new(&self.data_type.numpy(), &meaning)
    }
}

/// All that a part declares.
pub struct Contents {
    pub store: Arc<Store>,
    pub dataset: Dataset,
    /// One for each array.
    pub details: Vec<Detail>,
}

/// Finds the chunks of the arrays that `choose` gives. [`Error::BudgetTooSmall`] says that `memory` was too little.
pub async fn read_contents(
    place: &Place,
    choose: impl FnOnce(&Dataset) -> Vec<usize> + Send + 'static,
    memory: u64,
    policy: &Policy,
) -> Result<Contents> {
    let Some(stamp) = &place.stamp else { return read_dataset(place, memory, policy).await };
    let (store, for_parsing) = (place.store(), memory.saturating_sub(CACHE_BYTES));
    match file::with_input(&store, stamp.size, for_parsing, |input| file::read(input, choose)).await? {
        Ok(FileDataset { dataset, details }) => Ok(Contents { store: Arc::new(store), dataset, details }),
        Err(Fault::Memory(_)) => Err(Error::BudgetTooSmall { given: memory, smallest: memory }),
        Err(Fault::Foreign(start)) if start.is_empty() => {
            Err(place.unusable("it is empty. Fetch it again, or leave it out"))
        }
        Err(fault @ Fault::Foreign(_)) => {
            let known = if let Fault::Foreign(start) = &fault { foreign_file(start) } else { None };
            Err(place.unusable(format!(
                "{fault}: {}",
                known.as_deref().unwrap_or("leave it out, by a narrower pattern or --source-list")
            )))
        }
        Err(fault) => Err(place.unusable(fault)),
    }
}

async fn read_dataset(place: &Place, memory: u64, policy: &Policy) -> Result<Contents> {
    let store = place.opener.source(&place.location, policy).await?;
    let dataset = Dataset::open(&store, memory).await.map_err(|error| match error {
        Error::NoDataset { hint, .. } => place.refuse(format!("it is missing or unfinished ({hint})")),
        other => other,
    })?;
    let detail = |array: &Array| Detail {
        is_unlimited: vec![false; array.shape.len()],
        stored: array.values().ok().map(|encoding| (encoding, Places::Objects)),
        ..Detail::default()
    };
    Ok(Contents { store: Arc::new(store), details: dataset.arrays.iter().map(detail).collect(), dataset })
}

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
