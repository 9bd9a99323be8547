//! What a turn takes over from earlier attempts.

use std::collections::BTreeMap;
use std::ops::Range;

use tracing::info;

use crate::grid::ChunkSet;
use crate::machine::Process;
use crate::plan::Route;
use crate::record::{Attempt, AttemptFile, Cells, Checkpoint, Revision};
use crate::setup::Output;
use crate::target::{Contents, Scattered};

/// Takes the blocks that exist out of a scatter, and returns all that it is answerable for.
pub fn skip_blocks(
    routes: &mut Vec<(usize, Route)>,
    scattered: &Scattered,
    doubts: bool,
) -> BTreeMap<usize, Range<u64>> {
    let (mut all, mut skipped) = (BTreeMap::new(), 0);
    routes.retain_mut(|(array, route)| {
        let Route::Scatter(_, blocks) = route else { return true };
        let count = blocks.len();
        all.insert(*array, blocks[0]..blocks[count - 1] + 1);
        blocks.retain(|&block| doubts || !scattered.holds(*array, block));
        skipped += count - blocks.len();
        !blocks.is_empty()
    });
    if skipped > 0 {
        info!("resuming: skipping {skipped} blocks of the intermediate that an earlier run wrote");
    }
    all
}

/// The objects of a turn that need no more work, with an entry for each of its arrays.
pub fn settled_objects(
    output: &Output,
    routes: &[(usize, Route)],
    contents: &Contents,
    earlier: &[AttemptFile],
    doubts: bool,
) -> Checkpoint {
    let (mut settled, mut owned) = (Checkpoint::default(), 0u64);
    for (array, route) in routes {
        let encoding = &output.transfers[*array].target;
        let none = || ChunkSet::new(&encoding.objects());
        let written = settled.written.entry(*array).or_insert_with(none);
        let empty = settled.empty.entry(*array).or_insert_with(none);
        let (Route::Own(region) | Route::Gather(_, region)) = route else { continue };
        let cells = region.cells_touched(encoding.object());
        owned = owned.saturating_add(cells.len());
        let mut vouched = none();
        for Attempt { checkpoint, .. } in earlier.iter().filter_map(|file| file.attempt.as_ref()) {
            checkpoint.written.get(array).inspect(|set| vouched.add(set));
            checkpoint.empty.get(array).inspect(|set| empty.add(set));
        }
        for index in contents.objects[*array].within(&cells).filter(|index| !doubts || vouched.contains(index)) {
            written.insert(&index);
        }
    }
    let skipped = settled.len();
    if skipped > 0 {
        info!("resuming: skipping {skipped} of {owned} target objects that an earlier run finished");
    }
    settled
}

/// Those of the `owned` objects that a revision leaves alone. An append does not answer for them, so it lists none as
/// written.
pub fn kept_objects(output: &Output, owned: &Cells, contents: &Contents, revision: &Revision) -> Checkpoint {
    let mut kept = Checkpoint::default();
    for (&array, cells) in owned {
        let mut empty = ChunkSet::new(&output.manifest.arrays[array].grid);
        let mut written = if revision.append.is_some() { empty.clone() } else { contents.objects[array].clone() };
        empty.insert_all(cells);
        empty.remove(&output.transfers[array].fresh_objects());
        written.keep_only(&empty);
        empty.remove(&written);
        kept.written.insert(array, written);
        kept.empty.insert(array, empty);
    }
    kept
}

/// Adds the `kept` objects to those that `earlier` attempts at a revision have `settled`, and what these left to do.
pub fn settle_revision(settled: &mut Checkpoint, kept: &Checkpoint, contents: &Contents, earlier: &[AttemptFile]) {
    earlier
        .iter()
        .filter_map(|file| file.attempt.as_ref())
        .for_each(|attempt| settled.revised.add(&attempt.checkpoint.revised));
    for (array, written) in &mut settled.written {
        if let Some(pending) = settled.revised.pending.get_mut(array) {
            let mut gone = pending.clone();
            gone.remove(&contents.pending[*array]);
            written.remove(&gone);
            pending.keep_only(written);
        }
        kept.written.get(array).inspect(|set| written.add(set));
    }
    settled.empty.iter_mut().for_each(|(array, empty)| _ = kept.empty.get(array).inspect(|set| empty.add(set)));
}

/// Whether every local file that an attempt gave its name is whole. Under one running kernel and one mount it is,
/// synced or not, unless a write-back failed.
pub fn left_whole_files(file: &AttemptFile, mount: Option<u64>) -> bool {
    file.attempt.as_ref().is_some_and(|attempt| {
        !attempt.doubts
            && Process::current().shares_kernel_with(&attempt.worker.pulse.process)
            && attempt.mount.is_none_or(|was| Some(was) == mount)
    })
}
