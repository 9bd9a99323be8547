//! The version, and the longer help texts.

/// The version and the commit.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("RECHUNK_COMMIT"), ")");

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

  Turn a folder of NetCDF files into time series:
    rechunk --source 'era5/*.nc' --target series.zarr \\
      --chunks time=-1,latitude=20,longitude=20 --max-mem 20GB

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
  rechunk refs 'era5/*.nc' --output era5.parq
  rechunk refs 's3://bucket/era5/*/usa.zarr' --concat time \\
    --output s3://bucket/era5/usa.parq --catalog s3://bucket/era5/catalog.yaml";
