//! The compressor, the type and the bits that each array gets.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::{Names, text_attribute, title};
use super::precision::{FloatType, Keepbits};
use super::vars;
use crate::error::{Error, Result};
use crate::key;
use crate::zarr::conversion::{Rounding, mantissa_bits};
use crate::zarr::{Array, Choice, Compressor};

/// Values for an array, a group or a pattern each, in the order given.
type Named<T> = Vec<(String, T)>;

/// Each option's value for all arrays, and its values for some.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Encodings {
    pub compressor: Option<Compressor>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub compressor_for: Named<Compressor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtype: Option<FloatType>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dtype_for: Named<FloatType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keepbits: Option<Keepbits>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keepbits_for: Named<Keepbits>,
}

/// One option's values, by the arrays that they are for.
struct Wishes<'a, T> {
    option: &'static str,
    general: Option<&'a T>,
    particular: HashMap<usize, Wish<'a, T>>,
}

struct Wish<'a, T> {
    name: &'a str,
    value: &'a T,
    reach: Reach,
}

/// How a name means an array. The last of these wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Pattern,
    Group { depth: usize },
    Array,
}

impl<'a, T: Display> Wishes<'a, T> {
    fn new(option: &'static str, general: &'a Option<T>, named: &'a Named<T>, names: &Names) -> Result<Self> {
        let mut particular = HashMap::<usize, Wish<T>>::new();
        for (name, value) in named {
            let meant = vars::meant_by(names, name);
            if meant.is_empty() {
                return Err(vars::unknown(name, names.dataset.arrays.iter().map(|array| array.path.as_str())));
            }
            for index in meant {
                let (path, plain) = (&names.array(index).path, vars::plain(name));
                let reach = match () {
                    _ if path == name || path == plain => Reach::Array,
                    _ if key::is_within(path, plain) => Reach::Group { depth: plain.len() },
                    _ => Reach::Pattern,
                };
                if particular.get(&index).is_none_or(|earlier| earlier.reach <= reach) {
                    particular.insert(index, Wish { name, value, reach });
                }
            }
        }
        Ok(Self { option, general: general.as_ref(), particular })
    }

    fn of(&self, index: usize) -> Option<&'a T> {
        self.particular.get(&index).map(|wish| wish.value).or(self.general)
    }

    /// The wish that has the array's own name.
    fn naming(&self, index: usize) -> Option<&Wish<'a, T>> {
        self.particular.get(&index).filter(|wish| wish.reach == Reach::Array)
    }

    /// The same as [`Self::of`], but those that are `spared` get a value only by their own name.
    fn sparing(&self, index: usize, spared: &BTreeSet<usize>) -> Option<&'a T> {
        self.of(index).filter(|_| !spared.contains(&index) || self.naming(index).is_some())
    }

    fn refuse(&self, wish: &Wish<T>, problem: String) -> Error {
        Error::invalid(self.option, format!("{}={}", wish.name, wish.value), problem)
    }

    /// Those of the general value and the `asked` ones that round none of their arrays, as they were typed.
    fn idle<'n>(
        &self,
        asked: impl Iterator<Item = &'n (String, T)>,
        names: &Names,
        choices: &[Choice],
        has_effect: fn(&Rounding) -> bool,
    ) -> Vec<String>
    where
        T: 'n,
    {
        let is_rounded = |choice: &&Choice| choice.rounding.as_deref().is_some_and(has_effect);
        let rounded: BTreeSet<usize> = choices.iter().filter(is_rounded).map(|choice| choice.array).collect();
        let general = self.general.filter(|_| rounded.is_empty()).map(T::to_string);
        let named = asked.filter(|(name, _)| !vars::meant_by(names, name).iter().any(|index| rounded.contains(index)));
        let typed = general.into_iter().chain(named.map(|(name, value)| format!("{name}={value}")));
        typed.map(|value| format!("{} {value}", self.option)).collect()
    }

    /// Refuses a name that means no floats.
    fn check_floats(&self, named: &Named<T>, names: &Names) -> Result<()> {
        for (name, value) in named {
            let meant: Vec<_> = vars::meant_by(names, name).into_iter().map(|index| names.array(index)).collect();
            if meant.iter().any(|array| array.float_type().is_some()) {
                continue;
            }
            let is_packed = ["scale_factor", "add_offset"].iter().any(|name| meant[0].attributes.contains(name));
            let remedy = if is_packed { "Give --unpack to make floats of it, or leave" } else { "Leave" };
            let problem = format!(
                "{} has the type {}, and only floats are rounded. {remedy} it out of this option",
                title(meant[0]),
                meant[0].dtype
            );
            return Err(Error::invalid(self.option, format!("{name}={value}"), problem));
        }
        Ok(())
    }
}

/// By its units. Such an array is as good as a coordinate, though nothing may list it as one.
fn is_time_or_place(array: &Array) -> bool {
    let Some(units) = text_attribute(&array.attributes, "units").map(|units| units.to_lowercase()) else {
        return false;
    };
    let direction = units.strip_prefix("degree").map(|rest| rest.trim_start_matches(['s', '_', ' ']));
    units.contains(" since ") || matches!(direction, Some("north" | "n" | "east" | "e"))
}

impl Encodings {
    pub fn has_compressor(&self) -> bool {
        self.compressor.is_some() || !self.compressor_for.is_empty()
    }

    pub fn has_same_compressors(&self, other: &Self) -> bool {
        (&self.compressor, &self.compressor_for) == (&other.compressor, &other.compressor_for)
    }

    pub(super) fn suit_first_format(&self) -> bool {
        let is_old = |compressor: &Compressor| !compressor.is_auto() && !compressor.has_block_size();
        *self == Self { compressor: self.compressor.clone().filter(is_old), ..Self::default() }
    }

    /// These, with each option that is not given as it was `recorded`.
    pub fn or(self, recorded: Self) -> Self {
        fn or<T>(given: (Option<T>, Named<T>), recorded: (Option<T>, Named<T>)) -> (Option<T>, Named<T>) {
            if given.0.is_none() && given.1.is_empty() { recorded } else { given }
        }
        let (compressor, compressor_for) =
            or((self.compressor, self.compressor_for), (recorded.compressor, recorded.compressor_for));
        let (dtype, dtype_for) = or((self.dtype, self.dtype_for), (recorded.dtype, recorded.dtype_for));
        let (keepbits, keepbits_for) =
            or((self.keepbits, self.keepbits_for), (recorded.keepbits, recorded.keepbits_for));
        Self { compressor, compressor_for, dtype, dtype_for, keepbits, keepbits_for }
    }

    pub(super) fn set_compressors(&self, names: &Names, choices: &mut [Choice]) -> Result<()> {
        let wishes = Wishes::new("--compressor", &self.compressor, &self.compressor_for, names)?;
        choices.iter_mut().for_each(|choice| choice.compressor = wishes.of(choice.array).cloned());
        Ok(())
    }

    /// Returns warnings.
    pub(super) fn set_roundings(&self, names: &Names, choices: &mut [Choice]) -> Result<Vec<String>> {
        let types = Wishes::new("--dtype", &self.dtype, &self.dtype_for, names)?;
        let bits = Wishes::new("--keepbits", &self.keepbits, &self.keepbits_for, names)?;
        types.check_floats(&self.dtype_for, names)?;
        bits.check_floats(&self.keepbits_for, names)?;
        if self.dtype.is_none() && self.keepbits.is_none() && types.particular.is_empty() && bits.particular.is_empty()
        {
            return Ok(Vec::new());
        }
        let mut coordinates = vars::coordinates(names);
        coordinates.extend((0..names.dataset.arrays.len()).filter(|&index| is_time_or_place(names.array(index))));
        for choice in choices.iter_mut() {
            let (index, array) = (choice.array, names.array(choice.array));
            let Some(float) = array.float_type() else { continue };
            let size = types.sparing(index, &coordinates).map(|dtype| dtype.size());
            let keepbits = bits.sparing(index, &coordinates).and_then(|keepbits| keepbits.0);
            let most = mantissa_bits(size.map_or(float.size, |size| size.min(float.size)));
            if let Some(wish) = bits.naming(index).filter(|_| keepbits > Some(most)) {
                return Err(bits.refuse(wish, format!("the floats of {} have only {most} bits to keep", title(array))));
            }
            choice.rounding = array.rounding(size, keepbits).map(Arc::new);
        }

        // These two values are there to spare an array.
        let narrower = self.dtype_for.iter().filter(|(_, dtype)| dtype.size() < 8);
        let fewer = self.keepbits_for.iter().filter(|(_, keepbits)| *keepbits != Keepbits::ALL);
        let idle_types = types.idle(narrower, names, choices, Rounding::narrows);
        let idle_bits = bits.idle(fewer, names, choices, |rounding| rounding.keepbits.is_some());
        let warning = |option: String| {
            format!(
                "{option} has no effect: it meets no floats that are more precise, but for coordinates, which are rounded \
                 only by their own names. Packed integers become floats with --unpack"
            )
        };
        Ok(idle_types.into_iter().chain(idle_bits).map(warning).collect())
    }
}
