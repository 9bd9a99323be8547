//! The few SVG elements that the picture needs.

use crate::show::format::printable;
use crate::text::join;

pub type Point = [f64; 2];

pub const INK: &str = "#1f2933";
pub const FAINT: &str = "#616e7c";

/// Of the font size: a generous mean, since the viewer chooses the font.
const LETTER_WIDTH: f64 = 0.58;

#[derive(Default)]
pub struct Svg(String);

#[derive(Clone, Copy)]
pub struct Font {
    pub size: f64,
    pub colour: &'static str,
    pub weight: &'static str,
    pub anchor: &'static str,
}

impl Font {
    pub const fn new(size: f64, colour: &'static str) -> Self {
        Self { size, colour, weight: "normal", anchor: "start" }
    }

    pub const fn bold(self) -> Self {
        Self { weight: "bold", ..self }
    }

    pub const fn anchored(self, anchor: &'static str) -> Self {
        Self { anchor, ..self }
    }
}

impl Svg {
    /// Cut short where it would pass `room`.
    pub fn text(&mut self, [x, y]: Point, room: f64, font: Font, text: &str) {
        let Font { size, colour, weight, anchor } = font;
        let (mut text, letters) = (printable(text), (room / (size * LETTER_WIDTH)) as usize);
        if text.chars().count() > letters {
            text = text.chars().take(letters.saturating_sub(1)).chain(['…']).collect();
        }
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        self.0 += &format!(
            "<text x=\"{x:.1}\" y=\"{y:.1}\" font-size=\"{size}\" font-weight=\"{weight}\" text-anchor=\"{anchor}\" \
             fill=\"{colour}\">{text}</text>\n"
        );
    }

    pub fn polygon(&mut self, corners: &[Point], fill: &str, opacity: f64, stroke: &str) {
        let points = join(corners.iter().map(|[x, y]| format!("{x:.1},{y:.1}")), " ");
        self.0 += &format!(
            "<polygon points=\"{points}\" fill=\"{fill}\" fill-opacity=\"{opacity:.2}\" stroke=\"{stroke}\" \
             stroke-linejoin=\"round\"/>\n"
        );
    }

    pub fn rectangle(&mut self, [x, y]: Point, [width, height]: Point, fill: &str, opacity: f64) {
        self.polygon(&[[x, y], [x + width, y], [x + width, y + height], [x, y + height]], fill, opacity, "none");
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = [Point; 2]>, stroke: &str, width: f64) {
        let path = join(lines.into_iter().map(|[[x, y], [u, v]]| format!("M{x:.1} {y:.1}L{u:.1} {v:.1}")), "");
        if !path.is_empty() {
            self.0 += &format!("<path d=\"{path}\" stroke=\"{stroke}\" stroke-width=\"{width}\" fill=\"none\"/>\n");
        }
    }

    pub fn finish(self, [width, height]: Point) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"Helvetica, Arial, sans-serif\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
            self.0
        )
    }
}
