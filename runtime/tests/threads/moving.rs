//! Threads hold a value in every register while they are stopped thousands of times and their objects are moved.

use std::arch::asm;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use cranelift_codegen::ir::types::{F64, I8, I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};
use stillpoint_runtime::{Config, Outcome, PollMode, Runtime, Suspend, Thread, preserving_stub};
use stillpoint_stackmaps::FunctionMap;

use crate::compile::{Code, Compiler};
use crate::{Finally, Spinner, wait_until};

const THREADS: usize = 3;
const STOPS: usize = 2000;
/// Of each kind. Two kinds share each register file, so this many overflow both on either architecture.
const MOST_VALUES: usize = 18;
const POISON: u64 = 0xdead_0000_0000;

/// A thread's values on the way in and out. An object is one word, a counter.
#[derive(Default)]
#[repr(C)]
struct Values {
    spinner: Spinner,
    /// Each row holds a vector, a reference, an integer and a float, and is padded to the vector's alignment.
    rows: [Row; MOST_VALUES],
}

#[derive(Default)]
#[repr(C, align(16))]
struct Row([AtomicU64; 5]);

const COLUMNS: [(cranelift_codegen::ir::Type, usize); 4] = [(I64X2, 0), (I64, 16), (I64, 24), (F64, 32)];

#[derive(Default)]
struct Local {
    slow_paths: usize,
}

extern "C" fn park_and_clobber(thread: &Thread<Local>, _: usize, _: usize, _: usize) -> Outcome {
    thread.poll();
    // SAFETY: the thread is running, and the code writes only registers that a call may.
    unsafe {
        (*thread.local()).slow_paths += 1;
        #[cfg(target_arch = "x86_64")]
        asm!(
            ".irp r, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11; mov \\r, -1; .endr",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pcmpeqb xmm\\n, xmm\\n; .endr",
            clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17; mov x\\n, -1; .endr",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "movi v\\n\\().16b, 255",
            ".endr",
            clobber_abi("C"),
        );
    }
    Outcome::RETURN
}

/// Lends the core to the requester without stopping. It would otherwise wait a whole time slice before each stop.
extern "C" fn nap(_: &Thread<Local>, _: usize, _: usize, _: usize) -> Outcome {
    thread::sleep(std::time::Duration::from_micros(1));
    Outcome::RETURN
}

preserving_stub!(clobbering_park = park_and_clobber);
preserving_stub!(nap_stub = nap);

/// Each trip adds 1 to each lane, object, integer and float. There is no stack check, so where polls are loads,
/// nothing but a fault leads to the slow path.
fn counting_code(mut compiler: Compiler, rows: usize) -> Code {
    let flags = MemFlagsData::trusted();
    let offset = |row, column| (std::mem::offset_of!(Values, rows) + row * size_of::<Row>() + column) as i32;
    let cells: Vec<_> = (0..rows).flat_map(|row| COLUMNS.map(|(ty, column)| (ty, offset(row, column)))).collect();
    compiler.slow_path = clobbering_park;
    compiler.entry("count", |body, values| {
        let first: Vec<Value> = cells.iter().map(|&(ty, at)| body.ins().load(ty, flags, values, at)).collect();
        first.chunks(4).for_each(|row| body.notes.reference(row[1]));
        let last = body.repeat(&first, |body, current| {
            let mut increment = |address| {
                let count = body.ins().load(I64, flags, address, 0);
                let count = body.add(count, 1);
                body.ins().store(flags, count, address, 0);
                count
            };
            let trips = increment(values);
            current.chunks(4).for_each(|row| _ = increment(row[1]));
            let low_bits = body.ins().ireduce(I8, trips);
            body.call_leaf_unless(low_bits, nap_stub);
            let (one, float_one) = (body.ins().iconst(I64, 1), body.ins().f64const(1.0));
            let ones = body.ins().splat(I64X2, one);
            let step = |row: &[Value]| {
                [body.ins().iadd(row[0], ones), row[1], body.add(row[2], 1), body.ins().fadd(row[3], float_one)]
            };
            let next = current.chunks(4).flat_map(step).collect();
            let is_done = body.add(values, 8);
            (body.ins().atomic_load(I8, flags, is_done), next)
        });
        for (index, (mut value, &(_, at))) in last.into_iter().zip(&cells).enumerate() {
            if index % 4 == 1 {
                value = body.ins().load(I64, flags, value, 0);
            }
            body.ins().store(flags, value, values, at);
        }
    })
}

#[derive(Debug)]
struct Tally {
    wrong_values: usize,
    moves: usize,
    fewest_slow_paths: usize,
}

fn count_while_moving(config: Config, rows: usize, edit_map: fn(&mut FunctionMap)) -> Tally {
    let mut compiler = Compiler::new(config.poll_mode);
    compiler.edit_map = edit_map;
    let (code, runtime) = (counting_code(compiler, rows), Runtime::new(config).unwrap());
    // Both spaces stay mapped, so a stale reference gives a wrong value and not a crash.
    let spaces = [(); 2].map(|()| [const { AtomicU64::new(0) }; THREADS * MOST_VALUES]);
    let mut free = spaces[0].iter();
    let all: [Values; THREADS] = Default::default();
    let start = |row: usize, column: usize| (row * 10 + column) as u64;
    for (index, row) in all.iter().flat_map(|values| values.rows[..rows].iter().enumerate()) {
        let object = free.next().unwrap();
        object.store(start(index, 2), Relaxed);
        let float = (start(index, 4) as f64).to_bits();
        let words = [start(index, 0), start(index, 1), object.as_ptr() as u64, start(index, 3), float];
        row.0.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
    }

    let (mut moves, mut fewest_slow_paths, mut stops) = (0, 0, 0);
    thread::scope(|scope| {
        let _end = Finally(|| all.iter().for_each(|values| values.spinner.is_done.store(true, Relaxed)));
        for values in &all {
            scope.spawn(|| values.spinner.spin(&runtime, "counter", Local::default(), &code));
        }
        wait_until(|| all.iter().all(|values| values.spinner.trips() != 0));
        while stops < STOPS || fewest_slow_paths < STOPS / 20 {
            stops += 1;
            runtime.stop_the_world("move", |world| {
                let (mut free, old_space) = (spaces[stops % 2].iter(), &spaces[1 - stops % 2]);
                for slot in world.threads().flat_map(|thread| thread.frames()).flat_map(|frame| frame.roots()) {
                    let new = free.next().unwrap();
                    // SAFETY: the slot is a stopped thread's root, and every object is in `spaces`.
                    let old = unsafe { &*(slot.replace(new.as_ptr() as usize) as *const AtomicU64) };
                    new.store(old.load(Relaxed), Relaxed);
                    moves += 1;
                }
                old_space.iter().for_each(|word| word.store(POISON, Relaxed));
                fewest_slow_paths = world.threads().map(|mut thread| thread.local().slow_paths).min().unwrap();
            });
        }
    });

    let wrong_in = |values: &Values| {
        let cells = (0..rows).flat_map(|row| (0..5).map(move |column| (row, column)));
        let is_wrong = |&(row, column): &(usize, usize)| {
            let expected = start(row, column) + values.spinner.trips();
            values.rows[row].0[column].load(Relaxed) != if column == 4 { (expected as f64).to_bits() } else { expected }
        };
        cells.filter(is_wrong).count()
    };
    Tally { wrong_values: all.iter().map(wrong_in).sum(), moves, fewest_slow_paths }
}

fn check(poll_mode: PollMode, suspend: Suspend, rows: usize) {
    let tally = count_while_moving(Config { poll_mode, suspend, ..Config::default() }, rows, |_| {});
    assert_eq!(tally.wrong_values, 0, "{tally:?}");
    assert!(tally.moves >= STOPS * THREADS * rows && tally.fewest_slow_paths > 0, "{tally:?}");
}

#[test]
fn values_that_fit_in_registers_survive_faults() {
    check(PollMode::Page, Suspend::Cooperative, 4);
}

#[test]
fn values_in_every_register_survive_faults() {
    check(PollMode::Page, Suspend::Cooperative, MOST_VALUES);
}

#[test]
fn values_survive_a_protected_page() {
    check(PollMode::GlobalPage, Suspend::Cooperative, MOST_VALUES);
}

#[test]
fn values_survive_flag_polls() {
    check(PollMode::Flag, Suspend::Cooperative, MOST_VALUES);
}

#[test]
fn values_survive_preemption() {
    check(PollMode::Page, Suspend::Preemptive, MOST_VALUES);
}

#[test]
fn a_map_that_lacks_a_root_is_noticed() {
    let drop_a_root = |map: &mut FunctionMap| {
        for safepoint in &mut map.safepoints {
            safepoint.roots = safepoint.roots.iter().skip(1).copied().collect();
        }
    };
    let tally = count_while_moving(Config::default(), MOST_VALUES, drop_a_root);
    assert!(tally.wrong_values >= THREADS, "{tally:?}");
}
