#![doc = include_str!("../README.md")]

mod boundary;
mod config;
mod diagnose;
mod engine;
mod error;
mod events;
mod listing;
mod natives;
mod repl;
mod script;
mod vm;

pub use boundary::{
    Export, Function, Handle, Host, HostFunction, HostType, IntoScript, Opaque, Param, Referent, Return, Signature,
    Value,
};
pub use config::{Capability, Capture, Config, CountedLoops, MethodPolls, Poll, Sink, Stress, Suspend, Tier};
pub use diagnose::{OperationTotals, Spent, Statistics};
pub use engine::Engine;
pub use error::{Error, Location, ScriptError, Trace};
pub use events::{Collection, Event, Observer, Sighting, Stop};
pub use listing::{ListedFunction, Listing};
pub use repl::Repl;
pub use stillpoint_jit::dump::{OmittedPoll, PlacedPoll, Polls, kind_name, reason_name};
pub use stillpoint_jit::{Architecture, Target};
pub use stillpoint_lang::{Diagnostics, ReadError, SourceFile};
pub use vm::inspect::{LockedObject, ThreadDump, ThreadInfo, ThreadState, TypeCensus};
pub use vm::profile::{Activity, Profiler, SampledFrame, StackSample};
#[doc(hidden)]
pub use {stillpoint_jit::PlantedFault, vm::poll_stress::PollStress};

#[cfg(doctest)]
#[doc = include_str!("../guide.md")]
struct Guide;
