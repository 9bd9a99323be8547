//! LZMA in the three containers of Python's `lzma` module: xz, "alone" and raw.

use std::io::{Cursor, Read, Write};

use lzma_rust2::filter::bcj::{BcjReader, BcjWriter};
use lzma_rust2::filter::delta::{DeltaReader, DeltaWriter};
use lzma_rust2::{
    CheckType, FilterConfig, FilterType, Lzma2Options, Lzma2Reader, Lzma2Writer, LzmaOptions, LzmaReader, LzmaWriter,
    XzOptions, XzReader, XzWriter,
};
use serde_json::{Map, Value, json};

use super::output::{Failure, Written, read_all};
use super::settings::Settings;

const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
const LZMA1: i64 = 0x4000_0000_0000_0001;
const LZMA2: i64 = 0x21;
const DELTA: i64 = 3;
const DEFAULT_PRESET: i64 = 6;
/// The bit of a preset that asks for a slower search.
const EXTREME: i64 = 1 << 31;
const SMALLEST_DICTIONARY: u32 = 4096;
/// The dictionary of the highest preset.
const USUAL_DICTIONARY: u32 = 64 << 20;
/// The most that a header can ask for in probability tables, with the readers' buffers.
const TABLES: u64 = 7 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Container {
    Xz,
    Alone,
    Raw1,
    Raw2,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Lzma {
    container: Container,
    check: i64,
    preset: u32,
    dictionary: u32,
    /// `lc`, `lp` and `pb`.
    context_bits: [u32; 3],
    /// The filters before the compressor, each with its distance or start offset.
    filters: Vec<(FilterType, u32)>,
    /// As the source wrote it.
    config: Value,
}

impl Lzma {
    pub(super) fn with_preset(preset: u32) -> Self {
        let options = LzmaOptions::with_preset(preset);
        Self {
            container: Container::Xz,
            check: -1,
            preset,
            dictionary: options.dict_size,
            context_bits: [options.lc, options.lp, options.pb],
            filters: Vec::new(),
            config: json!({"format": 1, "check": -1, "preset": preset, "filters": null}),
        }
    }

    pub(super) fn parse(settings: Settings) -> Result<Self, String> {
        let listed = |filter| Value::as_object(filter).map(Settings).ok_or("'filters' must be a list of objects");
        let mut filters = match settings.get("filters") {
            None => Vec::new(),
            Some(Value::Array(filters)) if filters.len() <= 4 => {
                filters.iter().map(listed).collect::<Result<_, _>>()?
            }
            Some(_) => return Err("'filters' must be a list of at most four filters".to_owned()),
        };
        let none = Map::new();
        let last = filters.pop();
        let preset = last.unwrap_or(settings).integer("preset", 0..=EXTREME + 9, DEFAULT_PRESET)? & !EXTREME;
        let last = last.unwrap_or(Settings(&none));
        let usual = Self::with_preset(preset.min(9) as u32);
        let (format, check) = (settings.integer("format", 0..=3, 1)?, settings.integer("check", -1..=15, -1)?);
        let container = match (format, last.integer("id", 0..=i64::MAX, 0)?) {
            (0 | 1, 0 | LZMA2) => Container::Xz,
            (2, 0 | LZMA1) if filters.is_empty() => Container::Alone,
            (3, LZMA1) => Container::Raw1,
            (3, LZMA2) => Container::Raw2,
            _ => return Err(format!("'filters' does not end in a compressor that suits format {format}")),
        };
        let bits = |name, usual: u32| last.integer(name, 0..=4, usual.into()).map(|bits| bits as u32);
        let [lc, lp, pb] = usual.context_bits;
        let context_bits = [bits("lc", lc)?, bits("lp", lp)?, bits("pb", pb)?];
        if context_bits[0] + context_bits[1] > 4 {
            return Err("'lc' and 'lp' add up to more than 4".to_owned());
        }
        let dictionary = last.integer("dict_size", SMALLEST_DICTIONARY.into()..=3 << 29, usual.dictionary.into())?;
        let (preset, listed) = (settings.get("preset"), settings.get("filters"));
        Ok(Self {
            container,
            check,
            preset: usual.preset,
            dictionary: dictionary as u32,
            context_bits,
            filters: filters.into_iter().map(parse_filter).collect::<Result<_, _>>()?,
            config: json!({"format": format, "check": check, "preset": preset, "filters": listed}),
        })
    }

    pub(super) fn config(&self) -> Value {
        self.config.clone()
    }

    pub(super) fn preset(&self) -> u32 {
        self.preset
    }

    /// The reader's window grows by doubling, with the output, up to the dictionary's size.
    pub(super) fn decode_workspace(&self, len: u64) -> u64 {
        2 * len.min(self.largest_dictionary()) + TABLES
    }

    pub(super) fn encode_workspace(&self, len: u64) -> u64 {
        // A raw stream's filters each take a copy of the input.
        let copies = if self.container == Container::Xz { 0 } else { self.filters.len().min(2) as u64 };
        let encoder = (u64::from(self.options(len).get_memory_usage()) << 10) + (1 << 20);
        encoder.saturating_add(copies.saturating_mul(len))
    }

    pub(super) fn decode(&self, input: &[u8], output: &mut [u8]) -> Written {
        let limit_kb = match self.largest_dictionary() {
            largest if output.len() as u64 > largest => ((largest + TABLES) >> 10) as u32,
            _ => u32::MAX,
        };
        let [lc, lp, pb] = self.context_bits;
        let mut stream: Box<dyn Read> = match self.container {
            Container::Raw1 => Box::new(LzmaReader::new(input, u64::MAX, lc, lp, pb, self.dictionary, None)?),
            Container::Raw2 => Box::new(Lzma2Reader::new(input, self.dictionary, None)),
            _ if input.starts_with(XZ_MAGIC) => {
                return read_all(XzReader::new_mem_limit(input, true, limit_kb), output);
            }
            _ => return read_all(LzmaReader::new_mem_limit(input, limit_kb, None)?, output),
        };
        for &(filter, property) in self.filters.iter().rev() {
            stream = unfiltered(stream, filter, property as usize);
        }
        read_all(stream, output)
    }

    pub(super) fn encode(&self, input: &[u8], output: &mut [u8]) -> Written {
        let (lzma_options, output) = (self.options(input.len() as u64), Cursor::new(output));
        let mut filtered = std::borrow::Cow::Borrowed(input);
        if self.container != Container::Xz {
            for &(filter, property) in &self.filters {
                filtered = apply_filter(&filtered, filter, property as usize)?.into();
            }
        }
        let output = match self.container {
            Container::Xz => {
                let mut options = XzOptions::with_preset(self.preset);
                options.lzma_options = lzma_options;
                options.check_type = match self.check {
                    0 => CheckType::None,
                    1 => CheckType::Crc32,
                    10 => CheckType::Sha256,
                    _ => CheckType::Crc64,
                };
                let configure = |&(filter_type, property)| FilterConfig { filter_type, property };
                options.filters = self.filters.iter().map(configure).collect();
                fed(XzWriter::new(output, options)?, input)?.finish()
            }
            Container::Alone => fed(LzmaWriter::new_use_header(output, &lzma_options, None)?, input)?.finish(),
            Container::Raw1 => fed(LzmaWriter::new_no_header(output, &lzma_options, true)?, &filtered)?.finish(),
            Container::Raw2 => {
                fed(Lzma2Writer::new(output, Lzma2Options { lzma_options, chunk_size: None }), &filtered)?.finish()
            }
        };
        Ok(output?.position() as usize)
    }

    fn largest_dictionary(&self) -> u64 {
        self.dictionary.max(USUAL_DICTIONARY).into()
    }

    /// A dictionary longer than the input would only take memory.
    fn options(&self, len: u64) -> LzmaOptions {
        let mut options = LzmaOptions::with_preset(self.preset);
        let enough = (len.min(1 << 30) as u32).next_power_of_two().max(SMALLEST_DICTIONARY);
        options.dict_size = enough.min(self.dictionary);
        [options.lc, options.lp, options.pb] = self.context_bits;
        options
    }
}

fn parse_filter(filter: Settings) -> Result<(FilterType, u32), String> {
    let id = filter.integer("id", DELTA..=11, 0)?;
    let kind = FilterType::try_from(id as u64).map_err(|()| "a filter has no 'id'")?;
    let property = if id == DELTA {
        filter.integer("dist", 1..=256, 1)
    } else {
        filter.integer("start_offset", 0..=i32::MAX.into(), 0)
    };
    Ok((kind, property? as u32))
}

fn fed<W: Write>(mut writer: W, input: &[u8]) -> std::io::Result<W> {
    // In slices, because filters copy whatever one call gives them.
    input.chunks(64 << 10).try_for_each(|slice| writer.write_all(slice))?;
    Ok(writer)
}

fn unfiltered<'a>(stream: Box<dyn Read + 'a>, filter: FilterType, property: usize) -> Box<dyn Read + 'a> {
    let branches = match filter {
        FilterType::Delta => return Box::new(DeltaReader::new(stream, property)),
        FilterType::Lzma2 => return stream,
        FilterType::BcjX86 => BcjReader::new_x86,
        FilterType::BcjPpc => BcjReader::new_ppc,
        FilterType::BcjIa64 => BcjReader::new_ia64,
        FilterType::BcjArm => BcjReader::new_arm,
        FilterType::BcjArmThumb => BcjReader::new_arm_thumb,
        FilterType::BcjSparc => BcjReader::new_sparc,
        FilterType::BcjArm64 => BcjReader::new_arm64,
        FilterType::BcjRiscv => BcjReader::new_riscv,
    };
    Box::new(branches(stream, property))
}

fn apply_filter(input: &[u8], filter: FilterType, property: usize) -> Result<Vec<u8>, Failure> {
    let output = Vec::with_capacity(input.len());
    let branches = match filter {
        FilterType::Delta => return Ok(fed(DeltaWriter::new(output, property), input)?.into_inner()),
        FilterType::Lzma2 => return Ok(input.to_vec()),
        FilterType::BcjX86 => BcjWriter::new_x86,
        FilterType::BcjPpc => BcjWriter::new_ppc,
        FilterType::BcjIa64 => BcjWriter::new_ia64,
        FilterType::BcjArm => BcjWriter::new_arm,
        FilterType::BcjArmThumb => BcjWriter::new_arm_thumb,
        FilterType::BcjSparc => BcjWriter::new_sparc,
        FilterType::BcjArm64 => BcjWriter::new_arm64,
        FilterType::BcjRiscv => BcjWriter::new_riscv,
    };
    Ok(fed(branches(output, property), input)?.finish()?)
}
