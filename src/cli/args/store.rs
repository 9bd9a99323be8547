//! The options that say how to reach a store. They exist three times: for both stores, and for each.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use rechunk::{Access, Location};

use crate::cli::failure::{Failure, Result};

/// Which store a set of options is for.
pub trait Side {
    /// The options' names, in the order of [`OPTIONS`].
    const NAMES: [&'static str; 7];
}

macro_rules! side {
    ($side:ident, $prefix:literal) => {
        #[derive(Debug)]
        pub struct $side;

        impl Side for $side {
            const NAMES: [&'static str; 7] = [
                concat!($prefix, "env-file"),
                concat!($prefix, "endpoint"),
                concat!($prefix, "region"),
                concat!($prefix, "addressing-style"),
                concat!($prefix, "profile"),
                concat!($prefix, "anon"),
                concat!($prefix, "instance-credentials"),
            ];
        }
    };
}

side!(Shared, "");
side!(Source, "source-");
side!(Target, "target-");

/// The name of each option's value, if it has one, and its help.
const OPTIONS: [(Option<&str>, &str); 7] = [
    (Some("FILE"), "Read keys and settings from a file of NAME=VALUE lines, before the environment"),
    (Some("URL"), "The S3 server, where it is not AWS: https://ceph.example"),
    (Some("NAME"), "The S3 region"),
    (Some("STYLE"), "Where S3 URLs name the bucket: in the path, or in the host (virtual) [default: path]"),
    (Some("NAME"), "The profile in ~/.aws to take keys and settings from"),
    (None, "Send no credentials, for a public bucket"),
    (None, "Ask the cloud machine's metadata service for credentials"),
];

const LOCAL_REFERENCES: &str = "allow-local-references";
const MISSING_REFERENCES: &str = "allow-missing-references";
/// The switches that exist only once, and their help.
const FOR_REFERENCES: [(&str, &str); 2] = [
    (LOCAL_REFERENCES, "Let kerchunk references that come from a remote store point at files on this machine"),
    (MISSING_REFERENCES, "Read the chunks of a missing file of Parquet references as fill"),
];

#[derive(Debug)]
pub struct StoreArgs<S> {
    access: Access,
    pub env_file: Option<PathBuf>,
    side: PhantomData<S>,
}

impl<S> StoreArgs<S> {
    pub fn access(&self) -> Access {
        self.access.clone()
    }
}

impl<S: Side> Args for StoreArgs<S> {
    fn augment_args(command: Command) -> Command {
        let shared = S::NAMES == Shared::NAMES;
        let option = |name: &'static str| Arg::new(name).long(name).hide_short_help(true);
        let options = S::NAMES.into_iter().zip(OPTIONS).map(|(name, (value, help))| {
            let option = match name.split_once('-') {
                Some((side, plain)) if !shared => option(name).help(format!("--{plain} for the {side} alone")),
                _ => option(name).help(help),
            };
            match value {
                None => option.action(ArgAction::SetTrue),
                Some("FILE") => option.value_name("FILE").value_parser(value_parser!(PathBuf)),
                Some("STYLE") => option.value_name("STYLE").value_parser(["path", "virtual"]).ignore_case(true),
                Some(value) => option.value_name(value).action(ArgAction::Set),
            }
        });
        let switches = FOR_REFERENCES.map(|(name, help)| option(name).action(ArgAction::SetTrue).help(help));
        command.args(options).args(switches.into_iter().filter(|_| shared))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Side> FromArgMatches for StoreArgs<S> {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let [env_file, endpoint, region, style, profile, anon, instance_credentials] = S::NAMES;
        let mut access = Access::default();
        let env_file = matches.get_one::<PathBuf>(env_file).cloned();
        access = env_file.iter().fold(access, Access::env_file);
        access = matches.get_one::<String>(endpoint).into_iter().fold(access, Access::endpoint);
        access = matches.get_one::<String>(region).into_iter().fold(access, Access::region);
        access = matches.get_one::<String>(profile).into_iter().fold(access, Access::profile);
        let in_host = matches.get_one::<String>(style).map(|style| style.eq_ignore_ascii_case("virtual"));
        access = in_host.into_iter().fold(access, Access::virtual_hosted);
        // A switch that is off stays unsaid, so that the shared one or the job's record can say it.
        let on = |name| matches.get_flag(name).then_some(true).into_iter();
        access = on(anon).fold(access, Access::anon);
        access = on(instance_credentials).fold(access, Access::instance_credentials);
        access = on(LOCAL_REFERENCES).fold(access, Access::local_references);
        access = on(MISSING_REFERENCES).fold(access, Access::missing_references);
        Ok(Self { access, env_file, side: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        let newer = Self::from_arg_matches(matches)?;
        (self.access, self.env_file) = (newer.access.or(&self.access), newer.env_file.or(self.env_file.take()));
        Ok(())
    }
}

/// Locations are parsed after clap, whose errors would repeat a URL with a password in it.
pub fn location(option: &str, text: &OsStr, access: &Access) -> Result<Location> {
    let location = match text.to_str() {
        Some("") => return Err(Failure::Refused(format!("{option} is empty: is it a variable that is not set?"))),
        Some(text) => text.parse()?,
        None => Location::from(Path::new(text)),
    };
    Ok(location.with_access(access.clone()))
}
