//! The values of a coordinate in one part, as labels that compare across parts.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use crate::formats::part::{Form, Variable};
use crate::request::cf::{Coordinate, Label, TimeScale};
use crate::zarr::{Number, framing};

/// A step between two parts is a gap if it is this many times the longest step inside them. Months differ less.
pub const GAP: f64 = 1.5;
/// Labels that are closer than this share of a step differ by rounding only.
const ROUNDING: f64 = 0.01;

pub enum Labels {
    Fixed(Coordinate, Arc<[u8]>),
    /// Lengths of time, as the instants that they would be after some date.
    Durations(Coordinate, Arc<[u8]>),
    Texts(Vec<String>),
}

/// The course of labels that are sorted numbers or dates.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: Number,
    /// `None` for a single value.
    pub direction: Option<Ordering>,
    pub longest_step: f64,
    pub shortest_step: f64,
}

pub fn distance(a: Number, b: Number) -> f64 {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
        _ => (a.as_f64() - b.as_f64()).abs(),
    }
}

impl Labels {
    pub fn of(variable: &Variable) -> Option<Self> {
        Self::new(&variable.form, variable.values.clone()?)
    }

    pub fn new(form: &Form, values: Arc<[u8]>) -> Option<Self> {
        Some(match form.data_type.item() {
            Some(_) => match form.duration() {
                Some(duration) => Self::Durations(duration, values),
                None => Self::Fixed(form.coordinate()?, values),
            },
            None => {
                Self::Texts(framing::items(&values).map(|text| String::from_utf8_lossy(text).into_owned()).collect())
            }
        })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Fixed(coordinate, items) | Self::Durations(coordinate, items) => {
                (items.len() / coordinate.item_size()) as u64
            }
            Self::Texts(texts) => texts.len() as u64,
        }
    }

    /// `None` for NaN and NaT.
    pub fn get(&self, index: u64) -> Option<Label> {
        match self {
            Self::Fixed(coordinate, items) | Self::Durations(coordinate, items) => {
                coordinate.label(items.chunks_exact(coordinate.item_size()).nth(index as usize)?)
            }
            Self::Texts(texts) => texts.get(index as usize).cloned().map(Label::Text),
        }
    }

    pub fn number(&self, index: u64) -> Option<Number> {
        if let Label::Number(number) = self.get(index)? { Some(number) } else { None }
    }

    pub fn time(&self) -> Option<TimeScale> {
        if let Self::Fixed(coordinate, _) = self { coordinate.time() } else { None }
    }

    pub fn show(&self, index: u64) -> String {
        match (self, self.get(index)) {
            (Self::Fixed(coordinate, _), Some(label)) => coordinate.show(&label),
            (Self::Durations(coordinate, _), Some(Label::Number(Number::Int(instant)))) => {
                let start = coordinate.time().and_then(|time| time.instant(Number::Int(0))).unwrap_or(0);
                format!("{} hours", (instant - start) as f64 / 3.6e12)
            }
            (_, Some(Label::Text(text))) => format!("'{text}'"),
            _ => "a missing value".to_owned(),
        }
    }

    /// From the label at `first` to the one at `last`.
    pub fn show_range(&self, first: u64, last: u64) -> String {
        if first == last { self.show(first) } else { format!("{} to {}", self.show(first), self.show(last)) }
    }

    pub fn span(&self) -> Option<Span> {
        self.span_of(0..self.len())
    }

    pub fn span_of(&self, indices: Range<u64>) -> Option<Span> {
        let mut last = self.number(indices.start)?;
        let mut span = Span { first: last, direction: None, longest_step: 0.0, shortest_step: f64::INFINITY };
        for index in indices.skip(1) {
            let number = self.number(index)?;
            if let Some(direction) = last.partial_cmp(&number).filter(|order| order.is_ne()) {
                (*span.direction.get_or_insert(direction) == direction).then_some(())?;
            }
            let step = distance(std::mem::replace(&mut last, number), number);
            (span.longest_step, span.shortest_step) = (span.longest_step.max(step), span.shortest_step.min(step));
        }
        Some(span)
    }

    /// Whether its stored items begin with those of `other`, whatever they mean.
    pub fn starts_with_items_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fixed(_, own) | Self::Durations(_, own), Self::Fixed(_, other) | Self::Durations(_, other)) => {
                own.starts_with(other)
            }
            _ => false,
        }
    }

    /// Whether they are the same labels in another order.
    pub fn is_shuffled(&self, other: &Self) -> bool {
        let sorted = |labels: &Self| {
            let mut all: Vec<Label> = (0..labels.len()).filter_map(|index| labels.get(index)).collect();
            all.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
            all
        };
        let directions = [self, other].map(|labels| labels.span().and_then(|span| span.direction));
        match directions {
            [Some(a), Some(b)] => a != b,
            _ => !self.is_near(other) && sorted(self) == sorted(other),
        }
    }

    /// Whether they are the same but for rounding, which is no reason to join along them.
    pub fn is_near(&self, other: &Self) -> bool {
        let step =
            self.span().filter(|_| self.len() > 1 && self.time().is_none()).map_or(0.0, |span| span.shortest_step);
        let is_near = |index| match (self.get(index), other.get(index)) {
            (Some(Label::Number(a)), Some(Label::Number(b))) => a == b || distance(a, b) < step * ROUNDING,
            (a, b) => a == b,
        };
        self.len() == other.len() && (0..self.len()).all(is_near)
    }
}
