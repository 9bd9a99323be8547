//! The two loops, and then the strings.

use std::sync::Arc;

use super::array::ArrayRun;
use super::shared::Shared;
use super::work::{Context, Work};
use super::{drain, feed, strings};
use crate::error::Result;
use crate::plan::{Content, TaskPlan};

/// Does the work of each step of `plan`. Dropping the future stops everything that it started.
pub async fn run(plan: &TaskPlan, work: Vec<Work>, context: &Context) -> Result<()> {
    let mut arrays = Vec::new();
    for (step, work) in plan.steps.iter().zip(work) {
        arrays.push(Arc::new(ArrayRun::new(step, work, plan, context).await?));
    }
    let (strings, fixed): (Vec<_>, Vec<_>) =
        arrays.into_iter().partition(|array| array.spec().content == Content::Strings);

    Shared::scope(plan, plan.pools, context, |shared| async move {
        let (blocks, loaded) = tokio::sync::mpsc::unbounded_channel();
        tokio::try_join!(feed::run(&shared, fixed, context, blocks), drain::run(&shared, loaded)).map(drop)
    })
    .await?;
    if !strings.is_empty() {
        let run = |shared| async move { strings::run(&shared, strings).await };
        Shared::scope(plan, strings::pools(plan), context, run).await?;
    }
    context.meter.done.raise_to(context.meter.total.get());
    Ok(())
}
