//! A box of the target, and the items of the source that it is made of.

use super::picks::Picks;
use super::region::Region;

/// One leg along each axis.
#[derive(Debug, Clone)]
pub struct Picked {
    pub picks: Vec<Picks>,
    /// Where it starts in the target.
    pub start: Vec<u64>,
}

impl Picked {
    /// What `region` of the target is made of, where the target has these `picks`.
    pub fn all_in(picks: &[Picks], region: &Region) -> Vec<Self> {
        let mut boxes = vec![Self { picks: Vec::new(), start: Vec::new() }];
        for (picks, positions) in picks.iter().zip(&region.0) {
            let mut longer = Vec::new();
            for (leg, at) in picks.slice(positions).legs().filter(|(leg, _)| leg.len() > 0) {
                for mut before in boxes.iter().cloned() {
                    before.picks.push(leg.clone());
                    before.start.push(positions.start + at);
                    longer.push(before);
                }
            }
            boxes = longer;
        }
        boxes
    }

    /// What all of such a target is made of.
    pub fn all(picks: &[Picks]) -> Vec<Self> {
        Self::all_in(picks, &picks.iter().map(|picks| 0..picks.len()).collect())
    }

    /// The smallest box of the source that holds it.
    pub fn hull(&self) -> Region {
        self.picks.iter().map(Picks::hull).collect()
    }

    /// Its box in the target.
    pub fn placed(&self) -> Region {
        self.picks.iter().zip(&self.start).map(|(picks, &start)| start..start + picks.len()).collect()
    }

    /// What it has of this box of the source, if anything.
    pub fn within(&self, source: &Region) -> Option<Self> {
        let mut part = Self { picks: Vec::with_capacity(source.0.len()), start: self.start.clone() };
        for ((picks, indices), start) in self.picks.iter().zip(&source.0).zip(&mut part.start) {
            let positions = picks.positions_of(indices).next()?;
            *start += positions.start;
            part.picks.push(if positions == (0..picks.len()) { picks.clone() } else { picks.slice(&positions) });
        }
        Some(part)
    }
}
