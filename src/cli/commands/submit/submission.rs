//! Gives Slurm the arrays of each round, and keeps in the job's record where they went.

use std::collections::BTreeSet;

use rechunk::Recorded;
use rechunk::wording::{id_ranges, join, printable};
use tracing::{info, warn};

use super::clusters::{Clusters, distinct};
use super::script::{JobArray, Round, Template};
use super::slurm::{self, Cluster, JobId, Queued};
use crate::cli::failure::{Failure, Result};
use crate::cli::show::console::print_result;

pub struct Submission<'a> {
    template: &'a Template<'a>,
    record: &'a Recorded,
    queued: Vec<Queued>,
    /// `None` until sbatch has chosen one.
    cluster: Option<Cluster>,
    submitted: Vec<JobId>,
}

impl<'a> Submission<'a> {
    pub fn new(template: &'a Template<'a>, record: &'a Recorded, clusters: &Clusters, queued: Vec<Queued>) -> Self {
        let cluster = clusters.choose(&queued);
        if let Some(name) = cluster.as_ref().and_then(|cluster| clusters.to_name(cluster)) {
            info!("the job stays on the cluster {name}; `-- --clusters=NAME` chooses another");
        }
        Self { template, record, queued, cluster, submitted: Vec::new() }
    }

    /// Returns the new arrays.
    pub fn run(mut self, rounds: &[Round]) -> Result<Vec<JobId>> {
        self.check_one_cluster(rounds)?;
        let mut after_earlier_round = Vec::new();
        for round in rounds {
            after_earlier_round = self.submit_round(round, &after_earlier_round)?;
        }
        // The record may be that of a new update.
        if self.submitted.is_empty() && !self.queued.is_empty() {
            self.note_clusters();
        }
        Ok(self.submitted)
    }

    /// Refuses a gather that would have to wait for a scatter on another cluster, or the other way round.
    fn check_one_cluster(&self, rounds: &[Round]) -> Result {
        let is_elsewhere = |task: &&Queued| !task.is_ending && Some(&task.job.cluster) != self.cluster.as_ref();
        let elsewhere = slurm::arrays(self.queued.iter().filter(is_elsewhere));
        if elsewhere.is_empty() || rounds.iter().filter(|round| !round.ids.is_empty()).count() < 2 {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "tasks of this job are queued on another cluster, and a gather can wait only for a scatter on its own: \
             submit to that cluster, or `{}` first",
            slurm::cancel_command(&elsewhere)
        )))
    }

    /// Returns what the next round has to wait for.
    fn submit_round(&mut self, round: &Round, after_earlier_round: &[String]) -> Result<Vec<String>> {
        // Tasks that wait for an array with a failed member would never start, so they make way for new ones.
        let is_doomed = |task: &mut Queued| {
            task.stage == round.stage && (task.never_starts || task.is_pending && !self.submitted.is_empty())
        };
        let doomed: Vec<Queued> = self.queued.extract_if(.., is_doomed).collect();
        slurm::cancel_pending(&slurm::arrays(&doomed)).map_err(Failure::Failed)?;

        let alive = self.queued.iter().filter(|task| task.stage == round.stage && !task.is_ending);
        let alive_ids: BTreeSet<u32> = alive.clone().map(|task| task.id).collect();
        let (left_alone, ids): (Vec<u32>, Vec<u32>) = round.ids.iter().partition(|id| alive_ids.contains(id));
        let label = round.stage.map(|stage| format!("{stage} ")).unwrap_or_default();
        if !left_alone.is_empty() {
            print_result(&format!("already in the queue: {label}tasks {}", id_ranges(&left_alone)))?;
        }

        let near = slurm::arrays(alive.filter(|task| Some(&task.job.cluster) == self.cluster.as_ref()));
        let mut after_this_round: Vec<String> = near.iter().map(|job| format!("afterany:{}", job.number)).collect();
        let mut previous = None;
        for JobArray { ids, script } in self.template.arrays(round.stage, &ids) {
            // `%N` holds within one array only.
            let in_turn = previous.filter(|_| self.template.concurrent.is_some()).map(|job| format!("afterany:{job}"));
            let JobId { cluster, number } =
                self.submit(&script, &join(after_earlier_round.iter().cloned().chain(in_turn), ","))?;
            let place = cluster.map(|name| format!(", on the cluster {}", printable(&name))).unwrap_or_default();
            print_result(&format!("submitted job {number}: {label}tasks {}{place}", id_ranges(&ids)))?;
            after_this_round.push(format!("afterok:{number}"));
            previous = Some(number);
        }
        Ok(after_this_round)
    }

    fn submit(&mut self, script: &str, dependency: &str) -> Result<JobId> {
        let options = self.template.sbatch_options(self.cluster.as_ref(), dependency);
        let mut job = slurm::submit(script, &options).map_err(|problem| {
            let may_be_memory = self.template.asks_for_memory && self.submitted.is_empty();
            let remedy = "\nIf this site rejects --mem, leave it out with `rechunk submit --no-mem`";
            Failure::Failed(problem + if may_be_memory { remedy } else { "" })
        })?;
        job.cluster = job.cluster.or(self.cluster.clone().flatten());
        self.cluster = Some(job.cluster.clone());
        self.submitted.push(job.clone());
        if self.submitted.len() == 1 {
            self.note_clusters();
        }
        Ok(job)
    }

    /// The tasks are in the queue whatever becomes of this, and the rest of them must follow.
    fn note_clusters(&self) {
        let jobs = self.queued.iter().map(|task| &task.job).chain(&self.submitted);
        let mut clusters = distinct(jobs.rev().map(|job| job.cluster.clone()));
        clusters.reverse();
        if let Err(error) = self.record.set_clusters(&clusters) {
            warn!("the cluster is not on record, so name it to every later submit: {error}");
        }
    }
}
