//! Lays out the panels and the costs.

use super::solid::{Solid, marks, share};
use super::svg::{FAINT, Font, INK, Svg};
use crate::plan::Strategy;
use crate::setup::{ArrayPlan, Forecast, Plan};
use crate::show::format::{array_name, counted, named_shape, number};
use crate::show::grid::{Grid, axis_name, weight};
use crate::show::plan::{compressors, costs, strategy};
use crate::text::tuple;

const MARGIN: f64 = 28.0;
const PANEL: f64 = 330.0;
const GAP: f64 = 40.0;
const INNER_WIDTH: f64 = 3.0 * PANEL + 2.0 * GAP;
/// Left of each box, for the name of its vertical axis.
const LABEL: f64 = 68.0;
const LINE: f64 = 18.0;
const BODY: Font = Font::new(13.0, INK);
const SMALL: Font = Font::new(11.5, FAINT);

struct Panel<'a> {
    title: &'static str,
    colour: &'static str,
    grid: Grid<'a>,
    /// What its cells are called: one, and many.
    cells: (&'static str, &'static str),
    shards: Option<&'a [u64]>,
}

impl Plan {
    /// The source, intermediate and target layouts side by side, with the job's costs, as an SVG document.
    pub fn picture(&self) -> String {
        draw(self)
    }
}

fn draw(plan: &Plan) -> String {
    let mut svg = Svg::default();
    let mut y = MARGIN;
    if let Some(array) = plan.arrays.iter().rev().max_by_key(|array| weight(array)) {
        y = draw_array(&mut svg, array, plan);
    }
    svg.lines([[[MARGIN, y], [MARGIN + INNER_WIDTH, y]]], "#cbd2d9", 1.0);
    y += 8.0;
    for (name, cost) in costs(plan) {
        y += LINE + 2.0;
        svg.text([MARGIN, y], 110.0, Font { colour: FAINT, ..BODY }, name);
        svg.text([MARGIN + 110.0, y], 2.0 * PANEL, BODY, &cost);
        if name == "peak memory" {
            let corner = [MARGIN + 2.0 * (PANEL + GAP), y - 11.0];
            let used = (plan.peak_memory_bytes as f64 / plan.max_mem_bytes.max(1) as f64).min(1.0);
            svg.rectangle(corner, [PANEL, 12.0], INK, 0.1);
            svg.rectangle(corner, [(PANEL * used).max(1.0), 12.0], INK, 0.7);
        }
    }
    if let Some(forecast) = &plan.forecast {
        y = draw_forecast(&mut svg, y + LINE, forecast);
    }
    svg.finish([INNER_WIDTH + 2.0 * MARGIN, (y + MARGIN).ceil()])
}

/// A bar for the size with each compressor, and the assumptions. Returns where they end.
fn draw_forecast(svg: &mut Svg, mut y: f64, forecast: &Forecast) -> f64 {
    let sizes =
        || [forecast.stored_bytes].into_iter().chain(forecast.compressors.iter().map(|other| other.stored_bytes));
    let largest = sizes().max().unwrap_or(0).max(1) as f64;
    for ([name, size, time], bytes) in compressors(forecast).into_iter().skip(1).zip(sizes()) {
        y += LINE + 2.0;
        svg.text([MARGIN, y], PANEL, BODY, &name);
        svg.rectangle(
            [MARGIN + PANEL + GAP, y - 11.0],
            [(PANEL * bytes as f64 / largest).max(1.0), 12.0],
            "#1d7d57",
            0.7,
        );
        svg.text([MARGIN + 2.0 * (PANEL + GAP), y], PANEL, BODY, &format!("{size}, in {time}"));
    }
    y += 6.0;
    for assumption in &forecast.assumptions {
        y += LINE;
        svg.text([MARGIN, y], INNER_WIDTH, SMALL, &format!("This assumes that {assumption}."));
    }
    y
}

fn panels(array: &ArrayPlan) -> [Panel<'_>; 3] {
    let chunks = ("chunk", "chunks");
    let (title, cell, cells) = match &array.piece {
        Some(piece) => ("Intermediate, in scratch", piece, ("piece", "pieces")),
        None if array.strategy == Strategy::Copy => ("No intermediate: copied as stored", &array.chunks, chunks),
        None => ("No intermediate: blocks in memory", &array.write_block, ("block", "blocks")),
    };
    [
        Panel {
            title: "Source",
            colour: "#2563a8",
            grid: Grid::of_source(array, &array.source_chunks),
            cells: chunks,
            shards: array.source_shards.as_deref(),
        },
        Panel { title, colour: "#b3621b", grid: Grid::of(array, cell), cells, shards: None },
        Panel {
            title: "Target",
            colour: "#1d7d57",
            grid: Grid::of(array, &array.chunks),
            cells: chunks,
            shards: array.shards.as_deref(),
        },
    ]
}

/// Returns where it ends.
fn draw_array(svg: &mut Svg, array: &ArrayPlan, plan: &Plan) -> f64 {
    let size = Grid::of(array, &array.shape).size_of(1);
    let among =
        if plan.arrays.len() > 1 { format!(", the largest of {} arrays", plan.arrays.len()) } else { String::new() };
    let name = if array.path.is_empty() { "The array".to_owned() } else { array_name(&array.path) };
    svg.text([MARGIN, MARGIN + 12.0], INNER_WIDTH, Font::new(19.0, INK).bold(), &name);
    let facts = format!("{} {}, {size}{among}", array.dtype, named_shape(&array.dims, &array.shape));
    svg.text([MARGIN, MARGIN + 34.0], INNER_WIDTH, BODY, &facts);
    svg.text([MARGIN, MARGIN + 34.0 + LINE], INNER_WIDTH, BODY, &strategy(array, plan));

    let solid = Solid::fitted(array, [PANEL - LABEL - 36.0, 190.0]);
    let top = MARGIN + 92.0;
    let has_shards = array.shards.is_some() || array.source_shards.is_some();
    let box_top = top + LINE * if has_shards { 4.0 } else { 3.0 };
    let mut bottom = top;
    for (column, panel) in panels(array).into_iter().enumerate() {
        let left = MARGIN + column as f64 * (PANEL + GAP);
        let grid = panel.grid;
        let count = counted(grid.cells_touched(|_| true), panel.cells.0, panel.cells.1);
        svg.text([left, top], PANEL, Font::new(15.0, panel.colour).bold(), panel.title);
        svg.text([left, top + LINE + 2.0], PANEL, BODY, &tuple(grid.cell));
        svg.text([left, top + 2.0 * LINE + 2.0], PANEL, BODY, &format!("{count} of {}", grid.size_of(1)));
        if let Some(shards) = panel.shards {
            let count = counted(Grid::of(array, shards).cells_touched(|_| true), "shard", "shards");
            svg.text([left, top + 3.0 * LINE + 2.0], PANEL, BODY, &format!("in {count} of {}", tuple(shards)));
        }
        solid.draw(svg, [left + LABEL, box_top], grid, panel.colour);
        if column > 0 {
            let [x, y] = [left - GAP / 2.0, box_top + solid.height() / 2.0];
            svg.polygon(&[[x - 5.0, y - 9.0], [x + 7.0, y], [x - 5.0, y + 9.0]], FAINT, 0.5, "none");
        }
        bottom = draw_rulers(svg, [left, box_top + solid.height() + 42.0], array, &panel, column != 1);
    }
    let notes =
        ["One cell is filled in; grid lines that would merge are thinned".to_owned()].into_iter().chain(solid.notes);
    svg.text([MARGIN, bottom + 2.0], INNER_WIDTH, SMALL, &(notes.collect::<Vec<_>>().join("; ") + "."));
    bottom + LINE
}

/// One bar for each axis, so that every rank is shown whole. Returns where they end.
fn draw_rulers(svg: &mut Svg, [left, mut y]: [f64; 2], array: &ArrayPlan, panel: &Panel, is_read: bool) -> f64 {
    let grid = panel.grid;
    for axis in 0..array.shape.len() {
        let step = PANEL * share(grid, axis);
        let cost = if is_read {
            format!("a read along it: {}", grid.cost_of_read(|other| other == axis))
        } else {
            format!("{} × {}", number(grid.cells_along(axis)), number(grid.cell[axis]))
        };
        svg.text([left, y], 96.0, Font { colour: INK, ..SMALL }, &axis_name(array, axis));
        svg.text([left + PANEL, y], PANEL - 60.0, SMALL.anchored("end"), &cost);
        svg.rectangle([left, y + 5.0], [PANEL, 9.0], panel.colour, 0.2);
        svg.lines(marks(step, PANEL, 1.0).map(|x| [[left + x, y + 5.0], [left + x, y + 14.0]]), "white", 1.0);
        svg.rectangle([left, y + 5.0], [step.max(1.0), 9.0], panel.colour, 0.9);
        if let Some(shards) = panel.shards {
            let edges = marks(PANEL * share(Grid::of(array, shards), axis), PANEL, 1.0);
            svg.lines(edges.map(|x| [[left + x, y + 3.0], [left + x, y + 16.0]]), INK, 0.8);
        }
        y += 34.0;
    }
    y
}
