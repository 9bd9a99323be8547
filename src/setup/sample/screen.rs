//! Which of a site's chunks are kept for the codecs to try.
//!
//! Data is often in one corner of an array, with fill or background around it. So many more chunks are looked at than
//! can be encoded, and they are drawn in proportion to their *detail*, a cheap stand-in for their stored size.

use crate::block;

/// A constant chunk counts as if one in so many of its bytes changed.
const CONSTANT: usize = 256;

/// What was seen of a site's chunks.
pub struct Screened {
    pub kept: Vec<Kept>,
    /// Of all of them.
    pub detail: u64,
    /// The numbers of those that are more than fill, and so are stored.
    pub occupied: Vec<usize>,
}

pub struct Kept {
    pub number: usize,
    /// How many chunks it stands for, and their detail.
    pub count: f64,
    pub detail: f64,
}

/// Keeps at `most` so many of the `chunks`. `fill` is the item that is not stored, if there is one.
pub fn screen<'a>(chunks: impl Iterator<Item = &'a [u8]>, item: usize, fill: Option<&[u8]>, most: u64) -> Screened {
    let detail_of = |chunk: &[u8]| match fill.is_some_and(|fill| block::is_filled(chunk, fill)) {
        true => 0,
        false => changed_bytes(chunk, item) + chunk.len().div_ceil(CONSTANT) as u64,
    };
    let mut details: Vec<u64> = chunks.map(detail_of).collect();
    let occupied: Vec<usize> = (0..details.len()).filter(|&number| details[number] > 0).collect();
    // A draw that met fill would be lost to the data, so fill is drawn only where there is nothing else.
    if occupied.is_empty() {
        details.fill(1);
    }
    let keeps_all = (1..=most).contains(&(occupied.len() as u64));
    let detail: u64 = details.iter().sum();
    // The draws are evenly spaced along the running total.
    let draws_below = |total: u64| (2 * total * most + detail) / (2 * detail);
    let (mut kept, mut total) = (Vec::new(), 0);
    for (number, &own) in details.iter().enumerate() {
        let draws = draws_below(total + own) - draws_below(total);
        let stands_for = if keeps_all { own as f64 } else { (draws * detail) as f64 / most as f64 };
        kept.extend((stands_for > 0.0).then(|| Kept { number, count: stands_for / own as f64, detail: stands_for }));
        total += own;
    }
    Screened { kept, detail, occupied }
}

/// Against the item before.
fn changed_bytes(chunk: &[u8], item: usize) -> u64 {
    // A count that fits a byte lets the compiler use whole vectors.
    let in_run = |(a, b): (&[u8], &[u8])| a.iter().zip(b).map(|(a, b)| u8::from(a != b)).fold(0, u8::wrapping_add);
    chunk.chunks(128).zip(chunk[item..].chunks(128)).map(in_run).map(u64::from).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_few_chunks_with_data_are_found_and_stand_for_themselves() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let mut chunks = vec![vec![0; 4096]; 300];
            let busy = random.choose_multiple(0..chunks.len(), 12);
            busy.iter().for_each(|&number| random.fill(&mut chunks[number]));
            let most = random.u64(1..20);
            let Screened { kept, occupied, .. } = screen(chunks.iter().map(Vec::as_slice), 2, Some(&[0, 0]), most);
            let found: f64 = kept.iter().filter(|kept| busy.contains(&kept.number)).map(|kept| kept.count).sum();
            assert!(kept.len() as u64 <= most && occupied.len() == 12 && (11.9..12.1).contains(&found), "{found}");
        }
    }
}
