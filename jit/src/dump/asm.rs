//! `--dump-asm`: a function's final bytes, disassembled between their source lines, with each safepoint explained.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use rustc_hash::FxHashMap;
use stillpoint_lang::mir::{FuncId, Pos, Program};
use stillpoint_stackmaps::{CodeOffset, FunctionMap, Reason};

use super::disassemble::{Line, disassemble};
use super::polls::{OmittedPoll, live_references, script_frame};
use super::{Polls, kind_name, reason_name};
use crate::abi::Helper;
use crate::compile::Symbol;
use crate::lower::Callee;
use crate::{Architecture, CompiledFunction, Purpose};

const HEADING: Style = Style::new().bold();
const SOURCE: Style = AnsiColor::Cyan.on_default();
const LABEL: Style = AnsiColor::Blue.on_default().bold();
const POLL: Style = AnsiColor::Green.on_default().bold();
const NO_POLL: Style = AnsiColor::Yellow.on_default();
const NOTE: Style = Style::new().dimmed();
const PLAIN: Style = Style::new();
/// A longer source line is cut, as generated code may be one huge line.
const SOURCE_CHARACTERS: usize = 120;

/// The listing, with terminal colours.
pub fn assembly(function: &CompiledFunction, program: &Program, architecture: Architecture) -> String {
    let finished = &function.code.finished;
    let map = &finished.map;
    let handlers = map.safepoints.iter().filter_map(|safepoint| safepoint.handler);
    let mut labels: BTreeMap<u32, String> =
        map.polls.iter().map(|poll| poll.slow_path).chain(handlers).map(unnamed).collect();
    let mut starts: Vec<u32> = map.sources.iter().map(|source| source.0.0).chain(labels.keys().copied()).collect();
    starts.extend(&function.code.blocks);
    starts.sort_unstable();
    let lines = disassemble(architecture, &finished.code, &starts);
    labels.extend(lines.iter().filter_map(|line| line.target.map(CodeOffset)).map(unnamed));
    for (number, name) in labels.values_mut().enumerate() {
        *name = format!("L{}", number + 1);
    }
    let mut listing = Listing {
        function,
        program,
        map,
        polls: Polls::of(function, program),
        labels,
        shown: None,
        text: String::new(),
    };
    listing.write(&lines);
    listing.text
}

fn unnamed(offset: CodeOffset) -> (u32, String) {
    (offset.0, String::new())
}

struct Listing<'a> {
    function: &'a CompiledFunction,
    program: &'a Program,
    map: &'a FunctionMap,
    polls: Polls,
    labels: BTreeMap<u32, String>,
    /// The source line that the last instruction belongs to.
    shown: Option<(FuncId, u32)>,
    text: String,
}

impl Listing<'_> {
    fn write(&mut self, lines: &[Line]) {
        let start = self.program.functions[self.function.info.id].start;
        let (name, file) = (&self.function.info.name, &self.program.files[start.file].name);
        let (bytes, frame) = (self.function.code_bytes(), self.map.frame_size);
        self.line(HEADING, format!("fn {name}  ({file}:{}, {bytes} bytes of code, {frame} of frame)", start.line));

        let slow_paths = self.slow_paths_start(lines);
        let mut omitted = self.place_omitted(&lines[..slow_paths]);
        for (index, line) in lines.iter().enumerate() {
            if index == slow_paths {
                self.line(HEADING, "\n  slow paths".into());
                self.shown = None;
            }
            if let Some(label) = self.labels.get(&line.offset) {
                self.line(LABEL, format!("{label}:"));
            }
            if !line.is_data() {
                self.source_line(line);
            }
            self.instruction(line);
            for poll in omitted.remove(&index).into_iter().flatten() {
                self.omitted(&poll);
            }
        }
    }

    fn line(&mut self, style: Style, text: String) {
        _ = writeln!(self.text, "{style}{text}{style:#}");
    }

    /// Cold blocks come last, and the first of them that calls a slow path shows where.
    fn slow_paths_start(&self, lines: &[Line]) -> usize {
        let is_slow = |helper: Helper| helper.preserves_registers() || matches!(helper, Helper::Throw | Helper::Resume);
        let first = lines
            .iter()
            .position(|line| matches!(self.callee(line), Some(Symbol::Callee(Callee::Helper(h))) if is_slow(h)));
        let starts_block = |index: usize| {
            lines[index - 1].ends_run() || self.map.polls.iter().any(|poll| poll.slow_path.0 == lines[index].offset)
        };
        first.and_then(|first| (1..=first).rev().find(|&index| starts_block(index))).unwrap_or(lines.len())
    }

    /// Puts each omitted poll after the line where it would have been: its loop's back edge, or its callee's end.
    fn place_omitted(&self, lines: &[Line]) -> FxHashMap<usize, Vec<OmittedPoll>> {
        let info = &self.function.info;
        let origin_of = |line: &Line| info.site(self.map.source(CodeOffset(line.offset))).origin;
        let mut last_of_call = FxHashMap::default();
        let mut back_edges = FxHashMap::<_, Vec<usize>>::default();
        let mut last_of_line = FxHashMap::default();
        for (index, line) in lines.iter().enumerate() {
            let origin = origin_of(line);
            for origin in std::iter::successors(Some(origin), |origin| Some(info.inlined[origin.inlined?].call)) {
                last_of_call.insert(origin.inlined, index);
                last_of_line.insert((origin.inlined, origin.pos.line), index);
            }
            if line.target.is_some_and(|target| target <= line.offset) {
                back_edges.entry((origin.inlined, origin.pos.line)).or_default().insert(0, index);
            }
        }
        let mut placed = FxHashMap::<usize, Vec<OmittedPoll>>::default();
        for poll in &self.polls.omitted {
            let origin = info.site(poll.source).origin;
            let own = match poll.reason {
                Reason::Inlined => last_of_call.get(&origin.inlined).copied(),
                _ => back_edges.get_mut(&(origin.inlined, origin.pos.line)).and_then(Vec::pop),
            };
            let mut outwards = std::iter::successors(Some(origin), |origin| Some(info.inlined[origin.inlined?].call));
            let nearby = || outwards.find_map(|origin| last_of_line.get(&(origin.inlined, origin.pos.line)).copied());
            placed.entry(own.or_else(nearby).unwrap_or(lines.len() - 1)).or_default().push(poll.clone());
        }
        placed
    }

    fn omitted(&mut self, poll: &OmittedPoll) {
        let (name, line) = (&self.program.functions[poll.function].name, poll.pos.line);
        let why = match poll.reason {
            Reason::Inlined => format!("the {} of `{name}`", kind_name(poll.kind)),
            Reason::Counted => format!("the back edge of the loop on line {line}"),
            Reason::Covered => format!("each trip round the loop on line {line} already passes a poll"),
        };
        self.line(NO_POLL, format!("; no poll ({}): {why}", reason_name(poll.reason)));
    }

    fn source_line(&mut self, line: &Line) {
        let source = self.map.source(CodeOffset(line.offset));
        if source.is_default() && self.shown.is_some() {
            return;
        }
        let (id, Pos { file, line: number, .. }) = script_frame(self.function, self.program, source);
        if self.shown.replace((id, number)) != Some((id, number)) {
            let text = self.program.files[file].line(number).unwrap_or_default().trim();
            let text: String =
                text.chars().take(SOURCE_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect();
            let inlined = if id == self.function.info.id {
                String::new()
            } else {
                format!("  (in {})", self.program.functions[id].name)
            };
            _ = writeln!(self.text, "{SOURCE}{number:>6} | {text}{SOURCE:#}{NOTE}{inlined}{NOTE:#}");
        }
    }

    fn instruction(&mut self, line: &Line) {
        let operands = match (self.callee(line), line.target) {
            (Some(symbol), _) => self.name_of(symbol, line),
            (None, Some(target)) => format!("{}{}", line.operands, self.labels[&target]),
            (None, None) => line.operands.clone(),
        };
        let text = format!("{:<9} {operands}", line.mnemonic);
        _ = write!(self.text, "{NOTE}    {:04x}{NOTE:#}     ", line.offset);
        match self.comment(line) {
            Some((POLL, comment)) => self.line(POLL, format!("{text:<46} ; {comment}")),
            Some((style, comment)) => self.line(PLAIN, format!("{text:<46} {style}; {comment}{style:#}")),
            None => self.line(PLAIN, text.trim_end().into()),
        }
    }

    fn callee(&self, line: &Line) -> Option<Symbol> {
        let relocations = &self.function.code.relocations;
        let next = relocations.get(relocations.partition_point(|relocation| relocation.offset < line.offset))?;
        (next.offset < line.end && !line.is_data()).then_some(next.symbol)
    }

    fn name_of(&self, symbol: Symbol, line: &Line) -> String {
        match (symbol, self.function.info.site(self.map.source(CodeOffset(line.offset))).purpose) {
            (Symbol::Callee(Callee::Function(id)), _) => self.program.functions[id].name.to_string(),
            (Symbol::Callee(Callee::Native(id)), _) | (Symbol::Callee(_), Purpose::Native(id)) => {
                format!("rt::{}", self.program.natives[id].name.trim_start_matches('_'))
            }
            (Symbol::Callee(Callee::Helper(helper)), _) => helper.name().into(),
            (Symbol::Library(call), _) => format!("{} <{call}>", line.operands),
        }
    }

    fn comment(&self, line: &Line) -> Option<(Style, String)> {
        if let Ok(index) = self.polls.placed.binary_search_by_key(&line.offset, |poll| poll.offset) {
            let (poll, slow_path) = (&self.polls.placed[index], &self.labels[&self.map.polls[index].slow_path.0]);
            let names: Vec<&str> = poll.live.iter().map(|name| name.as_deref().unwrap_or("(temporary)")).collect();
            let live = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Some((POLL, format!("poll {} -> {slow_path}, live: {live}", kind_name(poll.kind))));
        }
        if let Some(safepoint) = self.map.safepoint(CodeOffset(line.end)) {
            let roots = live_references(self.function, safepoint.return_address).map(|(slot, name)| match name {
                Some(name) => format!("{name}: sp+{slot:#x}"),
                None => format!("sp+{slot:#x}"),
            });
            let handler =
                safepoint.handler.map_or(String::new(), |handler| format!(", errors -> {}", self.labels[&handler.0]));
            return Some((NOTE, format!("map {{{}}}{handler}", roots.collect::<Vec<_>>().join(", "))));
        }
        let checks_stack = self
            .function
            .code
            .finished
            .stack_check
            .as_ref()
            .is_some_and(|check| check.contains(&CodeOffset(line.offset)));
        if checks_stack && line.target.is_some() {
            return Some((NO_POLL, "stack check".into()));
        }
        (self.map.resume == Some(CodeOffset(line.offset))).then(|| (NOTE, "a deoptimised frame goes on here".into()))
    }
}
