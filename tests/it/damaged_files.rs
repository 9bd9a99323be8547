//! Seeded damage to NetCDF and HDF5 files gives a result or an error, within the cap. `RECHUNK_DAMAGE` sets how many
//! files of each make are tried.

use std::fs;
use std::ops::Range;
use std::path::Path;

use hdf5_reader::checksum::jenkins_lookup3;

use crate::support::{Run, Sandbox};

const FILES: [&str; 5] =
    ["files/classic.nc", "files/cdf5.nc", "files/earliest.h5", "files/latest.h5", "months/2000-01.nc"];
const SIGNATURES: [&[u8]; 17] = [
    b"CDF\x01", b"CDF\x05", b"\x89HDF", b"OHDR", b"OCHK", b"TREE", b"SNOD", b"HEAP", b"GCOL", b"BTHD", b"BTIN",
    b"BTLF", b"FRHP", b"FAHD", b"FADB", b"EAHD", b"EAIB",
];
const LONGEST_STRUCTURE: usize = 700;
const CAP: u64 = 100_000_000;

/// A file, with its structures, and those of them that a checksum follows.
struct Sound {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    summed: Vec<Range<usize>>,
}

impl Sound {
    fn read(name: &str) -> Self {
        let bytes = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name)).unwrap();
        let starts: Vec<usize> =
            (0..bytes.len()).filter(|&at| SIGNATURES.iter().any(|known| bytes[at..].starts_with(known))).collect();
        let summed = starts.iter().filter_map(|&start| {
            let is_end = |&end: &usize| bytes[end..].starts_with(&jenkins_lookup3(&bytes[start..end]).to_le_bytes());
            (start + 4..bytes.len().min(start + LONGEST_STRUCTURE)).find(is_end).map(|end| start..end)
        });
        Self { summed: summed.collect(), starts, bytes }
    }

    /// The checksums are mended, or they would keep the parser from ever seeing the damage.
    fn damaged(&self, seed: u64) -> Vec<u8> {
        let (mut bytes, mut random) = (self.bytes.clone(), fastrand::Rng::with_seed(seed));
        for _ in 0..random.usize(1..4) {
            let start = random.choice(&self.starts).unwrap();
            let reach = random.choice([64, LONGEST_STRUCTURE]).unwrap();
            let at = (start + random.usize(4..reach)).min(bytes.len() - 8);
            match random.u8(..5) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes[at] = random.u8(..),
                2 => bytes[at..at + 4].fill(0xff),
                // An address that leads to a structure, perhaps the one that it is in.
                3 => {
                    let address = if random.bool() { start } else { random.choice(&self.starts).unwrap() };
                    let is_address = |at: &usize| {
                        self.starts[1..].iter().any(|&known| bytes[*at..].starts_with(&known.to_le_bytes()))
                    };
                    let at = (at..bytes.len().min(at + reach)).find(is_address).unwrap_or(at);
                    bytes[at..at + 8].copy_from_slice(&address.to_le_bytes());
                }
                _ => bytes[at..at + 4].fill(0),
            }
        }
        for range in &self.summed {
            let sum = jenkins_lookup3(&bytes[range.clone()]);
            bytes[range.end..][..4].copy_from_slice(&sum.to_le_bytes());
        }
        bytes
    }
}

/// Runs a job, and fails if it hangs, panics or passes its cap. Returns its exit status.
fn survives(sandbox: &Sandbox, source: &str, what: &str) -> i32 {
    let job = format!("--source {source} --target out --chunks auto --max-mem {CAP} --overwrite --report report.json");
    let run = Run::of(sandbox.program("timeout").args(["120", Sandbox::BINARY]).args(job.split(' ')));
    assert!(
        matches!(run.status, Some(0..=2)) && !run.stderr.contains("panicked") && !run.stderr.contains("bug"),
        "{what}: {run:?}"
    );
    assert!(sandbox.read_json("report.json")["peak_memory_bytes"].as_u64().unwrap() <= CAP, "{what}");
    run.status.unwrap()
}

#[test]
fn damage_never_brings_a_panic_or_a_hang() {
    let count = std::env::var("RECHUNK_DAMAGE").map_or(40, |count| count.parse().unwrap());
    let sandbox = Sandbox::new();
    for name in FILES {
        let sound = Sound::read(name);
        fs::write(sandbox.path("sound.nc"), &sound.bytes).unwrap();
        let dim = if name.ends_with(".nc") { "time" } else { "0" };
        let joined = format!("bad.nc sound.nc --concat {dim} --overlap last --mismatch first --unpack");
        let refusals = (0..count).filter(|&seed| {
            fs::write(sandbox.path("bad.nc"), sound.damaged(seed)).unwrap();
            survives(&sandbox, if seed % 2 == 0 { "bad.nc" } else { &joined }, &format!("{name}, seed {seed}")) == 2
        });
        assert!((1..count as usize).contains(&refusals.count()), "the damage to {name} is too slight, or too heavy");
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let sandbox = Sandbox::new();
    for name in FILES {
        let bytes = Sound::read(name).bytes;
        for len in [3, 9, 60, bytes.len() / 2, bytes.len() - 1] {
            fs::write(sandbox.path("bad.nc"), &bytes[..len]).unwrap();
            assert_eq!(survives(&sandbox, "bad.nc", name), 2, "{name}, cut to {len} bytes");
        }
    }
}
