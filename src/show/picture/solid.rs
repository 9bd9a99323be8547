//! An array drawn as a box with its grid on three faces, and one cell picked out.

use super::svg::{FAINT, Font, Point, Svg};
use crate::setup::ArrayPlan;
use crate::show::format::number;
use crate::show::grid::{Grid, axis_name, growth};

/// The longest edge that is drawn is at most this many times the shortest.
const MAX_ASPECT: f64 = 5.0;
/// Where a unit of depth, height and width leads on the page.
const DIRECTIONS: [Point; 3] = [[0.5, -0.36], [0.0, 1.0], [1.0, 0.0]];
/// The thickness of an array that has only one axis, as a share of its width.
const RIBBON: f64 = 0.15;
/// Grid lines closer than this would merge.
const MIN_SPACING: f64 = 2.5;
const MIN_CELL: f64 = 1.5;

/// The same for every panel, so that they can be compared.
pub struct Solid<'a> {
    array: &'a ArrayPlan,
    /// The axes shown as depth, height and width.
    axes: [Option<usize>; 3],
    /// Their lengths on the page.
    edges: [f64; 3],
    /// How far the box departs from true scale.
    pub notes: Vec<String>,
}

impl<'a> Solid<'a> {
    pub fn fitted(array: &'a ArrayPlan, [width, height]: Point) -> Self {
        let mut shown: Vec<usize> = (0..array.shape.len()).collect();
        let interest = |&axis: &usize| (growth(array, axis).ln().abs(), array.shape[axis]);
        shown.sort_by(|a, b| interest(b).partial_cmp(&interest(a)).unwrap_or(std::cmp::Ordering::Equal));
        let hidden = shown.split_off(shown.len().min(3));
        shown.sort_unstable();
        let mut axes = [None; 3];
        axes.iter_mut().rev().zip(shown.iter().rev()).for_each(|(edge, &axis)| *edge = Some(axis));

        let length = |axis: usize| array.shape[axis].max(1) as f64;
        let mut lengths: Vec<f64> = shown.iter().map(|&axis| length(axis)).collect();
        lengths.sort_by(f64::total_cmp);
        // The middle axis keeps its scale; an outlier on either side is drawn nearer to it.
        let middle = lengths.get(lengths.len().saturating_sub(1) / 2).copied().unwrap_or(1.0);
        let longest = lengths.last().map_or(1.0, |longest| longest.min(middle * MAX_ASPECT));
        let drawn = |axis| length(axis).clamp(longest / MAX_ASPECT, longest);

        let mut notes = Vec::new();
        for &axis in &shown {
            let ratio = drawn(axis) / length(axis);
            let (times, how) = if ratio < 1.0 { (1.0 / ratio, "shorter") } else { (ratio, "longer") };
            if times > 1.05 {
                let times = if times < 10.0 { format!("{times:.1}") } else { number(times.round() as u64) };
                notes.push(format!("{} is drawn {times} times {how}", axis_name(array, axis)));
            }
        }
        if !hidden.is_empty() {
            let names: Vec<String> = hidden.iter().map(|&axis| axis_name(array, axis)).collect();
            notes.push(format!("the boxes leave out {}", names.join(", ")));
        }

        let absent = [0.0, longest * if shown.is_empty() { 1.0 } else { RIBBON }, longest];
        let [deep, high, wide] = [0, 1, 2].map(|edge| axes[edge].map_or(absent[edge], drawn));
        let scale = (width / (wide + deep * DIRECTIONS[0][0])).min(height / (high - deep * DIRECTIONS[0][1]));
        Self { array, axes, edges: [deep, high, wide].map(|edge| edge * scale), notes }
    }

    pub fn height(&self) -> f64 {
        self.edges[1] - self.edges[0] * DIRECTIONS[0][1]
    }

    pub fn draw(&self, svg: &mut Svg, [left, top]: Point, grid: Grid, colour: &str) {
        let [deep, high, wide] = self.edges;
        let origin = [left, top - deep * DIRECTIONS[0][1]];
        let at = |place: [f64; 3]| {
            [0, 1].map(|c| origin[c] + (0..3).map(|edge| place[edge] * DIRECTIONS[edge][c]).sum::<f64>())
        };
        let steps = [0, 1, 2].map(|edge| self.edges[edge] * self.axes[edge].map_or(1.0, |axis| share(grid, axis)));

        // Front, top and right: the edge that each face lies across, where, and how dark it is.
        let faces = [(0, 0.0, 0.10), (1, 0.0, 0.04), (2, wide, 0.20)];
        let faces = &faces[..if deep > 0.0 { 3 } else { 1 }];
        let on_face = |across: usize, depth: f64, along: f64, other: f64| {
            let mut place = [depth; 3];
            (place[(across + 1) % 3], place[(across + 2) % 3]) = (along, other);
            place
        };
        for &(across, depth, shade) in faces {
            let (first, second) = ((across + 1) % 3, (across + 2) % 3);
            let point = |along, other| at(on_face(across, depth, along, other));
            let (long, broad) = (self.edges[first], self.edges[second]);
            svg.polygon(
                &[point(0.0, 0.0), point(long, 0.0), point(long, broad), point(0.0, broad)],
                colour,
                shade,
                colour,
            );
            let slant = |edge: usize| if edge == 0 { 0.4 } else { 1.0 };
            let one_way = marks(steps[first], long, slant(first)).map(|along| [point(along, 0.0), point(along, broad)]);
            let other_way =
                marks(steps[second], broad, slant(second)).map(|other| [point(0.0, other), point(long, other)]);
            svg.lines(one_way.chain(other_way), colour, 0.45);
        }

        // The cell at the corner that all three faces share.
        let [cell_deep, cell_high, cell_wide] = [0, 1, 2].map(|edge| steps[edge].max(MIN_CELL).min(self.edges[edge]));
        let (near, far) = ([0.0, 0.0, wide - cell_wide], [cell_deep, cell_high, wide]);
        for &(across, depth, shade) in faces {
            let (first, second) = ((across + 1) % 3, (across + 2) % 3);
            let corners = [(near, near), (far, near), (far, far), (near, far)];
            let corners = corners.map(|(a, b)| at(on_face(across, depth, a[first], b[second])));
            svg.polygon(&corners, colour, 0.6 + 1.8 * shade, colour);
        }

        let font = Font::new(11.0, FAINT);
        let labels = [
            (at([deep / 2.0, high, wide]), [7.0, 10.0], font),
            (at([0.0, high / 2.0, 0.0]), [-5.0, 4.0], font.anchored("end")),
            (at([0.0, high, wide / 2.0]), [0.0, 14.0], font.anchored("middle")),
        ];
        for (axis, ([x, y], [right, down], font)) in self.axes.into_iter().zip(labels) {
            if let Some(axis) = axis {
                svg.text([x + right, y + down], 66.0, font, &axis_name(self.array, axis));
            }
        }
    }
}

/// How much of an axis one cell spans.
pub fn share(grid: Grid, axis: usize) -> f64 {
    (grid.cell[axis].max(1) as f64 / grid.shape[axis].max(1) as f64).min(1.0)
}

/// The grid lines along an edge. Where they would merge, every so-manyth is drawn.
pub fn marks(step: f64, length: f64, foreshortening: f64) -> impl Iterator<Item = f64> {
    let step = step * (MIN_SPACING / (step * foreshortening)).ceil();
    (1..).map(move |count| f64::from(count) * step).take_while(move |&mark| mark < length - 0.01)
}
