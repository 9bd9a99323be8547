//! Data types, and their names in NumPy, Zarr v2 and Zarr v3.

use std::fmt;
use std::ops::Range;

use serde_json::{Value, json};
use zarrs::metadata::v3::MetadataV3;

use super::format::ZarrFormat;
use super::limits;
use super::registry::{self, Config};
use crate::json::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub struct DataType {
    pub kind: Kind,
    /// Bytes of an item; 0 for the variable-length kinds.
    pub size: usize,
    pub big_endian: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Bool,
    Int,
    UInt,
    Float,
    Complex,
    DateTime(TimeUnit),
    TimeDelta(TimeUnit),
    FixedBytes,
    Utf32,
    Raw,
    Structured(Vec<Field>),
    Text,
    Blob,
    /// A registered type that NumPy lacks, such as `bfloat16`.
    Extension(Box<Extension>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Extension {
    pub name: String,
    config: Config,
    /// `None` for [`FLOAT8_E4M3FN`].
    pub registered: Option<zarrs::array::DataType>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TimeUnit {
    name: String,
    scale: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
    pub count: usize,
}

/// TensorStore writes this type, and zarrs does not know it.
pub const FLOAT8_E4M3FN: &str = "float8_e4m3fn";

const NUMBERS: [(&str, char, Kind, &[usize]); 4] = [
    ("int", 'i', Kind::Int, &[1, 2, 4, 8]),
    ("uint", 'u', Kind::UInt, &[1, 2, 4, 8]),
    ("float", 'f', Kind::Float, &[2, 4, 8]),
    ("complex", 'c', Kind::Complex, &[8, 16]),
];
const TIME_UNITS: [&str; 15] = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "μs", "ns", "ps", "fs", "as", "generic"];

impl Extension {
    fn is_only_in_v2(&self) -> bool {
        self.registered.is_some() && registry::data_type(&self.name, &self.config, ZarrFormat::V3).is_none()
    }
}

impl TimeUnit {
    fn new(name: &str, scale: u64) -> Option<Self> {
        (TIME_UNITS.contains(&name) && scale > 0).then(|| Self { name: name.to_owned(), scale })
    }

    /// From `[10s]`, or nothing.
    fn parse(suffix: &str) -> Option<Self> {
        if suffix.is_empty() {
            return Self::new("generic", 1);
        }
        let inner = suffix.strip_prefix('[')?.strip_suffix(']')?;
        let (scale, name) = inner.split_at(inner.find(|c: char| !c.is_ascii_digit())?);
        Self::new(name, if scale.is_empty() { 1 } else { scale.parse().ok()? })
    }
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name.as_str(), self.scale) {
            ("generic", _) => Ok(()),
            (name, 1) => write!(f, "[{name}]"),
            (name, scale) => write!(f, "[{scale}{name}]"),
        }
    }
}

impl DataType {
    pub const fn variable(kind: Kind) -> Self {
        Self { kind, size: 0, big_endian: false }
    }

    fn fixed(kind: Kind, size: usize) -> Option<Self> {
        (size > 0).then_some(Self { kind, size, big_endian: false })
    }

    /// Bytes of an item, unless they vary.
    pub fn item(&self) -> Option<usize> {
        (self.size > 0).then_some(self.size)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.kind, Kind::Int | Kind::UInt)
    }

    /// The length of the runs of bytes that a change of byte order reverses.
    pub fn word(&self) -> usize {
        match &self.kind {
            Kind::Complex => self.size / 2,
            Kind::Extension(extension) if extension.name.starts_with("complex") => self.size / 2,
            Kind::Utf32 => 4,
            Kind::FixedBytes | Kind::Raw | Kind::Structured(_) | Kind::Text | Kind::Blob => 1,
            _ => self.size,
        }
    }

    pub fn with_byte_order(mut self, big_endian: bool) -> Self {
        if let Kind::Structured(fields) = &mut self.kind {
            fields.iter_mut().for_each(|field| field.data_type = field.data_type.clone().with_byte_order(big_endian));
        }
        self.big_endian = big_endian && self.word() > 1;
        self
    }

    /// Where in an item the big-endian parts lie, each with the length of its words.
    pub fn big_endian_parts(&self) -> Vec<(Range<usize>, usize)> {
        let Kind::Structured(fields) = &self.kind else {
            return self.big_endian.then(|| (0..self.size, self.word())).into_iter().collect();
        };
        let (mut parts, mut at) = (Vec::new(), 0);
        for field in fields {
            let inner = field.data_type.big_endian_parts();
            for _ in 0..field.count {
                parts.extend(inner.iter().map(|(part, word)| (at + part.start..at + part.end, *word)));
                at += field.data_type.size;
            }
        }
        parts
    }

    /// Turns one item from little-endian into this type's byte order, or back.
    pub fn swap_big_endian_parts(&self, item: &mut [u8]) {
        for (part, word) in self.big_endian_parts() {
            item[part].chunks_mut(word).for_each(<[u8]>::reverse);
        }
    }

    /// From `<f4`, `u1` or `float32`.
    pub fn from_numpy(text: &str) -> Option<Self> {
        if let Some(named) = Self::from_name(text) {
            return Some(named);
        }
        let mut chars = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text).chars();
        let (letter, rest) = (chars.next()?, chars.as_str());
        let size = || rest.parse::<usize>().ok();
        let plain = match letter {
            'M' => Self::fixed(Kind::DateTime(TimeUnit::parse(rest.strip_prefix('8')?)?), 8),
            'm' => Self::fixed(Kind::TimeDelta(TimeUnit::parse(rest.strip_prefix('8')?)?), 8),
            'b' if rest == "1" => Self::fixed(Kind::Bool, 1),
            'S' => Self::fixed(Kind::FixedBytes, size()?),
            'U' => Self::fixed(Kind::Utf32, size()?.checked_mul(4)?),
            'V' => Self::fixed(Kind::Raw, size()?),
            _ => {
                let (_, _, kind, sizes) = NUMBERS.into_iter().find(|number| number.1 == letter)?;
                Self::fixed(kind, size().filter(|size| sizes.contains(size))?)
            }
        };
        Some(plain?.with_byte_order(text.starts_with('>')))
    }

    /// The names that NumPy and Zarr v3 share.
    fn from_name(name: &str) -> Option<Self> {
        if name == "bool" {
            return Self::fixed(Kind::Bool, 1);
        }
        NUMBERS.into_iter().find_map(|(prefix, _, kind, sizes)| {
            let bits: usize = name.strip_prefix(prefix)?.parse().ok()?;
            Self::fixed(kind, *sizes.iter().find(|&size| size * 8 == bits)?)
        })
    }

    fn extension(name: &str, config: Config, format: ZarrFormat) -> Option<Self> {
        let registered = registry::data_type(name, &config, format);
        let size = if name == FLOAT8_E4M3FN { 1 } else { registered.as_ref()?.fixed_size()? };
        Self::fixed(Kind::Extension(Box::new(Extension { name: name.to_owned(), config, registered })), size)
    }

    /// The same type in zarrs, if it has it.
    pub fn to_zarrs(&self) -> Option<zarrs::array::DataType> {
        match &self.kind {
            Kind::Extension(extension) => extension.registered.clone(),
            _ => zarrs::array::DataType::from_metadata(&serde_json::from_value::<MetadataV3>(self.to_v3().ok()?).ok()?)
                .ok(),
        }
    }

    fn structured(fields: &Value, parse: fn(&Value) -> Option<Self>) -> Option<Self> {
        let field = |field: &Value| {
            let (name, data_type) = (field.get(0).or(field.get("name"))?, field.get(1).or(field.get("data_type"))?);
            let count = match field.get(2) {
                Some(Value::Array(shape)) => {
                    shape.iter().try_fold(1u64, |n, length| n.checked_mul(length.as_u64()?))?
                }
                Some(length) => length.as_u64()?,
                None => 1,
            };
            let data_type = parse(data_type).filter(|inner| inner.size > 0)?;
            Some(Field { name: name.as_str()?.to_owned(), data_type, count: count.try_into().ok()? })
        };
        let fields: Vec<Field> = fields.as_array()?.iter().map(field).collect::<Option<_>>()?;
        let size = fields.iter().try_fold(0usize, |sum, f| sum.checked_add(f.count.checked_mul(f.data_type.size)?))?;
        Self::fixed(Kind::Structured(fields), size)
    }

    /// From a v2 `dtype` other than `|O`, whose meaning is in the filters.
    pub fn from_v2(dtype: &Value) -> Result<Self, String> {
        fn parse(dtype: &Value) -> Option<DataType> {
            match dtype.as_str() {
                Some(text) => {
                    DataType::from_numpy(text).or_else(|| DataType::extension(text, Config::new(), ZarrFormat::V2))
                }
                None => DataType::structured(dtype, parse),
            }
        }
        checked(parse(dtype), dtype)
    }

    /// From a v3 `data_type`, as little-endian.
    pub fn from_v3(data_type: &Value) -> Result<Self, String> {
        fn parse(data_type: &Value) -> Option<DataType> {
            let config = &data_type["configuration"];
            let length = || usize::try_from(config["length_bytes"].as_u64()?).ok();
            let unit = || TimeUnit::new(config["unit"].as_str()?, config["scale_factor"].as_u64().unwrap_or(1));
            match data_type.as_str().or(data_type["name"].as_str())? {
                "string" => Some(DataType::variable(Kind::Text)),
                "bytes" | "variable_length_bytes" => Some(DataType::variable(Kind::Blob)),
                "numpy.datetime64" => DataType::fixed(Kind::DateTime(unit()?), 8),
                "numpy.timedelta64" => DataType::fixed(Kind::TimeDelta(unit()?), 8),
                "null_terminated_bytes" => DataType::fixed(Kind::FixedBytes, length()?),
                "fixed_length_utf32" => DataType::fixed(Kind::Utf32, length().filter(|bytes| bytes % 4 == 0)?),
                "raw_bytes" => DataType::fixed(Kind::Raw, length()?),
                "structured" | "struct" => DataType::structured(&config["fields"], parse),
                name => match name.strip_prefix('r').and_then(|bits| bits.parse::<usize>().ok()) {
                    Some(bits) => DataType::fixed(Kind::Raw, bits / 8).filter(|_| bits % 8 == 0),
                    None => DataType::from_name(name).or_else(|| {
                        DataType::extension(name, config.as_object().cloned().unwrap_or_default(), ZarrFormat::V3)
                    }),
                },
            }
        }
        checked(parse(data_type), data_type)
    }

    /// NumPy's type string, such as `<f4`. Types that have none are raw bytes.
    pub fn numpy(&self) -> String {
        let order = if self.word() == 1 { '|' } else { ['<', '>'][usize::from(self.big_endian)] };
        match (&self.kind, self.size) {
            (Kind::Bool, _) => "|b1".to_owned(),
            (Kind::Text | Kind::Blob, _) => "|O".to_owned(),
            (Kind::DateTime(unit), _) => format!("{order}M8{unit}"),
            (Kind::TimeDelta(unit), _) => format!("{order}m8{unit}"),
            (Kind::FixedBytes, size) => format!("|S{size}"),
            (Kind::Utf32, size) => format!("{order}U{}", size / 4),
            (kind, size) => match NUMBERS.iter().find(|number| number.2 == *kind) {
                Some((_, letter, ..)) => format!("{order}{letter}{size}"),
                None => format!("|V{size}"),
            },
        }
    }

    pub fn to_v2(&self) -> Result<Value, String> {
        match &self.kind {
            Kind::Structured(fields) => fields.iter().map(|f| Ok(json!([f.name, f.data_type.to_v2()?]))).collect(),
            Kind::Extension(_) if self.big_endian => Err(format!("Zarr v2 has no big-endian {self}")),
            Kind::Extension(extension) if extension.config.is_empty() => Ok(json!(extension.name)),
            Kind::Extension(_) => Err(format!("Zarr v2 has no place for the configuration of {self}")),
            _ => Ok(json!(self.numpy())),
        }
    }

    pub fn to_v3(&self) -> Result<Value, String> {
        let configured = |name: &str, configuration: Value| json!({"name": name, "configuration": configuration});
        let sized = |name: &str| configured(name, json!({"length_bytes": self.size}));
        let timed = |name, unit: &TimeUnit| configured(name, json!({"unit": unit.name, "scale_factor": unit.scale}));
        Ok(match &self.kind {
            Kind::DateTime(unit) => timed("numpy.datetime64", unit),
            Kind::TimeDelta(unit) => timed("numpy.timedelta64", unit),
            Kind::FixedBytes => sized("null_terminated_bytes"),
            Kind::Utf32 => sized("fixed_length_utf32"),
            Kind::Raw => sized("raw_bytes"),
            Kind::Blob => json!("variable_length_bytes"),
            Kind::Structured(fields) => {
                let field = |field: &Field| match field.count {
                    1 => Ok(json!([field.name, field.data_type.to_v3()?])),
                    _ => Err(format!("Zarr v3 has no structured type with an array as field '{}'", field.name)),
                };
                configured("structured", json!({"fields": fields.iter().map(field).collect::<Result<Value, _>>()?}))
            }
            Kind::Extension(extension) if extension.is_only_in_v2() => {
                return Err(format!("Zarr v3 has no type {self}"));
            }
            Kind::Extension(extension) if !extension.config.is_empty() => {
                configured(&extension.name, extension.config.clone().into())
            }
            _ => json!(self.to_string()),
        })
    }
}

/// The name that people know, such as `float32`.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Bool => f.write_str("bool"),
            Kind::Text => f.write_str("string"),
            Kind::Blob => f.write_str("bytes"),
            Kind::Extension(extension) => f.write_str(&extension.name),
            Kind::DateTime(unit) => write!(f, "datetime64{unit}"),
            Kind::TimeDelta(unit) => write!(f, "timedelta64{unit}"),
            Kind::Structured(fields) => {
                write!(
                    f,
                    "{{{}}}",
                    crate::text::join(fields.iter().map(|f| format!("{}: {}", f.name, f.data_type)), ", ")
                )
            }
            kind => match NUMBERS.iter().find(|number| number.2 == *kind) {
                Some((name, ..)) => write!(f, "{name}{}", self.size * 8),
                None => f.write_str(&self.numpy()[1..]),
            },
        }
    }
}

fn checked(parsed: Option<DataType>, written: &Value) -> Result<DataType, String> {
    let name = || excerpt(&written.to_string());
    match parsed {
        None => Err(format!("its data type {} is not supported", name())),
        Some(parsed) if parsed.size > limits::ITEM => Err(format!("an item of {} is over the limit of 4 MiB", name())),
        Some(parsed) => Ok(parsed),
    }
}
