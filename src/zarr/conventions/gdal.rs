//! What a conversion or a compressor costs GDAL. Its NoData is the fill value in both formats, where xarray's mark is that only in v2.

use super::draft::Draft;
use crate::zarr::fill;
use crate::zarr::format::ZarrFormat;

/// GDAL leaves at least one of these on an array.
const MARKS: [&str; 3] = ["COLOR_INTERPRETATION", "AREA_OR_POINT", "_CRS"];

pub fn warn(Draft { selected, format, nodes, notes }: &mut Draft) {
    for node in nodes.iter() {
        let has_overviews = || node.attributes.object("multiscales").is_some_and(|pyramid| pyramid.contains("layout"));
        if *format == ZarrFormat::V2 && selected.dataset.format != *format && has_overviews() {
            notes.add(
                node,
                "GDAL finds the levels of its multiscales only in Zarr v3: for that reader, keep that format",
            );
        }
        let Some(array) = selected.at(&node.path).map(|kept| kept.array) else { continue };
        let is_gdals = MARKS.iter().any(|name| array.attributes.contains(name));
        if is_gdals && node.fields.get("compressor").is_some_and(|codec| codec["id"] == "bz2") {
            notes.add(node, "GDAL cannot read 'bz2': for that reader, give --compressor zstd");
        }
        let Some(storage) = array.storage().ok().filter(|_| array.format != *format) else { continue };
        let written = node.fields.get("fill_value").unwrap_or_default();
        if *format == ZarrFormat::V3 && is_gdals && !storage.has_fill {
            let note = "GDAL will take 0 for NoData, since Zarr v3 needs a fill value: for that reader, keep Zarr v2";
            notes.add(node, note);
        }
        // xarray gives zero to an array without a mark, and a file's fill value marks nothing.
        let is_chosen = storage.fill.iter().any(|&byte| byte != 0) && array.members.is_none();
        let is_lost = written.is_null() && storage.has_fill && (is_gdals || is_chosen);
        if let Some(fill) = fill::to_json(&storage.fill, &storage.data_type).filter(|_| is_lost) {
            let note = format!(
                "its fill_value {fill}, which GDAL reads as NoData, becomes null, since in Zarr v2 xarray would hide \
                 such values. To keep it, give the source's array the attribute _FillValue: {fill}, or keep Zarr v3"
            );
            notes.add(node, note);
        }
    }
}
