//! Tests of `check`, through the public interface.

mod diagnostics;
mod hosts;
mod limits;
mod rules;
mod sources;

use stillpoint_lang::{Capability, Checked, Diagnostics, NoImports, Options, SourceFile, check};

fn options() -> Options<'static> {
    Options { capabilities: &Capability::ALL, ..Options::default() }
}

fn check_with(text: &str, options: Options<'_>) -> Result<Checked, Diagnostics> {
    check(SourceFile::new("test.still", text), &mut NoImports, options)
}

fn check_text(text: &str) -> Result<Checked, Diagnostics> {
    check_with(text, options())
}

/// The id of each error, in order.
fn ids(result: &Result<Checked, Diagnostics>) -> Vec<&'static str> {
    result.as_ref().err().map_or(Vec::new(), |errors| errors.errors().iter().map(|error| error.id).collect())
}
