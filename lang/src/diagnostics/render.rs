//! Draws diagnostics under their source lines.
//!
//! Invariant: what is drawn is short whatever the input. The renderer is given only the lines that matter, and only a
//! window of a long one, because its work grows with all the text that it sees.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Diagnostic, MAX_SHOWN};
use crate::source::{Sources, Span};

/// The bytes of a long line that are shown on each side of a label's start.
const REACH: usize = 100;
/// The longest message or label, in bytes. Names can be of any length.
const MAX_WORDS: usize = 400;

pub(super) fn render(sources: &Sources, errors: &[Diagnostic], colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() }.term_width(3 * REACH);
    let mut groups: Vec<_> = errors.iter().take(MAX_SHOWN).map(|error| group(sources, error)).collect();
    let summary = match errors.len() {
        0 | 1 => None,
        count @ ..=MAX_SHOWN => Some(format!("{count} errors")),
        count => Some(format!("{count} errors, of which the first {MAX_SHOWN} are shown")),
    };
    groups.extend(summary.map(|summary| Group::with_title(Level::ERROR.primary_title(summary))));
    groups.into_iter().map(|group| renderer.render(&[group])).collect::<Vec<_>>().join("\n\n")
}

/// Short, and safe to send to a terminal.
fn tidy(words: &str) -> String {
    let (kept, cut) = words.split_at(words.floor_char_boundary(MAX_WORDS));
    kept.replace(char::is_control, "\u{fffd}") + if cut.is_empty() { "" } else { "…" }
}

/// A piece of one source line, and the labels under it.
struct Excerpt<'a> {
    span: Span,
    line: u32,
    labels: Vec<(AnnotationKind, Range<usize>, &'a str)>,
}

fn group<'a>(sources: &'a Sources, error: &'a Diagnostic) -> Group<'a> {
    let mut excerpts: Vec<Excerpt<'_>> = Vec::new();
    let related = error.related.iter().map(|(span, label)| (AnnotationKind::Context, *span, label));
    for (kind, span, label) in [(AnnotationKind::Primary, error.span, &error.label)].into_iter().chain(related) {
        let holds = |outer: Span| outer.file == span.file && (outer.start..=outer.end).contains(&span.start);
        let index = excerpts.iter().position(|excerpt| holds(excerpt.span)).unwrap_or_else(|| {
            excerpts.push(Excerpt {
                span: window(sources, span),
                line: sources.line_column(span).0,
                labels: Vec::new(),
            });
            excerpts.len() - 1
        });
        let Excerpt { span: shown, labels, .. } = &mut excerpts[index];
        labels.push((
            kind,
            (span.start - shown.start) as usize..(span.end.min(shown.end) - shown.start) as usize,
            label,
        ));
    }
    excerpts.sort_by_key(|excerpt| (excerpt.span.file != error.span.file, excerpt.span));

    let origin = |span: Span| {
        let (line, column) = sources.line_column(span);
        Origin::path(tidy(&sources[span.file].file.name)).line(line as usize).char_column(column as usize)
    };
    let mut group = Level::ERROR.primary_title(tidy(&error.message)).id(error.id).element(origin(error.span));
    let adjoin = |a: &Excerpt<'_>, b: &Excerpt<'_>| a.span.file == b.span.file && b.line - a.line == 1;
    for run in excerpts.chunk_by(adjoin) {
        let (mut text, mut annotations) = (String::new(), Vec::new());
        for excerpt in run {
            let (before, after) = sources[excerpt.span.file].file.text.split_at(excerpt.span.start as usize);
            text += if before.is_empty() || before.ends_with('\n') { "" } else { "…" };
            for (kind, range, label) in &excerpt.labels {
                let annotation = kind.span(text.len() + range.start..text.len() + range.end);
                annotations.push(annotation.label((!label.is_empty()).then(|| tidy(label))));
            }
            let (shown, after) = after.split_at(excerpt.span.range().len());
            text += shown;
            text += if after.is_empty() || after.starts_with('\n') { "\n" } else { "…\n" };
        }
        if run[0].span.file != error.span.file {
            group = group.element(origin(run[0].span));
        }
        group = group.element(Snippet::source(text).line_start(run[0].line as usize).annotations(annotations));
    }
    group.elements(error.help.iter().map(|help| Level::HELP.message(tidy(help))))
}

/// The line on which `span` starts, or the part of it that is within reach.
fn window(sources: &Sources, span: Span) -> Span {
    let (text, at) = (&*sources[span.file].file.text, span.start as usize);
    let (start, end) = (text.ceil_char_boundary(at.saturating_sub(REACH)), text.floor_char_boundary(at + REACH));
    let start = text[start..at].rfind('\n').map_or(start, |newline| start + newline + 1);
    let end = text[at..end].find('\n').map_or(end, |newline| at + newline);
    Span { start: start as u32, end: end as u32, ..span }
}
