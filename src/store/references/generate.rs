//! An entry of `gen`: references made from templates, one for each combination of some variables.

use indexmap::IndexMap;
use serde::Deserialize;

use super::table::{Keyed, Reference, byte_range, over_cap};
use super::template::{Scalar, Templates};
use crate::grid::{product, unravel};
use crate::json::excerpt;

/// The least that a generated reference takes.
const REFERENCE_BYTES: u64 = 48;

#[derive(Deserialize)]
pub struct Generator {
    key: String,
    url: String,
    offset: Option<Scalar>,
    length: Option<Scalar>,
    dimensions: IndexMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Dimension {
    List(Vec<Scalar>),
    Range { start: Option<i64>, stop: i64, step: Option<std::num::NonZeroI64> },
}

impl Dimension {
    fn len(&self) -> u64 {
        match self {
            Self::List(values) => values.len() as u64,
            Self::Range { start, stop, step } => {
                let step = step.map_or(1, i64::from);
                let span = (i128::from(*stop) - i128::from(start.unwrap_or(0))) * i128::from(step.signum());
                (span.max(0) as u64).div_ceil(step.unsigned_abs())
            }
        }
    }

    fn get(&self, at: u64) -> Scalar {
        match self {
            Self::List(values) => values[at as usize].clone(),
            Self::Range { start, step, .. } => {
                Scalar::Integer(start.unwrap_or(0).wrapping_add((at as i64).wrapping_mul(step.map_or(1, i64::from))))
            }
        }
    }
}

impl Generator {
    pub fn expand(&self, templates: &Templates, cap: u64, keyed: &mut Keyed) -> Result<(), String> {
        let lengths: Vec<u64> = self.dimensions.values().map(Dimension::len).collect();
        if product(&lengths) > cap / REFERENCE_BYTES {
            return Err(over_cap(cap));
        }
        for position in 0..product(&lengths) {
            let values = self.dimensions.iter().zip(unravel(position, &lengths));
            let variables: Vec<_> = values.map(|((name, dimension), at)| (name.as_str(), dimension.get(at))).collect();
            let number = |template: &Scalar| {
                let text = templates.render(&template.to_string(), &variables)?;
                text.trim().parse().map_err(|_| format!("'gen' gives '{}' for a number of bytes", excerpt(&text)))
            };
            let range = match (&self.offset, &self.length) {
                (Some(offset), Some(length)) => Some(byte_range(number(offset)?, number(length)?)?),
                (None, None) => None,
                _ => return Err("an entry of 'gen' needs both 'offset' and 'length', or neither".to_owned()),
            };
            let url = templates.render(&self.url, &variables)?.into();
            keyed.insert(&templates.render(&self.key, &variables)?, Reference::Stored { url, range })?;
        }
        Ok(())
    }
}
