//! From the bytes of a file to a dataset, with the places of the chunks of the arrays that are wanted.

use super::attributes::Value;
use super::fault::{Fault, Result, damaged};
use super::input::Input;
use super::outline::{Declared, Locate, MASK, Node, Outline, Storage, mask};
use super::{hdf5, netcdf3};
use crate::json::excerpt;
use crate::key;
use crate::zarr::members::Places;
use crate::zarr::{Array, Dataset, Description, Encoding, Group, ZarrFormat};

/// Its arrays are described as they are stored: in the file's byte order, chunks and codecs.
pub struct FileDataset {
    pub dataset: Dataset,
    /// One for each array.
    pub details: Vec<Detail>,
}

/// What a file says of an array, and Zarr cannot.
#[derive(Default)]
pub struct Detail {
    /// For each axis.
    pub is_unlimited: Vec<bool>,
    /// Whether `scale_factor` and `add_offset` are 32-bit floats.
    pub is_float32: [bool; 2],
    /// The names that its numbers have, if it is an enumeration.
    pub enumeration: Option<String>,
    /// What of it is lost.
    pub notes: Vec<String>,
    /// If it is wanted and can be read.
    pub stored: Option<(Encoding, Places)>,
}

/// Whether a file that starts like this is NetCDF, or HDF5 without a user block.
pub fn has_signature(start: &[u8]) -> bool {
    netcdf3::SIGNATURES.iter().chain([&hdf5::SIGNATURE]).any(|signature| start.starts_with(signature))
}

/// `choose` gives the numbers of the arrays that are wanted.
pub fn read(input: &Input, choose: impl FnOnce(&Dataset) -> Vec<usize>) -> Result<FileDataset> {
    let start = input.read(0, input.size.min(8))?;
    let Outline { groups, mut variables } = match netcdf3::SIGNATURES.iter().any(|known| start.starts_with(known)) {
        true => input.step(|| netcdf3::outline(input, start[3]))?,
        false => hdf5::outline(input)?.ok_or(Fault::Foreign(start))?,
    };
    variables.sort_by(|a, b| a.node.path.cmp(&b.node.path));
    check_paths(&groups, &variables)?;
    let mut dataset = Dataset::new(ZarrFormat::V3);
    for Node { path, attributes, mut notes } in groups {
        let attributes = attributes.to_json(&mut notes);
        dataset.warnings.extend(notes.iter().map(|note| format!("group '{}': {note}", key::shown(&path))));
        dataset.groups.push(Group::new(path, attributes, ZarrFormat::V3));
    }
    dataset.groups.sort_by(|a, b| a.path.cmp(&b.path));
    let (mut details, mut locators) = (Vec::new(), Vec::new());
    for variable in variables {
        let (array, detail, locator) = describe(variable);
        dataset.arrays.push(array);
        details.push(detail);
        locators.push(locator);
    }
    for number in choose(&dataset) {
        let (Some((encoding, locate)), array) = (locators[number].take(), &mut dataset.arrays[number]) else {
            continue;
        };
        match input.attempt(|| locate(&encoding))? {
            Ok(places) => details[number].stored = Some((encoding, places)),
            Err(fault) => *array = Array::unreadable(&array.path, array.dims.clone(), array.shape.clone(), fault),
        }
    }
    Ok(FileDataset { dataset, details })
}

/// Paths become keys of the target.
fn check_paths(groups: &[Node], variables: &[Declared]) -> Result<()> {
    let below_root = groups.iter().skip(1).chain(variables.iter().map(|variable| &variable.node));
    let mut paths: Vec<&str> = below_root.map(|node| node.path.as_str()).collect();
    paths.sort_unstable();
    let is_in_group = |path: &str| groups.iter().any(|group| group.path == key::parent(path));
    let odd = paths.iter().find(|path| !key::is_contained(path) || !is_in_group(path));
    match odd.or(paths.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| &pair[0])) {
        Some(path) => Err(damaged(format!("it has the name {path:?} twice, or that is no name"))),
        None => Ok(()),
    }
}

fn describe(Declared { node, dims, storage }: Declared) -> (Array, Detail, Option<(Encoding, Locate)>) {
    let Node { path, attributes, notes } = node;
    let mut detail = Detail {
        is_unlimited: dims.iter().map(|dim| dim.is_unlimited).collect(),
        is_float32: ["scale_factor", "add_offset"].map(|name| attributes.is_float32(name)),
        notes,
        ..Detail::default()
    };
    let (dims, shape): (Vec<_>, Vec<_>) = dims.into_iter().map(|dim| (Some(dim.name), dim.len)).unzip();
    let described = storage.and_then(|Storage { data_type, chunks, codecs, fill, enumeration, locate }| {
        detail.notes.extend(
            enumeration.iter().map(|names| format!("its numbers are kept without their names, {}", excerpt(names))),
        );
        detail.enumeration = enumeration;
        let mask = mask(&attributes, &data_type);
        let is_blank =
            |value: &Value| matches!(value, Value::Texts(texts) if texts.concat().iter().all(|&byte| byte == 0));
        if mask.is_none() && attributes.get(MASK).is_some_and(|value| !is_blank(value)) {
            detail
                .notes
                .push(format!("its {MASK} is left out: in Zarr v3, xarray takes only a number of the array's type"));
        }
        let encoding = Encoding::plain(shape.clone(), chunks.clone(), data_type.item(), fill.clone(), codecs.clone());
        let (path, dims, shape, attributes) =
            (path.clone(), dims.clone(), shape.clone(), attributes.to_json(&mut detail.notes));
        let array = Description { path, dims, data_type, shape, chunks, codecs, fill, mask, attributes }.into_array();
        let array = array.map_err(Fault::Unsupported)?;
        let locator = array.encoding.is_ok().then_some((encoding, locate));
        Ok((array, locator))
    });
    match described {
        Ok((array, locator)) => (array, detail, locator),
        Err(fault) => (Array::unreadable(&path, dims, shape, fault), detail, None),
    }
}
