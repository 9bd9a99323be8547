//! What a job is: its options, its source, its tasks and its costs. Nothing here writes to a target or a record.

mod append;
mod changed;
mod checks;
mod coordinates;
mod costs;
mod division;
mod earlier;
mod fit;
mod limits;
mod merge;
mod objects;
mod open;
mod overhead;
mod recall;
mod scratch;
mod selected;
mod source;
mod spec;
mod stretches;
mod survey;

pub use changed::{Known, changed};
pub use costs::{ArrayChange, ArrayPlan, Plan, predict};
pub use division::{Division, Output, TurnPlan};
pub use fit::{fit, within_cap};
pub use limits::{Limits, blame_default, upload_rate};
pub use open::{Setup, Unopened};
pub use overhead::{ATTACHMENTS_AT_ONCE, attachment_buffers};
pub use recall::read_replaceable;
pub use scratch::Scratch;
pub use source::open_dataset;
pub use spec::{JobSpec, Purpose, place_name};
pub use survey::{Scope, Survey, SurveyOnce};
