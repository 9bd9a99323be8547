//! `info`: what a job's source holds.

use crate::error::{Error, Result};
use crate::formats::{Opened, Usage};
use crate::request::names::Names;
use crate::request::vars;
use crate::runtime::until;
use crate::setup::{JobSpec, Limits, open_dataset};
use crate::zarr::Info;

pub async fn info(spec: &JobSpec) -> Result<Info> {
    let limits = Limits::anywhere(&spec.options)?;
    let policy = limits.policy(&spec.options, &Default::default());
    let opening = until(&spec.cancel, open_dataset(spec, Usage::Description, &limits, &policy));
    let Opened { mut dataset, archive, .. } = opening.await.map_err(Error::into_refusal)?;
    if archive.is_none() {
        let request = &spec.options.request;
        let chosen = vars::choose(&Names::new(&dataset), &request.vars, &request.drop)?;
        let arrays = dataset.arrays.drain(..).enumerate().filter(|(index, _)| chosen.binary_search(index).is_ok());
        dataset.arrays = arrays.map(|(_, array)| array).collect();
    }
    Ok(Info::of(&dataset, archive.map(|archive| archive.places.len() as u64)))
}
