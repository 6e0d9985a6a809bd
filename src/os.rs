//! The system calls that the standard library lacks.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{mem, ptr};

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn change_mask(how: c_int, signals: &[c_int]) {
    // SAFETY: zero bits are an empty set, and the calls touch nothing else.
    unsafe {
        let mut set = mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

/// The end of the pipe that `note_signal` writes to. It is never closed.
static SIGNAL_PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn note_signal(signal: c_int) {
    // SAFETY: a handler may call `write`, and the interrupted code gets its `errno` back.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(SIGNAL_PIPE.load(Relaxed), [signal as u8].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}

/// Signals as input, through a pipe. A signalfd would be simpler, but Linux wakes its reader for every signal of the
/// process, and so inside each poll's fault, which more than doubles the time to safepoint.
pub struct Signals {
    numbers: Vec<c_int>,
    pub input: File,
}

impl Signals {
    /// They no longer interrupt this thread, or those that it starts later, until one calls `take_on_this_thread`.
    pub fn divert(numbers: Vec<c_int>) -> io::Result<Self> {
        let mut ends = [0; 2];
        // SAFETY: it points at room for two descriptors.
        checked(unsafe { libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) })?;
        SIGNAL_PIPE.store(ends[1], Relaxed);
        change_mask(libc::SIG_BLOCK, &numbers);
        for &signal in &numbers {
            // SAFETY: the handler has the type that `signal` expects.
            unsafe { libc::signal(signal, note_signal as *const () as libc::sighandler_t) };
        }
        // SAFETY: the descriptor is new.
        Ok(Self { numbers, input: unsafe { File::from_raw_fd(ends[0]) } })
    }

    pub fn take_on_this_thread(&self) {
        change_mask(libc::SIG_UNBLOCK, &self.numbers);
    }

    /// Waits for one.
    pub fn next(&self) -> io::Result<c_int> {
        while wait_for_input([Some(self.input.as_fd())], None) == [false] {}
        let mut number = [0];
        (&self.input).read_exact(&mut number).map(|()| number[0].into())
    }
}

/// Whether whoever started this process has it ignore a signal, as `nohup` does.
pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zero bits are a valid `sigaction`, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends the process as `signal` would have, so that a shell's loop stops too.
pub fn die_of(signal: c_int) -> ! {
    change_mask(libc::SIG_UNBLOCK, &[signal]);
    // SAFETY: the calls have no preconditions.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // The first process of a container outlives its own signals.
    std::process::exit(128 + signal)
}

/// Sleeps until some of `inputs` can be read, and says which. None can at the deadline, or after an interruption.
pub fn wait_for_input<const N: usize>(inputs: [Option<BorrowedFd>; N], deadline: Option<Instant>) -> [bool; N] {
    let record = |input: Option<BorrowedFd>| libc::pollfd {
        fd: input.map_or(-1, |input| input.as_raw_fd()),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut records = inputs.map(record);
    let milliseconds = |deadline: Instant| {
        let left = deadline.saturating_duration_since(Instant::now());
        left.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX)
    };
    // SAFETY: it points at that many records.
    unsafe { libc::poll(records.as_mut_ptr(), N as libc::nfds_t, deadline.map_or(-1, milliseconds)) };
    records.map(|record| record.revents != 0)
}

/// The process at the other end, as the kernel vouches for it.
pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: it points at a record of that size.
    checked(unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    })?;
    Ok(peer)
}

pub fn user() -> libc::uid_t {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() }
}
