//! The files that options ask for. Each is made before the script starts, so that a bad path wastes no run.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use stillpoint::Error;

use crate::report;

/// Parses such an option. One whose value was forgotten would otherwise take the script's name, and empty the script.
pub fn output_path(text: &str) -> Result<PathBuf, String> {
    if text.ends_with(".still") { Err("that is a script, and would be overwritten".into()) } else { Ok(text.into()) }
}

pub struct OutputFile {
    path: PathBuf,
    file: File,
    /// Of the first `append` that failed.
    failure: Option<io::Error>,
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self, Error> {
        Self::open(path, File::create(path))
    }

    /// For a folder that other users can write to: it follows no link that one of them has left at `path`.
    pub fn replace(path: &Path) -> Result<Self, Error> {
        // Whatever stops the removal stops the creation too.
        _ = std::fs::remove_file(path);
        Self::open(path, File::create_new(path))
    }

    fn open(path: &Path, file: io::Result<File>) -> Result<Self, Error> {
        Ok(Self { path: path.into(), file: file.map_err(|cause| cannot_write(path, &cause))?, failure: None })
    }

    /// Unbuffered, so that the text outlives a crash. A failure is kept for `close`.
    pub fn append(&mut self, text: &str) {
        if self.failure.is_none() {
            self.failure = self.file.write_all(text.as_bytes()).err();
        }
    }

    pub fn close(self) -> Result<(), Error> {
        self.failure.map_or(Ok(()), |cause| Err(cannot_write(&self.path, &cause)))
    }

    /// Writes the whole file.
    pub fn fill(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
        let mut writer = BufWriter::new(&self.file);
        write(&mut writer).and_then(|()| writer.flush()).map_err(|cause| cannot_write(&self.path, &cause))
    }
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    report::cannot(&format!("write `{}`", path.display()))(cause)
}
