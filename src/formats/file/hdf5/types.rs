//! HDF5's data types, as those of NumPy that h5py gives them.

use hdf5_reader::error::Error as ParseError;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::datatype::{self, DatatypeMessage};
use hdf5_reader::{ByteOrder, CompoundField, Datatype, StringSize, VarLenKind};
use serde_json::json;

use crate::formats::file::fault::{Fault, Result};
use crate::zarr::{DataType, Kind, NumberType};

/// The bits of the mantissa in IEEE's floats of each size.
const MANTISSAS: [(u8, u8); 3] = [(2, 10), (4, 23), (8, 52)];

fn unsupported(what: &str) -> Fault {
    Fault::Unsupported(format!("its values are {what}, which Zarr has no type for"))
}

pub fn parse(bytes: &[u8]) -> Result<DatatypeMessage> {
    let parsed = match datatype::parse(&mut Cursor::new(bytes), bytes.len()) {
        Err(ParseError::UnsupportedDatatypeClass(class)) => {
            return Err(unsupported(&format!("of HDF5's class {class}")));
        }
        other => other?,
    };
    // The crate passes over the fields that tell these from the usual numbers.
    let fills_bytes = |size: u8| bytes[8..12] == [[0, 0], (8 * u16::from(size)).to_le_bytes()].concat();
    let is_usual = match parsed.datatype {
        Datatype::FixedPoint { size, .. } | Datatype::Bitfield { size, .. } => fills_bytes(size),
        Datatype::FloatingPoint { size, .. } => {
            let is_vax = bytes[1] & 0x40 != 0;
            fills_bytes(size) && MANTISSAS.contains(&(size, bytes[15])) && !is_vax
        }
        _ => true,
    };
    if is_usual { Ok(parsed) } else { Err(unsupported("numbers with an unusual layout of bits")) }
}

pub fn data_type(datatype: &Datatype) -> Result<DataType> {
    let numpy = |letter: char, size: u32, order: ByteOrder| {
        let name = format!("{}{letter}{size}", if order == ByteOrder::BigEndian { '>' } else { '<' });
        DataType::from_numpy(&name).ok_or_else(|| unsupported(&format!("numbers of {size} bytes")))
    };
    match *datatype {
        Datatype::FixedPoint { size, signed, byte_order } => {
            numpy(if signed { 'i' } else { 'u' }, size.into(), byte_order)
        }
        Datatype::Bitfield { size, byte_order } => numpy('u', size.into(), byte_order),
        Datatype::FloatingPoint { size, byte_order } => numpy('f', size.into(), byte_order),
        Datatype::String { size: StringSize::Fixed(size), .. } => numpy('S', size, ByteOrder::LittleEndian),
        Datatype::Opaque { size, .. } => numpy('V', size, ByteOrder::LittleEndian),
        Datatype::VarLen { kind: VarLenKind::String, .. } => Ok(DataType::variable(Kind::Text)),
        Datatype::Enum { .. } if is_boolean(datatype) => numpy('b', 1, ByteOrder::LittleEndian),
        Datatype::Enum { ref base, .. } => data_type(base),
        Datatype::Compound { size, ref fields } => compound(size, fields),
        Datatype::String { .. } | Datatype::VarLen { .. } => Err(unsupported("lists of varying length")),
        Datatype::Array { .. } => Err(unsupported("arrays")),
        Datatype::Reference { .. } => Err(unsupported("references to other objects")),
    }
}

/// The names of an enumeration with their numbers, in the order of the names.
pub fn enumeration(datatype: &Datatype) -> Option<String> {
    let Datatype::Enum { base, members } = datatype else { return None };
    let number = NumberType::of(&data_type(base).ok()?).filter(|_| !is_boolean(datatype))?;
    let mut named: Vec<String> =
        members.iter().map(|member| format!("{} = {}", member.name, number.read(&member.value))).collect();
    named.sort();
    Some(named.join(", "))
}

/// As h5py writes it.
pub fn is_boolean(datatype: &Datatype) -> bool {
    let Datatype::Enum { members, .. } = datatype else { return false };
    let named = members.iter().map(|member| (member.name.as_str(), &member.value[..]));
    named.eq([("FALSE", &[0][..]), ("TRUE", &[1])])
}

fn compound(size: u32, fields: &[CompoundField]) -> Result<DataType> {
    let types: Vec<DataType> = fields.iter().map(|field| data_type(&field.datatype)).collect::<Result<_>>()?;
    let starts = types.iter().scan(0, |at, field| Some(std::mem::replace(at, *at + field.size)));
    let is_packed = starts.eq(fields.iter().map(|field| field.byte_offset as usize))
        && types.iter().map(|field| field.size).sum::<usize>() == size as usize;
    let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
    match &types[..] {
        _ if types.iter().any(|field| field.size == 0) => Err(unsupported("records with strings of varying length")),
        _ if !is_packed => Err(unsupported("records with gaps between their fields")),
        [real, imaginary] if names == ["r", "i"] && real == imaginary && real.kind == Kind::Float && real.size > 2 => {
            Ok(DataType { kind: Kind::Complex, size: size as usize, big_endian: real.big_endian })
        }
        _ if types.iter().any(|field| field.big_endian) => Err(unsupported("records with big-endian fields")),
        _ => {
            let described = names.iter().zip(&types).map(|(name, field)| Ok(json!([name, field.to_v2()?])));
            described
                .collect::<std::result::Result<_, _>>()
                .and_then(|fields| DataType::from_v2(&fields))
                .map_err(Fault::Unsupported)
        }
    }
}
