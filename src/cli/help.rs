//! The longer help texts, the manual page and shell completions.

use clap::CommandFactory;

use super::args::Arguments;
use super::console::print_result;
use super::{Failure, Result};

pub const ABOUT: &str = "\
Change the chunk layout of Zarr datasets, inside a hard memory cap.

Without a command, rechunk runs the job, or one task of it. Values arrive bit for bit, the target opens only when it \
is complete, and the same command run again resumes.";

pub const EXAMPLES: &str = "\
Examples:
  Try it on a generated dataset:
    rechunk sample weather.zarr
    rechunk --source weather.zarr --target series.zarr \\
      --chunks time=-1,latitude=10,longitude=10 --max-mem 200MB

  Write shards to an S3 server, with keys from a file:
    rechunk --source volume.zarr --target s3://bucket/volume.zarr \\
      --chunks 64,64,64 --shards 512,512,512 --max-mem 8GB \\
      --endpoint https://ceph.example --env-file keys.env

  Divide the job among 20 Slurm tasks:
    rechunk submit --source maps.zarr --target series.zarr --max-mem 20GB \\
      --chunks time=-1,lat=10,lon=10 --tasks 20 --shared-scratch /scratch/me

Sizes:
  20GB and 20G are 20,000,000,000 bytes; 20GiB is binary.

Exit status:
  0         done, or already done
  1         failed; verify found a difference; status is incomplete
  2         refused before anything was written
  75        a store stayed unavailable; running again resumes
  130, 143  stopped by SIGINT or SIGTERM; running again resumes

More:
  rechunk COMMAND --help     a command's options and examples
  rechunk completions SHELL  completions for bash, zsh, fish, elvish, powershell
  rechunk man                the manual page";

pub const PLAN: &str = "\
Examples:
  rechunk plan --source maps.zarr --chunks time=-1,lat=10,lon=10 --max-mem 20GB
  rechunk plan --source maps.zarr --chunks -1,10,10 --picture plan.svg
  rechunk plan --source maps.zarr --chunks -1,10,10 --tasks 19 --json";

pub const INIT: &str = "\
Example:
  rechunk init --source maps.zarr --target series.zarr \\
    --chunks time=-1,lat=10,lon=10 --tasks 19

  Each task then needs only:
  rechunk --source maps.zarr --target series.zarr --max-mem 20GB \\
    --task-id $ARRAY_ID";

pub const SUBMIT: &str = "\
Run again, it submits only the tasks that are neither done nor in the queue.

Examples:
  rechunk submit --source maps.zarr --target series.zarr --max-mem 20GB \\
    --chunks time=-1,lat=10,lon=10 --tasks 19 --shared-scratch /scratch/me \\
    --wait -- --partition=compute --time=4:00:00
  rechunk submit --source maps.zarr --target series.zarr --max-mem 20GB \\
    --chunks time=96,lat=10,lon=10 --tasks 19 --concurrent 4 --dry-run";

pub const STATUS: &str = "\
The exit status is 0 only when the job is complete.

Examples:
  rechunk status --target series.zarr
  rechunk status --target 's3://bucket/era5/{task:02}/usa.zarr' --json";

pub const VERIFY: &str = "\
A selection, conversion or split is taken from the job's record, where there is one. Exit status 1 names the first \
difference.

Example:
  rechunk verify --source maps.zarr --target series.zarr --max-mem 2GB";

pub const REFS: &str = "\
No data is copied. The last line printed is the Python that opens the dataset.

Examples:
  rechunk refs 'parts/*.zarr' --concat time --output all.json
  rechunk refs 's3://bucket/era5/*/usa.zarr' --concat time \\
    --output s3://bucket/era5/usa.parq --catalog s3://bucket/era5/catalog.yaml";

pub fn completions(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "rechunk", &mut script);
    print_result(String::from_utf8_lossy(&script).trim_end())
}

/// One page. The commands share most of the job's options, so each lists only its own.
pub fn man_page() -> Result {
    let root = Arguments::command().mut_args(|option| option.hide_short_help(false));
    let render = |page: &mut Vec<u8>| {
        let manual = clap_mangen::Man::new(root.clone().override_usage(None::<&str>));
        manual.render_title(page)?;
        manual.render_name_section(page)?;
        page.extend(b".SH SYNOPSIS\n\\fBrechunk \\-\\-source\\fR STORE \\fB\\-\\-target\\fR STORE ");
        page.extend(b"\\fB\\-\\-chunks\\fR SPEC [OPTIONS]\n.br\n\\fBrechunk\\fR COMMAND [OPTIONS]\n");
        manual.render_description_section(page)?;
        page.extend(commands_section(&root).bytes());
        manual.render_options_section(page)?;
        page.extend(format!(".SH NOTES\n.nf\n{}\n.fi\n", roff(EXAMPLES)).bytes());
        manual.render_version_section(page)
    };
    let mut page = Vec::new();
    render(&mut page).map_err(|error| Failure::Failed(format!("cannot render the manual: {error}")))?;
    print_result(String::from_utf8_lossy(&page).trim_end())
}

fn commands_section(root: &clap::Command) -> String {
    let mut section = ".SH COMMANDS\n".to_owned();
    for command in root.get_subcommands() {
        let about = command.get_about().unwrap_or_default();
        section += &format!(".TP\n\\fBrechunk {}\\fR\n{}\n.RS\n", command.get_name(), roff(&about.to_string()));
        let is_own = |option: &&clap::Arg| root.get_arguments().all(|shared| shared.get_id() != option.get_id());
        for option in command.get_arguments().filter(is_own) {
            let flag = option.get_long().map(|name| format!("--{name} ")).unwrap_or_default();
            let value = option.get_value_names().filter(|_| option.get_action().takes_values()).unwrap_or_default();
            let help = option.get_help().unwrap_or_default().to_string();
            section += &format!(".TP\n\\fB{}\\fR{}\n{}\n", roff(&flag), value.join(" "), roff(&help));
        }
        section += ".RE\n";
    }
    section
}

fn roff(text: &str) -> String {
    text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq")
}
