//! Chooses the codecs of a target array and writes them into its document.

use serde_json::{Value, json};

use super::codec::{Codec, Compressor};
use super::data_type::DataType;
use super::format::ZarrFormat;
use super::registry::Config;
use super::steps::{Role, Section, Step, name_and_config};
use super::storage::Storage;
use crate::grid::product;
use crate::json::{Object, Raw, raw};

const CHECKSUM_BYTES: u64 = 4;
const NO_ZSTD_CHECKSUM: &str = "zstd's checksum is left out, as TensorStore refuses it in Zarr v2; Zarr v3 keeps it";

pub struct Recoder<'a> {
    source: &'a Storage,
    /// The type of the items that move: the packed one, if they stay packed.
    moved: &'a DataType,
    steps: Vec<Step>,
    format: ZarrFormat,
    /// Whether the source's fields no longer say what `steps` say.
    changed: bool,
    /// What the user may not expect.
    pub notes: Vec<String>,
}

impl<'a> Recoder<'a> {
    pub fn new(source: &'a Storage, moved: &'a DataType, format: ZarrFormat) -> Self {
        let respelt: Vec<_> = source.steps.iter().map(|step| step.respelt(format)).collect();
        let changed = respelt.iter().any(Option::is_some);
        let steps = respelt.into_iter().zip(&source.steps).map(|(usual, step)| usual.unwrap_or_else(|| step.clone()));
        Self { source, moved, steps: steps.collect(), format, changed, notes: Vec::new() }
    }

    /// One that numcodecs asked for, in its own words, stays.
    pub fn drop_respelt_checksums(&mut self) {
        let (format, mut has_dropped) = (self.format, false);
        for (step, written) in self.steps.iter_mut().zip(&self.source.steps).filter(|_| format == ZarrFormat::V2) {
            if let Some(&Codec::Zstd { level, checksum: true }) = step.lossless()
                && step.written.get() != written.written.get()
                && let Some(plain) = Step::new(Codec::Zstd { level, checksum: false }, format)
            {
                (*step, has_dropped) = (plain, true);
            }
        }
        self.notes.extend(has_dropped.then(|| NO_ZSTD_CHECKSUM.to_owned()));
    }

    fn leave_out(&mut self, step: &Step, reason: &str) {
        self.changed = true;
        self.notes.push(format!("the target has the same values without the '{}' codec: {reason}", step.name));
    }

    /// Drops the filters that cannot code the same values in other chunks, and those that depend on them.
    pub fn keep_exact(&mut self, packed: bool, chunks: &[u64]) {
        let mut len = product(chunks).saturating_mul(self.moved.size as u64);
        let mut retyped = false;
        for step in std::mem::take(&mut self.steps) {
            let reason = match step.role {
                Role::Packing(..) if !packed => "not every value can be packed again, or the format lacks it",
                Role::Dropped(_) => "applied to other chunks it would change them",
                Role::Serializer(_) => "it might change them when applied again (--compressor adds another)",
                Role::Layout | Role::Framing => "",
                _ if retyped && step.section() < Section::Bytes => "it depends on another that is left out",
                Role::Lossless { width, .. } if !len.is_multiple_of(width) => {
                    "its element size does not divide the chunks"
                }
                _ => "",
            };
            if !reason.is_empty() {
                retyped |= matches!(step.role, Role::Packing(..) | Role::Dropped(_));
                self.leave_out(&step, reason);
            } else if !(retyped && step.name == "bytes") {
                len = len.saturating_add(if step.is_checksum() { CHECKSUM_BYTES } else { 0 });
                self.steps.push(step);
            }
        }
    }

    /// Fits the steps to items that are narrower than the source's, and little-endian.
    pub fn narrow(&mut self) {
        self.changed = true;
        let (size, format) = (self.moved.size, self.format);
        for step in std::mem::take(&mut self.steps) {
            let fitted = match step.lossless() {
                _ if step.name == "bytes" => continue,
                _ if matches!(step.role, Role::Layout) => Some(step.clone()),
                Some(Codec::Blosc(blosc)) => Step::new(Codec::Blosc(blosc.with_item_size(size)), format),
                Some(Codec::Shuffle { .. }) => Step::new(Codec::Shuffle { item: size }, format),
                Some(Codec::Registered(_)) => None,
                _ => Some(step.clone()).filter(|step| step.section() == Section::Bytes),
            };
            match fitted {
                Some(fitted) => self.steps.push(fitted),
                None if matches!(step.role, Role::Rounding(_)) => {}
                None => self.notes.push(format!(
                    "the target is without the '{}' codec, which was set up for the source's type",
                    step.name
                )),
            }
        }
    }

    pub fn remove_compressors(&mut self) {
        self.changed = true;
        for step in self.steps.extract_if(.., |step| step.is_compressor()).collect::<Vec<_>>() {
            // It is only taken for a compressor, so the user hears of it.
            if matches!(step.lossless(), Some(Codec::Registered(_))) {
                self.leave_out(&step, "--compressor replaces it");
            }
        }
    }

    /// Adds a compressor before any closing checksums, and before registered codecs that were given compressed bytes.
    pub fn compress(&mut self, compressor: &Compressor) -> Result<(), String> {
        let Some(codec) = compressor.codec(self.moved.size.max(1)) else { return Ok(()) };
        let step = Step::new(codec, self.format).ok_or_else(|| format!("Zarr v{} has no such codec", self.format))?;
        let closes = |step: &Step| match step.lossless() {
            Some(Codec::Registered(codec)) => codec.input_len.is_none(),
            _ => step.is_checksum(),
        };
        let at = self.steps.iter().rposition(|step| !closes(step)).map_or(0, |last| last + 1);
        self.steps.insert(at, step);
        Ok(())
    }

    /// Respells the steps for the other format. If `portable`, codecs that only zarr-python would read there give
    /// way to ones that every reader has.
    pub fn translate(&mut self, to: ZarrFormat, portable: bool) -> Result<(), String> {
        (self.format, self.changed) = (to, true);
        let mut reached = Section::Array;
        for step in std::mem::take(&mut self.steps) {
            let in_order = to == ZarrFormat::V2 || reached == Section::Array || step.section() == Section::Bytes;
            let translated = match (to, step.name.as_str()) {
                (_, "transpose" | "bytes") => continue,
                (ZarrFormat::V2, "crc32c") if portable => None,
                (ZarrFormat::V2, "zstd") if portable => {
                    let has_checksum = matches!(step.lossless(), Some(Codec::Zstd { checksum: true, .. }));
                    self.notes.extend(has_checksum.then(|| NO_ZSTD_CHECKSUM.to_owned()));
                    let level = setting(&step, "/configuration/level").unwrap_or(0) as i32;
                    Step::new(Codec::Zstd { level, checksum: false }, to)
                }
                (ZarrFormat::V3, "zlib") if portable => {
                    self.replace(&step, "gzip", setting(&step, "/level").filter(|&level| level >= 0).unwrap_or(6))
                }
                (ZarrFormat::V3, "bz2") if portable => self.replace(&step, "zstd", 9),
                _ => step.translate(to).filter(|_| in_order),
            };
            match translated {
                Some(step) => {
                    reached = step.section();
                    self.steps.push(step);
                }
                None if matches!(step.role, Role::Framing | Role::Packing(..)) => {
                    return Err(format!("Zarr v{to} has no '{}' codec", step.name));
                }
                None => self.leave_out(
                    &step,
                    &format!("it has no standard place in Zarr v{to}, and the source's format keeps it"),
                ),
            }
        }
        if to == ZarrFormat::V3 && !self.source.order.is_sorted() {
            let transpose = json!({"name": "transpose", "configuration": {"order": self.source.order}});
            self.steps.insert(0, Step::layout("transpose", raw(&transpose)));
        }
        Ok(())
    }

    /// Notes the compressors of a v3 array that are numcodecs' own, and if `with_filters`, the other such codecs.
    pub fn note_unportable(&mut self, with_filters: bool) {
        for step in self.steps.iter().filter(|step| with_filters || step.is_compressor()) {
            let name = name_and_config(&step.written, ZarrFormat::V3).map(|(name, _)| name).unwrap_or_default();
            let remedy =
                if step.is_compressor() { "All have --compressor zstd, gzip and blosc" } else { "Zarr v2 has it" };
            if name.starts_with("numcodecs.") {
                self.notes.push(format!("GDAL, TensorStore and other readers of Zarr v3 lack '{name}'. {remedy}"));
            }
        }
    }

    fn replace(&mut self, step: &Step, name: &str, level: i64) -> Option<Step> {
        self.notes.push(format!("'{}' becomes '{name}', which every reader of Zarr v3 has", step.name));
        let config = Config::from_iter([("level".to_owned(), json!(level))]);
        Step::new(Codec::parse(name, &config, "|u1").ok()??, ZarrFormat::V3)
    }

    pub fn write_v2(&self, fields: &mut Object) {
        if !self.changed {
            return;
        }
        let mut filters: Vec<&Raw> = self.steps.iter().map(|step| &step.written).collect();
        let compressor = filters.pop_if(|_| self.steps.last().is_some_and(Step::is_compressor));
        fields.set_raw("compressor", raw(&compressor));
        fields.set_raw("filters", raw(&Some(filters).filter(|filters| !filters.is_empty())));
    }

    pub fn v3_codecs(&self) -> Raw {
        let mut codecs: Vec<Raw> = self.steps.iter().map(|step| step.written.clone()).collect();
        if self.steps.iter().all(|step| step.section() != Section::Serializer) {
            let mut bytes = json!({"name": "bytes"});
            if self.moved.word() > 1 {
                bytes["configuration"] = json!({"endian": if self.moved.big_endian { "big" } else { "little" }});
            }
            codecs.insert(self.steps.iter().take_while(|step| step.section() == Section::Array).count(), raw(&bytes));
        }
        raw(&codecs)
    }
}

fn setting(step: &Step, pointer: &str) -> Option<i64> {
    serde_json::from_str::<Value>(step.written.get()).ok()?.pointer(pointer)?.as_i64()
}
