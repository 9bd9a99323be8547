//! Fields that a writer has added to a node's own document. They have no place in the other format.

use super::draft::Draft;
use crate::zarr::format::ZarrFormat;
use crate::zarr::storage::V3_FIELDS;

const V2_FIELDS: [&str; 6] = ["chunks", "dtype", "order", "compressor", "filters", "dimension_separator"];

pub fn warn(Draft { selected, format, nodes, notes }: &mut Draft) {
    let dataset = selected.dataset;
    for node in nodes.iter().filter(|_| *format != dataset.format) {
        let array = selected.at(&node.path).map(|kept| &kept.array.fields);
        let Some(fields) = array.or_else(|| dataset.group(&node.path).map(|group| &group.fields)) else { continue };
        for name in fields.names().filter(|name| !V2_FIELDS.contains(name) && !V3_FIELDS.contains(name)) {
            let kept_in = if *format == ZarrFormat::V2 { ZarrFormat::V3 } else { ZarrFormat::V2 };
            notes.add(node, format!("the field '{name}' of its document is lost: to keep it, keep Zarr v{kept_in}"));
        }
    }
}
