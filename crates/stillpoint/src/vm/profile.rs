//! A sampling profiler without safepoint bias.
//!
//! A signal notes the thread's instruction at once, which gives the function, the line and whatever is inlined there.
//! The thread walks its own stack at its next poll, and keeps the frames that were callers at the time of the signal.
//! Walking in the handler would need a map for every instruction; sampling at polls would blame the code that has them.
//!
//! Invariant: `Samples` is locked only briefly and never across a safepoint, so a running thread may wait for it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use stillpoint_jit::{FunctionInfo, Purpose};
use stillpoint_lang::mir::{Author, NativeId, Op, Program};
use stillpoint_runtime::{CodeAddress, Sample, ThreadHandle};
use stillpoint_stackmaps::{CodeOffset, LoadedFunction};

use super::Vm;
use super::context::{Cx, Local, SAMPLE};
use super::trace::{Physical, Spot, Walk, locate};
use crate::{Location, Poll};

/// A walk does not poll, so it goes no deeper than this.
const MOST_FRAMES: usize = 256;
/// A thread that has not polled for this many samples gives them up without their callers.
const MOST_PENDING: usize = 1 << 14;
/// How many intervals of processor time a thread may save up while the sampler is behind.
const MOST_CREDIT: u32 = 4;
/// Samples are handed out by the clock. If that followed each poll, the sampler would be busy just after polls, and miss
/// the code there.
const ROUND: Duration = Duration::from_millis(20);

/// What a thread was doing in its innermost frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// Running that frame's machine code.
    Compiled,
    /// Interpreting it.
    Interpreting,
    /// Running this function of the engine's or the host's.
    Native(Arc<str>),
    /// Collecting garbage.
    Collecting,
    /// Other work of the engine's, such as the slow path of an allocation or a lock.
    Runtime,
}

/// One call in a [`StackSample`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SampledFrame {
    /// Where the call was.
    pub at: Location,
    /// Whether the script's author wrote the function, rather than the library or the compiler.
    pub is_script: bool,
}

/// Where a thread was at one instant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackSample {
    /// The thread's name.
    pub thread: Arc<str>,
    /// Tells apart threads of one name.
    pub thread_id: u64,
    /// The instant.
    pub time: Instant,
    /// What it was doing there.
    pub activity: Activity,
    /// Innermost first, inlined ones included.
    pub frames: Vec<SampledFrame>,
    /// Outer frames are missing: the stack was very deep, or the thread reached no poll.
    pub is_partial: bool,
}

/// An instruction of one of the script's compiled frames.
pub(super) struct Place {
    address: CodeAddress,
    /// The records of that frame's callers lie here and above.
    callers: usize,
    /// The thread was in Rust code that this instruction had called.
    is_calling: bool,
}

impl Place {
    pub fn of(sample: Sample) -> Option<Self> {
        let find = |pc: usize| {
            let address = CodeAddress::find(pc)?;
            let purpose = FunctionInfo::of(address.function())?.site(address.source()).purpose;
            (purpose != Purpose::Resumed).then_some(address)
        };
        let Some(address) = find(sample.pc) else {
            let (return_address, record) = sample.call?;
            let address = find(return_address.checked_sub(1)?)?;
            return Some(Self { address, callers: record.saturating_add(1), is_calling: true });
        };
        let (record, frame_size) = (sample.frame_pointer, address.function().map.frame_size as usize);
        let is_own_record = [0, frame_size].contains(&record.wrapping_sub(sample.stack_pointer));
        Some(Self { address, callers: record + usize::from(is_own_record), is_calling: false })
    }

    fn info(&self) -> &FunctionInfo {
        FunctionInfo::of(self.address.function()).expect("a place is in a function of the script's")
    }

    /// Innermost first.
    pub fn spots(&self) -> impl Iterator<Item = Spot> {
        self.info().frames(self.address.source())
    }

    fn work(&self) -> Work {
        if self.is_calling { Work::called_for(self.info().site(self.address.source()).purpose) } else { Work::Compiled }
    }
}

/// An [`Activity`] that has no name yet.
#[derive(Clone, Copy)]
enum Work {
    Compiled,
    Interpreting,
    Native(NativeId),
    Collecting,
    Runtime,
}

impl Work {
    fn called_for(purpose: Purpose) -> Self {
        if let Purpose::Native(native) = purpose { Self::Native(native) } else { Self::Runtime }
    }
}

/// What a sample found.
enum Seen {
    At(Place),
    /// Rust code that no compiled frame had called, such as the interpreter or the fault handler.
    Elsewhere,
    /// A safe region. The thread is in the same call when it leaves that.
    Away {
        is_collecting: bool,
    },
}

/// A sample that waits for its thread's callers.
struct Pending {
    time: Instant,
    seen: Seen,
}

struct Complete {
    thread: ThreadHandle<Local>,
    time: Instant,
    work: Work,
    spots: Vec<Spot>,
    is_partial: bool,
}

/// The samples that the profiler has not yet handed out.
#[derive(Default)]
struct Samples {
    /// By thread, while there is a profiler.
    pending: FxHashMap<u64, Vec<Pending>>,
    complete: Vec<Complete>,
}

/// What the profiler shares with the script's threads.
#[derive(Default)]
pub struct Sampling {
    samples: Mutex<Samples>,
    is_collecting: AtomicBool,
}

impl Sampling {
    /// Has the time that `collect` takes, on any thread, count as collection.
    pub fn as_collection<R>(&self, collect: impl FnOnce() -> R) -> R {
        self.is_collecting.store(true, Relaxed);
        let result = collect();
        self.is_collecting.store(false, Relaxed);
        result
    }
}

impl Pending {
    fn signalled(thread: &ThreadHandle<Local>) -> Option<Self> {
        Some(Self { seen: Place::of(thread.take_sample()?).map_or(Seen::Elsewhere, Seen::At), time: Instant::now() })
    }

    /// Whether the thread was taking a poll that the profiler had armed. A busy kernel likes to switch threads at that
    /// fault, so such samples would bring back the bias towards polls. Only an earlier sample arms one.
    fn is_overhead(&self, innermost: Option<&Physical>, is_first: bool) -> bool {
        let is_poll = |function: &LoadedFunction, return_address| {
            function.map.polls.iter().any(|poll| poll.safepoint == return_address)
        };
        match (&self.seen, innermost) {
            (Seen::At(Place { address, is_calling: true, .. }), _) => {
                is_poll(address.function(), CodeOffset(address.offset().0 + 1))
            }
            (Seen::At(Place { address, .. }), _) if !is_first => {
                let mut polls = address.function().map.polls.iter();
                polls.any(|poll| [poll.offset, poll.slow_path].contains(&address.offset()))
            }
            (Seen::Elsewhere, Some(Physical::Compiled(frame))) => {
                is_poll(frame.function, frame.safepoint.return_address)
            }
            _ => false,
        }
    }

    /// `stack` is the thread's, innermost first, and `in_hand` is the work of its innermost frame.
    fn complete(self, thread: &ThreadHandle<Local>, stack: &[Physical], in_hand: Work, is_partial: bool) -> Complete {
        // The interpreter runs below whichever stub compiled code called last.
        let is_interpreting = matches!(stack.first(), Some(Physical::Interpreted(_)));
        let (work, mut spots, callers) = match self.seen {
            Seen::At(place) if !(place.is_calling && is_interpreting) => {
                (place.work(), place.spots().collect(), place.callers)
            }
            Seen::Away { is_collecting: true } => (Work::Collecting, Vec::new(), 0),
            _ => (in_hand, Vec::new(), 0),
        };
        let is_younger =
            |frame: &&Physical| matches!(frame, Physical::Compiled(it) if (it.record() as usize) < callers);
        stack.iter().skip_while(is_younger).for_each(|frame| frame.spots(|spot| spots.push(spot)));
        Complete { thread: thread.clone(), time: self.time, work, spots, is_partial }
    }
}

impl Cx<'_> {
    /// Gives the thread's samples their callers, if it has been asked to. No safepoint, but the stack must be walkable.
    #[inline]
    pub fn complete_samples(&mut self) {
        if self.thread.requests() & SAMPLE != 0 {
            self.serve_profiler();
        }
    }

    #[cold]
    fn serve_profiler(&mut self) {
        let thread = self.thread.handle();
        self.thread.clear_requests(SAMPLE);
        self.walk_for_samples(&thread);
        // A sample of the walk would charge the profiler's own time to this poll.
        thread.take_sample();
    }

    fn walk_for_samples(&self, thread: &ThreadHandle<Local>) {
        let samples = &mut *self.vm.sampling.samples.lock();
        let signalled = Pending::signalled(thread);
        let Some(pending) = samples.pending.get_mut(&thread.id()) else { return };

        let interpreted = &self.local_ref().stack;
        // SAFETY: the thread is running, in Rust code that could stop here, and the frames are used only in this call.
        let mut walk = Walk::new(unsafe { self.thread.frames() }, interpreted);
        let stack: Vec<Physical> = std::iter::from_fn(|| walk.next(interpreted)).take(MOST_FRAMES).collect();
        let is_partial = walk.next(interpreted).is_some();
        let in_hand = match stack.first() {
            Some(Physical::Interpreted(frame)) => match frame.code.inst(frame.at).map(|inst| &inst.op) {
                Some(&Op::CallNative { native, .. }) => Work::Native(native),
                _ => Work::Interpreting,
            },
            Some(Physical::Compiled(frame)) => FunctionInfo::of(frame.function)
                .map_or(Work::Runtime, |info| Work::called_for(info.site(frame.safepoint.source).purpose)),
            None => Work::Runtime,
        };
        // Without polls, the thread may have returned from any number of calls since the signal.
        let has_polls = self.vm.config.poll != Poll::None || matches!(stack.first(), Some(Physical::Interpreted(_)));
        let complete = |pending: Pending| match has_polls || !matches!(pending.seen, Seen::At(_)) {
            true => pending.complete(thread, &stack, in_hand, is_partial),
            false => pending.complete(thread, &[], in_hand, true),
        };
        let all = pending.drain(..).chain(signalled).enumerate();
        let kept = all.filter(|(index, pending)| !pending.is_overhead(stack.first(), *index == 0));
        samples.complete.extend(kept.map(|(_, pending)| complete(pending)));
    }
}

/// A thread that the profiler has seen.
struct Account {
    thread: ThreadHandle<Local>,
    processor_time: Duration,
    /// Processor time that no sample stands for yet.
    credit: Duration,
}

/// Samples an engine's threads in proportion to the processor time that they use. An engine has one at a time.
pub struct Profiler<'a> {
    vm: &'a Vm,
    interval: Duration,
    next: Instant,
    accounts: FxHashMap<u64, Account>,
}

impl<'a> Profiler<'a> {
    pub(crate) fn new(vm: &'a Vm, interval: Duration) -> Self {
        Self { vm, interval, next: Instant::now(), accounts: FxHashMap::default() }
    }

    /// Samples the busy threads for about 20 ms, or for one interval if that is longer. Gives the samples that have become
    /// complete.
    pub fn round(&mut self) -> Vec<StackSample> {
        let end = Instant::now() + ROUND;
        while Instant::now() < end {
            self.tick();
        }
        self.hand_out()
    }

    /// How many samples wait for their threads to poll.
    pub fn pending(&self) -> usize {
        self.vm.sampling.samples.lock().pending.values().map(Vec::len).sum()
    }

    /// Gives the samples that are left.
    pub fn finish(mut self) -> Vec<StackSample> {
        self.forget_all();
        self.hand_out()
    }

    fn tick(&mut self) {
        // A fixed rhythm could fall into step with the script's.
        let wait = self.interval.mul_f64(0.5 + fastrand::f64());
        std::thread::sleep(wait.saturating_sub(self.next.elapsed()));
        self.next = (self.next + wait).max(Instant::now() - wait);

        let mut threads = FxHashMap::default();
        self.vm.threads.for_each_attached(|thread| _ = threads.insert(thread.id(), thread.clone()));
        for (_, gone) in self.accounts.extract_if(|id, _| !threads.contains_key(id)) {
            self.vm.sampling.samples.lock().forget(&gone.thread);
        }
        threads.into_values().filter(|thread| !thread.is_parked()).for_each(|thread| self.sample(thread));
    }

    fn sample(&mut self, thread: ThreadHandle<Local>) {
        let Some(used) = thread.processor_time() else { return };
        // A new thread is sampled at once, or those that live for less than an interval would never be.
        let new = || Account { thread: thread.clone(), processor_time: used, credit: self.interval };
        let account = self.accounts.entry(thread.id()).or_insert_with(new);
        let earned = used.saturating_sub(std::mem::replace(&mut account.processor_time, used));
        account.credit = (account.credit + earned).min(self.interval * MOST_CREDIT);
        if account.credit < self.interval {
            return;
        }
        let sampling = &self.vm.sampling;
        {
            // To wait for a thread that is walking its stack would be to sample it just afterwards.
            let Some(mut samples) = sampling.samples.try_lock() else { return };
            if samples.pending.get(&thread.id()).is_some_and(|pending| pending.len() >= MOST_PENDING) {
                samples.forget(&thread);
            }
            // The thread has room for one sample, so one that has not polled since the last would lose the next.
            samples.pending.entry(thread.id()).or_default().extend(Pending::signalled(&thread));
        }
        if !thread.sample(SAMPLE) {
            let (time, is_collecting) = (Instant::now(), sampling.is_collecting.load(Relaxed));
            // In a safe region a thread may be at work, or blocked.
            if !thread.wants_processor() {
                return;
            }
            let pending = Pending { time, seen: Seen::Away { is_collecting } };
            sampling.samples.lock().pending.entry(thread.id()).or_default().push(pending);
            thread.request(SAMPLE);
        }
        account.credit -= self.interval;
    }

    fn forget_all(&mut self) {
        let mut samples = self.vm.sampling.samples.lock();
        self.accounts.drain().for_each(|(_, account)| samples.forget(&account.thread));
    }

    fn hand_out(&self) -> Vec<StackSample> {
        let complete = std::mem::take(&mut self.vm.sampling.samples.lock().complete);
        let version = self.vm.latest();
        complete.into_iter().map(|sample| sample.named(version.program())).collect()
    }
}

impl Drop for Profiler<'_> {
    fn drop(&mut self) {
        self.forget_all();
        self.vm.sampling.samples.lock().complete.clear();
    }
}

impl Samples {
    /// Completes a thread's samples without their callers.
    fn forget(&mut self, thread: &ThreadHandle<Local>) {
        let pending = self.pending.remove(&thread.id()).into_iter().flatten();
        self.complete.extend(pending.map(|pending| pending.complete(thread, &[], Work::Runtime, true)));
    }
}

impl Complete {
    fn named(self, program: &Program) -> StackSample {
        let frame = |spot: Spot| SampledFrame {
            at: locate(program, spot),
            is_script: program.functions[spot.0].author == Author::Script,
        };
        StackSample {
            thread: self.thread.name().into(),
            thread_id: self.thread.id(),
            time: self.time,
            activity: match self.work {
                Work::Compiled => Activity::Compiled,
                Work::Interpreting => Activity::Interpreting,
                Work::Native(native) => Activity::Native(program.natives[native].name.clone()),
                Work::Collecting => Activity::Collecting,
                Work::Runtime => Activity::Runtime,
            },
            frames: self.spots.into_iter().map(frame).collect(),
            is_partial: self.is_partial,
        }
    }
}
