//! An engine that is given its script one entry at a time.
//!
//! Each entry is a hot swap, so the heap and the threads live on, and a function that is declared again changes for all
//! its callers. Each runs under a lease of its own, so that interrupting it leaves earlier entries' threads alone.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use stillpoint_lang::{History, SourceFile};

use crate::vm::Halt;
use crate::vm::lease::Lease;
use crate::{Config, Engine, Error};

/// Runs entries one after another. Each sees the variables, functions and types of those before it.
///
/// ```
/// # use stillpoint::{Capture, Config, Repl, Sink};
/// let (mut config, printed) = (Config::default(), Capture::default());
/// config.stdout = Sink::new(printed.clone());
/// let repl = Repl::new(config)?;
/// repl.enter("var total = 40;")?;
/// repl.enter("total + 2")?;
/// assert_eq!(printed.take(), "42\n");
/// # Ok::<(), stillpoint::Error>(())
/// ```
pub struct Repl {
    engine: Engine,
    /// With the number of entries so far. Held while an entry runs.
    history: Mutex<(History, usize)>,
    running: Mutex<Option<Arc<Lease>>>,
}

impl Repl {
    /// Starts with nothing declared.
    pub fn new(config: Config) -> Result<Self, Error> {
        let engine = Engine::load(SourceFile::new("<start>", ""), config)?;
        Ok(Self { engine, history: Mutex::default(), running: Mutex::default() })
    }

    /// Takes `lines`, which have no line ends, until they make a whole entry or run out. Gives them as one text.
    ///
    /// ```
    /// let mut lines = ["1 +", "2", "3"].into_iter().map(String::from);
    /// assert_eq!(stillpoint::Repl::read_entry(&mut lines), "1 +\n2\n");
    /// ```
    pub fn read_entry(lines: impl IntoIterator<Item = String>) -> String {
        let mut entry = String::new();
        stillpoint_lang::is_unfinished(lines.into_iter().map(|line| line + "\n").inspect(|line| entry += line));
        entry
    }

    /// Runs items and statements, and prints the value of a final expression unless it is `()`.
    ///
    /// An entry that does not compile changes nothing. One that throws keeps what it had declared by then.
    pub fn enter(&self, text: &str) -> Result<(), Error> {
        let vm = &self.engine.vm;
        vm.check_caller()?;
        let (history, count) = &mut *stillpoint_runtime::safe_region(|| self.history.lock());
        *count += 1;
        let source = SourceFile::new(format!("<entry {count}>"), text);
        let lease = Lease::within(vm.fresh_lease());
        *self.running.lock() = Some(lease.clone());
        let mut next = None;
        let loaded = vm.replace_version(|current| {
            let (script, history) = current.script.after_entry(history, source, &vm.config)?;
            next = Some(history);
            Ok(script)
        });
        let outcome = loaded.and_then(|()| {
            *history = next.expect("the version was made");
            let main = vm.latest().script.loaded.main.expect("an entry is a function");
            self.engine.run_as_main(main, lease.clone())
        });
        *self.running.lock() = None;
        if let Err(Error::Stuck(_)) = outcome {
            vm.revoke(&lease, Halt::Interrupted);
        }

        let mut variables = vm.variables.lock();
        history.settle(|slot| variables.contains_key(&slot));
        let in_use: HashSet<_> = history.slots().collect();
        variables.retain(|slot, _| in_use.contains(slot));
        outcome
    }

    /// Ends the entry that is running, if one is, and the threads that it has started. From any thread.
    pub fn interrupt(&self) {
        if let Some(lease) = &*self.running.lock() {
            self.engine.vm.revoke(lease, Halt::Interrupted);
        }
    }

    /// For the errors of threads, and for dumps and collections.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }
}
