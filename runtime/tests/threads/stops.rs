//! Stops, handshakes, safe regions and requests, under each kind of load.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use stillpoint_runtime::{Gone, PollMode, Runtime, safe_region};

use crate::observing::observed;
use crate::{Finally, POLL_MODES, Spinner, runtime, thread_named, wait_until, with_spinners};

fn trips(spinners: &[Spinner]) -> Vec<u64> {
    spinners.iter().map(Spinner::trips).collect()
}

#[test]
fn no_thread_runs_between_the_stop_and_the_release() {
    for mode in POLL_MODES {
        with_spinners(mode, 3, |runtime, spinners| {
            for _ in 0..5 {
                runtime.stop_the_world("watch", |_| {
                    let before = trips(spinners);
                    thread::sleep(Duration::from_millis(1));
                    assert_eq!(trips(spinners), before);
                });
                spinners.iter().for_each(Spinner::wait_for_progress);
            }
        });
    }
}

#[test]
fn a_handshake_stops_one_thread_and_no_other() {
    for mode in POLL_MODES {
        with_spinners(mode, 2, |runtime, spinners| {
            let frames = runtime.handshake("watch", &thread_named(runtime, "0"), |stopped| {
                let before = spinners[0].trips();
                spinners[1].wait_for_progress();
                assert_eq!(spinners[0].trips(), before);
                stopped.frames().map(|frame| frame.function.name.clone()).collect::<Vec<_>>()
            });
            assert_eq!(frames.unwrap(), ["spin"]);
            spinners[0].wait_for_progress();
        });
    }
}

#[test]
fn sleepers_are_not_awaited_and_cannot_wake_into_a_stop() {
    let (runtime, log) = observed::<u32>(PollMode::Page, None);
    let (asleep, awake) = (AtomicUsize::new(0), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| {
                runtime.attach("sleeper", 0).unwrap().run(|thread| {
                    asleep.fetch_add(1, Relaxed);
                    thread.park(None);
                    awake.fetch_add(1, Relaxed);
                    // SAFETY: the thread is running.
                    assert_eq!(unsafe { *thread.local() }, 9);
                });
            });
        }
        wait_until(|| asleep.load(Relaxed) == 50 && !runtime.threads().iter().any(|thread| thread.is_running()));
        runtime.stop_the_world("wake", |world| {
            world.threads().for_each(|thread| thread.handle().unpark());
            thread::sleep(Duration::from_millis(20));
            assert_eq!(awake.load(Relaxed), 0);
            world.threads().for_each(|mut thread| *thread.local() = 9);
        });
    });
    let events = log.events.lock().unwrap();
    assert_eq!((events[0].threads, events[0].awaited), (50, 0));
}

#[test]
fn a_thousand_threads_progress_between_back_to_back_stops() {
    const THREADS: usize = 1000;
    let (runtime, finished, start) = (runtime(PollMode::Page), AtomicUsize::new(0), Barrier::new(THREADS + 1));
    let stops = AtomicU64::new(0);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            let work = || {
                let attachment = runtime.attach("worker", ()).unwrap();
                start.wait();
                // Each thread must get back in after five different stops.
                for _ in 0..5 {
                    let seen = attachment.run(|_| stops.load(Relaxed));
                    while stops.load(Relaxed) == seen {
                        thread::sleep(Duration::from_millis(20));
                    }
                }
                finished.fetch_add(1, Relaxed);
            };
            thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, work).unwrap();
        }
        start.wait();
        while finished.load(Relaxed) < THREADS {
            runtime.stop_the_world("again", |_| {
                stops.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_micros(200));
            });
        }
    });
    assert!(stops.into_inner() >= 5);
}

#[test]
fn sixty_four_busy_threads_on_one_core_stop_and_progress() {
    let on_one_core = || {
        // SAFETY: zero bits are an empty set, and the calls get its true size.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
        with_spinners(PollMode::Page, 64, |runtime, spinners| {
            let before = runtime.stop_the_world("first", |_| trips(spinners));
            let all_ran = |now: Vec<u64>| now.iter().zip(&before).all(|(now, before)| now > before);
            while !all_ran(runtime.stop_the_world("again", |_| trips(spinners))) {}
        });
    };
    thread::spawn(on_one_core).join().unwrap();
}

#[test]
fn several_requesters_take_turns() {
    with_spinners(PollMode::Page, 1, |runtime, _| {
        let (count, is_inside) = (AtomicU64::new(0), AtomicBool::new(false));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    runtime.attach("requester", ()).unwrap().run(|_| {
                        for _ in 0..100 {
                            let mine = runtime.stop_the_world("count", |_| {
                                assert!(!is_inside.swap(true, Relaxed));
                                thread::yield_now();
                                is_inside.store(false, Relaxed);
                                count.fetch_add(1, Relaxed) + 1
                            });
                            assert_eq!(count.load(Relaxed), mine, "another stop came before the return");
                        }
                    });
                });
            }
        });
        assert_eq!(count.into_inner(), 400);
    });
}

#[test]
fn of_several_requesters_with_one_need_only_the_first_stops() {
    const ROUNDS: u64 = 200;
    let (runtime, collections, all) = (runtime::<()>(PollMode::Page), AtomicU64::new(0), Barrier::new(6));
    let collect = || {
        for round in 0..ROUNDS {
            safe_region(|| all.wait());
            let is_needed = || collections.load(Relaxed) == round;
            runtime.stop_the_world_if("gc", is_needed, |_| collections.fetch_add(1, Relaxed));
            assert_eq!(collections.load(Relaxed), round + 1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(collect);
            scope.spawn(|| runtime.attach("inside", ()).unwrap().run(|_| collect()));
        }
    });
}

#[test]
fn threads_that_spawn_threads_neither_starve_stops_nor_are_starved() {
    fn chain<'scope>(
        scope: &'scope Scope<'scope, '_>,
        runtime: &'scope Runtime<()>,
        left: u32,
        ended: &'scope AtomicU64,
    ) {
        runtime.attach("link", ()).unwrap().run(|thread| {
            thread.poll();
            match left {
                0 => _ = ended.fetch_add(1, Relaxed),
                _ => _ = scope.spawn(move || chain(scope, runtime, left - 1, ended)),
            }
        });
    }
    let (runtime, ended) = (runtime(PollMode::Page), AtomicU64::new(0));
    let mut seen = 0;
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| chain(scope, &runtime, 100, &ended)));
        while ended.load(Relaxed) < 4 {
            seen += runtime.stop_the_world("count", |world| world.threads().len());
            // Each of these threads is starting, running or ending.
            for thread in runtime.threads() {
                let id = runtime.handshake("chase", &thread, |stopped| stopped.handle().id());
                assert!(id == Ok(thread.id()) || id == Err(Gone));
            }
        }
    });
    assert!(seen > 0 && runtime.threads().is_empty());
}

#[test]
fn a_handshake_says_when_its_thread_is_gone_and_its_data_is_dropped() {
    let (runtime, data) = (runtime(PollMode::Page), std::sync::Arc::new(()));
    let handle = runtime.attach("brief", data.clone()).unwrap().run(|thread| thread.handle());
    assert_eq!(runtime.handshake("late", &handle, |_| ()), Err(Gone));
    assert_eq!(std::sync::Arc::strong_count(&data), 1);
}

#[test]
fn threads_handshake_each_other_and_themselves() {
    let (runtime, both) = (runtime::<u32>(PollMode::Page), Barrier::new(2));
    let shake = |own: &str, other: &str| {
        let attachment = runtime.attach(own, 0).unwrap();
        both.wait();
        attachment.run(|thread| {
            for target in [thread_named(&runtime, other), thread.handle()].iter().cycle().take(400) {
                runtime.handshake("count", target, |stopped| *stopped.local() += 1).unwrap();
            }
        });
        both.wait();
        assert_eq!(runtime.handshake("read", attachment.handle(), |stopped| *stopped.local()), Ok(400));
    };
    thread::scope(|scope| {
        scope.spawn(|| shake("a", "b"));
        shake("b", "a");
    });
}

#[test]
fn a_lock_may_be_held_across_a_stop_while_others_wait_for_it() {
    let (runtime, lock) = (runtime::<()>(PollMode::Page), Mutex::new(0));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                runtime.attach("contender", ()).unwrap().run(|thread| {
                    for _ in 0..100 {
                        let mut count = thread.safe_region(|| lock.lock().unwrap());
                        *count += runtime.stop_the_world("allocate", |_| 1);
                    }
                });
            });
        }
    });
    assert_eq!(lock.into_inner().unwrap(), 300);
}

#[test]
fn runtimes_never_pause_one_another() {
    for mode in POLL_MODES {
        with_spinners(mode, 1, |first, _| {
            with_spinners(mode, 1, |second, spinners| {
                first.stop_the_world("outlast", |_| spinners[0].wait_for_progress());
                // This thread never polls for the first runtime, but is away from it while it runs in the second.
                let (outer, inner) = (first.attach("outer", ()).unwrap(), second.attach("inner", ()).unwrap());
                let stop_first = || thread::scope(|scope| scope.spawn(|| first.stop_the_world("pass", |_| ())).join());
                outer.run(|_| {
                    inner.run(|_| stop_first().unwrap());
                    assert!(outer.handle().is_running() && !inner.handle().is_running());
                });
            });
        });
    }
}

#[test]
fn a_panic_in_an_operation_releases_the_threads_and_reaches_the_requester() {
    with_spinners(PollMode::Page, 3, |runtime, spinners| {
        let nested = || runtime.stop_the_world("outer", |_| runtime.stop_the_world("inner", |_| ()));
        let payload = catch_unwind(AssertUnwindSafe(nested)).unwrap_err();
        assert_eq!(payload.downcast_ref::<String>().unwrap(), "an operation or an observer called a runtime");
        spinners.iter().for_each(Spinner::wait_for_progress);
        assert_eq!(runtime.stop_the_world("after", |world| world.threads().len()), 3);
    });
}

#[test]
fn a_request_wakes_a_sleeper_and_stays_through_stops_until_cleared() {
    let (runtime, (sender, receiver)) = (runtime(PollMode::Page), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(|| {
            runtime.attach("sleeper", ()).unwrap().run(|thread| {
                sender.send(thread.handle()).unwrap();
                thread.park(None);
                runtime.stop_the_world("between", |_| ());
                thread.poll();
                thread.park(None);
                thread.park(None);
                assert_eq!((thread.clear_requests(0b011), thread.is_armed()), (0b001, true));
                assert_eq!((thread.clear_requests(0b100), thread.is_armed()), (0b100, false));
            });
        });
        let sleeper = receiver.recv().unwrap();
        let _wake = Finally(|| sleeper.request(0b101));
        wait_until(|| !sleeper.is_running());
    });
}

#[test]
fn a_park_ends_at_its_deadline_or_by_an_earlier_unpark() {
    runtime(PollMode::Flag).attach("main", ()).unwrap().run(|thread| {
        thread.handle().unpark();
        thread.park(None);
        let deadline = Instant::now() + Duration::from_millis(2);
        thread.park(Some(deadline));
        assert!(Instant::now() >= deadline);
    });
}

/// Each round makes enough runs for the thread to become resident, and the operation then races with more of them.
#[test]
fn a_thread_that_comes_and_goes_without_atomics_is_never_inside_during_an_operation() {
    let runtime = runtime(PollMode::Flag);
    let (runs, is_inside, is_done) = (AtomicU64::new(0), AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        let _end = Finally(|| is_done.store(true, Relaxed));
        scope.spawn(|| {
            let attachment = runtime.attach("guest", ()).unwrap();
            while !is_done.load(Relaxed) {
                attachment.run(|_| {
                    is_inside.store(true, Relaxed);
                    runs.store(runs.load(Relaxed) + 1, Relaxed);
                    is_inside.store(false, Relaxed);
                });
            }
        });
        let watch = || {
            let before = runs.load(Relaxed);
            (0..200).for_each(|_| assert!(!is_inside.load(Relaxed) && runs.load(Relaxed) == before));
            before
        };
        let mut seen = 0;
        for round in 0..1000 {
            wait_until(|| runs.load(Relaxed) > seen + 1024);
            seen = match round % 2 {
                0 => runtime.stop_the_world("watch", |_| watch()),
                _ => runtime.handshake("watch", &thread_named(&runtime, "guest"), |_| watch()).unwrap(),
            };
        }
    });
}
