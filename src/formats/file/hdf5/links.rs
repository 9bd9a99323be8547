//! The members of a group, in any of the three ways that they are stored.

use hdf5_reader::btree_v2::BTreeV2Record;
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::link::{self, LinkMessage, LinkTarget};
use hdf5_reader::messages::link_info;
use hdf5_reader::messages::symbol_table_msg::{self, SymbolTableMessage};
use hdf5_reader::symbol_table::SymbolTableNode;

use super::file::File;
use super::header::{Header, kind, parse};
use super::heaps::{Fractal, records};
use crate::formats::file::fault::{Result, damaged};

/// The kind of a symbol table's entry that is a soft link.
const SOFT_ENTRY: u32 = 2;
/// As in the HDF5 library.
const MAX_SOFT_LINKS: u32 = 16;

pub fn is_group(header: &Header) -> bool {
    [kind::SYMBOL_TABLE, kind::LINK_INFO, kind::LINK].into_iter().any(|kind| header.has(kind))
}

/// In the order of their creation where that is known, and else of their names.
pub fn links(header: &Header) -> Result<Vec<LinkMessage>> {
    let (file, mut links) = (header.file, Vec::new());
    for message in header.all(kind::LINK) {
        links.push(parse(file, &message.bytes(file)?, link::parse)?);
    }
    if let Some(table) = header.parse(kind::SYMBOL_TABLE, symbol_table_msg::parse)? {
        links.extend(in_symbol_table(file, &table)?);
    }
    if let Some(info) =
        header.parse(kind::LINK_INFO, link_info::parse)?.filter(|info| file.has(info.fractal_heap_address))
    {
        let mut heap = Fractal::open(file, info.fractal_heap_address)?;
        for record in records(file, info.btree_name_index_address)? {
            let BTreeV2Record::LinkNameHash { heap_id, .. } = record else {
                return Err(damaged("a group's index holds no links"));
            };
            links.push(parse(file, &heap.get(&heap_id)?, link::parse)?);
        }
    }
    links.sort_by(|a, b| (a.creation_order, &a.name).cmp(&(b.creation_order, &b.name)));
    Ok(links)
}

fn in_symbol_table(file: File, table: &SymbolTableMessage) -> Result<Vec<LinkMessage>> {
    let heap = LocalHeap::parse_at_storage(&file, table.heap_address, file.offset_size, file.length_size)?;
    let names = file.read(heap.data_segment_address, heap.data_segment_size)?;
    let text = |at: u64| {
        let text = Cursor::new(&names).at_offset(at)?.read_null_terminated_string()?;
        file.input.borrow(text.len() as u64).map(|()| text)
    };
    let mut nodes = Vec::new();
    file.visit_tree(table.btree_address, None, |_, node| file.input.keep(16).map(|()| nodes.push(node)))?;
    let mut links = Vec::new();
    for address in nodes {
        let count = Cursor::new(&file.read(address.saturating_add(6), 2)?).read_u16_le()?;
        let bytes = file.read(address, 8 + u64::from(count) * (24 + 2 * u64::from(file.offset_size)))?;
        for entry in SymbolTableNode::parse(&mut Cursor::new(&bytes), file.offset_size, file.length_size)?.entries {
            let target = match entry.cache_type {
                SOFT_ENTRY => LinkTarget::Soft { path: text(Cursor::new(&entry.scratch).read_u32_le()?.into())? },
                _ => LinkTarget::Hard { address: entry.object_header_address },
            };
            links.push(LinkMessage { name: text(entry.link_name_offset)?, target, creation_order: None });
        }
    }
    Ok(links)
}

/// Where a link in the group at `group` leads, through any soft links. It stays soft if it leads nowhere.
pub fn resolve(file: File, group: u64, target: &LinkTarget) -> Result<LinkTarget> {
    Ok(resolve_within(file, group, target, &mut { MAX_SOFT_LINKS })?.unwrap_or_else(|| target.clone()))
}

fn resolve_within(file: File, group: u64, target: &LinkTarget, left: &mut u32) -> Result<Option<LinkTarget>> {
    let LinkTarget::Soft { path } = target else { return Ok(Some(target.clone())) };
    let Some(fewer) = left.checked_sub(1) else { return Ok(None) };
    *left = fewer;
    let mut address = if path.starts_with('/') { file.root } else { group };
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        let find = || Ok(links(&Header::read(file, address)?)?.into_iter().find(|link| link.name == name));
        let Some(link) = file.input.step(find)? else { return Ok(None) };
        match resolve_within(file, address, &link.target, left)? {
            Some(LinkTarget::Hard { address: next }) => address = next,
            other => return Ok(other),
        }
    }
    Ok(Some(LinkTarget::Hard { address }))
}
