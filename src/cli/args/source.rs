//! The options that say which parts a source has, and how they are joined.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint, value_parser};
use rechunk::{Access, Job, Location, Mismatch, Overlap};

use super::store::location;
use super::values::{set, value};
use crate::cli::failure::Result;

/// The values of each `--source`. Those that derive makes would run together.
#[derive(Debug)]
pub struct Sources(Vec<Vec<OsString>>);

impl Args for Sources {
    fn augment_args(command: Command) -> Command {
        let help = "What to read: Zarr, or NetCDF files: 'era5/*.nc'";
        let more = "A path, or a file://, s3://, gs://, az:// or http(s):// URL. It may be a .zip, kerchunk references, a NetCDF or \
                    HDF5 file, a folder of those, a quoted pattern, or several of any of these.";
        let source =
            Arg::new("source").long("source").value_name("STORE").help(help).long_help(format!("{help}\n\n{more}"));
        let several = source.num_args(1..).action(ArgAction::Append).value_parser(value_parser!(OsString));
        command.arg(several.value_hint(ValueHint::AnyPath).required_unless_present("source_list"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Sources {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let given = matches.get_occurrences::<OsString>("source").into_iter().flatten();
        Ok(Self(given.map(|values| values.cloned().collect()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

impl Sources {
    /// The last `--source`, or all of them if they `add_up`, and whether any is passed over.
    pub fn counting(&self, add_up: bool) -> (Vec<OsString>, bool) {
        let passed_over = if add_up { 0 } else { self.0.len().saturating_sub(1) };
        (self.0[passed_over..].concat(), passed_over > 0)
    }
}

#[derive(Debug, Args)]
pub struct PartsArgs {
    /// Read the parts from this file, one path, URL or pattern a line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, hide_short_help = true)]
    pub source_list: Option<PathBuf>,

    /// The dimension to join the parts along; a new name stacks them [default: the one whose coordinate differs, or the unlimited one]
    #[arg(long, value_name = "DIM", hide_short_help = true, value_parser = dimension)]
    pub concat: Option<String>,

    /// Where parts share labels: the first or the last wins, or all steps are kept [default: refuse]
    #[arg(long, value_name = "first|last|all", hide_short_help = true, value_parser = value::<Overlap>)]
    pub overlap: Option<Overlap>,

    /// Take an array that lacks the joined dimension, and differs between parts, from the first [default: refuse]
    #[arg(long, value_name = "first", hide_short_help = true, value_parser = value::<Mismatch>)]
    pub mismatch: Option<Mismatch>,
}

#[derive(Debug, Args)]
pub struct UnpackArgs {
    /// Apply each part's scale_factor, add_offset and marks of missing data, and store the floats that xarray shows
    #[arg(long, hide_short_help = true)]
    pub unpack: bool,
}

#[derive(Debug, Args)]
pub struct ArraysArgs {
    /// Only these arrays, with their coordinates and bounds: t2m,sp or 'u*'
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide_short_help = true, value_parser = name)]
    pub vars: Vec<String>,

    /// All arrays but these: expver or 'qc_*'
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide_short_help = true, value_parser = name)]
    pub drop: Vec<String>,
}

fn name(text: &str) -> std::result::Result<String, &'static str> {
    Ok(text.trim().to_owned())
}

pub fn dimension(text: &str) -> std::result::Result<String, &'static str> {
    name(text).ok().filter(|name| !name.is_empty()).ok_or("it is empty: is it a variable that is not set?")
}

impl PartsArgs {
    /// Those that are `given` for `option`, and then those of the list. There is at least one.
    pub fn locations(&self, option: &str, given: &[OsString], access: &Access) -> Result<Vec<Location>> {
        let mut locations = given.iter().map(|text| location(option, text, access)).collect::<Result<Vec<_>>>()?;
        let listed = self.source_list.as_deref().map(Location::list_from_file).transpose()?;
        locations.extend(listed.into_iter().flatten().map(|location| location.with_access(access.clone())));
        if locations.is_empty() { location(option, "".as_ref(), access).map(|only| vec![only]) } else { Ok(locations) }
    }

    /// The job that `new` makes of the first of `locations`, with the others and these options.
    pub fn job(
        &self,
        mut locations: Vec<Location>,
        arrays: &ArraysArgs,
        unpack: &UnpackArgs,
        new: impl FnOnce(Location) -> Job,
    ) -> Job {
        let mut job = new(locations.remove(0)).add_sources(locations);
        set!(job; concat: self.concat.clone(), overlap: self.overlap, mismatch: self.mismatch);
        job.vars(&arrays.vars).drop(&arrays.drop).unpack(unpack.unpack)
    }
}
