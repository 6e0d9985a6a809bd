//! aarch64. The pinned register is x21. The `tail` convention returns its first integer in x2, and System V in x0.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::mem::offset_of;

use stillpoint_stackmaps::FrameRecord;

use crate::context::Context;
use crate::os::Signal;
use crate::stack::{Landing, land_diverted, land_unwind};

/// The registers of the code that a signal interrupted.
pub struct Registers<'a>(&'a mut libc::mcontext_t);

impl Registers<'_> {
    /// # Safety
    /// `context` is the third argument of the handler that is running.
    pub unsafe fn new(context: *mut c_void) -> Self {
        // SAFETY: that is a `ucontext_t`, which only this handler uses.
        Self(unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext })
    }

    pub fn pc(&self) -> usize {
        self.0.pc as usize
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.sp as usize
    }

    pub fn frame_pointer(&self) -> usize {
        self.0.regs[29] as usize
    }

    pub fn pinned(&self) -> usize {
        self.0.regs[21] as usize
    }

    /// Makes the interrupted code go on at `pc` when the handler returns.
    ///
    /// # Safety
    /// The code at `pc` expects these registers.
    pub unsafe fn go_on_at(self, pc: usize) {
        self.0.pc = pc as u64;
    }
}

pub fn install_fault_handler(handler: usize, flags: c_int) {
    Signal::Fault.set(handler, flags);
}

/// x19 to x28, and d8 to d15.
pub const ENTRY_FRAME_SIZE: usize = 144;

macro_rules! callee_saved {
    ($op:literal) => {
        concat!(
            concat!($op, " x19, x20, [sp, 0];", $op, " x21, x22, [sp, 16];", $op, " x23, x24, [sp, 32];"),
            concat!($op, " x25, x26, [sp, 48];", $op, " x27, x28, [sp, 64];", $op, " d8, d9, [sp, 80];"),
            concat!($op, " d10, d11, [sp, 96];", $op, " d12, d13, [sp, 112];", $op, " d14, d15, [sp, 128]"),
        )
    };
}

macro_rules! leave_entry {
    () => {
        concat!(callee_saved!("ldp"), "; mov sp, x29; ldp x29, x30, [sp], 16; ret")
    };
}

/// Stores its frame pointer in `entry`, calls `code(argument)`, and returns whether that was unwound.
#[unsafe(naked)]
pub unsafe extern "C" fn enter(
    argument: usize,
    code: *const u8,
    context: &Context,
    entry: *mut *mut FrameRecord,
) -> bool {
    naked_asm!(
        "stp x29, x30, [sp, -16]!; mov x29, sp",
        "sub sp, sp, {}",
        callee_saved!("stp"),
        "mov x21, x2",
        "str x29, [x3]",
        "blr x1",
        "mov w0, 0",
        leave_entry!(),
        const ENTRY_FRAME_SIZE,
    )
}

/// Where an unwind lands in `enter`'s frame.
#[unsafe(naked)]
pub unsafe extern "C" fn unwound_entry() {
    naked_asm!("mov w0, 1", leave_entry!())
}

/// Where a stub jumps to unwind, with its frame still in place and the action in x1.
///
/// # Safety
/// Only stubs may come here.
#[unsafe(naked)]
pub unsafe extern "C" fn unwind() {
    naked_asm!("mov x0, x21", "bl {}", "b {}", sym land_unwind, sym land)
}

/// Where the callee of a diverted frame returns.
#[unsafe(naked)]
pub unsafe extern "C" fn diverted_return() {
    naked_asm!("mov x0, x21; mov x1, x29; fmov x3, d0", "bl {}", "b {}", sym land_diverted, sym land)
}

/// Goes to the `Landing` that x0 points at. A `ret` needs no branch-target mark there.
#[unsafe(naked)]
unsafe extern "C" fn land() {
    naked_asm!(
        "ldr x1, [x0, {}]; ldr x29, [x0, {}]; ldr x30, [x0, {}]; mov sp, x1; ret",
        const offset_of!(Landing, stack_pointer),
        const offset_of!(Landing, frame_pointer),
        const offset_of!(Landing, pc),
    )
}

#[doc(hidden)]
#[macro_export]
macro_rules! __stub_around {
    ($function:path, [$($save:literal),*], [$($restore:literal),*]) => {
        ::core::arch::naked_asm!(
            "stp x29, x30, [sp, -16]!; mov x29, sp",
            $($save,)*
            "str x29, [x21, {exit}]",
            "mov x3, x2; mov x2, x1; mov x1, x0; mov x0, x21",
            "bl {function}",
            "str xzr, [x21, {published}]",
            "cbnz x1, 2f",
            $($restore,)*
            "ldp x29, x30, [sp], 16; ret",
            "2: b {unwind}",
            exit = const $crate::__private::EXIT,
            published = const $crate::__private::PUBLISHED,
            function = sym $function,
            unwind = sym $crate::__private::unwind,
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __plain_stub {
    ($function:path) => {
        // `diverted_return` looks for the result in x2.
        $crate::__stub_around!($function, [], ["mov x2, x0"])
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __preserving_stub {
    ($function:path) => {
        $crate::__stub_around!(
            $function,
            [
                "sub sp, sp, 32 * 16 + 20 * 8",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18",
                "str x\\n, [sp, 32 * 16 + 8 * \\n]",
                ".endr",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "str q\\n, [sp, 16 * \\n]",
                ".endr"
            ],
            [
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "ldr q\\n, [sp, 16 * \\n]",
                ".endr",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18",
                "ldr x\\n, [sp, 32 * 16 + 8 * \\n]",
                ".endr",
                "mov sp, x29"
            ]
        )
    };
}
