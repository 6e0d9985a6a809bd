//! Compile errors, and how they are shown.

mod render;

use std::fmt;

use crate::source::{Sources, Span};

/// How many errors of one run are drawn. The rest are counted.
pub(crate) const MAX_SHOWN: usize = 100;

/// One error: what is wrong, where, why, and what to try.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// Stable, such as `type-mismatch`.
    pub id: &'static str,
    pub message: String,
    pub span: Span,
    /// The words under `span`. May be empty.
    pub label: String,
    /// Other places that explain it.
    pub related: Vec<(Span, String)>,
    pub help: Vec<String>,
}

impl Diagnostic {
    pub fn new(id: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { id, message: message.into(), span, label: String::new(), related: Vec::new(), help: Vec::new() }
    }

    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    pub fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    pub(crate) fn maybe_help(mut self, help: Option<impl Into<String>>) -> Self {
        self.help.extend(help.map(Into::into));
        self
    }
}

/// The errors of one run, in source order, with the files that they point into. Displays without colour.
#[derive(Clone)]
pub struct Diagnostics {
    sources: Sources,
    errors: Vec<Diagnostic>,
}

impl Diagnostics {
    pub fn new(sources: &Sources, mut errors: Vec<Diagnostic>) -> Self {
        errors.sort_by_key(|error| (error.span.file, error.span.start));
        errors.dedup_by(|a, b| a.span == b.span && a.id == b.id && a.message == b.message);
        Self { sources: sources.clone(), errors }
    }

    pub fn errors(&self) -> &[Diagnostic] {
        &self.errors
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// The errors with their source lines, without a final newline.
    pub fn render(&self, colour: bool) -> String {
        render::render(&self.sources, &self.errors, colour)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostics {}
