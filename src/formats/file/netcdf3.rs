//! The header of a NetCDF-3 file: CDF-1, CDF-2 or CDF-5.

use bytes::Bytes;

use super::attributes::{Attributes, Value};
use super::fault::{Fault, Result, damaged};
use super::input::Input;
use super::outline::{Declared, Dimension, NODE_BYTES, Node, Outline, Storage, mask};
use super::rows;
use crate::grid::product;
use crate::zarr::members::Places;
use crate::zarr::{DataType, NumberType};

pub const SIGNATURES: [&[u8]; 3] = [b"CDF\x01", b"CDF\x02", b"CDF\x05"];
const DIMENSIONS: u64 = 10;
const VARIABLES: u64 = 11;
const ATTRIBUTES: u64 = 12;
/// By their numbers, from 1.
const TYPES: [&str; 11] = ["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"];

struct Parser<'a> {
    input: &'a Input,
    at: u64,
    /// The bytes of a count, and of a place in the file.
    count_len: u64,
    offset_len: u64,
}

struct Variable {
    node: Node,
    dims: Vec<Dimension>,
    data_type: DataType,
    start: u64,
}

impl Variable {
    fn has_records(&self) -> bool {
        self.dims.first().is_some_and(|dim| dim.is_unlimited)
    }

    fn shape(&self) -> Vec<u64> {
        self.dims.iter().map(|dim| dim.len).collect()
    }

    fn row_bytes(&self) -> u64 {
        rows::row_bytes(&self.shape(), self.data_type.size)
    }

    /// Where its last value ends, if it has any.
    fn end(&self, stride: u64) -> Option<u64> {
        let last_row = self.dims.first().map_or(Some(0), |dim| dim.len.checked_sub(1))?;
        Some(self.start.saturating_add(product(&[last_row, stride])).saturating_add(self.row_bytes()))
    }
}

pub fn outline(input: &Input, version: u8) -> Result<Outline<'static>> {
    let (count_len, offset_len) = (if version == 5 { 8 } else { 4 }, if version == 1 { 4 } else { 8 });
    let mut parser = Parser { input, at: 4, count_len, offset_len };
    let written = parser.number(count_len)?;
    let dims = parser.list(DIMENSIONS, Parser::dimension)?;
    let root = Node { attributes: parser.attributes()?, ..Node::default() };
    let variables = parser.list(VARIABLES, |parser| parser.variable(&dims))?;

    let record = record_bytes(&variables);
    let first_record = variables.iter().filter(|variable| variable.has_records()).map(|variable| variable.start).min();
    // A file that was written as a stream has all bits set there, and as many records as it has room for.
    let is_streamed = written == u64::MAX >> (64 - 8 * count_len);
    let records =
        if is_streamed { input.size.saturating_sub(first_record.unwrap_or(0)).div_ceil(record) } else { written };
    let (mut outline, mut promised) = (Outline { groups: vec![root], variables: Vec::new() }, 0);
    for mut variable in variables {
        if variable.start < parser.at {
            return Err(damaged(format!("the values of '{}' start inside its header", variable.node.path)));
        }
        variable.dims.iter_mut().filter(|dim| dim.is_unlimited).for_each(|dim| dim.len = records);
        let stride = if variable.has_records() { record } else { variable.row_bytes() };
        promised = variable.end(stride).unwrap_or(0).max(promised);
        outline.variables.push(declare(variable, stride));
    }
    // The NetCDF library would read zeros there.
    if promised > input.size { Err(Fault::Truncated { size: input.size, promised }) } else { Ok(outline) }
}

/// Each variable's share of a record is padded to four bytes, unless it is the only one. The sizes that the header
/// states are of no use, for they overflow at 4 GiB.
fn record_bytes(variables: &[Variable]) -> u64 {
    let rows: Vec<u64> = variables.iter().filter(|variable| variable.has_records()).map(Variable::row_bytes).collect();
    match rows[..] {
        [] => 1,
        [only] => only,
        _ => rows.iter().fold(0, |sum, row| sum.saturating_add(row.saturating_add(3) / 4 * 4)),
    }
}

fn declare(variable: Variable, stride: u64) -> Declared<'static> {
    let chunks = rows::chunks(&variable.shape(), variable.data_type.size, stride);
    let Variable { node, dims, data_type, start } = variable;
    let fill = mask(&node.attributes, &data_type).unwrap_or_else(|| vec![0; data_type.size]);
    let locate = Box::new(move |_: &_| Ok(Places::Rows { start, stride }));
    Declared {
        node,
        dims,
        storage: Ok(Storage { data_type, chunks, codecs: Vec::new(), fill, enumeration: None, locate }),
    }
}

impl Parser<'_> {
    /// Skips the padding that follows them.
    fn bytes(&mut self, len: u64) -> Result<Bytes> {
        let (size, promised) = (self.input.size, self.at.saturating_add(len));
        if promised > size {
            return Err(Fault::Truncated { size, promised });
        }
        let bytes = self.input.read_as(self.at, len, 2)?;
        self.at = promised.next_multiple_of(4);
        Ok(bytes)
    }

    fn number(&mut self, len: u64) -> Result<u64> {
        Ok(self.bytes(len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> Result<u64> {
        self.number(self.count_len)
    }

    fn name(&mut self) -> Result<String> {
        let len = self.count()?;
        String::from_utf8(self.bytes(len)?.into()).map_err(|_| damaged("a name in its header is not UTF-8"))
    }

    fn list<T>(&mut self, tag: u64, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (found, count) = (self.number(4)?, self.count()?);
        if found != tag && (found, count) != (0, 0) {
            return Err(damaged(format!("its header has the tag {found} in place of {tag}")));
        }
        (0..count).map(|_| self.input.keep(2 * size_of::<T>() as u64).and_then(|()| item(self))).collect()
    }

    fn dimension(&mut self) -> Result<Dimension> {
        let (name, len) = (self.name()?, self.count()?);
        Ok(Dimension { name, len, is_unlimited: len == 0 })
    }

    fn data_type(&mut self) -> Result<DataType> {
        let number = self.number(4)?;
        let known = TYPES.get(number.wrapping_sub(1) as usize).and_then(|name| DataType::from_numpy(name));
        known.ok_or_else(|| damaged(format!("its header names the unknown type {number}")))
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let attribute = |parser: &mut Self| {
            let (name, data_type, count) = (parser.name()?, parser.data_type()?, parser.count()?);
            let items = Vec::from(parser.bytes(count.saturating_mul(data_type.size as u64))?);
            let value = match NumberType::of(&data_type) {
                Some(number) => Value::Numbers(number, items),
                None => Value::Texts(vec![items]),
            };
            parser.input.keep(value.footprint(&name))?;
            Ok((name, value))
        };
        self.list(ATTRIBUTES, attribute).map(Attributes)
    }

    fn variable(&mut self, all: &[Dimension]) -> Result<Variable> {
        let (path, mut dims) = (self.name()?, Vec::new());
        self.input.keep(NODE_BYTES)?;
        for axis in 0..self.count()? {
            let dim = all.get(self.count()? as usize).filter(|dim| axis == 0 || !dim.is_unlimited);
            let dim = dim.ok_or_else(|| damaged(format!("'{path}' has a dimension that it cannot have")))?;
            self.input.keep(256 + 3 * dim.name.len() as u64)?;
            dims.push(dim.clone());
        }
        let (attributes, data_type, _size) = (self.attributes()?, self.data_type()?, self.count()?);
        let node = Node { path, attributes, notes: Vec::new() };
        Ok(Variable { node, dims, data_type, start: self.number(self.offset_len)? })
    }
}
