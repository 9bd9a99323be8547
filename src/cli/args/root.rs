//! The commands, and the step from the process's arguments to one of them.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::commands::{InfoArgs, PlanArgs, RecordArgs, RefsArgs, SampleArgs, StatusArgs, SubmitArgs};
use super::help::{self, VERSION};
use super::job::{EMPTY_TASK_ID, JobArgs};
use super::values::Typed;

/// Change the chunk layout of Zarr datasets, inside a hard memory cap
#[derive(Debug, Parser)]
#[command(
    name = "rechunk",
    version = VERSION,
    long_about = help::ABOUT,
    after_long_help = help::EXAMPLES,
    override_usage = "rechunk --source <STORE> --target <STORE> --chunks <SPEC> [OPTIONS]\n       rechunk <COMMAND> [OPTIONS]",
    arg_required_else_help = true,
    subcommand_negates_reqs = true,
    args_override_self = true,
    subcommand_precedence_over_arg = true,
    disable_version_flag = true,
    max_term_width = 110
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub job: JobArgs,

    /// Log more detail; twice for everything
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output", hide_short_help = true)]
    pub verbose: u8,

    /// Print only results, warnings and errors
    #[arg(short, long, global = true, help_heading = "Output", hide_short_help = true)]
    pub quiet: bool,

    /// Print the version and the commit
    #[arg(short = 'V', long, action = ArgAction::Version, help_heading = "Output", hide_short_help = true)]
    version: (),
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what a job will cost; with --sample, also its size and its duration
    #[command(after_long_help = help::PLAN, mut_arg("target", |target| target.required(false)))]
    Plan(PlanArgs),
    /// Check the stores and record a job, for tasks to run later
    #[command(after_long_help = help::INIT)]
    Init(JobArgs),
    /// Record a job and submit its missing tasks to Slurm
    #[command(after_long_help = help::SUBMIT)]
    #[command(override_usage = "rechunk submit [OPTIONS] --source <STORE> --target <STORE> [-- <SBATCH>…]")]
    Submit(SubmitArgs),
    /// Show which tasks are done, running, stalled or missing
    #[command(after_long_help = help::STATUS)]
    Status(StatusArgs),
    /// Publish the target's metadata once every task is done
    Finalize(RecordArgs),
    /// Compare every value and attribute of a target with its source
    #[command(after_long_help = help::VERIFY)]
    Verify(JobArgs),
    /// Join stores or files into one dataset with kerchunk references
    #[command(after_long_help = help::REFS)]
    Refs(RefsArgs),
    /// List a dataset's arrays, dimensions, chunks, codecs and sizes
    Info(InfoArgs),
    /// Write a small generated dataset to try the tool on
    Sample(SampleArgs),
    /// Print a shell's completion script
    #[command(hide = true)]
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    #[command(hide = true)]
    Man,
}

impl Arguments {
    /// The options of the job that the command works on, if it has one.
    pub fn job(&self) -> Option<&JobArgs> {
        match &self.command {
            None => Some(&self.job),
            Some(Command::Init(job) | Command::Verify(job)) => Some(job),
            Some(Command::Plan(PlanArgs { job, .. })) => Some(job),
            Some(_) => None,
        }
    }
}

/// An error is also how clap delivers help and the version.
pub fn parse(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Arguments, clap::Error> {
    let mut command = Arguments::command();
    let matches = command.try_get_matches_from_mut(words).map_err(|error| {
        let says = |kind| error.get(kind).map(ToString::to_string);
        let about_id = says(ContextKind::InvalidArg).is_some_and(|option| option.starts_with("--task-id"));
        if about_id && says(ContextKind::InvalidValue).is_some_and(|value| value.trim().is_empty()) {
            return clap::Error::raw(ErrorKind::InvalidValue, format!("{EMPTY_TASK_ID}\n"));
        }
        let stray = says(ContextKind::InvalidSubcommand).or(says(ContextKind::InvalidArg));
        if let Some(word) = stray.filter(|word| !word.starts_with('-') && word.contains('=')) {
            let problem = format!("unexpected '{word}': write a list without spaces, or put it in quotes\n");
            return clap::Error::raw(ErrorKind::UnknownArgument, problem);
        }
        error
    })?;
    let mut arguments = Arguments::from_arg_matches(&matches)?;
    if let Some((name, its_matches)) = matches.subcommand() {
        if let Some((misplaced, _)) = job_options(&matches).first() {
            let problem = format!("--{misplaced} comes before the command: write `rechunk {name} --{misplaced} …`");
            return Err(command.error(ErrorKind::ArgumentConflict, problem));
        }
        if let Some(Command::Submit(submit)) = &mut arguments.command {
            submit.typed = job_options(its_matches);
        }
    }
    Ok(arguments)
}

fn job_options(matches: &ArgMatches) -> Typed {
    let mut typed = Typed::new();
    for option in <JobArgs as clap::Args>::augment_args(clap::Command::default()).get_arguments() {
        let id = option.get_id().as_str();
        let (Some(name), Some(ValueSource::CommandLine)) = (option.get_long(), matches.value_source(id)) else {
            continue;
        };
        for value in matches.get_raw(id).into_iter().flatten() {
            typed.push((name.to_owned(), option.get_action().takes_values().then(|| value.to_owned())));
        }
    }
    typed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn the_reference_names_every_command_and_option() {
        let reference = include_str!("../../../docs/reference.md");
        let root = Arguments::command();
        for command in root.get_subcommands() {
            assert!(reference.contains(&format!("`rechunk {}", command.get_name())), "{command}");
            for name in command.get_arguments().filter_map(|option| option.get_long()) {
                let name = name.trim_start_matches("source-").trim_start_matches("target-");
                let name = if name == "list" { "source-list" } else { name };
                assert!(reference.contains(&format!("--{name}")), "{command} --{name}");
            }
        }
    }

    #[test]
    fn arbitrary_words_never_panic() {
        let words: Vec<&str> =
            "plan init submit status verify info --source --target --chunks --task-id --tasks --sel \
            --retry-for --max-mem --source-anon --endpoint --vars --stage -- -v -q -1 0 a=1 1GB é 99999999999 ,"
                .split(' ')
                .chain([""])
                .collect();
        let mut random = fastrand::Rng::with_seed(3);
        let accepted = (0..600).filter(|_| {
            let mut line = vec!["rechunk", words[random.usize(..5)], "--source=a", "--target=b"];
            line.extend((0..random.usize(..4)).map(|_| words[random.usize(..words.len())]));
            parse(line).is_ok()
        });
        assert!((1..600).contains(&accepted.count()));
    }
}
