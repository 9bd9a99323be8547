//! Refuses what would make a convention's metadata wrong, and names the option that asked for it.

use super::spec::Request;
use crate::error::{Error, Result};
use crate::text::join;
use crate::zarr::conventions::{Cause, Objection, Selected, check};
use crate::zarr::{Choice, Dataset};

pub fn check_whole(dataset: &Dataset, request: &Request, choices: &[Choice]) -> Result<()> {
    check(&Selected::new(dataset, choices)).map_err(|Objection { cause, problem }| {
        let (option, value) = match cause {
            Cause::Arrays if request.vars.is_empty() => ("--drop", request.drop.join(",")),
            Cause::Arrays => ("--vars", request.vars.join(",")),
            Cause::Ranges => {
                let option = request.selections.first().map_or("--isel", |selection| selection.option());
                (option, join(&request.selections, ","))
            }
            Cause::Chunks => ("--chunks", join(&request.chunks, ",")),
        };
        Error::invalid(option, value, problem)
    })
}

/// The same for the `choices` of one `{task}` store, where the whole has passed.
pub fn check_part(dataset: &Dataset, request: &Request, choices: &[Choice]) -> Result<()> {
    check(&Selected::new(dataset, choices)).map_err(|Objection { problem, .. }| {
        let problem = format!(
            "metadata would be wrong in each part: leave {{task}} out of the target. As a selection, {problem}"
        );
        Error::invalid("--split", join(&request.split, ""), problem)
    })
}
