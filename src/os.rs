//! The system calls that the standard library lacks.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;
use std::{mem, ptr};

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn change_mask(how: c_int, signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: zero bits are an empty set, and the calls touch nothing else.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(how, &set, ptr::null_mut());
        set
    }
}

/// Turns signals into input for `next_signal`. They no longer interrupt this thread, or those that it starts later.
pub fn signals_as_input(signals: impl IntoIterator<Item = c_int>) -> io::Result<File> {
    let set = change_mask(libc::SIG_BLOCK, signals);
    // SAFETY: the call only reads the set, and its descriptor is new.
    unsafe { Ok(File::from_raw_fd(checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC))?)) }
}

pub fn next_signal(mut signals: &File) -> io::Result<c_int> {
    let mut record = [0; size_of::<libc::signalfd_siginfo>()];
    signals.read_exact(&mut record)?;
    Ok(c_int::from_ne_bytes(*record.first_chunk().expect("a record starts with the signal's number")))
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
    change_mask(libc::SIG_UNBLOCK, [signal]);
    // SAFETY: the call has no preconditions.
    unsafe { libc::raise(signal) };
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
