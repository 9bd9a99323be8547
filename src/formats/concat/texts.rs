//! Text of one type as text of another. xarray stores the strings of a NetCDF file with a fixed size.

use std::borrow::Cow;

use crate::zarr::{DataType, Kind, framing};

pub fn is_text(data_type: &DataType) -> bool {
    matches!(data_type.kind, Kind::Text | Kind::Blob | Kind::FixedBytes | Kind::Utf32)
}

/// `None` unless every text stays what it is.
pub fn converted(items: &[u8], from: &DataType, to: &DataType) -> Option<Vec<u8>> {
    let Some(size) = to.item() else {
        let (mut chunk, mut count) = (vec![0; framing::HEADER], 0u32);
        for text in decoded(items, from) {
            let text = text.filter(|text| to.kind == Kind::Blob || str::from_utf8(text).is_ok())?;
            let start = chunk.len();
            chunk.resize(start + framing::HEADER + text.len(), 0);
            framing::put(&text, &mut chunk[start..]);
            count = count.checked_add(1)?;
        }
        chunk[..framing::HEADER].copy_from_slice(&count.to_le_bytes());
        return Some(chunk);
    };
    let mut padded = Vec::new();
    for text in decoded(items, from) {
        // Readers would take a last zero for padding.
        let text = text.filter(|text| text.last() != Some(&0))?;
        let text = if to.kind == Kind::Utf32 { to_utf32(&text, to.big_endian)?.into() } else { text };
        let padding = size.checked_sub(text.len())?;
        padded.extend(text.iter().copied().chain(std::iter::repeat_n(0, padding)));
    }
    Some(padded)
}

/// Each item without its padding, in UTF-8 if it was in UTF-32. `None` for one that is not valid in that.
fn decoded<'a>(items: &'a [u8], from: &'a DataType) -> Box<dyn Iterator<Item = Option<Cow<'a, [u8]>>> + 'a> {
    let Some(size) = from.item() else { return Box::new(framing::items(items).map(|text| Some(text.into()))) };
    let decode = |item: &'a [u8]| {
        if from.kind != Kind::Utf32 {
            return Some(item[..item.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].into());
        }
        let code = if from.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let text: Option<String> = item.as_chunks().0.iter().map(|&unit| char::from_u32(code(unit))).collect();
        Some(text?.trim_end_matches('\0').as_bytes().to_vec().into())
    };
    Box::new(items.chunks_exact(size).map(decode))
}

fn to_utf32(text: &[u8], big_endian: bool) -> Option<Vec<u8>> {
    let unit = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
    Some(str::from_utf8(text).ok()?.chars().flat_map(|character| unit(character.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_converted_exactly_or_not_at_all() {
        let fixed = |kind, size, big_endian| DataType { kind, size, big_endian };
        let free = DataType::variable(Kind::Text);
        let framed = |texts: &[&str]| framing::chunk(texts.iter().map(|text| text.as_bytes()), texts.len() as u64);
        let texts = framed(&["né", "", "a\0b"]);
        for other in [fixed(Kind::Utf32, 12, false), fixed(Kind::Utf32, 16, true), fixed(Kind::FixedBytes, 3, false)] {
            let there = converted(&texts, &free, &other).unwrap();
            assert_eq!((there.len(), converted(&there, &other, &free)), (3 * other.size, Some(texts.clone())));
        }
        assert_eq!(converted(&framed(&["é"]), &free, &fixed(Kind::Utf32, 8, true)).unwrap(), b"\0\0\0\xe9\0\0\0\0");
        assert_eq!(converted(&texts, &free, &fixed(Kind::Utf32, 8, false)), None);
        assert_eq!(converted(&framed(&["a\0"]), &free, &fixed(Kind::FixedBytes, 3, false)), None);
        assert_eq!(converted(b"n\xe9", &fixed(Kind::FixedBytes, 2, false), &free), None);
    }
}
