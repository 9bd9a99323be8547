//! Revisions that fail, and crash, at every I/O operation in turn.

use fastrand::Rng;
use object_store::ObjectStoreExt;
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

/// A store that only has values replaced reopens with the documents that it had.
#[tokio::test]
async fn after_any_crash_the_next_update_follows_a_source_that_was_put_back_or_edited() {
    let (before, after) = models(true);
    let start = World::new(Kind::V2, &before).await;
    start.write("new", &after.cut(4..10)).await;
    let command = Command::Append(Some(Overlap::Last));
    let operations = start.fork().run(command, None).await.1;
    for at in (operations / 2..operations).step_by(2) {
        let (world, when) = (start.fork(), format!("after a crash at operation {at}"));
        world.run(command, Some((at, Fault::Crash))).await.0.ok();
        assert!(world.run(Command::Update, None).await.0.unwrap_or_else(|error| panic!("{when}: {error}")));
        assert!(world.shows(&before).await, "{when}");
    }

    let (world, mut edited) = (start.fork(), after.clone());
    world.write("in", &after).await;
    let operations = world.fork().run(Command::Update, None).await.1;
    world.run(Command::Update, Some((operations * 2 / 3, Fault::Crash))).await.0.unwrap_err();
    edited.0.get_mut("t").unwrap().note = "hours".into();
    world.write("in", &edited).await;
    world.run(Command::Update, None).await.0.unwrap();
    world.assert_fresh(&edited, "after an edit").await;
}

#[tokio::test]
async fn a_target_that_was_closed_and_then_lost_chunks_is_not_published() {
    let (before, after) = models(true);
    let start = World::new(Kind::V2, &before).await;
    start.write("in", &after).await;
    let mut world = start.fork();
    for at in (0..start.fork().run(Command::Update, None).await.1).rev() {
        world = start.fork();
        world.run(Command::Update, Some((at, Fault::Crash))).await.0.ok();
        if !world.target_files().await.contains_key("out/.zgroup") {
            break;
        }
    }
    let keys = world.target_files().await.into_keys();
    world.store.delete(&"out/t/3".into()).await.unwrap();
    assert!(world.run(Command::Update, None).await.0.unwrap_err().to_string().contains("are gone"));
    for key in keys {
        world.store.delete(&key.into()).await.unwrap();
    }
    world.run(Command::Plain, None).await.0.unwrap();
    world.assert_fresh(&after, "after the target was deleted").await;
}
