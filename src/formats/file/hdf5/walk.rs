//! Walks the groups of a file, and outlines what they hold.

use hdf5_reader::messages::dataspace::{self, DataspaceType, UNLIMITED};
use hdf5_reader::messages::link::{LinkMessage, LinkTarget};

use super::dimensions::{self, Axes};
use super::file::File;
use super::header::{Header, kind};
use super::heaps::Global;
use super::storage::Stored;
use super::{attributes, links};
use crate::formats::file::fault::{Fault, Result, damaged};
use crate::formats::file::input::Input;
use crate::formats::file::outline::{Declared, NODE_BYTES, Node, Outline};
use crate::json::excerpt;
use crate::key;
use crate::zarr::{MAX_GROUP_DEPTH, MAX_NODES, MAX_RANK};

struct Dataset<'a> {
    node: Node,
    axes: Axes,
    stored: Result<Stored<'a>>,
}

/// What a link leads to.
enum Object<'a> {
    Group(u64),
    Dataset(Box<Dataset<'a>>),
    /// With what the user should hear of it.
    Nothing(Option<&'static str>),
}

struct Walk<'a> {
    file: File<'a>,
    heap: Global<'a>,
    groups: Vec<Node>,
    datasets: Vec<Dataset<'a>>,
    /// The addresses of the groups that the walk is in.
    above: Vec<u64>,
}

/// `None`: the file is not HDF5.
pub fn outline(input: &Input) -> Result<Option<Outline<'_>>> {
    let Some(file) = input.step(|| File::open(input))? else { return Ok(None) };
    let mut walk = Walk { file, heap: Global::new(file), groups: Vec::new(), datasets: Vec::new(), above: Vec::new() };
    walk.group(String::new(), file.root)?;
    let Walk { mut groups, datasets, .. } = walk;
    groups.iter_mut().for_each(dimensions::tidy);
    let named = dimensions::name(&datasets.iter().map(|dataset| (&dataset.node, &dataset.axes)).collect::<Vec<_>>());
    let variables = datasets.into_iter().zip(named).filter(|(dataset, _)| dimensions::is_variable(&dataset.node));
    let variables = variables.map(|(Dataset { mut node, stored, .. }, dims)| {
        let shape: Vec<u64> = dims.iter().map(|dim| dim.len).collect();
        dimensions::tidy(&mut node);
        Declared { storage: stored.map(|stored| stored.into_storage(&node, &shape)), node, dims }
    });
    Ok(Some(Outline { groups, variables: variables.collect() }))
}

impl<'a> Walk<'a> {
    fn group(&mut self, path: String, address: u64) -> Result<()> {
        let (file, number) = (self.file, self.groups.len());
        let (node, members) = file.input.step(|| {
            let header = Header::read(file, address)?;
            Ok((attributes::node(&header, path.clone(), &mut self.heap)?.0, links::links(&header)?))
        })?;
        members.iter().try_for_each(|link| file.input.keep(NODE_BYTES + 8 * (path.len() + link.name.len()) as u64))?;
        self.groups.push(node);
        self.above.push(address);
        let mut datasets = Vec::new();
        for link in members {
            if self.groups.len() + self.datasets.len() + datasets.len() > MAX_NODES {
                return Err(Fault::Unsupported(format!("it has over {MAX_NODES} variables and groups")));
            }
            let path = key::join(&path, &link.name);
            match file.input.attempt(|| self.object(&path, address, &link))? {
                Ok(Object::Group(address)) => self.group(path, address)?,
                Ok(Object::Dataset(dataset)) => datasets.push(*dataset),
                Ok(Object::Nothing(note)) => {
                    self.groups[number]
                        .notes
                        .extend(note.map(|note| format!("'{}' {note}, and is left out", link.name)));
                }
                Err(fault) => {
                    datasets.push(Dataset {
                        node: Node { path, ..Node::default() },
                        axes: Axes::default(),
                        stored: Err(fault),
                    });
                }
            }
        }
        self.above.pop();
        self.datasets.append(&mut datasets);
        Ok(())
    }

    fn object(&mut self, path: &str, group: u64, link: &LinkMessage) -> Result<Object<'a>> {
        let address = match links::resolve(self.file, group, &link.target)? {
            LinkTarget::Hard { address } => address,
            LinkTarget::Soft { .. } => return Ok(Object::Nothing(Some("is a link to nothing"))),
            LinkTarget::External { filename, .. } => {
                return Err(Fault::Unsupported(format!(
                    "it is an external link, to {:?}. Copy what it leads to into the file with `h5repack --merge`",
                    excerpt(&filename)
                )));
            }
        };
        let header = Header::read(self.file, address)?;
        if links::is_group(&header) {
            let problem = match self.above.len() {
                _ if self.above.contains(&address) => "it is a link to a group that it lies in".to_owned(),
                MAX_GROUP_DEPTH.. => format!("groups are nested deeper than the limit of {MAX_GROUP_DEPTH}"),
                _ => return Ok(Object::Group(address)),
            };
            return Err(Fault::Unsupported(problem));
        }
        let Some(space) = header.parse(kind::DATASPACE, dataspace::parse)? else {
            let is_named_type = header.has(kind::DATATYPE) && !header.has(kind::LAYOUT);
            return if is_named_type {
                Ok(Object::Nothing(None))
            } else {
                Err(damaged("it is neither a group nor a dataset"))
            };
        };
        if space.dataspace_type == DataspaceType::Null {
            return Ok(Object::Nothing(Some("has neither a shape nor a value")));
        }
        if space.dims.len() > MAX_RANK {
            return Err(damaged(format!("it has {} dimensions", space.dims.len())));
        }
        let (node, scales) = attributes::node(&header, path.to_owned(), &mut self.heap)?;
        let stored = Stored::read(&header, &space);
        let is_unlimited = space.max_dims.as_ref().unwrap_or(&space.dims).iter().map(|&len| len == UNLIMITED).collect();
        let can_grow = stored.as_ref().map_or(true, Stored::can_grow);
        let axes = Axes { address, extent: space.dims, is_unlimited, can_grow, scales };
        Ok(Object::Dataset(Box::new(Dataset { node, axes, stored })))
    }
}
