//! References give an array one grid and one way of decoding. This checks that the chunks of all parts fit them.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

use crate::error::Result;
use crate::formats::{Part, Variable, alike, differs};
use crate::grid::{gcd, product};
use crate::text::tuple;
use crate::units::MIB;
use crate::zarr::codec::Codec;
use crate::zarr::members::{Member, Places};
use crate::zarr::{Attributes, Encoding, show_item};

const RECHUNK: &str = "References cannot say that: rechunk the parts instead, by giving them as --source";
/// What is stored in one piece is referred to in chunks of up to this size.
const PIECE_BYTES: u64 = 16 * MIB;

/// What one part supplies of an array, as the part stores it.
pub struct Share<'a> {
    pub part: &'a Part,
    pub variable: Variable,
    /// Along the joined axis.
    pub range: Range<u64>,
}

impl Share<'_> {
    fn encoding(&self) -> &Encoding {
        &self.variable.member.encoding
    }

    fn refuse<T>(&self, problem: &str) -> Result<T> {
        Err(self.part.place.refuse(format!("{problem}. {RECHUNK}")))
    }

    fn zarray(&self) -> Result<Attributes> {
        let (title, mut zarray) =
            (self.variable.title(), self.variable.form.zarray.clone().unwrap_or(Ok(Attributes::default())));
        zarray.iter_mut().for_each(|zarray| zarray.set("chunks", json!(self.encoding().chunks)));
        zarray.map_err(|problem| {
            let remedy = "Write the parts with --zarr-format 2";
            self.part.place.refuse(format!(
                "references are Zarr v2, which cannot describe {title} as it is stored ({problem}). {remedy}"
            ))
        })
    }

    /// Refuses chunks that a reader of Zarr would not decode to their values.
    fn check_plain(&self) -> Result<()> {
        let (Member { encoding, places, store, .. }, title) = (&self.variable.member, self.variable.title());
        let mut len = Some(product(&encoding.chunks).saturating_mul(encoding.item.unwrap_or(0) as u64));
        for codec in encoding.codecs.codecs().iter().filter(|_| self.part.place.is_file()) {
            if matches!(codec, Codec::Shuffle { item } if len.is_none_or(|len| !len.is_multiple_of(*item as u64))) {
                return self
                    .refuse(&format!("{title} is shuffled after another filter, which Zarr's shuffle cannot undo"));
            }
            len = len.and_then(|len| codec.exact_encoded(len));
        }
        match places {
            Places::Held(_) => {
                self.refuse(&format!("{title} is not stored in chunks, and is too large to hold inline"))
            }
            Places::Table { extent: Some(_), .. } => self.refuse(&format!("{title} is shorter than its dimension")),
            Places::Table { slots, .. } if slots.iter().any(|slot| slot.skipped != 0) => {
                self.refuse(&format!("some chunks of {title} went without some of its filters"))
            }
            Places::Objects if store.is_indexed() && encoding.shards.is_some() => {
                self.refuse(&format!("{title} has shards inside other files"))
            }
            _ => Ok(()),
        }
    }

    fn check_like(&self, first: &Self, model: &Attributes) -> Result<()> {
        let differ =
            |aspect: &str, values: [String; 2]| self.refuse(&differs(&self.variable, first.part, aspect, values));
        let (zarray, meanings) = (self.zarray()?, [self, first].map(|share| &share.variable.form.meaning));
        let fields = ["dtype", "fill_value", "chunks", "order", "filters"].map(|name| (name, [&zarray, model]));
        let is_same_time = [self, first].map(|share| share.variable.form.coordinate().and_then(|own| own.time()));
        let units = ["units", "calendar"]
            .map(|name| (name, meanings))
            .into_iter()
            .filter(|_| is_same_time[0].is_none() || is_same_time[0] != is_same_time[1]);
        for (name, documents) in fields.into_iter().chain(units) {
            let values = documents.map(|document| document.get(name).unwrap_or_default());
            if !alike(&values[0], &values[1]) {
                return differ(name, values.map(|value| value.to_string()));
            }
        }
        let encodings = [self, first].map(Share::encoding);
        if !decode_alike(encodings) {
            return differ("the compressor and codecs", encodings.map(|encoding| encoding.codecs.to_string()));
        }
        if encodings[0].fill != encodings[1].fill {
            let show = |share: &Self| show_item(&share.encoding().fill, &share.variable.form.data_type);
            return differ("the fill value", [self, first].map(show));
        }
        Ok(())
    }

    /// It must start where a chunk does, and end there too if another follows.
    fn check_ends(&self, axis: usize, is_last: bool) -> Result<()> {
        let (chunk, Range { start, end }) = (self.encoding().chunks[axis], self.range.clone());
        if start.is_multiple_of(chunk) && (is_last || end.is_multiple_of(chunk)) {
            return Ok(());
        }
        let (title, dim) =
            (self.variable.title(), self.variable.form.dims[axis].clone().unwrap_or_else(|| format!("dim_{axis}")));
        self.refuse(&if (start, end) == (0, self.variable.shape()[axis]) {
            format!("the length of {title} along '{dim}', {end}, is no multiple of its chunks' length, {chunk}, and only the last part may end inside a chunk")
        } else {
            format!("{title} is taken from {start} to {end} along '{dim}', which cuts its chunks of {}", tuple(&self.encoding().chunks))
        })
    }
}

/// The level of a compressor does not matter to its decoder.
fn decode_alike([a, b]: [&Encoding; 2]) -> bool {
    let is_alike = |pair| matches!(pair, (&Codec::Zlib { .. }, &Codec::Zlib { .. })) || pair.0 == pair.1;
    a.codecs.codecs().len() == b.codecs.codecs().len() && a.codecs.codecs().iter().zip(b.codecs.codecs()).all(is_alike)
}

/// The `.zarray` of all `shares`, without its shape. `axis` is the joined one, if the parts have it.
pub fn check(shares: &[Share], axis: Option<usize>) -> Result<Attributes> {
    let (first, zarray) = (&shares[0], shares[0].zarray()?);
    for (number, share) in shares.iter().enumerate() {
        share.check_plain()?;
        share.check_like(first, &zarray)?;
        if matches!(share.variable.member.places, Places::Rows { .. }) && !is_in_rows(shares) {
            return share.refuse(&format!(
                "{} is stored in one piece here, and in chunks in other parts",
                share.variable.title()
            ));
        }
        axis.map_or(Ok(()), |axis| share.check_ends(axis, number + 1 == shares.len()))?;
    }
    Ok(zarray)
}

pub fn is_in_rows(shares: &[Share]) -> bool {
    shares.iter().all(|share| matches!(share.variable.member.places, Places::Rows { .. }))
}

/// Gives shares that are [in rows](is_in_rows) chunks that are whole, and one range of a file, in every part.
pub fn cut_rows(shares: &mut [Share], joined: Option<usize>) {
    let (shape, item) = (shares[0].variable.shape().to_vec(), shares[0].encoding().fill.len() as u64);
    let (mut chunks, mut bytes) = (vec![1; shape.len()], item);
    for axis in (0..shape.len()).rev() {
        let has_gaps =
            |share: &Share| matches!(share.variable.member.places, Places::Rows { stride, .. } if stride != bytes);
        if axis == 0 && shares.iter().any(has_gaps) {
            break;
        }
        let ends = shares.iter().flat_map(|share| [share.range.start, share.range.end]);
        let unit = if Some(axis) == joined { ends.fold(0, gcd) } else { shape[axis] };
        chunks[axis] =
            (1..=unit.min(PIECE_BYTES / bytes)).rev().find(|&length| unit.is_multiple_of(length)).unwrap_or(1);
        if shares.iter().any(|share| share.variable.shape()[axis] != chunks[axis]) {
            break;
        }
        bytes *= chunks[axis];
    }
    shares.iter_mut().for_each(|share| Arc::make_mut(&mut share.variable.member.encoding).chunks.clone_from(&chunks));
}
