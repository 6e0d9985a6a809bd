//! Looking at stopped threads: dumps, deadlocks and the heap's census.
//!
//! A stop only copies numbers. Names and text are made afterwards, and locks are read from each thread's own stack of
//! them, so the work does not grow with the heap.

use std::fmt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use stillpoint_heap::ObjRef;
use stillpoint_lang::mir::{LayoutId, Program};
use stillpoint_runtime::{Stopped, ThreadHandle, World};

use super::Vm;
use super::context::{Local, Waiting};
use super::queues::Awaited;
use super::trace::Spots;
use crate::Trace;

/// An object whose lock is held or awaited.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockedObject {
    pub type_name: Arc<str>,
    /// At the time of the dump. It tells objects apart within that dump only.
    pub address: usize,
}

/// What a thread was doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadState {
    Running,
    Sleeping,
    ReadingInput,
    /// Waiting for a lock, and the thread that holds it, if one does.
    Blocked {
        object: LockedObject,
        holder: Option<Arc<str>>,
    },
    /// Waiting to send or receive on a channel.
    Waiting(LockedObject),
    Joining(Arc<str>),
    /// It did not stop, so its trace has only the function that it was in, and what is inlined there.
    Late,
    /// It cannot be looked at until a late thread stops.
    Unseen,
}

/// One thread of a [`ThreadDump`].
#[derive(Clone, Debug)]
pub struct ThreadInfo {
    pub name: Arc<str>,
    pub state: ThreadState,
    pub trace: Trace,
    /// Outermost first.
    pub holds: Vec<LockedObject>,
}

/// Every thread that is in the script, at one instant.
#[derive(Clone, Debug)]
pub struct ThreadDump {
    pub threads: Vec<ThreadInfo>,
    /// The sorted names of each cycle of threads that wait for one another's locks or ends.
    pub deadlocks: Vec<Vec<Arc<str>>>,
}

/// How many objects of one type are alive, and their size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeCensus {
    pub type_name: Arc<str>,
    pub objects: usize,
    pub bytes: usize,
}

type Object = (LayoutId, usize);

/// What a stop copies from a thread.
pub(super) struct Snapshot {
    pub thread: ThreadHandle<Local>,
    waiting: Waiting,
    awaited: Option<Object>,
    /// It waits for a notification or for a thread's end, and that has not come.
    awaits_event: bool,
    holds: Vec<Object>,
    spots: Spots,
}

impl Vm {
    /// An empty stop. Gives its time to safepoint.
    pub fn safepoint(&self) -> std::time::Duration {
        self.runtime.stop_the_world("safepoint", |world| world.time_to_safepoint())
    }

    pub fn dump_threads(&self) -> ThreadDump {
        self.describe(self.runtime.stop_the_world("thread-dump", |world| self.snapshots(world, true)))
    }

    pub fn deadlocks(&self) -> Vec<Vec<Arc<str>>> {
        cycles(&self.runtime.stop_the_world("find-deadlocks", |world| self.snapshots(world, false)))
    }

    /// A dump, if every thread that the engine has started waits for another of them.
    pub fn dump_if_stuck(&self) -> Option<ThreadDump> {
        // A stop would disturb a program that is plainly alive.
        if self.threads.waiting_for_others() < self.threads.alive() {
            return None;
        }
        // Counted in the stop, which no thread can detach during. One that is starting or ending has no snapshot.
        let (alive, snapshots) =
            self.runtime.stop_the_world("find-deadlocks", |world| (self.threads.alive(), self.snapshots(world, true)));
        let blockers = blockers(&snapshots);
        let waits = |snapshot: &Snapshot| snapshot.awaits_event || blockers.contains_key(&snapshot.thread.id());
        let is_stuck = alive > 0 && snapshots.len() >= alive && snapshots.iter().all(waits);
        is_stuck.then(|| self.describe(snapshots))
    }

    /// One thread's calls, through a handshake. `None` if it has ended.
    pub fn stack_of(&self, thread: &ThreadHandle<Local>) -> Option<Trace> {
        let spots =
            self.runtime.handshake("stack", thread, |thread| Spots::of(thread, self.latest().program())).ok()?;
        Some(stillpoint_runtime::safe_region(|| spots.trace(self.latest().program())))
    }

    /// The live objects by type, largest first.
    pub fn census(&self) -> Vec<TypeCensus> {
        self.collect_all();
        let counts = self.runtime.stop_the_world("heap-census", |world| {
            // SAFETY: the world is stopped, and these are all of its roots.
            self.with_roots(world, |roots| unsafe { self.heap.census(roots) }).0
        });
        let version = self.latest();
        let name = |layout: u32| version.program().layouts[layout as usize].name.clone();
        let mut census: Vec<_> = counts
            .iter()
            .map(|it| TypeCensus { type_name: name(it.layout), objects: it.objects, bytes: it.bytes })
            .collect();
        census.sort_by(|a, b| (b.bytes, &a.type_name).cmp(&(a.bytes, &b.type_name)));
        census
    }

    fn snapshots(&self, world: &mut World<Local>, with_frames: bool) -> Vec<Snapshot> {
        let version = self.latest();
        // A host's thread that is attached but not in a call is none of the script's.
        let in_script = |thread: &mut Stopped<Local>| thread.depth() > 0 || !thread.local().stack.frames().is_empty();
        let snapshot = |mut thread| {
            in_script(&mut thread).then(|| self.snapshot(&mut thread, with_frames.then(|| version.program())))
        };
        world.threads().filter_map(snapshot).collect()
    }

    pub(super) fn snapshot(&self, thread: &mut Stopped<Local>, program: Option<&Program>) -> Snapshot {
        // SAFETY: each is read from a root while the thread is held, and no collection runs.
        let identify = |object: ObjRef| (LayoutId::from_raw(unsafe { object.layout() }), object.address());
        let spots = program.map(|program| Spots::of(thread, program)).unwrap_or_default();
        let (handle, local) = (thread.handle().clone(), thread.local());
        let waiting = local.waiting.clone();
        let (awaited, awaits_event) = match &waiting {
            &Waiting::Object(root, awaited) => {
                let object = local.rooted(root).expect("the root is not null");
                // SAFETY: as above, and a lock that is awaited is shared.
                let is_queued = |waker| unsafe { self.queues.has(object, awaited, waker) };
                (Some(object), awaited != Awaited::Lock && local.waker.as_ref().is_some_and(is_queued))
            }
            Waiting::Join(other) => (None, !other.is_done()),
            _ => (None, false),
        };
        // A thread that waits on a channel has let go of its lock.
        let mut seen: FxHashSet<ObjRef> = awaited.into_iter().chain(self.unlockable.get().copied()).collect();
        let held = local.held_locks().iter().filter_map(|&address| ObjRef::from_address(address));
        let holds = held.filter(|&object| seen.insert(object)).map(identify).collect();
        Snapshot { thread: handle, waiting, awaited: awaited.map(identify), awaits_event, holds, spots }
    }

    pub(super) fn describe(&self, snapshots: Vec<Snapshot>) -> ThreadDump {
        let version = self.latest();
        let program = version.program();
        let blockers = blockers(&snapshots);
        let object =
            |(layout, address): Object| LockedObject { type_name: program.layouts[layout].name.clone(), address };
        let threads = snapshots.iter().map(|snapshot| ThreadInfo {
            name: snapshot.thread.name().into(),
            state: match (&snapshot.waiting, snapshot.awaited.map(object)) {
                (Waiting::Sleep, _) => ThreadState::Sleeping,
                (Waiting::Input, _) => ThreadState::ReadingInput,
                (Waiting::Join(other), _) => ThreadState::Joining(other.name.clone()),
                (_, Some(object)) if snapshot.awaits_event => ThreadState::Waiting(object),
                (_, Some(object)) => {
                    let holder = blockers.get(&snapshot.thread.id()).map(|holder| holder.thread.name().into());
                    ThreadState::Blocked { object, holder }
                }
                _ => ThreadState::Running,
            },
            trace: snapshot.spots.trace(program),
            holds: snapshot.holds.iter().copied().map(object).collect(),
        });
        ThreadDump { threads: threads.collect(), deadlocks: cycles(&snapshots) }
    }
}

/// For each thread's id, the one thread that must act before it can go on, if there is such a thread.
fn blockers(snapshots: &[Snapshot]) -> FxHashMap<u64, &Snapshot> {
    let by_id: FxHashMap<u64, &Snapshot> = snapshots.iter().map(|snapshot| (snapshot.thread.id(), snapshot)).collect();
    let holders: FxHashMap<Object, &Snapshot> =
        snapshots.iter().flat_map(|snapshot| snapshot.holds.iter().map(move |&held| (held, snapshot))).collect();
    let blocker = |snapshot: &Snapshot| match &snapshot.waiting {
        Waiting::Join(other) if snapshot.awaits_event => by_id.get(&other.id()?),
        _ if snapshot.awaits_event => None,
        _ => holders.get(&snapshot.awaited?),
    };
    snapshots.iter().filter_map(|snapshot| Some((snapshot.thread.id(), *blocker(snapshot)?))).collect()
}

/// A thread waits for at most one other, so following the chain from each finds every cycle once.
fn cycles(snapshots: &[Snapshot]) -> Vec<Vec<Arc<str>>> {
    let blockers = blockers(snapshots);
    let mut visited = FxHashSet::default();
    let mut cycles = Vec::new();
    for start in snapshots {
        let mut chain: Vec<&Snapshot> = Vec::new();
        let mut next = Some(start);
        while let Some(snapshot) = next.filter(|snapshot| visited.insert(snapshot.thread.id())) {
            chain.push(snapshot);
            next = blockers.get(&snapshot.thread.id()).copied();
        }
        if let Some(first) = next.and_then(|again| chain.iter().position(|snapshot| std::ptr::eq(*snapshot, again))) {
            let mut names: Vec<Arc<str>> =
                chain[first..].iter().map(|snapshot| snapshot.thread.name().into()).collect();
            names.sort();
            cycles.push(names);
        }
    }
    cycles.sort();
    cycles
}

impl fmt::Display for LockedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}", self.type_name, self.address)
    }
}

impl fmt::Display for ThreadState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.write_str("running"),
            Self::Late => f.write_str("running, and reaches no poll"),
            Self::Unseen => f.write_str("stopped, and cannot be seen until every thread has"),
            Self::Sleeping => f.write_str("sleeping"),
            Self::ReadingInput => f.write_str("reading input"),
            Self::Blocked { object, holder: Some(holder) } => {
                write!(f, "waiting for the lock of {object}, held by {holder:?}")
            }
            Self::Blocked { object, holder: None } => write!(f, "waiting for the lock of {object}"),
            Self::Waiting(object) => write!(f, "waiting on {object}"),
            Self::Joining(thread) => write!(f, "waiting to join {thread:?}"),
        }
    }
}

impl fmt::Display for ThreadDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, ThreadInfo { name, state, trace, holds }) in self.threads.iter().enumerate() {
            write!(f, "{}thread {name:?}: {state}\n{trace}", if index == 0 { "" } else { "\n" })?;
            holds.iter().try_for_each(|object| writeln!(f, "  holds the lock of {object}"))?;
        }
        self.deadlocks.iter().try_for_each(|cycle| {
            writeln!(f, "\ndeadlock: {}", cycle.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", "))
        })
    }
}
