//! What heaps take from the process and give back. These tests measure or limit all of it, so they run one at a time.

mod mock;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use libtest_mimic::{Arguments, Trial};
use mock::{BYTES, MIB, PAIR_BYTES, Vm};
use stillpoint_heap::{Options, OutOfMemory, Request};

macro_rules! trials {
    ($($test:ident,)*) => { vec![$(Trial::test(stringify!($test), || { $test(); Ok(()) })),*] };
}

fn main() {
    let trials = trials![
        a_hundred_heaps_live_together_in_little_memory,
        a_thousand_heaps_come_and_go_and_leave_nothing,
        memory_goes_back_when_the_data_dies,
        the_limit_bounds_resident_memory,
        a_refusal_by_the_system_is_an_error_that_passes,
        new_heaps_share_a_limited_address_space_until_it_runs_out,
        a_collection_goes_on_alone_if_no_thread_can_start,
    ];
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit();
}

/// An emulator keeps a record of each page that was ever mapped, and that counts as the process's memory.
fn is_emulated() -> bool {
    cfg!(target_arch = "aarch64") && std::env::var_os("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER").is_some()
}

/// A line of `/proc/self/status`, such as `VmRSS`, with sizes in bytes.
fn status(name: &str) -> usize {
    let text = std::fs::read_to_string("/proc/self/status").unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim();
    value.strip_suffix(" kB").map_or_else(|| value.parse().unwrap(), |kib| kib.parse::<usize>().unwrap() << 10)
}

/// Runs `test` with only `spare` more bytes of address space. An emulator ignores the limit, and skips the test.
fn with_address_limit(spare: usize, test: impl FnOnce()) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the arguments are valid, and only the soft limit changes.
    unsafe {
        libc::getrlimit(libc::RLIMIT_AS, &mut limit);
        let (original, lowered) = (limit, (status("VmSize") + spare) as u64);
        libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: lowered, ..limit });
        libc::getrlimit(libc::RLIMIT_AS, &mut limit);
        let outcome = if limit.rlim_cur == lowered { catch_unwind(AssertUnwindSafe(test)) } else { Ok(()) };
        libc::setrlimit(libc::RLIMIT_AS, &original);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }
}

fn busy_vm() -> Vm {
    let mut vm = Vm::new(Options::default());
    vm.push_list(100).unwrap();
    vm.push_new(BYTES, 100_000).unwrap();
    vm.collect(Request::full());
    vm
}

fn a_hundred_heaps_live_together_in_little_memory() {
    let before = status("VmRSS");
    let vms: Vec<_> = (0..100).map(|_| busy_vm()).collect();
    assert!(vms.iter().all(|vm| vm.count_pairs(0) == 100));
    assert!(is_emulated() || status("VmRSS").saturating_sub(before) < 100 * MIB / 2);
}

fn a_thousand_heaps_come_and_go_and_leave_nothing() {
    let with_helpers = || {
        let mut vm = Vm::new(Options { workers: Some(3), ..Options::default() });
        vm.push_tree(15);
        vm.collect(Request::full());
    };
    with_helpers();
    let before = status("VmSize");
    (0..if is_emulated() { 20 } else { 1_000 }).for_each(|_| drop(busy_vm()));
    (0..10).for_each(|_| with_helpers());
    // The allocator may have made an arena for each helper.
    assert!(status("VmSize").saturating_sub(before) < 300 * MIB);
}

fn memory_goes_back_when_the_data_dies() {
    let mut vm = Vm::new(Options::default());
    vm.push_list(60 * MIB / PAIR_BYTES).unwrap();
    vm.push_new(BYTES, 40 * MIB).unwrap();
    // SAFETY: the array is new.
    unsafe { vm.top().bytes_mut() }.fill(1);
    vm.collect(Request::full());
    let peak = status("VmRSS");
    vm.world.stack.clear();
    vm.collect(Request::full());
    assert!(status("VmRSS") + 95 * MIB < peak);
}

fn the_limit_bounds_resident_memory() {
    let mut vm = Vm::with_max(64 * MIB);
    let before = status("VmRSS");
    for round in 0..40 {
        if round % 8 < 4 {
            vm.push_list(10 * MIB / PAIR_BYTES).unwrap();
        } else {
            vm.push_new(BYTES, 10 * MIB).unwrap();
            // SAFETY: the array is new.
            unsafe { vm.top().bytes_mut() }.fill(1);
        }
        if vm.world.stack.len() > 4 {
            vm.world.stack.remove(0);
        }
        let resident = status("VmRSS").saturating_sub(before);
        assert!(resident < 74 * MIB, "{} MiB in round {round}", resident / MIB);
    }
}

fn a_refusal_by_the_system_is_an_error_that_passes() {
    with_address_limit(160 * MIB, || {
        let mut vm = Vm::new(Options { workers: Some(1), ..Options::default() });
        for _ in 0..2 {
            assert_eq!(vm.allocate(BYTES, 200 * MIB), Err(OutOfMemory));
            assert_eq!(vm.push_list(usize::MAX), Err(OutOfMemory));
            let live = vm.count_pairs(0) * PAIR_BYTES;
            assert!(live > 80 * MIB, "only {} MiB fitted", live / MIB);
            vm.push_new(BYTES, 1_000).unwrap();
            vm.world.stack.clear();
            vm.allocate(BYTES, 90 * MIB).unwrap();
        }
    });
}

fn new_heaps_share_a_limited_address_space_until_it_runs_out() {
    with_address_limit(2048 * MIB, || {
        let mut vms: Vec<_> = std::iter::from_fn(|| Vm::try_new(Options::default()).ok()).collect();
        assert!(vms.len() >= 100, "{}", vms.len());
        for vm in vms.iter_mut().take(3) {
            vm.push_tree(14);
            vm.churn(10 * MIB);
            assert_eq!(vm.count_pairs(0), 32_767);
        }
    });
}

fn a_collection_goes_on_alone_if_no_thread_can_start() {
    let mut vm = Vm::new(Options { workers: Some(16), min_bytes: Some(32 * MIB), ..Options::default() });
    vm.push_tree(16);
    assert_eq!(vm.heap.collections(), 0);
    with_address_limit(2 * MIB, || {
        let threads = status("Threads");
        assert_eq!(vm.collect(Request::full()).after_bytes, 131_071 * PAIR_BYTES);
        assert!(status("Threads") <= threads);
    });
    assert_eq!(vm.count_pairs(0), 131_071);
}
