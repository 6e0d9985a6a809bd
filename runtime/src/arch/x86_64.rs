//! x86-64. The pinned register is r15.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::mem::offset_of;

use stillpoint_stackmaps::FrameRecord;

use crate::context::Context;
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
        self.0.gregs[libc::REG_RIP as usize] as usize
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.gregs[libc::REG_RSP as usize] as usize
    }

    pub fn pinned(&self) -> usize {
        self.0.gregs[libc::REG_R15 as usize] as usize
    }

    pub fn set_pc(&mut self, pc: usize) {
        self.0.gregs[libc::REG_RIP as usize] = pc as i64;
    }
}

/// Five saved registers, and a word of padding.
pub const ENTRY_FRAME_SIZE: usize = 48;

macro_rules! leave_entry {
    () => {
        "pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret"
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
        "push rbp; mov rbp, rsp",
        "push rbx; push r12; push r13; push r14; push r15; push rcx",
        "mov r15, rdx",
        "mov [rcx], rbp",
        "call rsi",
        "xor eax, eax",
        leave_entry!(),
    )
}

/// Where an unwind lands in `enter`'s frame.
#[unsafe(naked)]
pub unsafe extern "C" fn unwound_entry() {
    naked_asm!("mov eax, 1", leave_entry!())
}

/// Where a stub jumps to unwind, with its frame still in place and the action in rdx.
///
/// # Safety
/// Only stubs may come here.
#[unsafe(naked)]
pub unsafe extern "C" fn unwind() {
    naked_asm!("mov rdi, r15; mov rsi, rdx", "call {}", "jmp {}", sym land_unwind, sym land)
}

/// Where the callee of a diverted frame returns.
#[unsafe(naked)]
pub unsafe extern "C" fn diverted_return() {
    naked_asm!("mov rdi, r15; mov rsi, rbp; mov rdx, rax; movq rcx, xmm0", "call {}", "jmp {}", sym land_diverted, sym land)
}

/// Goes to the `Landing` that rax points at.
#[unsafe(naked)]
unsafe extern "C" fn land() {
    naked_asm!(
        "mov rsp, [rax + {}]; mov rbp, [rax + {}]; jmp [rax + {}]",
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
            "push rbp; mov rbp, rsp",
            $($save,)*
            "mov [r15 + {exit}], rbp",
            "mov rcx, rdx; mov rdx, rsi; mov rsi, rdi; mov rdi, r15",
            "call {function}",
            "mov qword ptr [r15 + {published}], 0",
            "test rdx, rdx; jnz {unwind}",
            $($restore,)*
            "pop rbp; ret",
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
        $crate::__stub_around!($function, [], [])
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __preserving_stub {
    ($function:path) => {
        $crate::__stub_around!(
            $function,
            [
                "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10; push r11",
                "sub rsp, 16 * 16 + 8",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps [rsp + 16 * \\n], xmm\\n",
                ".endr"
            ],
            [
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                "movaps xmm\\n, [rsp + 16 * \\n]",
                ".endr",
                "add rsp, 16 * 16 + 8",
                "pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax"
            ]
        )
    };
}
