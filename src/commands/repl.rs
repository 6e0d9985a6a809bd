//! `stillpoint repl`.

use std::io::{self, IsTerminal};
use std::iter;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{DefaultEditor, Editor};
use stillpoint::Error;

use crate::options::EngineOptions;
use crate::os;
use crate::report::{self, cannot};
use crate::session::background;

#[derive(Args)]
pub struct Repl {
    #[command(flatten)]
    engine: EngineOptions,
}

pub fn repl(options: &Repl) -> Result<ExitCode, Error> {
    let mut input = Input::open().map_err(cannot("read entries"))?;
    // From a pipe nobody is there to go on after Ctrl-C, so it ends the process as usual.
    let interrupts = input.is_terminal.then(|| os::Signals::divert(vec![libc::SIGINT])).transpose();
    let interrupts = interrupts.map_err(cannot("listen for signals"))?;
    // Never dropped, so that the process ends without waiting for the script's threads.
    let repl: &stillpoint::Repl = Box::leak(Box::new(stillpoint::Repl::new(options.engine.config())?));
    if let Some(signals) = interrupts {
        let listen = move || {
            signals.take_on_this_thread();
            while signals.next().is_ok() {
                repl.interrupt();
            }
        };
        background("signals", listen).map_err(cannot("start a thread"))?;
        report::note(&format!("Still {}. Ctrl-C interrupts, and Ctrl-D leaves.\n", env!("CARGO_PKG_VERSION")));
    }
    let mut first_failure = None;
    while let Some(entry) = input.entry().map_err(cannot("read entries"))? {
        let thrown = match repl.enter(&entry) {
            Err(error @ (Error::Exit(_) | Error::System(_))) => return Err(error),
            outcome => outcome.err(),
        };
        for error in thrown.into_iter().chain(repl.engine().take_unjoined_errors().into_iter().map(Error::Script)) {
            first_failure.get_or_insert(report::error(&error));
        }
    }
    // Someone at a terminal has seen each error and gone on, but a pipe's caller has only the status.
    Ok(first_failure.filter(|_| !input.is_terminal).unwrap_or(ExitCode::SUCCESS))
}

struct Input {
    editor: Editor<(), FileHistory>,
    is_terminal: bool,
    /// Where what was typed is kept between sessions.
    history_file: Option<PathBuf>,
}

impl Input {
    fn open() -> rustyline::Result<Self> {
        let is_terminal = io::stdin().is_terminal();
        let history_file = std::env::home_dir().filter(|_| is_terminal).map(|home| home.join(".stillpoint_history"));
        let mut editor = DefaultEditor::new()?;
        // There is none at first, and a session is of use without it.
        _ = history_file.as_ref().map(|path| editor.load_history(path));
        Ok(Self { editor, is_terminal, history_file })
    }

    /// Reads lines until they make a whole entry. `None` at the end of the input.
    fn entry(&mut self) -> rustyline::Result<Option<String>> {
        loop {
            let (mut prompts, mut end) = (iter::once("> ").chain(iter::repeat(". ")), None);
            let entry = stillpoint::Repl::read_entry(iter::from_fn(|| {
                let prompt = prompts.next().filter(|_| self.is_terminal).unwrap_or_default();
                self.editor.readline(prompt).map_err(|cause| end = Some(cause)).ok()
            }));
            match end {
                Some(ReadlineError::Interrupted) => {}
                Some(ReadlineError::Eof) if entry.is_empty() => return Ok(None),
                None if entry.trim().is_empty() => {}
                // What is left unfinished gets its error.
                None | Some(ReadlineError::Eof) => {
                    self.editor.add_history_entry(entry.trim_end())?;
                    _ = self.history_file.as_ref().map(|path| self.editor.append_history(path));
                    return Ok(Some(entry));
                }
                Some(cause) => return Err(cause),
            }
        }
    }
}
