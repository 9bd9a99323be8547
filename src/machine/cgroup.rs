//! Limits from control groups, v1 and v2. A limit on any ancestor binds too.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<u64>,
}

pub fn limits() -> Limits {
    limits_in(&read_to_string("/proc/self/cgroup").unwrap_or_default(), Path::new("/sys/fs/cgroup"))
}

fn limits_in(membership: &str, mount: &Path) -> Limits {
    let folders: Vec<PathBuf> = membership
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'))
        .flat_map(|(controllers, group)| {
            Path::new(group.trim_start_matches('/')).ancestors().map(move |group| mount.join(controllers).join(group))
        })
        .collect();
    let number = |folder: &Path, file: &str, field: usize| -> Option<u64> {
        read_to_string(folder.join(file)).ok()?.split_whitespace().nth(field)?.parse().ok()
    };
    let memory = folders
        .iter()
        .flat_map(|folder| ["memory.max", "memory.high", "memory.limit_in_bytes"].map(|file| number(folder, file, 0)))
        .flatten()
        // v1 writes "no limit" as a number near 2⁶³.
        .filter(|&bytes| bytes < 1 << 62);
    let cpus = folders.iter().filter_map(|folder| {
        let v2 = number(folder, "cpu.max", 0).zip(number(folder, "cpu.max", 1));
        let v1 = number(folder, "cpu.cfs_quota_us", 0).zip(number(folder, "cpu.cfs_period_us", 0));
        v2.or(v1).map(|(quota, period)| quota.div_ceil(period.max(1)))
    });
    Limits { memory: memory.min(), cpus: cpus.min() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits_of(membership: &str, files: &[(&str, &str)]) -> Limits {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        limits_in(membership, mount.path())
    }

    #[test]
    fn v2_takes_the_tightest_ancestor() {
        let files = [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "2000000000\n"),
            ("job/step/cpu.max", "max 100000\n"),
            ("job/cpu.max", "250000 100000\n"),
        ];
        assert_eq!(limits_of("0::/job/step\n", &files), Limits { memory: Some(2_000_000_000), cpus: Some(3) });
    }

    #[test]
    fn v1_in_a_container_finds_its_group_at_the_root() {
        let files = [
            ("memory/memory.limit_in_bytes", "536870912\n"),
            ("cpu,cpuacct/cpu.cfs_quota_us", "200000\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
        ];
        let limits = limits_of("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n", &files);
        assert_eq!(limits, Limits { memory: Some(536_870_912), cpus: Some(2) });
    }

    #[test]
    fn v1_without_limits() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!(limits_of("4:memory:/\n1:cpu:/\n", &files), Limits::default());
    }
}
