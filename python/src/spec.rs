//! A call as Python describes it, and carrying it out.

use std::sync::Arc;

use rechunk::{Cancel, Job, Location, Plan, Recorded};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mailbox::Mailbox;
use crate::options::{self, Setting};
use crate::outcome::{Failure, described, progress_json};
use crate::place::{Place, Reach};
use crate::store::PythonStore;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    verb: Verb,
    sources: Vec<Place>,
    inputs: Vec<Place>,
    target: Option<Place>,
    state: Option<Place>,
    shared_scratch: Option<Place>,
    /// The names of the stores that Python holds.
    stores: Vec<String>,
    both_reach: Reach,
    source_reach: Reach,
    target_reach: Reach,
    settings: Vec<Setting>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Info,
    Plan,
    Init,
    Run,
    Verify,
    Status,
    Finalize,
}

/// The places that a job writes to.
struct Written {
    target: Option<Location>,
    state: Option<Location>,
    shared_scratch: Option<Location>,
}

impl Spec {
    pub fn carry_out(&self, mailbox: &Arc<Mailbox>, cancel: Cancel) -> Result<Value, Failure> {
        let store = |(number, name)| Arc::new(PythonStore { number, name, mailbox: mailbox.clone() });
        let stores: Vec<_> = self.stores.iter().cloned().enumerate().map(store).collect();
        let (written, mailbox) = (self.written(&stores)?, mailbox.clone());
        let job = self.job(&stores, &written)?.cancel(cancel.clone()).observe(move |progress| {
            let progress = progress_json(progress);
            mailbox.post(|mail| mail.progress = Some(progress));
        });
        Ok(match self.verb {
            Verb::Info => described(&job.info()?),
            Verb::Plan => pictured(&job.plan()?),
            Verb::Init => pictured(&job.init()?),
            Verb::Run => described(&job.task_id_from_scheduler(true).run()?),
            Verb::Verify => described(&job.verify()?),
            Verb::Status => described(&written.recorded()?.cancel(cancel).status()?),
            Verb::Finalize => written.recorded()?.cancel(cancel).finalize().map(|()| json!({}))?,
        })
    }

    fn written(&self, stores: &[Arc<PythonStore>]) -> Result<Written, Failure> {
        let locate = |place: &Option<Place>| match place {
            Some(place) => place.locations(&self.target_reach, &self.both_reach, stores).map(|mut one| one.pop()),
            None => Ok(None),
        };
        let (target, state) = (locate(&self.target)?, locate(&self.state)?);
        Ok(Written { target, state, shared_scratch: locate(&self.shared_scratch)? })
    }

    fn job(&self, stores: &[Arc<PythonStore>], written: &Written) -> Result<Job, Failure> {
        let mut sources = Vec::new();
        for place in &self.sources {
            sources.extend(place.locations(&self.source_reach, &self.both_reach, stores)?);
        }
        let mut sources = sources.into_iter();
        let first = sources.next().ok_or_else(|| Failure::refused("the source is an empty list"))?;
        let mut job = match &written.target {
            Some(target) => Job::new(first, target.clone()),
            None => Job::from_source(first),
        };
        job = written.state.iter().cloned().fold(job, Job::state);
        job = written.shared_scratch.iter().cloned().fold(job, Job::shared_scratch);
        for place in &self.inputs {
            job = job.add_inputs(place.locations(&self.source_reach, &self.both_reach, stores)?);
        }
        options::apply(job.add_sources(sources), &self.settings)
    }
}

impl Written {
    fn recorded(self) -> Result<Recorded, Failure> {
        let recorded = Recorded::new(self.target.ok_or_else(|| Failure::refused("the job has no target"))?);
        let recorded = self.state.into_iter().fold(recorded, Recorded::state);
        Ok(self.shared_scratch.into_iter().fold(recorded, Recorded::shared_scratch))
    }
}

fn pictured(plan: &Plan) -> Value {
    let mut result = described(plan);
    result["picture"] = plan.picture().into();
    result
}
