//! Logs how a turn is going to work.

use std::collections::BTreeMap;

use tracing::info;

use crate::key;
use crate::plan::Strategy;
use crate::setup::{Output, Scratch, TurnPlan};
use crate::text::join;
use crate::units::Size;

pub fn explain(output: &Output, TurnPlan { plan, arrays }: &TurnPlan, scratch: &Scratch) {
    let mut by_strategy: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (step, &array) in plan.steps.iter().zip(arrays) {
        by_strategy.entry(step.strategy.to_string()).or_default().push(key::shown(&output.transfers[array].path));
    }
    let strategies = by_strategy.iter().map(|(strategy, names)| match names.len() {
        ..=4 => format!("{strategy} for {}", join(names, ", ")),
        count => format!("{strategy} for {count} arrays"),
    });
    if !plan.steps.is_empty() {
        let (memory, on_disk) = (Size(plan.peak_memory), Size(plan.scratch));
        info!("strategy: {}; at most {memory} of memory and {on_disk} of scratch", join(strategies, "; "));
    }
    let own =
        || plan.steps.iter().filter_map(|step| Some((step.costs.source_bytes as f64, step.needed_bytes()? as f64)));
    let factor = own().map(|(read, _)| read).sum::<f64>() / own().map(|(_, needed)| needed).sum::<f64>();
    scratch.explain_rereading(factor, plan.steps.iter().any(|step| step.strategy == Strategy::Rescan));
}
