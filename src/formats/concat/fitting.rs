//! Makes an array of a source fit the array that it is appended to, or says why it does not.

use std::sync::Arc;

use super::agree::{conversion, other_meaning, wider};
use super::compare::{Pair, differences};
use super::opened::{OpenDataset, take};
use super::{texts, times};
use crate::block::Part;
use crate::error::{Error, Result};
use crate::formats::part::{Form, UNITS};
use crate::formats::room::Room;
use crate::grid::{Picked, Picks, Region, product};
use crate::request::names::{axis_name, is_dimension_coordinate, text_attribute};
use crate::text::tuple;
use crate::zarr::conversion::{Conversion, Unpacking};
use crate::zarr::members::{Member, Members, read_values};
use crate::zarr::{Choice, DataType, Kind, NumberType, framing};

const CROP: &str = "If the target is a selection, give the same --sel or --isel";

/// The same array in the source and in the target.
pub struct Counterparts<'a> {
    pub source: &'a OpenDataset<'a>,
    pub choice: &'a Choice,
    pub target: &'a OpenDataset<'a>,
    pub index: usize,
}

/// What the array has in the source, against what it has in the target.
fn differs(aspect: &str, [ours, theirs]: [impl std::fmt::Display; 2]) -> String {
    format!("has {aspect} {ours} here, but {theirs} in the target")
}

impl Counterparts<'_> {
    fn forms(&self) -> Result<[&Form; 2]> {
        Ok([self.source.rounded_form(self.choice.array)?, self.target.form(self.index)?])
    }

    /// The length of the texts, if the source has an axis for their characters and the target does not. xarray reads
    /// NetCDF's arrays of characters that way.
    fn spelled_length(&self) -> Option<usize> {
        let ([own, model], in_target) = (self.forms().ok()?, self.target.array(self.index));
        let (&length, _) = self.source.array(self.choice.array).shape.split_last()?;
        let are_characters = (&own.data_type.kind, own.data_type.size) == (&Kind::FixedBytes, 1);
        let has_further_axis = self.choice.picks.len() == in_target.shape.len() + 1;
        let is_whole = length > 0 && self.choice.shape().last() == Some(&length);
        let takes_texts = texts::is_text(&model.data_type) && !is_dimension_coordinate(in_target);
        (are_characters && has_further_axis && is_whole && takes_texts).then_some(length as usize)
    }

    /// The type of the source's items.
    fn source_type(&self) -> Result<DataType> {
        let own = self.forms()?[0].data_type.clone();
        Ok(DataType { size: self.spelled_length().unwrap_or(own.size), ..own })
    }

    /// A list for the source's axes, without that of the characters.
    fn item_axes<T: Clone>(&self, all: &[T]) -> Vec<T> {
        all[..all.len() - usize::from(self.spelled_length().is_some())].to_vec()
    }

    /// What is selected of the source's items.
    pub fn picks(&self) -> Vec<Picks> {
        self.item_axes(&self.choice.picks)
    }

    pub fn shape(&self) -> Vec<u64> {
        self.item_axes(&self.choice.shape())
    }

    /// Why the two are on different grids, if they are. `axis` is the one that is appended along.
    pub fn other_grid(&self, axis: Option<usize>) -> Result<Option<String>> {
        let ([own, model], shape) = (self.forms()?, self.shape());
        let arrays = [self.source.array(self.choice.array), self.target.array(self.index)];
        let is_named_alike = |axis| own.real_name(axis).zip(model.real_name(axis)).is_none_or(|(a, b)| a == b);
        if shape.len() != arrays[1].shape.len() || !(0..shape.len()).all(is_named_alike) {
            let names = arrays.map(|array| tuple((0..array.shape.len()).map(|axis| axis_name(array, axis))));
            return Ok(Some(format!("{}. Write the source as the target is", differs("the dimensions", names))));
        }
        let other = (0..shape.len()).find(|&at| Some(at) != axis && shape[at] != arrays[1].shape[at]);
        Ok(other.map(|at| {
            let aspect = format!("another length along '{}': the shape", axis_name(arrays[1], at));
            format!("{}. That is another grid. {CROP}", differs(&aspect, [tuple(&shape), tuple(&arrays[1].shape)]))
        }))
    }

    /// The source's members, with items of the target's type and meaning. The inner error says why there are none.
    pub async fn converted(&self, room: &mut Room<'_>) -> Result<Result<Arc<Members>, String>> {
        let ([own, model], members) = (self.forms()?, self.source.members(self.choice.array)?);
        let is_rounded = self.choice.rounding.is_some();
        if is_rounded && own.data_type != model.data_type {
            let types = differs("the dtype", [own.data_type.numpy(), model.data_type.numpy()]);
            return Ok(Err(format!(
                "{types}. Give the --dtype that the target has, or leave out --dtype and --keepbits"
            )));
        }
        if times::needs_converting(own, model) && !is_rounded {
            let clocks = [own, model].map(|form| {
                let [units, calendar] = UNITS.map(|name| text_attribute(&form.meaning, name));
                let units = units.map(|units| format!(" in '{units}'")).unwrap_or_default();
                format!("{}{units} ({} calendar)", form.data_type.numpy(), calendar.as_deref().unwrap_or("standard"))
            });
            let held = self.held(room, |items| times::converted(items, own, model)).await?;
            return Ok(held.ok_or_else(|| {
                format!(
                    "{}, which cannot hold the new times exactly: the type is too narrow, the unit too coarse or the \
                     calendar another. Write the target afresh from all its parts",
                    differs("times of", clocks)
                )
            }));
        }
        // Marks change with the type, which is then the cause.
        let kinds = [own, model].map(|form| &form.data_type.kind);
        let lacks_dtype = kinds == [&Kind::Float; 2] && own.data_type.size > model.data_type.size && !own.is_coordinate;
        if let Some((aspect, values, needs_unpacking)) = other_meaning(own, model).filter(|_| !lacks_dtype) {
            let remedy = match needs_unpacking {
                true => {
                    "Parts that differ in packing or in the mark for missing values need a target that was written \
                     with --unpack, and that option here"
                }
                false => "Write the source as the target is",
            };
            return Ok(Err(format!("{}. {remedy}", differs(aspect, values))));
        }
        let [from, to] = [&self.source_type()?, &model.data_type];
        let is_reinterpreted = own.meaning.contains("_Unsigned") && (&from.kind, from.size) != (&to.kind, to.size);
        let mut converted = None;
        // NetCDF has no booleans, so xarray marks bytes as such.
        let marked = text_attribute(&self.source.array(self.choice.array).attributes, "dtype");
        let are_booleans = to.kind == Kind::Bool && from.size == 1 && marked.as_deref() == Some("bool");
        if self.needs_rewriting_texts()? {
            converted = self.held(room, |items| texts::converted(items, from, to)).await?;
        } else if from == to || are_booleans {
            converted = Some(members);
        } else if wider(to, from).as_ref() == Some(to) && !is_reinterpreted {
            let stretches = members
                .stretches
                .iter()
                .map(|stretch| Some((retyped(&stretch.member, from, to)?, stretch.range.clone())));
            let (axis, is_stacked) = members.joint();
            converted =
                stretches.collect::<Option<_>>().map(|stretches| Arc::new(Members::new(stretches, axis, is_stacked)));
        } else if let Some((from, to)) = NumberType::of(from).zip(NumberType::of(to)).filter(|_| own.is_coordinate) {
            converted = self.held(room, |items| narrowed(items, from, to)).await?;
        }
        let narrowing = match (&from.kind, &to.kind) {
            (Kind::Float, Kind::Float) => format!("Narrow the new steps with --dtype float{}, write", 8 * to.size),
            _ => "Write".to_owned(),
        };
        let remedy = format!("{narrowing} the source in the target's type, or the target afresh from all its parts");
        Ok(converted.ok_or_else(|| {
            format!("{}, which is too narrow. {remedy}", differs("the dtype", [from.numpy(), to.numpy()]))
        }))
    }

    /// Whether both hold text, and padding does not make the source's that of the target.
    fn needs_rewriting_texts(&self) -> Result<bool> {
        let [from, to] = self.forms()?.map(|form| &form.data_type);
        let is_padded = wider(to, from).as_ref() == Some(to) && self.spelled_length().is_none();
        Ok(texts::is_text(from) && texts::is_text(to) && !is_padded)
    }

    /// `source` in memory, if `convert` makes items of the target's type of its own.
    async fn rewritten(
        &self,
        source: &Arc<Members>,
        room: &Room<'_>,
        convert: impl Fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<Option<(Member, u64)>> {
        let (encoding, shape) = (self.target.array(self.index).values()?, self.item_axes(&source.shape));
        let (memory, item) = (room.working() / 3, encoding.item.unwrap_or(framing::HEADER));
        let least = product(&shape).saturating_mul(item as u64);
        if least > memory {
            return Err(room.restate(Error::budget_too_small(memory, least)));
        }
        let items = read_values(source, &Region::whole(&source.shape), memory).await;
        Ok(convert(&items.map_err(|error| room.restate(error))?).map(|items| {
            let bytes = items.len() as u64;
            (source.stretches[0].member.holding(&shape, items.into(), encoding.item, encoding.fill), bytes)
        }))
    }

    /// All of the source's array, [`Self::rewritten`] and kept.
    async fn held(
        &self,
        room: &mut Room<'_>,
        convert: impl Fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<Option<Arc<Members>>> {
        let members = self.source.members(self.choice.array)?;
        let Some((member, bytes)) = self.rewritten(&members, room, convert).await? else { return Ok(None) };
        room.hold(bytes)?;
        Ok(Some(Arc::new(Members::single(member))))
    }

    /// How an array that is kept once differs between the two, if it does.
    pub async fn other_values(&self, room: &mut Room<'_>) -> Result<Option<String>> {
        let ([own, model], sides) =
            (self.forms()?, [self.source.members(self.choice.array)?, self.target.members(self.index)?]);
        let mut source = sides[0].stretches[0].member.clone();
        let is_time = times::needs_converting(own, model);
        let is_changed = self.choice.rewrite.is_some() || self.choice.rounding.is_some();
        if is_time || is_changed {
            let (alone, shape) = (Arc::new(Members::single(source.clone())), &source.encoding.shape.clone());
            let items = read_values(&alone, &Region::whole(shape), room.working() / 3).await;
            let mut items = items.map_err(|error| room.restate(error))?;
            let order: Vec<usize> = (0..shape.len()).collect();
            if let Some(rewrite) = &self.choice.rewrite {
                rewrite(&vec![0; shape.len()], shape, &order, &mut items);
            }
            if let Some(rounding) = &self.choice.rounding {
                if rounding.apply(&mut items, &Part { shape, chunk: shape, order: &order }).is_err() {
                    return Ok(Some("has values here that cannot be rounded".to_owned()));
                }
                items.truncate(product(shape) as usize * rounding.to.size);
            }
            let item = if is_time { model } else { own }.data_type.size;
            let Some(items) = (if is_time { times::converted(&items, own, model) } else { Some(items) }) else {
                return Ok(Some("has other times here than in the target".to_owned()));
            };
            source = source.holding(shape, items.into(), Some(item), vec![0; item]);
        } else if let Some((aspect, values, _)) = other_meaning(own, model) {
            return Ok(Some(differs(aspect, values)));
        }
        let (is_text, to) = (self.needs_rewriting_texts()?, &model.data_type);
        if is_text {
            let (alone, from) = (Arc::new(Members::single(source)), self.source_type()?);
            let Some((member, _)) = self.rewritten(&alone, room, |items| texts::converted(items, &from, to)).await?
            else {
                return Ok(Some("has other values here than in the target".to_owned()));
            };
            source = member;
        }
        let from = if is_time || is_text { to } else { &own.data_type };
        let widened = wider(to, from).and_then(|common| {
            Some((retyped(&source, from, &common)?, retyped(&sides[1].stretches[0].member, to, &common)?, common))
        });
        let Some((source, target, common)) = widened else {
            return Ok(Some(differs("the dtype", [from.numpy(), to.numpy()])));
        };

        let found = differences(&self.pairs(source, &target, room).await?, NumberType::of(&common), room).await?;
        Ok(found.into_iter().flatten().reduce(f64::max).map(|largest| {
            let by = if largest.is_nan() {
                String::new()
            } else {
                format!(": the largest difference is {:?}", largest as f32)
            };
            format!("has other values here than in the target{by}")
        }))
    }

    /// The boxes of the selection, each with where the target has it.
    async fn pairs(&self, source: Member, target: &Member, room: &Room<'_>) -> Result<Vec<Pair>> {
        let (picks, shape) = (self.picks(), self.shape());
        if !picks.iter().any(Picks::has_gaps) {
            let pair = |picked: Picked| [(target.clone(), picked.placed()), (source.clone(), picked.hull())];
            return Ok(Picked::all(&picks).into_iter().map(pair).collect());
        }
        let hull: Region = picks.iter().map(Picks::hull).collect();
        let items = read_values(&Arc::new(Members::single(source.clone())), &hull, room.working() / 3).await;
        let taken = take(&items.map_err(|error| room.restate(error))?, &hull, &picks, source.item());
        let held = source.holding(&shape, taken.into(), source.item(), source.fill());
        Ok(vec![[(target.clone(), Region::whole(&shape)), (held, Region::whole(&shape))]])
    }
}

/// `member`, whose converted items are of type `from`, with items of the wider type `to`.
fn retyped(member: &Member, from: &DataType, to: &DataType) -> Option<Member> {
    let conversion = match member.conversion.as_deref() {
        _ if from == to => return Some(member.clone()),
        None => Some(conversion(from, to)),
        Some(Conversion::Swap(_)) => {
            let stored = from.clone().with_byte_order(!from.big_endian);
            (stored != *to).then(|| conversion(&stored, to))
        }
        Some(Conversion::Widen { from, .. }) => Some(Conversion::Widen { from: *from, to: NumberType::of(to)? }),
        Some(Conversion::Pad { from: size, .. }) if from.big_endian == to.big_endian => {
            Some(Conversion::Pad { from: *size, to: to.size })
        }
        Some(Conversion::Unpack(unpacking)) if !to.big_endian => {
            Some(Conversion::Unpack(Unpacking { to: NumberType::of(to)?, ..unpacking.clone() }))
        }
        Some(_) => return None,
    };
    Some(Member { conversion: conversion.map(Arc::new), ..member.clone() })
}

/// `None` unless every number stays what it is.
fn narrowed(items: &[u8], from: NumberType, to: NumberType) -> Option<Vec<u8>> {
    let mut converted = vec![0; items.len() / from.size * to.size];
    let mut pairs = items.chunks_exact(from.size).zip(converted.chunks_exact_mut(to.size));
    pairs.all(|(item, out)| to.write(from.read(item), out)).then_some(converted)
}
