//! `rechunk plan` and `rechunk init`: a plan, for a person to read.

use std::cmp::Reverse;
use std::path::PathBuf;

use rechunk::{ArrayPlan, Plan, Size, Strategy};
use tracing::info;

use super::console::{print_json, print_result};
use super::format::{array_name, counted, join, named_shape, number, table, tuple};
use super::job_args::JobArgs;
use super::layout::{Layout, axis_name, growth, product, weight};
use super::{Context, Failure, Result, picture, side_file};

/// The rest are in `--json`.
const LAYOUTS_SHOWN: usize = 6;
const NAMES_SHOWN: usize = 6;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,

    /// Draw the layouts of the largest array, and the costs, as SVG
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,

    #[command(flatten)]
    pub job: JobArgs,
}

pub fn plan(args: &Args, context: &Context) -> Result {
    let plan = args.job.to_job(context)?.plan()?;
    if let Some(path) = &args.picture {
        let refused = |problem: &dyn std::fmt::Display| {
            Failure::Refused(format!("cannot write --picture {}: {problem}", path.display()))
        };
        if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            return Err(refused(&"the picture is SVG, so name it NAME.svg"));
        }
        if let Some(problem) = side_file::problem(path, &args.job.local_paths()) {
            return Err(refused(&problem));
        }
        std::fs::write(path, picture::draw(&plan)).map_err(|error| refused(&error))?;
    }
    if args.json { print_json(&plan) } else { print_result(&describe(&plan)) }
}

pub fn init(args: &JobArgs, context: &Context) -> Result {
    let plan = args.to_job(context)?.init()?;
    print_result(&describe(&plan))?;
    let first = u64::from(args.array.task_base.unwrap_or(0));
    let ids = format!("--task-id {first} to {}", first + u64::from(plan.tasks) - 1);
    match (plan.tasks, plan.stages) {
        (1, 1) => info!("recorded: a run now needs only --source and --target"),
        (_, 1) => info!("recorded: each task now needs only --source, --target and {ids}"),
        _ => info!("recorded: run {ids} with --source, --target and --stage scatter, then all with --stage gather"),
    }
    Ok(())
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
    sections.push(table("", &costs(plan).into_iter().map(|(name, cost)| [name.to_owned(), cost]).collect::<Vec<_>>()));
    sections.join("\n\n")
}

/// Arrays with the same plan, the largest first.
fn alike(arrays: &[ArrayPlan]) -> Vec<Vec<&ArrayPlan>> {
    let mut groups = indexmap::IndexMap::<_, Vec<&ArrayPlan>>::new();
    for array in arrays {
        let grids = (&array.source_chunks, &array.source_shards, &array.chunks, &array.shards);
        let key = (&array.dims, &array.dtype, &array.shape, grids, array.strategy.to_string());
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
    let (before, after) = (Layout::of(array, &array.source_chunks), Layout::of(array, &array.chunks));
    let both = |label: &str, cell: &dyn Fn(Layout) -> String| [label.to_owned(), cell(before), cell(after)];
    let mut rows = vec![
        ["", "before", "after"].map(String::from),
        both("chunk", &|layout| tuple(layout.cell)),
        both("chunks", &|layout| layout.count_and_size()),
    ];
    if array.source_shards.is_some() || array.shards.is_some() {
        let [before, after] = [&array.source_shards, &array.shards].map(|shards| match shards {
            Some(shards) => format!("{}, {}", tuple(shards), Layout::of(array, shards).count_and_size()),
            None => "none".to_owned(),
        });
        rows.push(["shards".to_owned(), before, after]);
    }
    let axes = 0..array.shape.len();
    for axis in axes.clone() {
        let label = format!("a read along {}", axis_name(array, axis));
        rows.push(both(&label, &|layout| layout.cost_of_read(|other| other == axis)));
    }
    // What is gained along one axis is paid for across it.
    let lengthened = axes.max_by(|&a, &b| growth(array, a).total_cmp(&growth(array, b)));
    if let Some(axis) = lengthened.filter(|&axis| array.shape.len() > 2 && growth(array, axis) > 1.0) {
        let label = format!("a read at one {}", axis_name(array, axis));
        rows.push(both(&label, &|layout| layout.cost_of_read(|other| other != axis)));
    }
    format!(
        "{}  {}  {}  {}{}\n  {}\n{}",
        names(arrays),
        array.dtype,
        named_shape(&array.dims, &array.shape),
        Layout::of(array, &array.shape).size_of(1),
        if arrays.len() > 1 { " each" } else { "" },
        strategy(array, plan),
        table("  ", &rows),
    )
}

pub fn strategy(array: &ArrayPlan, plan: &Plan) -> String {
    let how = match (&array.strategy, &array.piece) {
        (Strategy::Copy, _) => "the stored bytes move without being decoded".to_owned(),
        (_, Some(piece)) => {
            let scratch = if plan.stages > 1 { "shared scratch" } else { "scratch" };
            let pieces = Layout { cell: piece, ..Layout::of(array, piece) };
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
    let (reads, writes) =
        (counted(plan.read_requests, "read", "reads"), counted(plan.write_requests, "write", "writes"));
    rows.push(("requests", format!("{reads}, {writes}, {} to scratch", number(plan.scratch_requests))));
    rows
}
