//! Random histories of a source and its target.

use fastrand::Rng;
use rechunk::Overlap;

use super::model::Model;
use super::world::{Command, KINDS, World};
use crate::support::Fault;

const STEPS: usize = 7;

/// Changes `model`, and returns the command that follows that.
async fn change(random: &mut Rng, world: &World, model: &mut Model) -> Command {
    let length = model.length();
    if random.usize(..3) == 0 {
        let (overlap, start) = match random.usize(..3) {
            0 => (None, length),
            1 => (Some(Overlap::First), random.usize(..length)),
            _ => (Some(Overlap::Last), model.rewrite(random).start),
        };
        let by = random.usize(usize::from(overlap != Some(Overlap::Last))..10);
        model.grow(random, by);
        let mut new = model.cut(start..model.length());
        if overlap == Some(Overlap::First) {
            // What is skipped need not be the same.
            new.0.values_mut().next().unwrap().values[0] ^= 1;
        }
        world.write("new", &new).await;
        return Command::Append(overlap);
    }
    for _ in 0..random.usize(..4) {
        match (random.usize(..6), random.usize(1..10)) {
            (0..=2, by) => model.grow(random, by),
            (3, _) => drop(model.rewrite(random)),
            (4, _) => model.add_array(random),
            _ => model.edit_attribute(random),
        }
    }
    world.write("in", model).await;
    Command::Update
}

async fn live_through(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let length = random.usize(8..20);
    let mut published = Model::new(&mut random, length);
    let world = World::new(KINDS[seed as usize % KINDS.len()], &published).await;
    let (mut has_abandoned, mut abandoned_at) = (false, None);
    for step in 0..STEPS {
        let mut wanted = published.clone();
        let command = change(&mut random, &world, &mut wanted).await;
        let when = format!("with seed {seed}, {:?}, at step {step}, {command:?}", world.kind);
        if random.bool() {
            let operations = world.fork().run(command, None).await.1;
            world.run(command, Some((random.usize(operations / 3..operations), Fault::Crash))).await.0.ok();
            world.assert_safe(&published, &wanted, &when).await;
            if random.bool() && world.shows(&published).await {
                (has_abandoned, abandoned_at) = (true, Some(published.length()));
                continue;
            }
        }
        if random.usize(..3) == 0 {
            world.run_tasks(command).await;
        } else {
            assert!(world.run(command, None).await.0.unwrap_or_else(|error| panic!("{when}: {error}")), "{when}");
        }
        // An append that has nothing to do does not clear up after others.
        if has_abandoned && wanted == published && matches!(command, Command::Append(_)) {
            assert!(world.shows(&wanted).await, "{when}");
            continue;
        }
        // What was abandoned may have begun a last chunk whose published steps are all fill. That stays, for now.
        let most = if abandoned_at == Some(wanted.length()) { wanted.dense() } else { wanted.clone() };
        world.assert_keys_within(&wanted, &most, &when).await;
        let job = world.job(command, world.store.clone());
        job.verify_async().await.unwrap_or_else(|error| panic!("{when}: {error}"));

        let before = crate::support::files(&world.store, "").await;
        assert!(job.run_async().await.unwrap_or_else(|error| panic!("{when}, again: {error}")).complete);
        assert!(crate::support::files(&world.store, "").await == before, "{when}, a second run wrote");
        (published, has_abandoned) = (wanted, false);
    }
}

#[tokio::test]
async fn the_target_is_as_a_fresh_run_gives_it_or_as_before_or_closed_for_a_replacement() {
    let seeds = std::env::var("RECHUNK_HISTORIES").map_or(18, |count| count.parse().unwrap());
    for seed in 0..seeds {
        live_through(seed).await;
    }
}
