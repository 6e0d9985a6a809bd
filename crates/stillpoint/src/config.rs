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
use crate::{PlantedFault, PollStress};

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
    /// Native code. Only in a long script is a function interpreted until it is hot, so that the script starts at once.
    #[default]
    Auto,
    /// Native code, for everything that the script can reach.
    Jit,
    Interp,
}

/// Where a script's text goes.
#[derive(Clone, Default)]
pub enum Sink {
    /// The process's own stream.
    #[default]
    Inherit,
    Writer(Arc<Mutex<dyn Write + Send>>),
}

/// An engine's settings. By default a script can compute and print, and reach nothing else.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    pub poll: Poll,
    pub counted_loops: CountedLoops,
    pub method_polls: MethodPolls,
    pub suspend: Suspend,
    pub tier: Tier,
    pub optimize: bool,
    pub inline: bool,

    /// In bytes. By default the heap starts small.
    pub heap_min: Option<usize>,
    /// In bytes. By default it follows the machine's or the container's memory.
    pub heap_max: Option<usize>,
    /// In bytes, for each thread. A host's thread is also limited by its own stack.
    pub stack_size: usize,
    /// How many threads that the script has spawned may be alive at once.
    pub max_threads: usize,
    pub gc_stress: Stress,
    pub verify_heap: bool,
    #[doc(hidden)]
    pub poll_stress: Option<PollStress>,
    #[doc(hidden)]
    pub planted_fault: Option<PlantedFault>,

    pub capabilities: Vec<Capability>,
    /// Whether `import` may read files beside the script.
    pub imports: bool,
    /// What `args()` gives.
    pub args: Vec<String>,
    pub stdout: Sink,
    pub stderr: Sink,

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
