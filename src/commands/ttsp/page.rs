//! `--html`: one page with no script and nothing to fetch. Its size does not grow with the number of samples.
//!
//! Invariant: whatever came from the script goes through `escaped`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::summary::{LATE_HEADINGS, Summary, percentile_headings};
use crate::text::{counted, inert, time};

const STYLE: &str = include_str!("page.css");
/// A chart's plotting area. The labels lie outside it.
const WIDTH: f64 = 820.0;
const HEIGHT: f64 = 220.0;
/// Of samples that fall in one square of this size, the timeline draws one.
const DOT_SPACING: f64 = 3.0;
const GRID_LINES: usize = 4;

pub fn render(script: &str, summary: &Summary) -> String {
    let (script, headline) = (escaped(script), summary.headline());
    let mut body = String::new();
    if !summary.samples.is_empty() {
        body += &table(percentile_headings().each_ref().map(|it| &**it), &summary.percentile_rows());
        body += &format!("<h2>Distribution</h2>\n{}<h2>Timeline</h2>\n{}", histogram(summary), timeline(summary));
    }
    if let late @ [_, ..] = &summary.late_rows()[..] {
        body += &format!("<h2>Last to arrive</h2>\n{}", table(LATE_HEADINGS, late));
    }
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Time to safepoint: {script}</title>
<style>
{STYLE}</style>
<h1>Time to safepoint</h1>
<p><code>{script}</code> · {headline}</p>
{body}</html>
"#
    )
}

fn escaped(text: &str) -> String {
    inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Headings are as for [`crate::text::table`].
fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let row = |tag: &str, cells: [&str; N]| {
        let cell = |(text, heading): (&str, &str)| {
            let class = if heading.starts_with('>') { "number" } else { heading };
            format!(r#"<{tag} class="{class}">{}</{tag}>"#, escaped(text))
        };
        format!("<tr>{}</tr>\n", cells.into_iter().zip(headings).map(cell).collect::<String>())
    };
    let body: String = rows.iter().map(|cells| row("td", cells.each_ref().map(|cell| &**cell))).collect();
    let head = row("th", headings.map(|heading| heading.trim_start_matches('>')));
    format!("<div class=\"scroll\"><table>\n{head}{body}</table></div>\n")
}

/// Places times between the powers of ten round the shortest and the longest.
struct LogScale {
    lowest: i32,
    highest: i32,
}

impl LogScale {
    fn new(summary: &Summary) -> Self {
        let [lowest, top] = [0, 1000].map(|rank| Self::power(summary.time_to_safepoint.at(rank)).floor() as i32);
        Self { lowest, highest: top + 1 }
    }

    fn power(time: Duration) -> f64 {
        (time.as_nanos().max(1) as f64).log10()
    }

    /// From 0 to 1.
    fn place(&self, time: Duration) -> f64 {
        ((Self::power(time) - f64::from(self.lowest)) / f64::from(self.highest - self.lowest)).clamp(0.0, 1.0)
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let powers = (self.lowest..=self.highest).map(|power| Duration::from_nanos(10u64.pow(power as u32)));
        powers.map(|power| (self.place(power), format!("{power:?}"))).collect()
    }
}

/// The least of 1, 2 or 5 times a power of ten whose [`GRID_LINES`] multiples reach `most`.
fn grid_step(most: u64) -> u64 {
    let mut steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    steps.find(|step| step * GRID_LINES as u64 >= most).unwrap_or(most)
}

fn linear_ticks(most: u64, label: impl Fn(u64) -> String) -> Vec<(f64, String)> {
    (0..=most).step_by(grid_step(most) as usize).map(|value| (value as f64 / most as f64, label(value))).collect()
}

/// Each axis has its title, and its ticks at places from 0 to 1.
fn chart(across: (&str, &[(f64, String)]), up: (&str, &[(f64, String)]), marks: &str) -> String {
    let mut svg = format!(r#"<svg viewBox="-76 -34 940 300" role="img" aria-label="{} by {}">"#, up.0, across.0);
    for (place, label) in up.1 {
        let y = HEIGHT * (1.0 - place);
        svg +=
            &format!(r#"<path class="grid" d="M0 {y:.1}H{WIDTH}"/><text class="end" x="-8" y="{y:.1}">{label}</text>"#);
    }
    for (place, label) in across.1 {
        let (x, y) = (WIDTH * place, HEIGHT + 16.0);
        svg += &format!(r#"<path class="grid" d="M{x:.1} {HEIGHT}v5"/><text x="{x:.1}" y="{y}">{label}</text>"#);
    }
    svg += &format!(r#"<text x="{}" y="{}">{}</text>"#, WIDTH / 2.0, HEIGHT + 36.0, across.0);
    svg + &format!("<text class=\"start\" x=\"-76\" y=\"-24\">{}</text>\n{marks}</svg>\n", up.0)
}

fn histogram(summary: &Summary) -> String {
    let scale = LogScale::new(summary);
    let buckets = summary.time_to_safepoint.histogram(&[10, 13, 16, 20, 25, 32, 40, 50, 63, 80]);
    let fullest = buckets.iter().map(|bucket| bucket.1 as u64).max().unwrap_or(1);
    let top = fullest.next_multiple_of(grid_step(fullest));
    let mut marks = String::new();
    for (range, count) in buckets.into_iter().filter(|bucket| bucket.1 > 0) {
        let [left, right] = [range.start, range.end].map(|edge| WIDTH * scale.place(edge));
        // One slow stop among thousands is what the reader came to see.
        let height = (HEIGHT * count as f64 / top as f64).max(2.0);
        let tip = format!("{} from {} to {}", counted(count, "stop"), time(range.start), time(range.end));
        let (y, width) = (HEIGHT - height, (right - left - 1.0).max(1.0));
        marks += &format!(
            r#"<rect x="{left:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"><title>{tip}</title></rect>"#
        );
    }
    for (name, rank, side) in [("p50", 500, "end"), ("p99", 990, "start")] {
        let x = WIDTH * scale.place(summary.time_to_safepoint.at(rank));
        marks += &format!(
            r#"<path class="rank" d="M{x:.1} -2V{HEIGHT}"/><text class="rank {side}" x="{x:.1}" y="-9">{name}</text>"#
        );
    }
    chart(("time to safepoint", &scale.ticks()), ("stops", &linear_ticks(top, |count| count.to_string())), &marks)
}

fn timeline(summary: &Summary) -> String {
    let (scale, samples) = (LogScale::new(summary), &summary.samples);
    let origin = samples[0].start;
    let length = (samples[samples.len() - 1].start - origin).max(Duration::from_millis(1));
    let mut dots = BTreeMap::new();
    for sample in samples {
        let x = WIDTH * (sample.start - origin).div_duration_f64(length);
        let y = HEIGHT * (1.0 - scale.place(sample.time_to_safepoint));
        dots.entry([x, y].map(|coordinate| (coordinate / DOT_SPACING) as u32)).or_insert((x, y, sample));
    }
    let dot = dots.into_values().map(|(x, y, sample)| {
        let tip = format!("{} at {}", time(sample.time_to_safepoint), time(sample.start - origin));
        format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2"><title>{tip}</title></circle>"#)
    });
    let ticks = linear_ticks(length.as_micros() as u64, |at| match at {
        0 => "0".into(),
        _ => format!("{:?}", Duration::from_micros(at)),
    });
    chart(("time since the first stop", &ticks), ("time to safepoint", &scale.ticks()), &dot.collect::<String>())
}
