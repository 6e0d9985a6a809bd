//! Draws diagnostics under their source lines.

use super::Diagnostic;
use crate::source::Sources;

pub(super) fn render(sources: &Sources, errors: &[Diagnostic], _colour: bool) -> String {
    let line = |e: &Diagnostic| {
        format!("{}:{}: error[{}]: {}", sources[e.span.file].file.name, sources.line_column(e.span).0, e.id, e.message)
    };
    errors.iter().map(line).collect::<Vec<_>>().join("\n")
}
