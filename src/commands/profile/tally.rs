//! Samples added up by function, by line and by chain of calls. Memory grows with the chains, not with the samples.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use stillpoint::{Activity, Location, StackSample};

use crate::source_lines::{SourceLines, file_name, line_name, whole_line};
use crate::text::{counted, inert, nanoseconds, table, time};

/// The tables list this many. JSON and folded stacks have all.
const MOST_LISTED: usize = 20;

/// A function, or in brackets and without a file, something that is not one of Still's.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Callee {
    pub name: Arc<str>,
    pub file: Option<Arc<str>>,
}

/// A sample's calls, outermost first.
pub fn calls(sample: &StackSample) -> impl Iterator<Item = Callee> {
    let other = |name: String| Callee { name: name.into(), file: None };
    let work = match &sample.activity {
        Activity::Compiled | Activity::Interpreting => None,
        Activity::Native(name) => Some(other(format!("[native {}]", name.trim_start_matches('_')))),
        activity => Some(other(format!("[{}]", activity_name(activity)))),
    };
    let frames = sample.frames.iter().rev();
    let frames = frames.map(|frame| Callee { name: frame.at.function.clone(), file: Some(frame.at.file.clone()) });
    sample.is_partial.then(|| other("[callers unknown]".into())).into_iter().chain(frames).chain(work)
}

pub fn activity_name(activity: &Activity) -> &'static str {
    match activity {
        Activity::Compiled => "compiled",
        Activity::Interpreting => "interpreted",
        Activity::Native(_) => "native",
        Activity::Collecting => "gc",
        _ => "runtime",
    }
}

#[derive(Clone, Copy, Default)]
struct Shares {
    own: usize,
    /// With its callees. Recursion counts once.
    total: usize,
}

/// A call, in the tree of all chains.
struct Node {
    caller: Option<usize>,
    callee: Callee,
    samples: usize,
}

#[derive(Default)]
pub struct Tally {
    samples: usize,
    activities: BTreeMap<&'static str, usize>,
    functions: BTreeMap<Callee, Shares>,
    /// By the innermost line that the script's author wrote.
    lines: BTreeMap<Location, usize>,
    nodes: Vec<Node>,
    node_of: HashMap<(Option<usize>, Callee), usize>,
}

impl Tally {
    pub fn add(&mut self, sample: &StackSample) {
        self.samples += 1;
        *self.activities.entry(activity_name(&sample.activity)).or_default() += 1;
        if let Some(frame) = sample.frames.iter().find(|frame| frame.is_script) {
            *self.lines.entry(whole_line(&frame.at)).or_default() += 1;
        }
        let (mut caller, mut seen) = (None, HashSet::new());
        for callee in calls(sample) {
            if seen.insert(callee.clone()) {
                self.functions.entry(callee.clone()).or_default().total += 1;
            }
            caller = Some(*self.node_of.entry((caller, callee.clone())).or_insert_with(|| {
                self.nodes.push(Node { caller, callee, samples: 0 });
                self.nodes.len() - 1
            }));
        }
        if let Some(innermost) = caller.map(|index| &mut self.nodes[index]) {
            innermost.samples += 1;
            self.functions.entry(innermost.callee.clone()).or_default().own += 1;
        }
    }

    pub fn text(&self, interval: Duration, sources: &SourceLines) -> String {
        if self.samples == 0 {
            return format!("no samples: no thread used {} of processor time\n", time(interval));
        }
        let percent = |count: usize| format!("{:.1}%", 100.0 * count as f64 / self.samples as f64);
        let activities = ranked(&self.activities, |&count| count);
        let activities: Vec<_> = activities.map(|(name, &count)| format!("{} {name}", percent(count))).collect();
        let functions = self.ranked_functions().take(MOST_LISTED).map(|(callee, shares)| {
            let file = callee.file.as_deref().map(file_name).unwrap_or_default();
            [percent(shares.own), percent(shares.total), callee.name.to_string(), file.into()]
        });
        let lines = ranked(&self.lines, |&count| count).take(MOST_LISTED);
        let lines =
            lines.map(|(at, &count)| [percent(count), at.function.to_string(), line_name(at), sources.text(at)]);
        format!(
            "{} of {}: {}\n\n{}\n{}",
            counted(self.samples, "sample"),
            time(interval),
            activities.join(", "),
            table([">self", ">total", "function", "file"], functions),
            table([">share", "function", "line", "source"], lines),
        )
    }

    pub fn json(&self, interval: Duration) -> Value {
        let functions = self.ranked_functions().map(|(callee, shares)| {
            json!({ "function": *callee.name, "file": callee.file.as_deref(), "self": shares.own, "total": shares.total })
        });
        let lines = ranked(&self.lines, |&count| count).map(
            |(at, count)| json!({ "function": *at.function, "file": *at.file, "line": at.line, "samples": count }),
        );
        json!({
            "samples": self.samples,
            "interval_ns": nanoseconds(interval),
            "activities": self.activities,
            "functions": functions.collect::<Value>(),
            "lines": lines.collect::<Value>(),
        })
    }

    /// A line for each chain: `main;step 12`.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        for node in self.nodes.iter().filter(|node| node.samples > 0) {
            let chain = std::iter::successors(Some(node), |node| Some(&self.nodes[node.caller?]));
            let mut names: Vec<_> = chain.map(|node| inert(&node.callee.name).replace(';', ",")).collect();
            names.reverse();
            writeln!(out, "{} {}", names.join(";"), node.samples)?;
        }
        Ok(())
    }

    fn ranked_functions(&self) -> impl Iterator<Item = (&Callee, &Shares)> {
        ranked(&self.functions, |shares| (shares.own, shares.total))
    }
}

/// Greatest first.
fn ranked<K, V, R: Ord>(map: &BTreeMap<K, V>, rank: impl Fn(&V) -> R) -> std::vec::IntoIter<(&K, &V)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(_, value)| Reverse(rank(value)));
    entries.into_iter()
}
