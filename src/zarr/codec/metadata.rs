//! Codecs as Zarr metadata names them, in both formats.

use std::fmt::{self, Display};

use serde_json::{Map, Value, json};

use super::blosc::Blosc;
use super::checksum::{Algorithm, Checksum};
use super::filters::Delta;
use super::kinds::Codec;
use super::lzma::Lzma;
use super::pcodec::Pcodec;
use super::settings::Settings;
use super::{dialects, zstd};
use crate::zarr::data_type::DataType;
use crate::zarr::format::ZarrFormat;

/// The most that LZ4 can be hurried.
pub const MAX_ACCELERATION: i64 = 65_537;

impl Codec {
    /// Reads a v2 `id` or a v3 `name` with its configuration. `dtype` is the numpy type of the items that the codec is
    /// given. `None`: no codec here has that name.
    pub fn parse(name: &str, config: &Map<String, Value>, dtype: &str) -> Result<Option<Self>, String> {
        let (id, config) = dialects::in_numcodecs(name, config)?;
        Self::from_settings(&id, Settings(&config), dtype)
    }

    fn from_settings(id: &str, settings: Settings, dtype: &str) -> Result<Option<Self>, String> {
        // zlib reads -1 as its default level, and libdeflate has levels up to 12.
        let deflate_level =
            || settings.integer("level", -1..=12, 1).map(|level| u32::try_from(level).unwrap_or(6).min(9));
        let checksum = |algorithm: Algorithm| {
            let at_start = match settings.text("location")? {
                None => algorithm.usually_at_start(),
                Some("start") => true,
                Some("end") => false,
                Some(other) => return Err(format!("'location' is '{other}', not 'start' or 'end'")),
            };
            Ok(Self::Checksum(Checksum { algorithm, at_start }))
        };
        Ok(Some(match id {
            "blosc" => Self::Blosc(Blosc::parse(settings, DataType::from_numpy(dtype).map_or(1, |items| items.size))?),
            "zstd" => Self::Zstd {
                level: settings.clamped("level", zstd::LEVELS, 0)? as i32,
                checksum: settings.flag("checksum")?,
            },
            "gzip" => Self::Gzip { level: deflate_level()? },
            "zlib" => Self::Zlib { level: deflate_level()? },
            "bz2" => Self::Bz2 { level: settings.integer("level", 1..=9, 1)? as u32 },
            "lz4" => Self::Lz4 { acceleration: settings.clamped("acceleration", 1..=MAX_ACCELERATION, 1)? as i32 },
            "lzma" => Self::Lzma(Lzma::parse(settings)?),
            "pcodec" => Self::Pcodec(Pcodec::parse(settings, dtype)?),
            "crc32" => checksum(Algorithm::Crc32)?,
            "crc32c" => checksum(Algorithm::Crc32c)?,
            "adler32" => checksum(Algorithm::Adler32)?,
            "fletcher32" => checksum(Algorithm::Fletcher32)?,
            "jenkins_lookup3" if settings.get("prefix").is_some() => return Err("'prefix' is not supported".to_owned()),
            "jenkins_lookup3" => {
                checksum(Algorithm::Jenkins { seed: settings.integer("initval", 0..=u32::MAX.into(), 0)? as u32 })?
            }
            "shuffle" => Self::Shuffle { item: settings.integer("elementsize", 0..=i32::MAX.into(), 4)? as usize },
            "delta" => Self::Delta(Delta::parse(settings, dtype)?),
            "packbits" => Self::PackBits,
            "base64" => Self::Base64,
            _ => return Ok(None),
        }))
    }

    /// The codec's id in numcodecs.
    pub fn name(&self) -> &str {
        match self {
            Self::Blosc(_) => "blosc",
            Self::Zstd { .. } => "zstd",
            Self::Gzip { .. } => "gzip",
            Self::Zlib { .. } => "zlib",
            Self::Bz2 { .. } => "bz2",
            Self::Lz4 { .. } => "lz4",
            Self::Lzma(_) => "lzma",
            Self::Pcodec(_) => "pcodec",
            Self::Checksum(checksum) => match checksum.algorithm {
                Algorithm::Crc32 => "crc32",
                Algorithm::Crc32c => "crc32c",
                Algorithm::Adler32 => "adler32",
                Algorithm::Fletcher32 => "fletcher32",
                Algorithm::Jenkins { .. } => "jenkins_lookup3",
            },
            Self::Shuffle { .. } => "shuffle",
            Self::Delta(_) => "delta",
            Self::PackBits => "packbits",
            Self::Base64 => "base64",
            Self::Registered(codec) => &codec.name,
            Self::ReadOnly(step) => step.0.name(),
        }
    }

    /// An entry for `compressor` or `filters`.
    pub fn to_v2(&self) -> Option<Value> {
        if let Self::Registered(codec) = self {
            return codec.entry(ZarrFormat::V2);
        }
        let mut entry = Map::from_iter([("id".to_owned(), self.name().into())]);
        entry.append(self.numcodecs_config().as_object_mut()?);
        Some(entry.into())
    }

    /// An entry for `codecs`, if Zarr v3 has one. Delta and packbits go before the `bytes` codec, and pcodec instead of it.
    pub fn to_v3(&self) -> Option<Value> {
        let (prefix, config) = match self {
            Self::Blosc(blosc) => ("", blosc.v3_config()),
            Self::Zstd { level, checksum } => ("", json!({"level": level, "checksum": checksum})),
            Self::Gzip { .. } => ("", self.numcodecs_config()),
            Self::Checksum(Checksum { algorithm: Algorithm::Crc32c, at_start: false }) => {
                return Some(json!({"name": "crc32c"}));
            }
            Self::Registered(codec) => return codec.entry(ZarrFormat::V3),
            Self::Base64 | Self::ReadOnly(_) => return None,
            _ => ("numcodecs.", self.numcodecs_config()),
        };
        Some(json!({"name": format!("{prefix}{}", self.name()), "configuration": config}))
    }

    fn numcodecs_config(&self) -> Value {
        match self {
            Self::Blosc(blosc) => blosc.v2_config(),
            // TensorStore and older numcodecs refuse the field.
            Self::Zstd { level, checksum: false } => json!({"level": level}),
            Self::Zstd { level, checksum: true } => json!({"level": level, "checksum": true}),
            Self::Gzip { level } | Self::Zlib { level } | Self::Bz2 { level } => json!({"level": level}),
            Self::Lz4 { acceleration } => json!({"acceleration": acceleration}),
            Self::Lzma(lzma) => lzma.config(),
            Self::Pcodec(pcodec) => pcodec.config(),
            Self::Checksum(Checksum { algorithm, at_start }) => {
                let mut config = match algorithm {
                    Algorithm::Jenkins { seed } => json!({"initval": seed, "prefix": null}),
                    _ => json!({}),
                };
                if *at_start != algorithm.usually_at_start() {
                    config["location"] = if *at_start { "start" } else { "end" }.into();
                }
                config
            }
            Self::Shuffle { item } => json!({"elementsize": item}),
            Self::Delta(Delta { number }) => json!({"dtype": number.to_string(), "astype": number.to_string()}),
            Self::PackBits | Self::Base64 => json!({}),
            Self::Registered(_) | Self::ReadOnly(_) => Value::Null,
        }
    }
}

/// Compressors appear as `--compressor` takes them.
impl Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Blosc(blosc) => write!(f, ":{blosc}"),
            Self::Zstd { level, .. } | Self::Lz4 { acceleration: level } => write!(f, ":{level}"),
            Self::Gzip { level } | Self::Zlib { level } | Self::Bz2 { level } => write!(f, ":{level}"),
            Self::Lzma(lzma) => write!(f, ":{}", lzma.preset()),
            Self::Registered(codec) if !codec.config.is_empty() => write!(f, ":{}", Value::from(codec.config.clone())),
            _ => Ok(()),
        }
    }
}
