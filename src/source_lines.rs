//! The text of the lines that reports name.

use stillpoint::{Engine, Location, SourceFile};

const MOST_CHARACTERS: usize = 80;

#[derive(Default)]
pub struct SourceLines(Vec<SourceFile>);

impl SourceLines {
    pub fn of(engine: &Engine) -> Self {
        Self(engine.sources())
    }

    /// Trimmed and cut short. It is empty if a reload has taken the line away.
    pub fn text(&self, at: &Location) -> String {
        let file = self.0.iter().find(|file| file.name == at.file);
        let line = file.and_then(|file| file.line(at.line));
        let mut characters = line.unwrap_or_default().trim().chars().map(|c| if c == '\t' { ' ' } else { c });
        let shown: String = characters.by_ref().take(MOST_CHARACTERS).collect();
        if characters.next().is_some() { shown + "…" } else { shown }
    }
}

/// Makes places on one line equal.
pub fn whole_line(at: &Location) -> Location {
    Location { column: 1, ..at.clone() }
}

/// A file without its folder, which all the files of a script share. The library's keep their `<prelude>/`.
pub fn file_name(file: &str) -> &str {
    file.rsplit_once('/').filter(|_| !file.starts_with('<')).map_or(file, |(_, name)| name)
}

/// `file:line`.
pub fn line_name(at: &Location) -> String {
    format!("{}:{}", file_name(&at.file), at.line)
}
