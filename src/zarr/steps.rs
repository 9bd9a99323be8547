//! One entry of an array's `filters`, `compressor` or `codecs`, and what rechunking may do with it.

use serde_json::{Value, json};

use super::cast::{CastValue, ScaleOffset};
use super::codec::{Codec, bare_name, is_usual};
use super::data_type::{DataType, Kind};
use super::filters::{Packing, RunningSum};
use super::format::ZarrFormat;
use super::number::NumberType;
use super::registry::{self, Config};
use crate::json::{Raw, excerpt, raw};

#[derive(Debug, Clone)]
pub struct Step {
    /// The v2 id, or the v3 name without `numcodecs.`.
    pub name: String,
    /// As the source wrote it.
    pub written: Raw,
    pub role: Role,
}

/// The settings of filters that are numbers, which some writers put in quotes.
const NUMBERS: [&str; 4] = ["keepbits", "digits", "scale", "offset"];

#[derive(Debug, Clone)]
pub enum Role {
    /// `transpose` and `bytes`, which only v3 spells as codecs.
    Layout,
    /// Lengths and contents of variable-length items, which is how their chunks are held decoded.
    Framing,
    /// A rounding that was done when the source was written. Readers skip it, so it is kept and not done again.
    Rounding(Config),
    /// Stored items move as they are where the fill value allows.
    Packing(Packing, Config),
    /// Decoded, and left out of the target.
    Dropped(Codec),
    /// Codecs from zarrs's registry that turn items into bytes. They may lose something, so they too are left out.
    Serializer(Codec),
    Lossless {
        codec: Codec,
        /// Its input is a whole number of these many bytes.
        width: u64,
        /// Whether it takes the items for the type that they are.
        typed: bool,
    },
}

/// Where in a v3 list of codecs a step belongs.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Section {
    Array,
    Serializer,
    Bytes,
}

/// The name and the configuration of a codec's JSON, in either format.
pub fn name_and_config(written: &Raw, format: ZarrFormat) -> Result<(String, Config), String> {
    let malformed = || format!("its codec {} is malformed", excerpt(written.get()));
    let (name, config) = match (serde_json::from_str(written.get()).map_err(|_| malformed())?, format) {
        (Value::Object(mut config), ZarrFormat::V2) => (config.shift_remove("id"), Some(config.into())),
        (Value::Object(mut codec), ZarrFormat::V3) => (codec.shift_remove("name"), codec.shift_remove("configuration")),
        (name, _) => (Some(name), None),
    };
    match (name, config) {
        (Some(Value::String(name)), Some(Value::Object(config))) => Ok((name, config)),
        (Some(Value::String(name)), None | Some(Value::Null)) => Ok((name, Config::new())),
        _ => Err(malformed()),
    }
}

/// What flows from one step to the next.
pub struct Flow {
    pub format: ZarrFormat,
    pub data_type: DataType,
    /// The byte order of a v3 array, which holds for the types that its filters name as well.
    pub big_endian: Option<bool>,
    /// Whether the items have become plain bytes.
    pub serialised: bool,
}

impl Step {
    pub fn layout(name: &str, written: Raw) -> Self {
        Self { name: name.to_owned(), written, role: Role::Layout }
    }

    /// `None`: it is not a codec that this crate runs itself.
    pub fn parse(written: &Raw, flow: &mut Flow) -> Result<Option<Self>, String> {
        let (full_name, mut config) = name_and_config(written, flow.format)?;
        let name = bare_name(&full_name);
        config.iter_mut().filter(|(name, _)| NUMBERS.contains(&name.as_str())).for_each(|(_, value)| unquote(value));
        let width = config.get("elementsize").unwrap_or(&Value::Null);
        let role = match name {
            "vlen-utf8" | "vlen-bytes" | "vlen-array" if flow.data_type.size == 0 && !flow.serialised => {
                Some(Role::Framing)
            }
            "shuffle" if is_zero(width) || width.is_null() && flow.format == ZarrFormat::V3 => {
                flow.lossless(name, &Config::from_iter([("elementsize".into(), flow.data_type.size.into())]), true)?
            }
            "scale_offset" | "cast_value" if flow.format == ZarrFormat::V3 && !flow.serialised => {
                Some(flow.registered_packing(name, config).map_err(|problem| registry::unusable(name, problem))?)
            }
            "bitround" => Some(Role::Rounding(config)),
            "quantize" | "astype" | "fixedscaleoffset" | "categorize" | "delta" => {
                flow.filter(name, &full_name, config)?
            }
            _ => flow.lossless(&full_name, &config, true)?,
        };
        let Some(role) = role else { return Ok(None) };
        let name = if let Role::Lossless { codec, .. } = &role { codec.name() } else { name }.to_owned();
        let step = Self { name, written: written.clone(), role };
        flow.serialised |= step.section() > Section::Array;
        Ok(Some(step))
    }

    /// A codec that the source does not have, spelt for `format`.
    pub fn new(codec: Codec, format: ZarrFormat) -> Option<Self> {
        let written = raw(&if format == ZarrFormat::V2 { codec.to_v2() } else { codec.to_v3() }?);
        let name = name_and_config(&written, format).ok()?.0;
        let role = Role::Lossless { codec, width: 1, typed: true };
        Some(Self { name: name.trim_start_matches("numcodecs.").to_owned(), written, role })
    }

    pub fn section(&self) -> Section {
        match (&self.role, self.name.as_str()) {
            (Role::Framing | Role::Serializer(_), _) | (_, "bytes" | "pcodec") => Section::Serializer,
            (Role::Lossless { codec: Codec::Registered(_), .. }, _) => Section::Bytes,
            (Role::Lossless { .. }, "delta" | "packbits") => Section::Array,
            (Role::Lossless { .. }, _) => Section::Bytes,
            _ => Section::Array,
        }
    }

    pub fn lossless(&self) -> Option<&Codec> {
        match &self.role {
            Role::Lossless { codec, .. } => Some(codec),
            _ => None,
        }
    }

    pub fn is_compressor(&self) -> bool {
        self.lossless().is_some_and(Codec::is_compressor)
    }

    /// Whether it is a shuffle that leaves its width to the items.
    pub fn has_zero_width(&self, format: ZarrFormat) -> bool {
        let width = || name_and_config(&self.written, format).ok()?.1.remove("elementsize");
        self.name == "shuffle" && width().is_some_and(|width| is_zero(&width))
    }

    pub fn is_checksum(&self) -> bool {
        self.lossless().is_some_and(Codec::is_checksum)
    }

    /// The same step as all readers of `format` know it, if its writer has another way to say it.
    pub fn respelt(&self, format: ZarrFormat) -> Option<Self> {
        let written: Value = serde_json::from_str(self.written.get()).ok()?;
        let settings = if format == ZarrFormat::V2 { &written } else { &written["configuration"] };
        match &self.role {
            Role::Lossless { codec: Codec::Registered(_) | Codec::Delta(_) | Codec::Pcodec(_), .. } => None,
            Role::Lossless { .. } => self.translate(format).filter(|usual| {
                serde_json::from_str(usual.written.get()).is_ok_and(|usual| !is_usual(&written, &usual))
            }),
            Role::Rounding(_) | Role::Packing(..) if NUMBERS.iter().any(|name| settings[name].is_string()) => {
                self.translate(format)
            }
            Role::Layout if self.name == "bytes" && written["name"] != "bytes" => {
                let endian = settings["endian"].as_str().unwrap_or("little");
                Some(Self::layout("bytes", raw(&json!({"name": "bytes", "configuration": {"endian": endian}}))))
            }
            _ => None,
        }
    }

    /// The same step as the other format spells it, if that has one.
    pub fn translate(&self, to: ZarrFormat) -> Option<Self> {
        let spell = |prefix: &str, config: &Config| match to {
            ZarrFormat::V2 => [("id".to_owned(), json!(self.name))].into_iter().chain(config.clone()).collect(),
            ZarrFormat::V3 => json!({"name": format!("{prefix}{}", self.name), "configuration": config}),
        };
        let written = match &self.role {
            Role::Framing if self.name != "vlen-array" => spell("", &Config::new()),
            Role::Packing(Packing::Categories { .. } | Packing::ScaleOffset(_) | Packing::CastValue(_), _) => {
                return None;
            }
            Role::Rounding(config) | Role::Packing(_, config) => spell("numcodecs.", config),
            Role::Lossless { codec, .. } if to == ZarrFormat::V2 => codec.to_v2()?,
            Role::Lossless { codec, typed: true, .. } => codec.to_v3()?,
            _ => return None,
        };
        Some(Self { written: raw(&written), ..self.clone() })
    }
}

impl Flow {
    fn lossless(&self, name: &str, config: &Config, typed: bool) -> Result<Option<Role>, String> {
        let plain = self.serialised && self.format == ZarrFormat::V2 && self.data_type.size > 0;
        let dtype = if plain { "|u1".to_owned() } else { self.data_type.numpy() };
        let codec = Codec::parse(name, config, &dtype).map_err(|problem| registry::unusable(name, problem))?;
        let Some(codec) = codec else { return Ok(None) };
        let width = match codec {
            Codec::Shuffle { item } => item.max(1),
            _ => config.get("dtype").and_then(|dtype| DataType::from_v2(dtype).ok()).map_or(1, |named| named.size),
        } as u64;
        Ok(Some(Role::Lossless { codec, width, typed }))
    }

    fn registered_packing(&mut self, name: &str, config: Config) -> Result<Role, String> {
        if name == "scale_offset" {
            return Ok(Role::Packing(Packing::ScaleOffset(ScaleOffset::parse(&config, &self.data_type)?), config));
        }
        let (cast, stored_type) = CastValue::parse(&config, &self.data_type, self.big_endian == Some(true))?;
        self.data_type = stored_type;
        Ok(Role::Packing(Packing::CastValue(cast), config))
    }

    /// A filter that names the type that it takes and the type that it stores.
    fn filter(&mut self, name: &str, full_name: &str, mut config: Config) -> Result<Option<Role>, String> {
        let unusable = |key: &str| format!("its {name} filter has no usable '{key}'");
        let mut spell_out = |key: &str, default: &DataType| {
            let data_type = match config.get(key).filter(|value| !value.is_null()) {
                None => default.clone(),
                Some(value) => DataType::from_v2(value).map_err(|_| unusable(key))?,
            };
            let big_endian = self.big_endian.unwrap_or(data_type.big_endian);
            let data_type = data_type.with_byte_order(big_endian);
            config.insert(key.to_owned(), data_type.numpy().into());
            Ok::<_, String>(data_type)
        };
        let (value_key, stored_key) =
            if name == "astype" { ("decode_dtype", "encode_dtype") } else { ("dtype", "astype") };
        let value_type = spell_out(value_key, &self.data_type)?;
        let stored_type = spell_out(stored_key, &value_type)?;
        let typed = !self.serialised && value_type == self.data_type;
        if value_type == stored_type && matches!(name, "quantize" | "astype") {
            return Ok(Some(Role::Rounding(config)));
        }
        if value_type == stored_type && name == "delta" && value_type.is_integer() {
            return self.lossless(full_name, &config, typed);
        }
        if self.serialised || value_type.size != self.data_type.size {
            return Err(format!("its {name} filter takes {value_type}, which is not what it is given"));
        }

        let stored = NumberType::of(&stored_type).ok_or_else(|| unusable(stored_key))?;
        let value = || NumberType::of(&value_type).ok_or_else(|| unusable(value_key));
        let number = |key: &str| config.get(key).and_then(Value::as_f64).ok_or_else(|| unusable(key));
        self.data_type = stored_type;
        let packing = match name {
            "delta" => return Ok(Some(Role::Dropped(Codec::read_only(RunningSum { stored, value: value()? })))),
            "fixedscaleoffset" => {
                Packing::Scale { stored, value: value()?, scale: number("scale")?, offset: number("offset")? }
            }
            "categorize" => {
                let labels = labels(&config, &value_type).ok_or_else(|| unusable("labels"))?;
                Packing::Categories { stored, item: value_type.size, labels }
            }
            _ => Packing::Cast { stored, value: value()? },
        };
        Ok(Some(Role::Packing(packing, config)))
    }
}

/// netCDF writes 0 for the size of an item.
fn is_zero(width: &Value) -> bool {
    width == 0 || width == "0"
}

fn unquote(value: &mut Value) {
    if let Some(number) = value.as_str().and_then(|text| text.trim().parse().ok()) {
        *value = Value::Number(number);
    }
}

fn labels(config: &Config, data_type: &DataType) -> Option<Vec<Vec<u8>>> {
    let bytes = if data_type.big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
    let label = |label: &Value| Some(label.as_str()?.chars().flat_map(|c| bytes(c.into())).collect());
    config.get("labels")?.as_array().filter(|_| data_type.kind == Kind::Utf32)?.iter().map(label).collect()
}
