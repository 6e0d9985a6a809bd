//! Checks the runtime's own `protocol.rs` under loom, which tries each interleaving and each value that a weakly
//! ordered load may see. A model fails on a deadlock, or on an unordered access to a thread's stand-in stack.
//!
//! Run it with `cargo test --manifest-path runtime/models/Cargo.toml`.

#[path = "../src/protocol.rs"]
#[expect(dead_code, reason = "page arming and the statistics have no part in a model")]
mod protocol;
mod sync;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::Cell;
use loom::sync::Mutex;
use loom::sync::atomic::AtomicBool;
use loom::thread;
use protocol::{Arming, Member, Rendezvous};

const POLL_PAGE: usize = 4096;

struct Model {
    rendezvous: Rendezvous,
    turn: Mutex<()>,
    members: [Member; 2],
    /// Each is changed by its running owner, and by operations.
    stacks: [Cell<u32>; 2],
    is_done: AtomicBool,
}

// SAFETY: loom checks each access to the cells, which is the point of the models.
unsafe impl Sync for Model {}

impl Model {
    fn touch(&self, thread: usize) {
        self.stacks[thread].set(self.stacks[thread].get() + 1);
    }

    fn run(&self, thread: usize, work: impl FnOnce()) {
        self.rendezvous.enter(&self.members[thread]);
        self.touch(thread);
        work();
        self.rendezvous.leave(&self.members[thread]);
    }

    fn poll(&self, thread: usize) {
        if self.members[thread].poll_word.load(Relaxed) == 0 {
            self.rendezvous.park(&self.members[thread], true);
        }
        self.touch(thread);
    }

    fn stop(&self) {
        let turn = self.turn.lock().unwrap();
        // SAFETY: we hold the turn, and the members live as long as the model.
        let must_wake = unsafe {
            let asked = self.rendezvous.ask_all(Arming::PollWord, |_| {});
            let mut job = || {
                self.touch(0);
                self.touch(1);
                self.is_done.store(true, Relaxed);
                self.rendezvous.release_all();
            };
            self.rendezvous.run_when_arrived(asked, &mut job, None, || {})
        };
        drop(turn);
        if must_wake {
            self.rendezvous.start_waking();
        }
    }

    fn handshake(&self, thread: usize) {
        let _turn = self.turn.lock().unwrap();
        // SAFETY: as in `stop`.
        unsafe {
            let asked = self.rendezvous.ask_one(&self.members[thread]);
            let mut job = || {
                self.touch(thread);
                self.rendezvous.release_one(&self.members[thread]);
            };
            _ = self.rendezvous.run_when_arrived(asked, &mut job, None, || {});
        }
    }
}

/// Runs each actor on a thread of its own, and then `verify`.
fn check(preemptions: usize, actors: &'static [fn(&Model)], verify: fn(&Model)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let model = Arc::new(Model {
            rendezvous: Rendezvous::new(),
            turn: Mutex::new(()),
            members: [(); 2].map(|()| Member::new(POLL_PAGE, 0)),
            stacks: [Cell::new(0), Cell::new(0)],
            is_done: AtomicBool::new(false),
        });
        let spawn = |&actor: &fn(&Model)| {
            let model = model.clone();
            thread::spawn(move || actor(&model))
        };
        let others: Vec<_> = actors[1..].iter().map(spawn).collect();
        actors[0](&model);
        others.into_iter().for_each(|other| other.join().unwrap());
        verify(&model);
    });
}

fn touches(model: &Model) -> [u32; 2] {
    [model.stacks[0].get(), model.stacks[1].get()]
}

fn run_twice(model: &Model) {
    model.run(0, || model.poll(0));
    model.run(0, || {});
}

#[test]
fn returns_race_with_back_to_back_stops() {
    let stop_twice = |model: &Model| (0..2).for_each(|_| model.stop());
    check(3, Vec::leak(vec![stop_twice, run_twice]), |model| assert_eq!(touches(model), [5, 2]));
}

#[test]
fn the_last_of_two_threads_runs_the_job_once_and_both_wake() {
    let actors: &[fn(&Model)] =
        &[Model::stop, |model| model.run(0, || model.poll(0)), |model| model.run(1, || model.poll(1))];
    check(2, actors, |model| assert_eq!(touches(model), [3, 3]));
}

#[test]
fn a_handshake_races_with_returns_and_a_stop() {
    let request = |model: &Model| {
        model.handshake(0);
        model.stop();
        model.handshake(0);
    };
    check(3, Vec::leak(vec![request, run_twice]), |model| assert_eq!(touches(model), [6, 1]));
}

fn run_as_resident(model: &Model) {
    // SAFETY: the model's fences always work.
    model.run(0, || unsafe { model.members[0].become_resident() });
    run_twice(model);
}

#[test]
fn a_resident_comes_and_goes_during_stops() {
    let stop_twice = |model: &Model| (0..2).for_each(|_| model.stop());
    check(3, Vec::leak(vec![stop_twice, run_as_resident]), |model| assert_eq!(touches(model), [6, 2]));
}

#[test]
fn a_resident_comes_and_goes_during_a_handshake_and_a_stop() {
    let request = |model: &Model| {
        model.handshake(0);
        model.stop();
    };
    check(3, Vec::leak(vec![request, run_as_resident]), |model| assert_eq!(touches(model), [6, 1]));
}

#[test]
fn two_threads_handshake_each_other() {
    fn shake<const THREAD: usize>(model: &Model) {
        model.run(THREAD, || {});
        model.handshake(1 - THREAD);
        model.run(THREAD, || {});
    }
    check(3, &[shake::<0>, shake::<1>], |model| assert_eq!(touches(model), [3, 3]));
}

#[test]
fn a_thread_detaches_while_another_enlists() {
    let exit_and_stop = |model: &Model| {
        model.run(0, || {});
        let turn = model.turn.lock().unwrap();
        // SAFETY: we hold the turn.
        unsafe { model.rendezvous.remove(&model.members[0]) };
        drop(turn);
        model.stop();
    };
    let other = |model: &Model| model.run(1, || model.poll(1));
    check(4, Vec::leak(vec![exit_and_stop, other]), |model| assert_eq!(touches(model), [2, 3]));
}

#[test]
fn a_thread_that_only_polls_is_stopped_though_it_disarms_meanwhile() {
    let spin = |model: &Model| {
        model.run(0, || {
            model.members[0].clear_requests(1);
            while !model.is_done.load(Relaxed) {
                model.poll(0);
                thread::yield_now();
            }
        })
    };
    check(3, Vec::leak(vec![Model::stop, spin]), |model| assert_eq!(touches(model)[1], 1));
}

#[test]
fn a_request_is_not_lost_to_a_disarm() {
    let actors: &[fn(&Model)] = &[|model| model.members[0].request(2), |model| _ = model.members[0].clear_requests(1)];
    check(4, actors, |model| {
        let member = &model.members[0];
        assert!(member.is_armed() && member.poll_word.load(Relaxed) == 0 && member.requests() == 2);
    });
}
