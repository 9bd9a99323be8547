//! What the header of a file declares, in terms that are the same for NetCDF-3 and HDF5.

use super::attributes::{Attributes, Value};
use super::fault::Result;
use crate::zarr::codec::Codec;
use crate::zarr::members::Places;
use crate::zarr::{DataType, Encoding, Kind, Number, NumberType};

/// How the names start that NetCDF makes up for the axes of plain HDF5.
pub const PHONY_DIMENSION: &str = "phony_dim_";
pub const MASK: &str = "_FillValue";
/// What a variable or a group takes beside its attributes, with the array that is made of it.
pub const NODE_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Outline<'a> {
    pub groups: Vec<Node>,
    pub variables: Vec<Declared<'a>>,
}

/// What groups and variables have in common.
#[derive(Default)]
pub struct Node {
    pub path: String,
    pub attributes: Attributes,
    /// What of it is lost.
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Dimension {
    pub name: String,
    pub len: u64,
    pub is_unlimited: bool,
}

/// A variable.
pub struct Declared<'a> {
    pub node: Node,
    pub dims: Vec<Dimension>,
    pub storage: Result<Storage<'a>>,
}

pub type Locate<'a> = Box<dyn FnOnce(&Encoding) -> Result<Places> + 'a>;

pub struct Storage<'a> {
    pub data_type: DataType,
    pub chunks: Vec<u64>,
    pub codecs: Vec<Codec>,
    /// What reads where nothing was written. It does not mark missing data.
    pub fill: Vec<u8>,
    /// The names that its numbers have.
    pub enumeration: Option<String>,
    /// Reads the index of its chunks, which is done only for the variables that are wanted.
    pub locate: Locate<'a>,
}

/// The item that the attribute `_FillValue` stands for, if the variable has one that is of its type.
pub fn mask(attributes: &Attributes, data_type: &DataType) -> Option<Vec<u8>> {
    let value @ Value::Numbers(..) = attributes.get(MASK)? else { return None };
    let (number, [mask]) = (NumberType::of(data_type)?, &value.numbers()[..]) else { return None };
    let mut item = vec![0; number.size];
    let wraps = attributes.starts_with("_Unsigned", "true") && matches!(mask, Number::Int(_));
    (number.write(*mask, &mut item) || data_type.kind == Kind::Float || wraps).then_some(item)
}
