//! Times, sizes and tables, as people read them.

use std::time::Duration;

/// Three significant digits.
fn scaled(amount: f64, step: f64, units: &[&str]) -> String {
    let power = (1..units.len()).take_while(|&power| amount >= 999.5 * step.powi(power as i32 - 1)).count();
    let amount = amount / step.powi(power as i32);
    let decimals = if power == 0 { 0 } else { usize::from(amount < 99.95) + usize::from(amount < 9.995) };
    format!("{amount:.decimals$} {}", units[power])
}

pub fn time(duration: Duration) -> String {
    scaled(duration.as_nanos() as f64, 1000.0, &["ns", "µs", "ms", "s"])
}

pub fn bytes(count: usize) -> String {
    scaled(count as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// A time as JSON has it.
pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// `1 thread`, `2 threads`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text from a script, made unable to start a line or to steer a terminal.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if c.is_control() { shown.extend(c.escape_debug()) } else { shown.push(c) });
    shown
}

/// Lays rows out under their headings. A column whose heading starts with `>` is aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = std::iter::once(titles).chain(rows).map(|row| row.map(|cell| inert(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(headings).map(|((cell, width), heading)| {
            let padding = " ".repeat(width - cell.chars().count());
            if heading.starts_with('>') { padding + cell } else { format!("{cell}{padding}") }
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        let shown = [0, 999, 1000, 9_996, 999_499, 999_500, 7_200_000_000_000].map(|ns| time(Duration::from_nanos(ns)));
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "7200 s"]);
        assert_eq!([512, 1000, 3 << 20].map(bytes), ["512 B", "0.98 KiB", "3.00 MiB"]);
    }

    #[test]
    fn a_cell_stays_on_its_line() {
        let rows = [["é\n\x1b".into(), "1".into()], ["b".into(), "200".into()]];
        assert_eq!(table(["name", ">n"], rows), "name         n\né\\n\\u{1b}    1\nb          200\n");
    }
}
