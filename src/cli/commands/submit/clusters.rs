//! Which of a site's clusters get the tasks, and which may have some already.

use std::ffi::OsString;

use super::slurm::{ALL, Cluster, Queued};

/// sbatch's one-letter options that take no value, and so may stand before another in one word.
const SWITCHES: [char; 7] = ['h', 'H', 'O', 'Q', 's', 'v', 'W'];

pub struct Clusters {
    /// What sbatch chooses from, by its options and variables. Empty if they name none.
    asked: Vec<Cluster>,
    /// Those that the record names, the latest last.
    pub recorded: Vec<Cluster>,
    /// Whether to go on where the record left off, if nothing is asked.
    resumes: bool,
}

impl Clusters {
    pub fn new(sbatch_options: &[OsString], recorded: Vec<Cluster>, resumes: bool) -> Self {
        // If both are set, sbatch's own answer shows which one it took.
        let variables = ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"].into_iter().filter_map(|name| std::env::var(name).ok());
        let lists = in_options(sbatch_options).map_or_else(|| variables.collect(), |list| vec![list]);
        let names = lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
        Self { asked: distinct(names.map(|name| Some(name.to_owned()))), recorded, resumes }
    }

    /// Where new tasks may go.
    pub fn candidates(&self) -> Vec<Cluster> {
        match self.asked[..] {
            [] => vec![self.recorded.last().filter(|_| self.resumes).cloned().flatten()],
            _ => self.asked.clone(),
        }
    }

    /// The queues that may hold tasks of the job.
    pub fn to_search(&self) -> Vec<Cluster> {
        let mut all = distinct(self.candidates().into_iter().chain(self.recorded.iter().cloned()));
        // A task that is found twice counts under the first name, and this one is none.
        all.sort_by_key(|cluster| cluster.as_deref() == Some(ALL));
        all
    }

    /// The cluster for new tasks, or `None` if sbatch is to choose. Those of one job wait for one another, which they
    /// can only on one cluster.
    pub fn choose(&self, queued: &[Queued]) -> Option<Cluster> {
        let candidates = self.candidates();
        let takes_any = candidates.contains(&Some(ALL.to_owned()));
        let mut in_use = queued.iter().map(|task| &task.job.cluster);
        let joined = in_use.find(|&cluster| candidates.contains(cluster) || takes_any && cluster.is_some());
        joined.or(candidates.first().filter(|_| candidates.len() == 1 && !takes_any)).cloned()
    }

    /// The name that sbatch has to be given for tasks to go to `cluster`, unless it has been given just that.
    pub fn to_name<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        cluster.as_deref().filter(|_| self.asked != std::slice::from_ref(cluster))
    }
}

pub fn distinct(clusters: impl IntoIterator<Item = Cluster>) -> Vec<Cluster> {
    let mut all = Vec::new();
    for cluster in clusters {
        if !all.contains(&cluster) {
            all.push(cluster);
        }
    }
    all
}

/// The value of the last `--clusters`, in any spelling that sbatch takes.
fn in_options(options: &[OsString]) -> Option<String> {
    let (mut words, mut found) = (options.iter().map(|word| word.to_string_lossy().into_owned()), None);
    while let Some(word) = words.next() {
        let letters = word.strip_prefix('-').map(|letters| letters.trim_start_matches(SWITCHES));
        match (word.split_once('='), letters) {
            (Some(("--clusters" | "--cluster", list)), _) => found = Some(list.to_owned()),
            (_, Some("-clusters" | "-cluster" | "M")) => found = words.next(),
            (_, Some(letters)) if letters.starts_with('M') => found = Some(letters[1..].to_owned()),
            // Free text, which may look like an option.
            (_, Some("J" | "-job-name" | "-comment")) => drop(words.next()),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_cluster_and_the_last_counts() {
        let found = |line: &str| in_options(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
        for line in
            ["-M x", "-Mx", "-vHMx", "-HM x", "--clusters x", "--clusters=x", "--cluster=x", "-My -t 5 --cluster x"]
        {
            assert_eq!(found(line).as_deref(), Some("x"), "{line}");
        }
        for line in ["--cluster-constraint=x", "-pMain", "--mem 5M", "--comment -Mx", "-M", "-"] {
            assert_eq!(found(line), None, "{line}");
        }
    }
}
