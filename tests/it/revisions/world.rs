//! A source and a target in memory, and what must hold for that target at every moment.

use std::sync::Arc;

use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use rechunk::{Job, Location, Overlap, Recorded, Size, Stage};

use super::model::Model;
use crate::support::{Fault, Faulty, Files, files};

/// The steps of a `{task}` part.
const PART: usize = 8;

/// A kind of target, and of job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    V2,
    Sharded,
    Tasks,
    SharedScratch,
    Slabs,
    Parts,
}

pub const KINDS: [Kind; 6] = [Kind::V2, Kind::Sharded, Kind::Tasks, Kind::SharedScratch, Kind::Slabs, Kind::Parts];

#[derive(Debug, Clone, Copy)]
pub enum Command {
    Plain,
    Update,
    /// Of the store `new`.
    Append(Option<Overlap>),
}

pub struct World {
    pub store: Arc<InMemory>,
    pub kind: Kind,
}

impl World {
    pub async fn new(kind: Kind, model: &Model) -> Self {
        let world = Self { store: Arc::default(), kind };
        world.write("in", model).await;
        world.run(Command::Plain, None).await.0.unwrap();
        world
    }

    pub fn fork(&self) -> Self {
        Self { store: Arc::new(self.store.fork()), kind: self.kind }
    }

    /// Touches only the objects that change.
    pub async fn write(&self, name: &str, model: &Model) {
        let (old, new) = (files(&self.store, name).await, model.files(name));
        for key in old.keys().filter(|key| !new.contains_key(*key)) {
            self.store.delete(&key.as_str().into()).await.unwrap();
        }
        for (key, bytes) in new.into_iter().filter(|(key, bytes)| old.get(key) != Some(bytes)) {
            self.store.put(&key.into(), bytes.into()).await.unwrap();
        }
    }

    fn target(&self, store: Arc<dyn ObjectStore>) -> Location {
        Location::in_store(store, if self.kind == Kind::Parts { "out/{task}" } else { "out" })
    }

    pub fn job(&self, command: Command, store: Arc<dyn ObjectStore>) -> Job {
        let at = |name| Location::in_store(store.clone(), name);
        let job = Job::new(at(if let Command::Append(_) = command { "new" } else { "in" }), self.target(store.clone()));
        let job = job.max_mem(Size(128_000_000)).threads(1);
        let job = match self.kind {
            Kind::Tasks => job.tasks(3),
            Kind::SharedScratch => job.tasks(2).shared_scratch(at("shared")),
            _ => job,
        };
        if let Command::Append(overlap) = command {
            return overlap.into_iter().fold(job.append("t"), Job::overlap);
        }
        let job = job.chunks("t=4,x=2".parse().unwrap()).chunks("t:t=4".parse().unwrap());
        match self.kind {
            Kind::Sharded | Kind::SharedScratch => job.shards("t=8,x=4".parse().unwrap()),
            Kind::Slabs | Kind::Parts => job.split(format!("t={PART}").parse().unwrap()),
            _ => job,
        }
        .update(matches!(command, Command::Update))
    }

    /// Returns the outcome, and how many operations it took.
    pub async fn run(&self, command: Command, fault: Option<(usize, Fault)>) -> (rechunk::Result<bool>, usize) {
        let faulty = Faulty::new(self.store.clone(), fault);
        let outcome = self.job(command, Arc::new(faulty.clone())).run_async().await;
        (outcome.map(|report| report.complete), faulty.operations())
    }

    /// `init`, and then each task that `status` calls missing, by itself.
    pub async fn run_tasks(&self, command: Command) {
        let job = self.job(command, self.store.clone());
        let plan = job.init_async().await.unwrap();
        let recorded = Recorded::new(self.target(self.store.clone()));
        let recorded = if plan.stages > 1 {
            recorded.shared_scratch(Location::in_store(self.store.clone(), "shared"))
        } else {
            recorded
        };
        let status = recorded.status_async().await.unwrap();
        for id in status.scatter_missing {
            job.clone().task_id(id).stage(Stage::Scatter).run_async().await.unwrap();
        }
        for &id in status.missing.iter().rev().filter(|_| plan.up_to_date != Some(true)) {
            let task = job.clone().task_id(id);
            if plan.stages > 1 { task.stage(Stage::Gather) } else { task }.run_async().await.unwrap();
        }
        if status.missing.is_empty() && !status.complete {
            recorded.finalize_async().await.unwrap();
        }
        assert!(plan.up_to_date == Some(true) || recorded.status_async().await.unwrap().complete);
    }

    pub async fn target_files(&self) -> Files {
        files(&self.store, "out").await
    }

    /// Each store of a target that holds `model`.
    fn stores(&self, model: &Model) -> Vec<(String, Model)> {
        if self.kind != Kind::Parts {
            return vec![("out".to_owned(), model.clone())];
        }
        let part = |task: usize| (format!("out/{task}"), model.cut(task * PART..model.length().min((task + 1) * PART)));
        (0..model.length().div_ceil(PART)).map(part).collect()
    }

    /// Whether every store shows `model`, by its consolidated metadata and by its arrays' own.
    pub async fn shows(&self, model: &Model) -> bool {
        let files = self.target_files().await;
        let shows = |(name, part): (String, Model)| {
            Model::consolidated(&files, &name).as_ref() == Some(&part) && Model::arrays(&files, &name) == part
        };
        let next = format!("out/{}", self.stores(model).len());
        self.stores(model).into_iter().all(shows) && Model::arrays(&files, &next).0.is_empty()
    }

    /// Each store, and each array, reads as before or as after. It may be closed only if values are replaced.
    pub async fn assert_safe(&self, before: &Model, after: &Model, when: &str) {
        let (files, old) = (self.target_files().await, self.stores(before));
        let kept = after.cut(0..before.length());
        let replaces = before.0.iter().any(|(name, variable)| kept.0[name].values != variable.values);
        for (number, (name, new)) in self.stores(after).into_iter().enumerate() {
            let old = old.get(number).map(|(_, old)| old);
            match Model::consolidated(&files, &name) {
                Some(seen) => assert!(seen == new || Some(&seen) == old, "{when}, {name} shows {seen:?}"),
                None => assert!(replaces || old.is_none(), "{when}, {name} is closed"),
            }
            let arrays = Model::arrays(&files, &name);
            for (path, seen) in &arrays.0 {
                let holds = |model: &Model| {
                    model.0.get(path).is_some_and(|own| (&own.shape, &own.values) == (&seen.shape, &seen.values))
                };
                assert!(holds(&new) || old.is_some_and(holds), "{when}, {name}/{path} shows {seen:?}");
            }
            assert!(replaces || old.is_none_or(|old| old.0.keys().all(|path| arrays.0.contains_key(path))), "{when}");
        }
    }

    /// The target shows `model`, and has the keys that a fresh run gives: nothing is left over.
    pub async fn assert_fresh(&self, model: &Model, when: &str) {
        self.assert_keys_within(model, model, when).await;
    }

    /// The target shows `model`, and has no key that a fresh run of `most` lacks.
    pub async fn assert_keys_within(&self, model: &Model, most: &Model, when: &str) {
        let files = self.target_files().await;
        assert!(self.shows(model).await, "{when}: {:?} is not {model:?}", Model::arrays(&files, "out"));
        let fresh = Self::new(self.kind, most).await.target_files().await;
        let others: Vec<&String> = files.keys().filter(|key| !fresh.contains_key(*key)).collect();
        assert!(others.is_empty() && (model != most || files.len() == fresh.len()), "{when}: {others:?}");
        assert!(
            crate::support::files(&self.store, "shared").await.keys().all(|key| !key.contains("rechunk-shared")),
            "{when}"
        );
    }
}
