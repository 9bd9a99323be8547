//! A plan, for a person to read.

use std::cmp::Reverse;
use std::fmt;

use super::format::{array_name, counted, duration, named_shape, number, table};
use super::grid::{Grid, axis_name, growth, product, weight};
use super::shell::quote;
use crate::plan::Strategy;
use crate::setup::{ArrayPlan, Forecast, Plan};
use crate::text::{join, tuple};
use crate::units::{Rate, Size};

/// The rest are in `--json`.
const LAYOUTS_SHOWN: usize = 6;
const NAMES_SHOWN: usize = 6;

/// What `rechunk plan` prints. The [`warnings`](Plan::warnings) are not part of it.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self))
    }
}

fn describe(plan: &Plan) -> String {
    let groups = alike(&plan.arrays);
    // Coordinates would bury the arrays that the job is about.
    let is_main = |group: &&Vec<&ArrayPlan>| group[0].shape.len() > 1 || std::ptr::eq(group[0], groups[0][0]);
    let shown: Vec<&Vec<&ArrayPlan>> = groups.iter().filter(is_main).take(LAYOUTS_SHOWN).collect();
    let mut sections: Vec<String> = shown.iter().map(|group| describe_arrays(group, plan)).collect();
    let others: Vec<&ArrayPlan> =
        groups.iter().filter(|group| !shown.iter().any(|s| std::ptr::eq(*s, *group))).flatten().copied().collect();
    if !others.is_empty() {
        sections.push(format!("also: {}", names(&others)));
    }
    if plan.files > 0 {
        let files = counted(plan.files, "other file", "other files");
        sections.push(format!("copied byte for byte: {files}, {}", Size(plan.file_bytes)));
    }
    sections.extend(changes(plan));
    sections.push(table("", &costs(plan).into_iter().map(|(name, cost)| [name.to_owned(), cost]).collect::<Vec<_>>()));
    if let Some(forecast) = &plan.forecast {
        sections.extend((!forecast.compressors.is_empty()).then(|| table("", &compressors(forecast))));
        sections.push(format!(
            "This assumes that\n{}",
            join(forecast.assumptions.iter().map(|text| format!("- {text}")), "\n")
        ));
    }
    sections.extend(suggestions(plan));
    sections.join("\n\n")
}

/// The table of a forecast's compressors, with its heading.
pub fn compressors(forecast: &Forecast) -> Vec<[String; 3]> {
    let row = |name: String, bytes: u64, seconds: f64| [name, Size(bytes).to_string(), duration(seconds)];
    let mut rows = vec![["--compressor", "stored", "time"].map(String::from)];
    rows.push(row("as planned".to_owned(), forecast.stored_bytes, forecast.seconds));
    rows.extend(
        forecast.compressors.iter().map(|other| row(other.compressor.to_string(), other.stored_bytes, other.seconds)),
    );
    rows
}

fn suggestions(plan: &Plan) -> Option<String> {
    let rows = plan.suggestions.iter().map(|layout| {
        [
            format!("for {}", layout.purpose),
            format!("--chunks={}", quote(&layout.chunks)),
            format!("{} each", Size(layout.chunk_bytes)),
        ]
    });
    let rows: Vec<_> = rows.collect();
    (!rows.is_empty())
        .then(|| format!("Without --chunks, the source's are kept. Others to start from:\n{}", table("  ", &rows)))
}

/// What an update or an append does to each array.
fn changes(plan: &Plan) -> Option<String> {
    if plan.up_to_date? {
        return Some("The target is up to date: nothing is added or replaced.".to_owned());
    }
    let mut groups = indexmap::IndexMap::<[String; 6], Vec<&ArrayPlan>>::new();
    for (array, change) in plan.arrays.iter().filter_map(|array| Some((array, array.change.as_ref()?))) {
        let before = change.shape_before.as_ref().map_or("new".to_owned(), tuple);
        let [added, extended, replaced, left] =
            [change.added, change.extended, change.replaced, change.left].map(number);
        groups.entry([before, tuple(&array.shape), added, extended, replaced, left]).or_default().push(array);
    }
    let mut rows =
        vec![["objects of", "shape now", "shape after", "added", "extended", "replaced", "left"].map(String::from)];
    rows.extend(groups.into_iter().map(|([a, b, c, d, e, f], arrays)| [names(&arrays), a, b, c, d, e, f]));
    let replaces = plan.arrays.iter().any(|array| array.change.as_ref().is_some_and(|change| change.replaced > 0));
    let readers = match replaces {
        true => {
            "An object is replaced only if its values differ. The target is then closed while those are moved \
             into place."
        }
        false => "The target stays open, and its metadata is brought up to date last.",
    };
    Some(format!("{}\n{readers}", table("", &rows)))
}

/// Arrays with the same plan, the largest first.
fn alike(arrays: &[ArrayPlan]) -> Vec<Vec<&ArrayPlan>> {
    let mut groups = indexmap::IndexMap::<_, Vec<&ArrayPlan>>::new();
    for array in arrays {
        let grids = (&array.source_chunks, &array.source_shards, &array.chunks, &array.shards);
        let key = (&array.dims, &array.dtype, &array.shape, grids, array.strategy.to_string(), encoding(array));
        groups.entry(key).or_default().push(array);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(weight(group[0])));
    groups
}

fn names(arrays: &[&ArrayPlan]) -> String {
    let shown = join(arrays.iter().take(NAMES_SHOWN).map(|array| array_name(&array.path)), ", ");
    match arrays.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {} more", number(more as u64)),
    }
}

fn describe_arrays(arrays: &[&ArrayPlan], plan: &Plan) -> String {
    let array = arrays[0];
    let (before, after) = (Grid::of_source(array, &array.source_chunks), Grid::of(array, &array.chunks));
    let both = |label: &str, cell: &dyn Fn(Grid) -> String| [label.to_owned(), cell(before), cell(after)];
    let mut rows = vec![
        ["", "before", "after"].map(String::from),
        both("chunk", &|grid| tuple(grid.cell)),
        both("chunks", &|grid| grid.count_and_size()),
    ];
    if array.source_shards.is_some() || array.shards.is_some() {
        let [before, after] =
            [(&array.source_shards, before), (&array.shards, after)].map(|(shards, grid)| match shards {
                Some(shards) => format!("{}, {}", tuple(shards), Grid { cell: shards, ..grid }.count_and_size()),
                None => "none".to_owned(),
            });
        rows.push(["shards".to_owned(), before, after]);
    }
    let axes = 0..array.shape.len();
    for axis in axes.clone() {
        let label = format!("a read along {}", axis_name(array, axis));
        rows.push(both(&label, &|grid| grid.cost_of_read(|other| other == axis)));
    }
    // What is gained along one axis is paid for across it.
    let lengthened = axes.max_by(|&a, &b| growth(array, a).total_cmp(&growth(array, b)));
    if let Some(axis) = lengthened.filter(|&axis| array.shape.len() > 2 && growth(array, axis) > 1.0) {
        let label = format!("a read at one {}", axis_name(array, axis));
        rows.push(both(&label, &|grid| grid.cost_of_read(|other| other != axis)));
    }
    format!(
        "{}  {}  {}  {}{}\n  {}\n{}{}",
        names(arrays),
        array.dtype,
        named_shape(&array.dims, &array.shape),
        Grid::of(array, &array.shape).size_of(1),
        if arrays.len() > 1 { " each" } else { "" },
        strategy(array, plan),
        encoding(array).map(|encoding| format!("  {encoding}\n")).unwrap_or_default(),
        table("  ", &rows),
    )
}

/// How it is stored, where options have a say in that.
fn encoding(array: &ArrayPlan) -> Option<String> {
    let changes = [
        (array.source_dtype != array.dtype).then(|| format!("narrowed from {}", array.source_dtype)),
        array.keepbits.map(|bits| format!("rounded to {}", counted(bits.into(), "bit", "bits"))),
        array.compressor.as_ref().map(|compressor| format!("compressor {compressor}")),
    ];
    Some(join(changes.into_iter().flatten(), ", ")).filter(|text| !text.is_empty())
}

pub fn strategy(array: &ArrayPlan, plan: &Plan) -> String {
    let how = match (&array.strategy, &array.piece) {
        (Strategy::Copy, _) => "the stored bytes move without being decoded".to_owned(),
        (_, Some(piece)) => {
            let scratch = if plan.stages > 1 { "shared scratch" } else { "scratch" };
            let pieces = Grid { cell: piece, ..Grid::of(array, piece) };
            let waves = if array.waves > 1 { format!(", in {} waves", number(array.waves)) } else { String::new() };
            format!("through {scratch} in pieces of {}, {}{waves}", tuple(piece), pieces.size_of(1))
        }
        _ if product(array.write_block.iter().copied()) == 0 => "there is nothing to move".to_owned(),
        _ => format!("in memory, in blocks of {}", tuple(&array.write_block)),
    };
    format!("{}: {how}", array.strategy)
}

/// The whole job's costs, each with its name.
pub fn costs(plan: &Plan) -> Vec<(&'static str, String)> {
    let each = if plan.tasks > 1 { " for each task" } else { "" };
    let mut rows = vec![(
        "data",
        format!("{} decoded, in {}", Size(plan.data_bytes), counted(plan.arrays.len() as u64, "array", "arrays")),
    )];
    if plan.tasks > 1 || plan.stages > 1 {
        let rounds = if plan.stages > 1 { ", in two rounds: scatter, then gather" } else { "" };
        rows.push(("tasks", format!("{}{rounds}", number(plan.tasks.into()))));
    }
    let (peak, cap) = (Size(plan.peak_memory_bytes), Size(plan.max_mem_bytes));
    let threads = counted(plan.threads as u64, "thread", "threads");
    rows.push(("peak memory", format!("{peak} of {cap}{each}, with {threads}")));
    rows.push((
        "scratch",
        match (plan.scratch_bytes, plan.shared_scratch_bytes) {
            (0, 0) => "none".to_owned(),
            (own, 0) => format!("{}{each}", Size(own)),
            (0, shared) => format!("{} shared", Size(shared)),
            (own, shared) => format!("{} shared, and {}{each}", Size(shared), Size(own)),
        },
    ));
    let factor = format!("{:.2}", plan.source_read_factor);
    rows.push(("source read", if factor == "1.00" { "once".to_owned() } else { format!("{factor} times") }));
    rows.push(("fetched", fetched(plan)));
    let (reads, writes) =
        (counted(plan.read_requests, "read", "reads"), counted(plan.write_requests, "write", "writes"));
    rows.push(("requests", format!("{reads}, {writes}, {} to scratch", number(plan.scratch_requests))));
    rows.extend(throttled(plan).map(|text| ("least time", text)));
    if let Some(forecast) = &plan.forecast {
        rows.push(("stored", format!("about {}", Size(forecast.stored_bytes))));
        rows.push(("time", format!("about {}", duration(forecast.seconds))));
    }
    rows
}

/// Source chunks are read whole, whatever the selection keeps of them.
fn fetched(plan: &Plan) -> String {
    let kept = plan.arrays.iter().map(|array| array.moved_bytes).fold(0, u64::saturating_add);
    let stored = plan
        .download_bytes
        .map_or("; `plan --sample` tells the download".to_owned(), |bytes| format!(": a download of {}", Size(bytes)));
    format!("{} decoded, to keep {}{stored}", Size(plan.fetched_bytes), Size(kept))
}

/// Where only a sample could tell a side's stored size, its decoded size stands in.
fn throttled(plan: &Plan) -> Option<String> {
    let kept = plan.arrays.iter().map(|array| array.moved_bytes).fold(0, u64::saturating_add);
    let stored = plan.forecast.as_ref().map(|forecast| forecast.stored_bytes);
    let sides = [
        ("download", plan.download_rate, plan.download_bytes, plan.fetched_bytes),
        ("upload", plan.upload_rate, stored, kept),
    ];
    let side = |(verb, rate, bytes, decoded): (&str, Option<u64>, Option<u64>, u64)| {
        let (rate, caveat) = (rate?, if bytes.is_none() { " if nothing compresses" } else { "" });
        let time = duration(bytes.unwrap_or(decoded) as f64 / rate as f64);
        Some(format!("{time} to {verb} at {}{caveat}", Rate(rate)))
    };
    Some(join(sides.into_iter().filter_map(side), "; ")).filter(|text| !text.is_empty())
}
