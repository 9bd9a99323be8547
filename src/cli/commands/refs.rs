//! `rechunk refs`.

use rechunk::wording::{counted, number};
use rechunk::{References, ReferencesSummary};
use tracing::info;

use crate::cli::args::{RefsArgs, location};
use crate::cli::context::Context;
use crate::cli::failure::Result;
use crate::cli::show::console::print_result;

pub fn run(args: &RefsArgs, context: &Context) -> Result {
    let [reading, writing] =
        [args.source_store.access(), args.target_store.access()].map(|own| own.or(&args.stores.access()));
    let parts = args.joining.locations("PART", &args.parts, &reading)?;
    let output = location("--output", &args.output, &writing)?;
    let mut references = References::of(parts, output.clone()).vars(&args.arrays.vars).drop(&args.arrays.drop);
    references = args.joining.concat.iter().fold(references, References::concat);
    references = args.joining.overlap.into_iter().fold(references, References::overlap);
    references = args.joining.mismatch.into_iter().fold(references, References::mismatch);
    if let Some(catalog) = &args.catalog {
        references = references.catalog(location("--catalog", catalog, &writing)?);
    }
    references = args.catalog_name.iter().fold(references, References::catalog_name);
    references = args.retry_for.into_iter().fold(references, References::retry_for);
    let summary = references.catalog_anon(args.catalog_anon).cancel(context.cancel.clone()).write()?;
    info!("wrote {output}: {}", describe(&summary));
    info!("to open it in Python:");
    print_result(&summary.python)
}

fn describe(summary: &ReferencesSummary) -> String {
    let joined = summary.dim.as_ref().map(|dim| format!(" joined to {} along '{dim}'", number(summary.length)));
    let mut text = format!(
        "{}{}, {}, {}",
        counted(summary.parts.len() as u64, "part", "parts"),
        joined.unwrap_or_default(),
        counted(summary.arrays, "array", "arrays"),
        counted(summary.references, "reference", "references"),
    );
    if summary.absent_chunks > 0 {
        text += &format!(", {}", counted(summary.absent_chunks, "absent chunk", "absent chunks"));
    }
    text
}
