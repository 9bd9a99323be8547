//! What `auto` means: a box as large and as nearly cubic as its limits allow.

/// The lengths that an axis may take.
#[derive(Debug, Clone, Copy)]
pub enum Room {
    Exactly(u64),
    UpTo(u64),
    Dividing(u64),
}

/// A length for each axis, of at most `volume` elements unless the exact lengths alone have more.
pub fn fill(rooms: &[Room], mut volume: u64) -> Vec<u64> {
    let mut order: Vec<usize> = (0..rooms.len()).collect();
    // The axes with least freedom go first, and leave what they cannot use to the others.
    order.sort_by_key(|&axis| match rooms[axis] {
        Room::Exactly(_) => 0,
        Room::UpTo(limit) | Room::Dividing(limit) => limit,
    });
    let mut lengths = vec![1; rooms.len()];
    for (done, &axis) in order.iter().enumerate() {
        let share = root(volume, (rooms.len() - done) as u32);
        lengths[axis] = match rooms[axis] {
            Room::Exactly(length) => length,
            // As many chunks as `share` would need, but evened out, so that the last is not mostly padding.
            Room::UpTo(limit) => limit.div_ceil(limit.div_ceil(share)),
            Room::Dividing(limit) => largest_divisor(limit, share),
        };
        volume /= lengths[axis];
    }
    lengths
}

/// The integer `degree`th root, and at least 1.
fn root(volume: u64, degree: u32) -> u64 {
    let near = if degree == 1 { volume } else { (volume as f64).powf(1.0 / f64::from(degree)).round() as u64 };
    let fits = near.checked_pow(degree).is_some_and(|power| power <= volume);
    (near - u64::from(!fits)).max(1)
}

fn largest_divisor(of: u64, at_most: u64) -> u64 {
    let small = (1..=of.isqrt().min(1 << 20)).filter(|&divisor| of.is_multiple_of(divisor));
    small.flat_map(|divisor| [divisor, of / divisor]).filter(|&divisor| divisor <= at_most).max().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::Room::*;
    use super::*;

    #[test]
    fn free_axes_share_what_the_others_leave() {
        assert_eq!(fill(&[Exactly(744), UpTo(721), UpTo(1440)], 4_000_000), [744, 73, 72]);
        assert_eq!(fill(&[UpTo(3), UpTo(10_000), UpTo(10_000)], 30_000), [3, 100, 100]);
        assert_eq!(fill(&[Dividing(240), Exactly(10)], 700), [60, 10]);
        assert_eq!(fill(&[Exactly(100), UpTo(50)], 10), [100, 1]);
    }

    #[test]
    fn the_box_is_full_but_never_too_large() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let limits: Vec<u64> = (0..random.usize(1..5)).map(|_| random.u64(1..3000)).collect();
            let volume = random.u64(1..10_000_000);
            let filled: u64 = fill(&limits.iter().copied().map(UpTo).collect::<Vec<_>>(), volume).iter().product();
            assert!(filled <= volume && filled * 4 >= volume.min(limits.iter().product()), "{limits:?} {volume}");
        }
    }
}
