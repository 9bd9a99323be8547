//! Revisions that fail, and crash, at every I/O operation in turn.

use fastrand::Rng;
use rechunk::Overlap;

use super::model::{Model, WIDTH};
use super::world::{Command, Kind, World};
use crate::support::Fault;

/// Ten steps without fill, and the same with five more. With `replaces`, two old ones differ, and one of them is fill.
fn models(replaces: bool) -> (Model, Model) {
    let mut random = Rng::with_seed(0);
    let mut after = Model::new(&mut random, 15);
    after.0.values_mut().next().unwrap().values.fill_with(|| random.u32(1..));
    let before = after.cut(0..10);
    if replaces {
        let values = &mut after.0.values_mut().next().unwrap().values;
        values[4 * WIDTH..8 * WIDTH].fill(0);
        values[9 * WIDTH] ^= 2;
    }
    (before, after)
}

async fn survives_every_fault(kind: Kind, command: Command, replaces: bool) {
    let (before, after) = models(replaces);
    let start = World::new(kind, &before).await;
    match command {
        Command::Append(_) => start.write("new", &after.cut(if replaces { 4..15 } else { 10..15 })).await,
        _ => start.write("in", &after).await,
    }
    let clean = start.fork();
    let (outcome, operations) = clean.run(command, None).await;
    assert!(outcome.unwrap() && operations > 50, "only {operations} operations");
    clean.assert_fresh(&after, "without a fault").await;
    let exact = clean.target_files().await;

    let mut untouched = None;
    for (at, fault) in (0..operations).flat_map(|at| [(at, Fault::Failure), (at, Fault::Crash)]) {
        let (world, when) = (start.fork(), format!("after a {fault:?} at operation {at}"));
        let outcome = world.run(command, Some((at, fault))).await.0;
        let found = crate::support::files(&world.store, "").await;
        if *untouched.get_or_insert_with(|| found.clone()) == found && at > 0 {
            assert!(outcome.is_err(), "{when}");
            continue;
        }
        world.assert_safe(&before, &after, &when).await;
        assert!(outcome.is_err() || world.shows(&after).await, "{when}");
        assert!(world.run(command, None).await.0.unwrap_or_else(|error| panic!("{when}: {error}")), "{when}");
        assert!(world.target_files().await == exact, "{when}");
    }
}

#[tokio::test]
async fn an_update_that_adds_steps() {
    survives_every_fault(Kind::V2, Command::Update, false).await;
}

#[tokio::test]
async fn an_update_that_replaces_values_in_parts() {
    survives_every_fault(Kind::Parts, Command::Update, true).await;
}

#[tokio::test]
async fn an_append_to_shards() {
    survives_every_fault(Kind::Sharded, Command::Append(None), false).await;
}

#[tokio::test]
async fn an_append_that_replaces_values() {
    survives_every_fault(Kind::V2, Command::Append(Some(Overlap::Last)), true).await;
}
