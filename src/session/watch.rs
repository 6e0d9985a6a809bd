//! `--watch`: reloads the script when one of its files has been saved.
//!
//! We watch folders, since many editors save by renaming a new file over the old one. An event only prompts a look at
//! the files: what decides is whether their text differs from what is running.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use inotify::{Event, Inotify, WatchMask};
use stillpoint::SourceFile;

use super::{Session, background};
use crate::{os, report};

/// One save may be several steps, or several files. This long after the first, they are read.
const SETTLING_TIME: Duration = Duration::from_millis(50);
/// Holds several events with the longest of names.
const EVENT_BYTES: usize = 4096;

pub fn start(session: &'static Session, script: PathBuf) -> io::Result<()> {
    let mut watcher = Watcher { session, script, inotify: Inotify::init()?, targets: Vec::new(), refusal: None };
    watcher.watch_folders()?;
    background("watch", move || {
        let Err(error) = watcher.keep_up();
        report::message(&format!("no longer watching the script: {error}"));
    })
}

struct Watcher {
    session: &'static Session,
    script: PathBuf,
    inotify: Inotify,
    /// The files that are loaded, by their own paths and by those that links lead to.
    targets: Vec<PathBuf>,
    /// Why the last version was not swapped in.
    refusal: Option<String>,
}

impl Watcher {
    fn keep_up(&mut self) -> io::Result<std::convert::Infallible> {
        // The first look finds a save that came between the load and the watch.
        loop {
            // A version that was refused may be waiting for an import that has never been loaded.
            if self.refusal.is_some() || self.loaded().iter().any(has_changed) {
                self.reload();
                self.watch_folders()?;
            }
            while !self.read_saves(None)? {}
            let settled = Instant::now() + SETTLING_TIME;
            while Instant::now() < settled {
                self.read_saves(Some(settled))?;
            }
        }
    }

    fn reload(&mut self) {
        let outcome = self.session.reload();
        let refusal = outcome.as_ref().err().map(ToString::to_string);
        match outcome {
            Ok(message) => report::note(&message),
            Err(_) if refusal == self.refusal => {}
            Err(error) => {
                report::error(&error);
                report::note("the old code keeps running\n");
            }
        }
        self.refusal = refusal;
    }

    fn loaded(&self) -> Vec<SourceFile> {
        self.session.engine().sources().into_iter().filter(|file| !file.name.starts_with('<')).collect()
    }

    fn watch_folders(&mut self) -> io::Result<()> {
        let paths: Vec<PathBuf> = self.loaded().iter().map(|file| PathBuf::from(&*file.name)).collect();
        self.targets = paths.iter().flat_map(std::fs::canonicalize).collect();
        self.targets.push(std::path::absolute(&self.script)?);
        for folder in self.targets.iter().filter_map(|target| target.parent()) {
            // Not on each write: a file that is still open is half saved.
            self.inotify.watches().add(folder, WatchMask::CLOSE_WRITE | WatchMask::MOVED_TO)?;
        }
        Ok(())
    }

    /// Waits for events, and says whether any could be about the script.
    fn read_saves(&mut self, deadline: Option<Instant>) -> io::Result<bool> {
        if os::wait_for_input([Some(self.inotify.as_fd())], deadline) == [false] {
            return Ok(false);
        }
        // An event without a name says that others were lost.
        let matters = |event: Event<&std::ffi::OsStr>| {
            event.name.is_none_or(|name| {
                Path::new(name).extension() == Some("still".as_ref())
                    || self.targets.iter().any(|target| target.file_name() == Some(name))
            })
        };
        Ok(self.inotify.read_events(&mut [0; EVENT_BYTES])?.any(matters))
    }
}

fn has_changed(loaded: &SourceFile) -> bool {
    !SourceFile::open(Path::new(&*loaded.name)).is_ok_and(|saved| saved.text() == loaded.text())
}

#[cfg(test)]
mod tests {
    use stillpoint::{Config, Engine};

    use super::*;

    #[test]
    fn a_file_has_changed_only_once_it_is_edited_whatever_its_line_ends() {
        for text in ["fn f() {\n}\n", "\u{feff}fn f() {\r\n}\r\n", "fn f() {\r}\r"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let engine = Engine::load(SourceFile::open(file.path()).unwrap(), Config::default()).unwrap();
            let loaded = engine.sources().into_iter().find(|source| file.path() == &*source.name).unwrap();
            assert!(!has_changed(&loaded), "{text:?}");
            std::fs::write(&file, text.replace("f()", "g()")).unwrap();
            assert!(has_changed(&loaded), "{text:?}");
        }
    }
}
