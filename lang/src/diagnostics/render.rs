//! Draws diagnostics under their source lines.
//!
//! Invariant: what is drawn is short whatever the input. The renderer is given only the lines that matter, and only a
//! window of a long one, because its work grows with all the text that it sees.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use super::{Diagnostic, MAX_SHOWN};
use crate::source::{Sources, Span};

/// The bytes of a long line that are shown on each side of a label's start.
const REACH: usize = 140;
/// The longest message or label, in bytes. Names can be of any length.
const MAX_WORDS: usize = 400;
/// Lines that are further apart get a heading each.
const MAX_GAP: u32 = 500;

pub(super) fn render(sources: &Sources, errors: &[Diagnostic], colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let mut drawn: Vec<_> = errors.iter().take(MAX_SHOWN).map(|error| draw(&renderer, sources, error)).collect();
    let summary = match errors.len() {
        0 | 1 => None,
        count @ ..=MAX_SHOWN => Some(format!("found {count} errors")),
        count => Some(format!("found {count} errors, of which the first {MAX_SHOWN} are shown")),
    };
    drawn.extend(summary.map(|summary| renderer.render(&[Group::with_title(Level::ERROR.primary_title(summary))])));
    drawn.join("\n\n")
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
    labels: Vec<(AnnotationKind, Span, &'a str)>,
}

fn draw(renderer: &Renderer, sources: &Sources, error: &Diagnostic) -> String {
    let excerpts = excerpts(sources, error);
    let mut runs: Vec<_> = excerpts.chunk_by(|a, b| a.span.file == b.span.file && b.line - a.line <= MAX_GAP).collect();
    runs.sort_by_key(|run| run.iter().all(|excerpt| excerpt.labels[0].0 != AnnotationKind::Primary));
    let group = Group::with_title(Level::ERROR.primary_title(tidy(&error.message)).id(error.id))
        .elements(runs.into_iter().map(|run| snippet(sources, run)))
        .elements(error.help.iter().map(|help| Level::HELP.message(tidy(help))));

    // The renderer counts columns from the start of what it was given, which is wrong for a window.
    let (line, column) = sources.line_column(error.span);
    let first = sources.line_column(window(sources, error.span)).1;
    let place = |column| format!("{}:{line}:{column}", tidy(&sources[error.span.file].file.name));
    renderer.render(&[group]).replacen(&place(column - first + 1), &place(column), 1)
}

/// At most one for each line, in source order. A label that is too far along its line from the first is left out.
fn excerpts<'a>(sources: &Sources, error: &'a Diagnostic) -> Vec<Excerpt<'a>> {
    let mut excerpts: Vec<Excerpt<'_>> = Vec::new();
    let related = error.related.iter().map(|(span, label)| (AnnotationKind::Context, *span, label));
    for (kind, span, label) in [(AnnotationKind::Primary, error.span, &error.label)].into_iter().chain(related) {
        let line = sources.line_column(span).0;
        match excerpts.iter_mut().find(|excerpt| (excerpt.span.file, excerpt.line) == (span.file, line)) {
            Some(excerpt) if !(excerpt.span.start..=excerpt.span.end).contains(&span.start) => {}
            Some(excerpt) => excerpt.labels.push((kind, span, label)),
            None => excerpts.push(Excerpt { span: window(sources, span), line, labels: vec![(kind, span, label)] }),
        }
    }
    excerpts.sort_by_key(|excerpt| excerpt.span);
    excerpts
}

fn snippet(sources: &Sources, run: &[Excerpt<'_>]) -> Snippet<'static, Annotation<'static>> {
    let file = &sources[run[0].span.file].file;
    let (mut text, mut annotations, mut next_line) = (String::new(), Vec::new(), run[0].line);
    for Excerpt { span: shown, line, labels } in run {
        match line - next_line {
            // A gap of one line is drawn in full, and a longer one as dots.
            1 => {
                let end = file.text[..shown.start as usize].rfind('\n').unwrap_or(0) as u32;
                text += sources.text(window(sources, Span { start: end, end, ..*shown }));
                text.push('\n');
            }
            gap => text.extend(std::iter::repeat_n('\n', gap as usize)),
        }
        let offset = |at: u32| text.len() + (at.min(shown.end) - shown.start) as usize;
        annotations.extend(labels.iter().map(|(kind, span, label)| {
            kind.span(offset(span.start)..offset(span.end)).label((!label.is_empty()).then(|| tidy(label)))
        }));
        text += sources.text(*shown);
        text.push('\n');
        next_line = line + 1;
    }
    Snippet::source(text).path(tidy(&file.name)).line_start(run[0].line as usize).annotations(annotations)
}

/// The line on which `span` starts, or the part of it that is within reach.
fn window(sources: &Sources, span: Span) -> Span {
    let (text, at) = (&*sources[span.file].file.text, span.start as usize);
    let (start, end) = (text.ceil_char_boundary(at.saturating_sub(REACH)), text.floor_char_boundary(at + REACH));
    let start = text[start..at].rfind('\n').map_or(start, |newline| start + newline + 1);
    let end = text[at..end].find('\n').map_or(end, |newline| at + newline);
    Span { start: start as u32, end: end as u32, ..span }
}
