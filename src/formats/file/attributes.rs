//! Attributes as a file has them, and as JSON of the shape that Python's netCDF4 gives them.

use crate::json::{self, Object, Raw, raw};
use crate::zarr::{Number, NumberType};

#[derive(Debug, Clone)]
pub enum Value {
    Numbers(NumberType, Vec<u8>),
    Texts(Vec<Vec<u8>>),
}

/// In the order of writing.
#[derive(Debug, Clone, Default)]
pub struct Attributes(pub Vec<(String, Value)>);

impl Value {
    /// What it takes here, as JSON, and in the copies that are made of that on the way.
    pub fn footprint(&self, name: &str) -> u64 {
        let value = match self {
            Self::Numbers(number, items) => 64 * (items.len() / number.size),
            // A control character takes six bytes in JSON.
            Self::Texts(texts) => texts.iter().map(|text| 64 + 8 * text.len()).sum(),
        };
        (256 + 3 * name.len() + value) as u64
    }

    pub fn numbers(&self) -> Vec<Number> {
        match self {
            Self::Numbers(number, items) => items.chunks_exact(number.size).map(|item| number.read(item)).collect(),
            Self::Texts(_) => Vec::new(),
        }
    }

    fn to_json(&self) -> Raw {
        let number = |number| match number {
            Number::Int(integer) => raw(&integer),
            Number::Float(float) => json::float(float),
        };
        let mut items: Vec<Raw> = match self {
            Self::Numbers(..) => self.numbers().into_iter().map(number).collect(),
            Self::Texts(texts) => {
                texts.iter().map(|text| raw(&String::from_utf8_lossy(text).replace('\0', ""))).collect()
            }
        };
        if items.len() == 1 { items.remove(0) } else { raw(&items) }
    }
}

impl Attributes {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn starts_with(&self, name: &str, start: &str) -> bool {
        matches!(self.get(name), Some(Value::Texts(texts)) if texts.iter().any(|text| text.starts_with(start.as_bytes())))
    }

    pub fn is_float32(&self, name: &str) -> bool {
        matches!(self.get(name), Some(Value::Numbers(number, _)) if number.is_float() && number.size == 4)
    }

    /// Adds to `notes` what is lost.
    pub fn to_json(&self, notes: &mut Vec<String>) -> Object {
        let mut object = Object::default();
        for (name, value) in &self.0 {
            if matches!(value, Value::Texts(texts) if texts.iter().any(|text| str::from_utf8(text).is_err())) {
                notes.push(format!("the attribute '{name}' is not UTF-8, so some of its characters become U+FFFD"));
            }
            object.set_raw(name, value.to_json());
        }
        object
    }
}
