//! A recording's percentiles, histogram and culprits, as text and as JSON.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use stillpoint::Location;

use super::recorder::{Delays, Recording, Sample};
use crate::logs::place_json;
use crate::source_lines::{SourceLines, line_name};
use crate::text::{counted, nanoseconds, table, time};

/// Each with its rank in thousandths.
pub const PERCENTILES: [(&str, usize); 6] =
    [("min", 0), ("p50", 500), ("p90", 900), ("p99", 990), ("p99.9", 999), ("max", 1000)];
pub const LATE_HEADINGS: [&str; 7] = [">stops", ">total", ">max", "thread", "function", "line", "source"];
/// Of the culprits, the worst are listed.
const MOST_LISTED: usize = 10;
const BAR_WIDTH: usize = 40;

/// Sorted times.
pub struct Distribution(Vec<Duration>);

impl Distribution {
    fn new(times: impl Iterator<Item = Duration>) -> Self {
        let mut times: Vec<_> = times.collect();
        times.sort_unstable();
        Self(times)
    }

    /// By nearest rank, so it is a time that was measured.
    pub fn at(&self, thousandths: usize) -> Duration {
        self.0.get((self.0.len() * thousandths).div_ceil(1000).saturating_sub(1)).copied().unwrap_or_default()
    }

    /// The buckets from the shortest time to the longest. `steps` divides each power of ten, in tenths of it.
    pub fn histogram(&self, steps: &[u64]) -> Vec<(Range<Duration>, usize)> {
        let edges = (0..16).flat_map(|power| steps.iter().map(move |step| step * 10u64.pow(power)));
        let edges: Vec<_> = std::iter::once(0).chain(edges).map(Duration::from_nanos).collect();
        let below = |edge: Duration| self.0.partition_point(|&time| time < edge);
        let spanned = edges.array_windows().filter(|&&[from, to]| below(to) > 0 && below(from) < self.0.len());
        spanned.map(|&[from, to]| (from..to, below(to) - below(from))).collect()
    }

    fn json(&self) -> Value {
        PERCENTILES.iter().map(|&(name, rank)| (name, nanoseconds(self.at(rank)))).collect()
    }
}

struct Late {
    thread: Arc<str>,
    at: Option<Location>,
    source: String,
    delays: Delays,
}

pub struct Summary {
    pub samples: Vec<Sample>,
    pub time_to_safepoint: Distribution,
    stopped: Distribution,
    idle: usize,
    unfinished: Option<Duration>,
    /// The one that cost most first.
    late: Vec<Late>,
}

impl Summary {
    /// `None` if no stop was even begun.
    pub fn new(recording: Recording, lines: &SourceLines) -> Option<Self> {
        let Recording { samples, idle, late, unfinished } = recording;
        let mut late: Vec<_> = late.into_iter().collect();
        late.sort_by_key(|(_, delays)| Reverse(delays.total));
        let late = late.into_iter().take(MOST_LISTED).map(|((thread, at), delays)| Late {
            source: at.as_ref().map(|at| lines.text(at)).unwrap_or_default(),
            thread,
            at,
            delays,
        });
        (!samples.is_empty() || unfinished.is_some()).then(|| Self {
            time_to_safepoint: Distribution::new(samples.iter().map(|sample| sample.time_to_safepoint)),
            stopped: Distribution::new(samples.iter().map(|sample| sample.stopped)),
            late: late.collect(),
            samples,
            idle,
            unfinished,
        })
    }

    pub fn headline(&self) -> String {
        let mut text = counted(self.samples.len(), "stop");
        if self.idle > 0 {
            text += &format!(", {} of which found no thread running", self.idle);
        }
        if let Some(waited) = self.unfinished {
            text += &format!("; one more was still waiting after {}", time(waited));
        }
        text
    }

    /// A name, and then a cell for each of [`PERCENTILES`].
    pub fn percentile_rows(&self) -> [[String; 7]; 2] {
        [("time to safepoint", &self.time_to_safepoint), ("stopped", &self.stopped)].map(|(name, times)| {
            std::array::from_fn(
                |column| if column == 0 { name.into() } else { time(times.at(PERCENTILES[column - 1].1)) },
            )
        })
    }

    /// Under [`LATE_HEADINGS`].
    pub fn late_rows(&self) -> Vec<[String; 7]> {
        let row = |Late { thread, at, source, delays }: &Late| {
            [
                delays.count.to_string(),
                time(delays.total),
                time(delays.max),
                thread.to_string(),
                at.as_ref().map_or("(the engine)", |at| &at.function).into(),
                at.as_ref().map(line_name).unwrap_or_default(),
                source.clone(),
            ]
        };
        self.late.iter().map(row).collect()
    }

    pub fn text(&self) -> String {
        let mut parts = vec![format!("{}\n", self.headline())];
        let buckets = self.time_to_safepoint.histogram(&[10, 20, 50]);
        // A run of empty buckets is one row, or a single slow stop would fill the screen.
        let runs = buckets.chunk_by(|a, b| a.1 == 0 && b.1 == 0);
        let buckets: Vec<_> = runs.map(|run| (run[0].0.start..run[run.len() - 1].0.end, run[0].1)).collect();
        if let Some(fullest) = buckets.iter().map(|bucket| bucket.1).max() {
            let bar = |(range, count): &(Range<Duration>, usize)| {
                [
                    time(range.start),
                    time(range.end),
                    count.to_string(),
                    "█".repeat((count * BAR_WIDTH).div_ceil(fullest)),
                ]
            };
            parts.push(table(percentile_headings().each_ref().map(|it| &**it), self.percentile_rows()));
            parts.push(table([">from", ">to", ">stops", "time to safepoint"], buckets.iter().map(bar)));
        }
        if !self.late.is_empty() {
            parts.push(format!("last to arrive:\n{}", table(LATE_HEADINGS, self.late_rows())));
        }
        parts.join("\n")
    }

    pub fn json(&self) -> Value {
        let late = |Late { thread, at, source, delays }: &Late| {
            let mut json = Value::from(place_json(thread, at.as_ref()));
            json["source"] = json!(source);
            json["count"] = json!(delays.count);
            json["total_ns"] = json!(nanoseconds(delays.total));
            json["max_ns"] = json!(nanoseconds(delays.max));
            json
        };
        json!({
            "samples": self.samples.len(),
            "idle_samples": self.idle,
            "unfinished_ns": self.unfinished.map(nanoseconds),
            "ttsp_ns": self.time_to_safepoint.json(),
            "stopped_ns": self.stopped.json(),
            "late": self.late.iter().map(late).collect::<Value>(),
        })
    }
}

/// Over [`Summary::percentile_rows`].
pub fn percentile_headings() -> [String; 7] {
    std::array::from_fn(|column| if column == 0 { String::new() } else { format!(">{}", PERCENTILES[column - 1].0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks() {
        let times = Distribution::new((1..=200).rev().map(Duration::from_nanos));
        assert_eq!(PERCENTILES.map(|(_, rank)| times.at(rank).as_nanos()), [1, 100, 180, 198, 200, 200]);
    }

    #[test]
    fn a_gap_in_the_printed_histogram_is_one_row() {
        let sample = |time| Sample { start: std::time::Instant::now(), time_to_safepoint: time, stopped: time };
        let samples = [1, 500_000].map(Duration::from_micros).map(sample).into();
        let text = Summary::new(Recording { samples, ..Recording::default() }, &SourceLines::default()).unwrap().text();
        assert!(text.contains("\n2.00 µs   500 ms      0\n"), "{text}");
    }

    #[test]
    fn the_histogram_spans_the_times_and_keeps_its_gaps() {
        let times = Distribution::new([1000, 1999, 5000].into_iter().map(Duration::from_nanos));
        let buckets = times.histogram(&[10, 20, 50]).into_iter().map(|(range, count)| (range.start.as_nanos(), count));
        assert_eq!(buckets.collect::<Vec<_>>(), [(1000, 2), (2000, 0), (5000, 1)]);
    }
}
