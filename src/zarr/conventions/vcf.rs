//! VCF Zarr, whose `region_index` says in which chunks of `variants` each stretch of the genome is.

use super::draft::Draft;
use super::selected::{Cause, Kept, Objection, Selected};
use crate::key;

const MARK: &str = "vcf_zarr_version";
const VARIANTS: &str = "variants";
const NUMBERED: [&str; 2] = ["alleles", "contigs"];

/// The arrays of `group` that run along the variants, each with that axis.
fn along_variants<'a>(selected: &Selected<'a>, group: &str) -> impl Iterator<Item = (Kept<'a>, usize)> {
    selected.within(group).filter_map(|kept| Some((kept, kept.axis(VARIANTS)?)))
}

pub fn check(selected: &Selected) -> Result<(), Objection> {
    for group in selected.groups().filter(|group| group.attributes.contains(MARK)) {
        let index = key::join(&group.path, "region_index");
        for (kept, axis) in along_variants(selected, &group.path).filter(|_| selected.at(&index).is_some()) {
            let [before, after] =
                [&kept.array.chunks, &kept.choice.chunks].map(|chunks| chunks[axis].min(kept.array.shape[axis]));
            if kept.cuts(axis) || before != after {
                let cause = if kept.cuts(axis) { Cause::Ranges } else { Cause::Chunks };
                return cause.object(format!(
                    "'{index}' holds the numbers of the source's chunks along '{VARIANTS}', so queries by region would \
                     miss variants. Leave that dimension as it is, or give --drop {index} and build the index anew"
                ));
            }
        }
    }
    Ok(())
}

pub fn warn(Draft { selected, nodes, notes, .. }: &mut Draft) {
    for node in nodes.iter().filter(|node| node.attributes.contains(MARK)) {
        let is_numbered = |dim: &&str| NUMBERED.contains(dim);
        if let Some(dim) = selected.within(&node.path).flat_map(Kept::cut_dims).find(is_numbered) {
            notes.add(node, format!("other arrays hold positions along the source's '{dim}', which no longer fit"));
        }
        let chunk = |(kept, axis): (Kept, usize)| kept.choice.chunks[axis].min(kept.choice.shape()[axis]);
        let lengths: Vec<u64> = along_variants(selected, &node.path).map(chunk).collect();
        if lengths.iter().min() != lengths.iter().max() {
            notes.add(
                node,
                format!("VCF Zarr's readers need one length of chunk along '{VARIANTS}': give it in --chunks"),
            );
        }
    }
}
