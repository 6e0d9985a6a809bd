//! An engine's settings.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
pub use stillpoint_heap::Stress;
pub use stillpoint_jit::opt::CountedLoops;
pub use stillpoint_lang::Capability;
pub use stillpoint_runtime::Suspend;
pub use stillpoint_stackmaps::MethodPolls;
use stillpoint_stackmaps::PollStyle;

use crate::events::Observer;
use crate::{Host, PlantedFault, PollStress};

/// How running code notices that it is to stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Poll {
    /// A load that faults once the thread's own poll word is null.
    #[default]
    Page,
    /// A load that faults once the poll page is protected, as in classic HotSpot.
    GlobalPage,
    /// A branch. It raises no signal, which suits debuggers, and hosts that own SIGSEGV.
    Flag,
    /// No polls, for measuring their cost. Only one thread may run the script, and nothing interrupts its loops.
    None,
}

/// What runs the script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    /// Native code. In a long script, or one that repeats nothing, a function is interpreted until it is hot.
    #[default]
    Auto,
    /// Native code, for everything that the script can reach.
    Jit,
    /// The interpreter alone.
    Interp,
}

/// Where a script's text goes.
#[derive(Clone, Default)]
pub enum Sink {
    /// The process's own stream.
    #[default]
    Inherit,
    /// See [`Sink::new`].
    Writer(Arc<Mutex<dyn Write + Send>>),
}

impl Sink {
    /// Sends the text to `writer`, which must not use the engine. If it fails or panics, the script is halted.
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self::Writer(Arc::new(Mutex::new(writer)))
    }
}

/// Keeps what a script prints, without limit. Clones share it.
///
/// ```
/// # use stillpoint::{Capture, Config, Engine, Sink, SourceFile};
/// let (mut config, printed) = (Config::default(), Capture::default());
/// config.stdout = Sink::new(printed.clone());
/// Engine::for_expression(SourceFile::new("sum", "2 + 2"), config)?.run_main()?;
/// assert_eq!(printed.take(), "4\n");
/// # Ok::<(), stillpoint::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Capture(Arc<Mutex<Vec<u8>>>);

impl Capture {
    /// What has been written since the last call.
    pub fn take(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *self.0.lock())).into()
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// An engine's settings. By default a script can compute and print, and reach nothing else.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// How running code notices a stop.
    pub poll: Poll,
    /// Where `for` loops poll.
    pub counted_loops: CountedLoops,
    /// Where functions poll.
    pub method_polls: MethodPolls,
    /// Whether a stop also signals the threads.
    pub suspend: Suspend,
    /// What runs the script.
    pub tier: Tier,
    /// Whether the optimiser runs.
    pub optimize: bool,
    /// Whether it inlines calls.
    pub inline: bool,

    /// In bytes. By default the heap starts small.
    pub heap_min: Option<usize>,
    /// In bytes. By default it follows the machine's or the container's memory.
    pub heap_max: Option<usize>,
    /// In bytes, for each thread. A host's thread is also limited by its own stack.
    pub stack_size: usize,
    /// How many threads that the script has spawned may be alive at once.
    pub max_threads: usize,
    /// Forces collections, to find faults in the engine.
    pub gc_stress: Stress,
    /// Checks every object before and after each collection.
    pub verify_heap: bool,
    #[doc(hidden)]
    pub poll_stress: Option<PollStress>,
    planted_fault: Option<PlantedFault>,

    /// The functions and types that the host gives the script.
    pub host: Host,
    /// A script that names a function which needs any other capability does not compile.
    pub capabilities: Vec<Capability>,
    /// Whether `import` may read files beside the script.
    pub imports: bool,
    /// What `args()` gives.
    pub args: Vec<String>,
    /// Where `print` and `println` write.
    pub stdout: Sink,
    /// Where `eprintln` writes.
    pub stderr: Sink,

    /// Told of each [`Event`](crate::Event).
    pub observer: Option<Arc<dyn Observer>>,
    /// How long a stop waits before it tells the observer which threads are late.
    pub late_after: Option<Duration>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            poll: Poll::default(),
            counted_loops: CountedLoops::Strip,
            method_polls: MethodPolls::default(),
            suspend: Suspend::default(),
            tier: Tier::default(),
            optimize: true,
            inline: true,
            heap_min: None,
            heap_max: None,
            stack_size: 32 << 20,
            max_threads: 30_000,
            gc_stress: Stress::Off,
            verify_heap: false,
            poll_stress: None,
            planted_fault: None,
            host: Host::default(),
            capabilities: Vec::new(),
            imports: false,
            args: Vec::new(),
            stdout: Sink::Inherit,
            stderr: Sink::Inherit,
            observer: None,
            late_after: None,
        }
    }
}

impl Config {
    /// The default settings, with imports and every capability, as a script has on the command line.
    pub fn trusted() -> Self {
        Self { capabilities: Capability::ALL.into(), imports: true, ..Self::default() }
    }

    /// Makes the compiler wrong, to show that a test would notice.
    ///
    /// # Safety
    /// Running the script may then corrupt the process's memory.
    #[doc(hidden)]
    pub unsafe fn plant_fault(&mut self, fault: Option<PlantedFault>) {
        self.planted_fault = fault;
    }

    pub(crate) fn compiler_options(&self) -> stillpoint_jit::Options {
        stillpoint_jit::Options {
            opt: stillpoint_jit::opt::Options {
                level: self.optimize.into(),
                inline: self.inline,
                counted_loops: self.counted_loops,
            },
            poll_style: match self.poll {
                Poll::Page | Poll::GlobalPage => PollStyle::Load,
                Poll::Flag => PollStyle::Branch,
                Poll::None => PollStyle::None,
            },
            method_polls: self.method_polls,
            planted_fault: self.planted_fault,
            ..Default::default()
        }
    }
}
