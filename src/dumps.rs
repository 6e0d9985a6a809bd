//! The `--dump-*` options.

use std::fmt::Write;
use std::time::Duration;

use clap::{ArgGroup, Args};
use serde_json::{Value, json};
use stillpoint::{ListedFunction, Listing, kind_name, reason_name};

use crate::options::Format;
use crate::text::{nanoseconds, time};

#[derive(Args)]
#[command(next_help_heading = "Dumps", group = ArgGroup::new("dump").multiple(true))]
pub struct DumpOptions {
    /// Show the machine code between its source lines, with each poll and stack map
    #[arg(long, group = "dump")]
    dump_asm: bool,
    /// Show the Cranelift IR, before and after the poll pass
    #[arg(long, group = "dump")]
    dump_clif: bool,
    /// Show the optimised MIR
    #[arg(long, group = "dump")]
    dump_mir: bool,
    /// Show where each function polls, and why it does not elsewhere
    #[arg(long, group = "dump")]
    dump_polls: bool,
    /// Dump only this function; may be repeated [default: the script's own functions]
    #[arg(long = "fn", value_name = "NAME", requires = "dump")]
    pub functions: Vec<String>,
}

impl DumpOptions {
    pub fn any(&self) -> bool {
        self.dump_asm || self.dump_clif || self.dump_mir || self.dump_polls
    }

    /// `format` is that of the polls.
    pub fn render(&self, listing: &Listing, format: Format) -> String {
        let mut parts = Vec::new();
        for function in listing.functions() {
            parts.extend(self.dump_mir.then(|| function.mir()));
            if self.dump_clif {
                let stages = function.clif().iter().zip(["before", "after"]);
                parts.extend(
                    stages.map(|(clif, stage)| format!("; {}, {stage} the poll pass\n{clif}", function.name())),
                );
            }
            parts.extend(self.dump_asm.then(|| function.assembly()));
            parts.extend((self.dump_polls && format == Format::Text).then(|| poll_table(function)));
        }
        if self.dump_polls && format == Format::Json {
            let functions: Vec<Value> = listing.functions().map(poll_json).collect();
            parts
                .push(format!("{}\n", json!({ "target": listing.architecture().to_string(), "functions": functions })));
        }
        parts.join("\n")
    }
}

fn poll_table(function: ListedFunction) -> String {
    let polls = function.polls();
    let placed = polls.placed.iter().map(|poll| {
        (poll.pos.line, poll.kind, format!("polls at {:#06x}, live references: {}", poll.offset, poll.live.len()))
    });
    let omitted =
        polls.omitted.iter().map(|poll| (poll.pos.line, poll.kind, format!("no poll: {}", reason_name(poll.reason))));
    let mut rows: Vec<_> = placed.chain(omitted).collect();
    rows.sort_by_key(|row| row.0);
    let mut table = format!("fn {}\n{:>8}  {:<10}  decision\n", function.name(), "line", "kind");
    for (line, kind, decision) in rows {
        _ = writeln!(table, "{line:>8}  {:<10}  {decision}", kind_name(kind));
    }
    let gap = function
        .longest_gap()
        .map_or("unbounded".into(), |gap| format!("about {}", time(gap.max(Duration::from_nanos(1)))));
    table + &format!("  longest path without a poll: {gap}\n")
}

fn poll_json(function: ListedFunction) -> Value {
    let polls = function.polls();
    let placed = polls.placed.iter().map(|poll| {
        json!({ "kind": kind_name(poll.kind), "line": poll.pos.line, "offset": poll.offset, "live_refs": poll.live.len() })
    });
    let omitted = polls
        .omitted
        .iter()
        .map(|poll| json!({ "kind": kind_name(poll.kind), "line": poll.pos.line, "reason": reason_name(poll.reason) }));
    json!({
        "name": **function.name(),
        "polls": placed.collect::<Value>(),
        "omitted": omitted.collect::<Value>(),
        "longest_gap_ns": function.longest_gap().map(nanoseconds),
    })
}
