//! `stillpoint repl`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{DefaultEditor, Editor};
use stillpoint::Error;

use crate::options::EngineOptions;
use crate::session::background;
use crate::{os, report};

#[derive(Args)]
pub struct Repl {
    #[command(flatten)]
    engine: EngineOptions,
}

pub fn repl(options: &Repl) -> Result<ExitCode, Error> {
    let system = |cause: &dyn std::fmt::Display| Error::System(format!("cannot read entries: {cause}"));
    let mut input = Input::open().map_err(|cause| system(&cause))?;
    // From a pipe nobody is there to go on after Ctrl-C, so it ends the process as usual.
    let interrupts = input.is_terminal.then(|| os::Signals::divert(vec![libc::SIGINT])).transpose();
    let interrupts = interrupts.map_err(|cause| system(&cause))?;
    // Never dropped, so that the process ends without waiting for the script's threads.
    let repl: &stillpoint::Repl = Box::leak(Box::new(stillpoint::Repl::new(options.engine.config())?));
    if let Some(signals) = interrupts {
        let listen = move || {
            signals.take_on_this_thread();
            while signals.next().is_ok() {
                repl.interrupt();
            }
        };
        background("signals", listen).map_err(|cause| system(&cause))?;
        report::note(&format!("Still {}. Ctrl-C interrupts, and Ctrl-D leaves.\n", env!("CARGO_PKG_VERSION")));
    }
    while let Some(entry) = input.entry().map_err(|cause| system(&cause))? {
        match repl.enter(&entry) {
            Ok(()) => {}
            Err(error @ (Error::Exit(_) | Error::System(_))) => return Err(error),
            Err(error) => _ = report::error(&error),
        }
        repl.engine().take_unjoined_errors().iter().for_each(report::script_error);
    }
    Ok(ExitCode::SUCCESS)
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
        let mut entry = String::new();
        while entry.is_empty() || stillpoint::Repl::is_unfinished(&entry) {
            let prompt = match (self.is_terminal, entry.is_empty()) {
                (false, _) => "",
                (true, true) => "> ",
                (true, false) => ". ",
            };
            match self.editor.readline(prompt) {
                Ok(line) if entry.is_empty() && line.trim().is_empty() => {}
                Ok(line) => entry += &(line + "\n"),
                Err(ReadlineError::Interrupted) => entry.clear(),
                // What is left unfinished gets its error.
                Err(ReadlineError::Eof) => return Ok((!entry.is_empty()).then_some(entry)),
                Err(cause) => return Err(cause),
            }
        }
        self.editor.add_history_entry(entry.trim_end())?;
        _ = self.history_file.as_ref().map(|path| self.editor.append_history(path));
        Ok(Some(entry))
    }
}
