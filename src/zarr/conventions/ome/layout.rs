//! The nodes and the axes that a group's attributes name.

use serde_json::Value;

use crate::json::Object;
use crate::key;
use crate::zarr::array::Array;
use crate::zarr::conventions::selected::list;
use crate::zarr::dataset::Group;

pub fn get(attributes: &Object, name: &str) -> Value {
    attributes.object("ome").and_then(|ome| ome.get(name)).or_else(|| attributes.get(name)).unwrap_or_default()
}

fn paths(entries: &Value) -> impl Iterator<Item = &str> {
    let paths = list(entries).filter_map(|entry| entry.as_str().or(entry["path"].as_str()));
    paths.map(|path| path.trim_start_matches("./").trim_matches('/'))
}

/// The full paths of the levels of a group's images.
pub fn levels(group: &Group) -> Vec<String> {
    let images = get(&group.attributes, "multiscales");
    list(&images).flat_map(|image| paths(&image["datasets"])).map(|path| key::join(&group.path, path)).collect()
}

/// The levels, label images, wells, fields of view and series that a group's attributes list.
pub fn listed(attributes: &Object) -> Vec<String> {
    let [multiscales, plate, well, labels, series] =
        ["multiscales", "plate", "well", "labels", "series"].map(|name| get(attributes, name));
    let lists =
        list(&multiscales).map(|image| &image["datasets"]).chain([&plate["wells"], &well["images"], &labels, &series]);
    lists.flat_map(paths).filter(|path| key::is_contained(path)).map(str::to_owned).collect()
}

/// The nodes that a group may hold, which is all that can be known where a store cannot list.
pub fn members(attributes: &Object) -> Vec<String> {
    let labels = get(attributes, "multiscales").is_array().then(|| "labels".to_owned());
    listed(attributes).into_iter().chain(labels).collect()
}

/// The axes of one `level` of an image. From version 0.6 on, they are those of the system that it is mapped to.
pub fn axes<'a>(image: &'a Value, level: &Value) -> &'a Value {
    let output = &level["coordinateTransformations"][0]["output"];
    let is_output = |system: &&Value| [output, &output["name"]].contains(&&system["name"]);
    let systems = &image["coordinateSystems"];
    image.get("axes").unwrap_or_else(|| &list(systems).find(is_output).unwrap_or(&systems[0])["axes"])
}

/// Marks the levels of a group's images among `arrays`, which are sorted by path, and names their axes.
pub fn name_axes(group: &Group, arrays: &mut [Array]) {
    for image in list(&get(&group.attributes, "multiscales")) {
        for (level, path) in list(&image["datasets"]).zip(paths(&image["datasets"])) {
            let name = |axis: &Value| axis.as_str().or(axis["name"].as_str()).map(str::to_owned);
            let mut names: Vec<Option<String>> = list(axes(image, level)).map(name).collect();
            if names.is_empty() && ["0.1", "0.2"].contains(&image["version"].as_str().unwrap_or_default()) {
                names = "tczyx".chars().map(|name| Some(name.into())).collect();
            }
            let path = key::join(&group.path, path);
            let Ok(at) = arrays.binary_search_by(|array| array.path.cmp(&path)) else { continue };
            let array = &mut arrays[at];
            if !names.is_empty() && names.len() == array.shape.len() {
                array.in_pyramid = true;
                if array.dims.iter().all(Option::is_none) {
                    array.dims = names;
                }
            }
        }
    }
}
