//! Every call into Linux. A port replaces this module, and the `ucontext` fields in `arch`.

use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ops::{Deref, Range};
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};
use std::{io, ptr};

use region::{Allocation, Protection};

/// A word that threads can sleep on.
#[derive(Default)]
pub struct Futex(AtomicU32);

impl Deref for Futex {
    type Target = AtomicU32;

    #[inline]
    fn deref(&self) -> &AtomicU32 {
        &self.0
    }
}

impl Futex {
    /// Sleeps if the word is `expected`. May return for no reason.
    pub fn wait(&self, expected: u32, deadline: Option<Instant>) {
        let timeout = deadline.map(|deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos().into() }
        });
        self.call(libc::FUTEX_WAIT, expected, timeout.as_ref());
    }

    pub fn wake_one(&self) {
        self.call(libc::FUTEX_WAKE, 1, None);
    }

    pub fn wake_all(&self) {
        self.call(libc::FUTEX_WAKE, i32::MAX as u32, None);
    }

    fn call(&self, operation: c_int, value: u32, timeout: Option<&libc::timespec>) {
        let timeout = timeout.map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the word and the timeout are borrowed for the whole call.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout)
        };
    }
}

/// The core that the calling thread is on, as one bit. Cores 64 apart share theirs.
pub fn current_core() -> u64 {
    // SAFETY: the call has no preconditions.
    1u64.rotate_left(unsafe { libc::sched_getcpu() } as u32)
}

fn membarrier(command: c_int) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Whether [`heavy_fence`] works yet. The first call has another thread ask for it, as that takes Linux milliseconds.
pub fn has_heavy_fence() -> bool {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    static ASKING: Once = Once::new();
    ASKING.call_once(|| {
        let register = || IS_REGISTERED.store(membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), Release);
        _ = std::thread::Builder::new().name("membarrier".into()).spawn(register);
    });
    IS_REGISTERED.load(Acquire)
}

/// Makes each thread of the process pass a full fence, by interrupting the cores that run one.
pub fn heavy_fence() {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    // A fork may have copied the note of a registration that Linux had not yet made.
    if !(fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence()) {
        // A stop that is half done can be neither finished nor undone.
        eprintln!("membarrier is no longer allowed: {}", io::Error::last_os_error());
        std::process::abort();
    }
}

/// How many times this process and its ancestors have been forked since the first call.
pub fn forks() -> u32 {
    static FORKS: AtomicU32 = AtomicU32::new(0);
    static COUNTING: Once = Once::new();
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }
    COUNTING.call_once(|| around_forks(None, None, Some(count)));
    FORKS.load(Relaxed)
}

type ForkHook = Option<extern "C" fn()>;

/// Has the thread that forks call these.
pub fn around_forks(before: ForkHook, in_parent: ForkHook, in_child: ForkHook) {
    let [before, in_parent, in_child] = [before, in_parent, in_child].map(|hook| hook.map(|hook| hook as _));
    // SAFETY: the hooks are safe functions.
    unsafe { libc::pthread_atfork(before, in_parent, in_child) };
}

/// Names the calling thread among those alive, and still does in the child of its fork.
pub fn thread_key() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// The usable addresses of the calling thread's stack.
pub fn stack() -> io::Result<Range<usize>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once the first call has filled them.
    unsafe {
        match libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) {
            0 => {}
            error => return Err(io::Error::from_raw_os_error(error)),
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Ok(low as usize..low as usize + size)
}

/// The page that polls load from.
pub struct PollPage(Allocation);

// SAFETY: the mapping is never written, and belongs to no thread.
unsafe impl Send for PollPage {}
// SAFETY: as above.
unsafe impl Sync for PollPage {}

impl PollPage {
    pub fn new() -> io::Result<Self> {
        // The neighbours keep the kernel from merging the page's mapping with others at each `set_readable`.
        let pages = region::alloc(3 * region::page::size(), Protection::READ_WRITE).map_err(io::Error::other)?;
        let page = Self(pages);
        page.set_readable(true)?;
        Ok(page)
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr::<u8>() as usize + region::page::size()
    }

    pub fn set_readable(&self, readable: bool) -> io::Result<()> {
        let protection = if readable { Protection::READ } else { Protection::NONE };
        // SAFETY: only polls touch the page, and they expect to fault.
        unsafe { region::protect(self.address() as *const u8, 1, protection) }.map_err(io::Error::other)
    }
}

/// The signals that the runtime handles.
#[derive(Clone, Copy)]
pub enum Signal {
    /// A poll's load failed.
    Fault = libc::SIGSEGV as isize,
    /// Another thread wants to know where this one is. Ignored by default, and passed on silently by debuggers.
    Probe = libc::SIGURG as isize,
}

pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What a signal does.
#[derive(Clone, Copy)]
pub struct Action {
    pub handler: usize,
    pub flags: c_int,
}

impl Signal {
    pub fn action(self) -> Action {
        // SAFETY: zero bits are a valid `sigaction`, and the call only fills it.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(self as c_int, ptr::null(), &mut action);
            Action { handler: action.sa_sigaction, flags: action.sa_flags }
        }
    }

    /// A fault may be a stack overflow, so it takes the alternate stack. A probe does only if `displaced` did.
    pub fn handle_with(self, handler: Handler, displaced: Action) {
        let flags = libc::SA_SIGINFO | libc::SA_RESTART;
        match self {
            Self::Fault => crate::arch::install_fault_handler(handler as usize, flags | libc::SA_ONSTACK),
            Self::Probe => self.set(handler as usize, flags | displaced.flags & libc::SA_ONSTACK),
        }
    }

    pub fn set(self, handler: usize, flags: c_int) {
        // SAFETY: each caller passes a handler of the kind that their flags name.
        unsafe {
            let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
            libc::sigaction(self as c_int, &action, ptr::null_mut());
        }
    }

    /// Does what `action` would have done with this delivery.
    ///
    /// # Safety
    /// `action` was this signal's, and the other arguments are those of the handler that is running.
    pub unsafe fn forward(self, action: Action, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the flags give the handler's type.
        unsafe {
            if matches!(action.handler, libc::SIG_DFL | libc::SIG_IGN) {
                let is_real = fault_address(&*info).is_some();
                if matches!(self, Self::Fault) && (is_real || action.handler == libc::SIG_DFL) {
                    self.set(libc::SIG_DFL, 0);
                    // A real fault happens again on return, and so the core dump shows its own instruction.
                    if !is_real {
                        libc::raise(self as c_int);
                    }
                }
                return;
            }
            if action.flags & libc::SA_RESETHAND != 0 {
                self.set(libc::SIG_DFL, 0);
            }
            // Returning from our handler restores the mask.
            if action.flags & libc::SA_NODEFER == 0 {
                change_mask(libc::SIG_BLOCK, &[self]);
            }
            if action.flags & libc::SA_SIGINFO != 0 {
                mem::transmute::<usize, Handler>(action.handler)(self as c_int, info, context);
            } else {
                mem::transmute::<usize, extern "C" fn(c_int)>(action.handler)(self as c_int);
            }
        }
    }
}

/// The address that could not be read, unless the signal was merely sent.
pub fn fault_address(info: &libc::siginfo_t) -> Option<usize> {
    // SAFETY: the kernel's own codes are positive, and with them it fills in the address.
    (info.si_code > 0).then(|| unsafe { info.si_addr() } as usize)
}

/// A thread, as the kernel names it. Probing one that has ended does no harm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(libc::pid_t);

/// Its address tells our probes from the host's uses of the same signal.
static PROBE_TAG: u8 = 0;

impl ThreadId {
    pub fn current() -> Self {
        // SAFETY: the call has no preconditions.
        Self(unsafe { libc::gettid() })
    }

    pub fn processor_time(self) -> Option<Duration> {
        /// The low bits of the id of a thread's clock, as `pthread_getcpuclockid` sets them. That needs a live thread.
        const THREAD_CLOCK: libc::clockid_t = 0b110;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call only fills `time`.
        let failed = unsafe { libc::clock_gettime(!self.0 << 3 | THREAD_CLOCK, &mut time) };
        (failed == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    pub fn is_runnable(self) -> bool {
        let status = std::fs::read(format!("/proc/self/task/{}/stat", self.0)).unwrap_or_default();
        // The state follows the name, which is in brackets and may hold any bytes.
        status.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" R"))
    }

    pub fn probe(self) {
        /// The kernel's `siginfo_t` for a queued signal, which `libc` can read but not build.
        #[repr(C)]
        struct Queued {
            signal_errno_code: [c_int; 3],
            sender: usize,
            value: *const u8,
            padding: [usize; 12],
        }
        const { assert!(size_of::<Queued>() == size_of::<libc::siginfo_t>()) };
        let signal = Signal::Probe as c_int;
        let info =
            Queued { signal_errno_code: [signal, 0, libc::SI_QUEUE], sender: 0, value: &PROBE_TAG, padding: [0; 12] };
        // SAFETY: the kernel only reads `info`.
        unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), self.0, signal, &info) };
    }
}

/// Whether [`ThreadId::probe`] sent this signal.
pub fn is_probe(info: &libc::siginfo_t) -> bool {
    // SAFETY: a queued signal carries a value.
    info.si_code == libc::SI_QUEUE && ptr::addr_eq(unsafe { info.si_value() }.sival_ptr, &PROBE_TAG)
}

/// Lets both signals reach the calling thread. The kernel kills a process whose thread faults with SIGSEGV blocked.
pub fn unblock_signals() {
    change_mask(libc::SIG_UNBLOCK, &[Signal::Fault, Signal::Probe]);
}

fn change_mask(how: c_int, signals: &[Signal]) {
    // SAFETY: zero bits are an empty set.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal as c_int);
        }
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

/// An alternate signal stack of ours, in place of one that was too small.
pub struct SignalStack {
    memory: Allocation,
    replaced: libc::stack_t,
}

impl SignalStack {
    /// A thread with no alternate stack needs none: its signals use the reserve below its stack limit.
    pub fn replace_if_small() -> io::Result<Option<Self>> {
        /// For our handler's frames, and those of the one that it forwards to.
        const HANDLER_BYTES: usize = 16 << 10;
        // SAFETY: the call has no preconditions.
        let kernel_bytes = (unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize).max(libc::MINSIGSTKSZ);
        // A probe may arrive while a fault is being handled.
        let needed = 2 * kernel_bytes + HANDLER_BYTES;
        let replaced = Self::current();
        if replaced.ss_flags & libc::SS_DISABLE != 0 || replaced.ss_size >= needed {
            return Ok(None);
        }
        let guard = region::page::size();
        let mut memory = region::alloc(guard + needed, Protection::NONE).map_err(io::Error::other)?;
        let low = memory.as_mut_ptr::<u8>().wrapping_add(guard);
        let stack = libc::stack_t { ss_sp: low.cast(), ss_flags: 0, ss_size: memory.len() - guard };
        // SAFETY: the memory is ours, and `drop` takes it back from the kernel before it is unmapped.
        unsafe {
            region::protect(low, stack.ss_size, Protection::READ_WRITE).map_err(io::Error::other)?;
            if libc::sigaltstack(&stack, ptr::null_mut()) != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Some(Self { memory, replaced }))
    }

    fn current() -> libc::stack_t {
        let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: the call only fills `stack`.
        unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
        stack
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if self.memory.as_range().contains(&(Self::current().ss_sp as usize)) {
            // SAFETY: the owner of the old stack has not freed it, as it would have disabled ours first.
            unsafe { libc::sigaltstack(&self.replaced, ptr::null_mut()) };
        }
    }
}
