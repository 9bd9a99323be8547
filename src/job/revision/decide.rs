//! Whether a job is a revision, and of what. Writes nothing.

use super::examine::Examiner;
use super::refusals::Checker;
use super::reread::Comparison;
use crate::error::{Error, Result};
use crate::grid::Base;
use crate::key;
use crate::record::{Append, Change, Fingerprint, Leftovers, Phase, Record, RecordFolder, Revision, Stage};
use crate::request::cut_short;
use crate::request::names::Names;
use crate::setup::{Division, Setup, Survey};
use crate::target::{Intermediate, Targets};

/// What a job is to end with.
pub struct Goal<'a> {
    pub setup: &'a Setup,
    pub division: &'a Division,
    pub survey: &'a Survey,
    /// As it would be for a fresh run.
    pub fingerprint: &'a Fingerprint,
    pub folder: &'a RecordFolder,
    pub targets: &'a Targets,
}

#[derive(Default)]
pub struct Course {
    /// A published one, if the job only repeats or repairs that.
    pub revision: Option<Revision>,
    /// Whether it would change nothing.
    pub is_needless: bool,
    pub warnings: Vec<String>,
}

pub async fn decide(goal: &Goal<'_>) -> Result<Course> {
    let Setup { spec, source, earlier, task, .. } = goal.setup;
    let record = earlier.record.as_ref().filter(|_| earlier.is_occupied && !spec.overwrite);
    if let Some(appending) = &source.appending {
        let revision = goal.next_revision(record, appending.change.clone(), Some(appending.append.clone()));
        let is_needless = !goal.has_fresh(&revision.change);
        return Ok(Course { revision: Some(revision), is_needless, warnings: Vec::new() });
    }
    let Some(record) = record else {
        let note = spec
            .update
            .then(|| cut_short(&Names::new(&source.dataset), &spec.options.request, &source.resolved.choices));
        return Ok(Course { warnings: Vec::from_iter(note.flatten()), ..Course::default() });
    };
    let is_same = goal.is_that_of(record) && !record.is_append();
    let as_recorded = || Course { revision: record.revision.clone().filter(|_| is_same), ..Course::default() };
    let is_open = is_same && record.open_revision().is_some();
    // A task takes the recorded change on trust, where a run of all finds it again.
    if is_open && task.is_some() || !is_open && (!spec.update || is_same && goal.is_unfinished(record).await?) {
        return Ok(as_recorded());
    }
    let (change, is_current, warnings) = goal.compare(record).await?;
    if is_same && !is_open && !change.new_parts.is_empty() {
        return Ok(as_recorded());
    }
    let is_needless = is_current && record.open_revision().is_none() && !goal.has_fresh(&change);
    Ok(Course { revision: Some(goal.next_revision(Some(record), change, None)), is_needless, warnings })
}

impl Goal<'_> {
    fn is_that_of(&self, record: &Record) -> bool {
        record.fingerprint.has_same_goal(self.fingerprint) && record.spoiled_by.is_none()
    }

    /// Whether a task is missing, or the intermediate is still there.
    async fn is_unfinished(&self, record: &Record) -> Result<bool> {
        let (ledger, Setup { spec, policy, .. }) = (self.folder.ledger(&record.fingerprint), self.setup);
        if ledger.marked(|turn| turn.stage == Stage::Gather).await?.len() < record.fingerprint.tasks as usize {
            return Ok(true);
        }
        match Intermediate::open(record, ledger, spec.shared_scratch.as_ref(), policy).await? {
            Some(intermediate) => Ok(intermediate.store.first_key().await?.is_some()),
            None => Ok(false),
        }
    }

    fn has_fresh(&self, change: &Change) -> bool {
        let mut arrays = self.division.whole.transfers.iter().zip(&change.bases);
        let is_fresh = |shape: &Vec<u64>, base: &Base| base.shape != *shape || base.reread.is_some();
        !change.new_parts.is_empty()
            || arrays.any(|(transfer, base)| base.as_ref().is_none_or(|base| is_fresh(&transfer.target.shape, base)))
    }

    /// What an update has to do, whether the target's documents and attachments are current, and warnings.
    async fn compare(&self, record: &Record) -> Result<(Change, bool, Vec<String>)> {
        let Self { setup, division, survey, fingerprint, folder, targets } = *self;
        let target = targets.destination.name();
        let Some(job) = record.full_job() else {
            let problem = "another program wrote it, so no record says what its source was. Add steps with --append, \
                           or replace it with --overwrite";
            return Err(Error::TargetInTheWay { target, problem: problem.to_owned() });
        };
        let (checker, ledger) = (Checker { setup, target }, folder.ledger(&job.fingerprint));
        checker.check_job(job, fingerprint, folder.url())?;
        setup.policy.meter.enter("checking");
        let examined = Examiner { setup, division, targets, job, ledger: ledger.clone() }.examine().await?;
        checker.check_shapes(&examined)?;

        let (copied, attachments) = (ledger.attachments(None).await?, &division.whole.attachments);
        let has_attachments = copied.iter().eq(attachments.iter().map(|file| (&file.key, &file.version)));
        let is_current = has_attachments && !examined.lacks_attachments && !examined.has_outdated_documents;
        let is_trusted = !setup.spec.recheck
            && job.spoiled_by.is_none()
            && record.revision.as_ref().is_none_or(|revision| !revision.is_disturbed);
        let mut bases =
            Comparison { setup, division, survey, fingerprint, job, ledger, is_trusted }.bases(&examined).await?;
        let mut warnings = checker.check_labels(&examined, &mut bases).await?;
        let mut arrays = division.whole.transfers.iter().zip(&survey.stored);
        if let Some((sampled, _)) =
            arrays.find(|(transfer, stored)| transfer.members.is_none() && stored.present.is_none())
        {
            warnings.push(format!(
                "the source cannot be listed, so only a sample of the chunks of '{}' is checked for changes. \
                 `rechunk verify` compares all",
                key::shown(&sampled.path)
            ));
        }
        Ok((Change { bases, new_parts: examined.unopened }, is_current, warnings))
    }

    /// The recorded revision, if it is this one and can go on, and else the one after it.
    fn next_revision(&self, record: Option<&Record>, change: Change, append: Option<Append>) -> Revision {
        let last = record.and_then(|record| record.revision.as_ref());
        let (mut leftovers, open) =
            (Leftovers::default(), record.and_then(|record| Some((record, record.open_revision()?))));
        if let Some((record, open)) = open {
            let is_same = self.is_that_of(record) && (&open.change, &open.append) == (&change, &append);
            // A task goes on with what `init` has recorded.
            if is_same && (!self.setup.spec.recheck || self.setup.task.is_some()) {
                return open.clone();
            }
            let begun = record.fingerprint.arrays.keys().zip(&open.change.bases).filter(|(_, base)| base.is_none());
            leftovers.arrays = begun.map(|(path, _)| path).chain(&open.leftovers.arrays).cloned().collect();
            leftovers.parts =
                open.leftovers.parts.max(record.fingerprint.parts.as_ref().map_or(0, |_| record.fingerprint.tasks));
        }
        let mut history = last.map(|last| last.history.clone()).unwrap_or_default();
        // Another program has shortened the target, if an append ended beyond its end.
        history.retain(|earlier| append.as_ref().is_none_or(|now| earlier.end <= now.start));
        Revision {
            number: last.map_or(1, |last| last.number + 1),
            phase: Phase::Writing,
            change,
            append,
            history,
            is_disturbed: last.is_some_and(|last| last.is_disturbed),
            leftovers,
        }
    }
}
