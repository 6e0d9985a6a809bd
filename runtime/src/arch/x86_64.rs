//! x86-64. The pinned register is r15.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::mem::offset_of;

use stillpoint_stackmaps::FrameRecord;

use crate::context::Context;
use crate::stack::{Landing, land_diverted, land_unwind};

/// The registers of the code that a signal interrupted.
pub struct Registers(*mut libc::ucontext_t);

impl Registers {
    /// # Safety
    /// `context` is the third argument of the handler that is running.
    pub unsafe fn new(context: *mut c_void) -> Self {
        Self(context.cast())
    }

    fn get(&self, register: c_int) -> usize {
        // SAFETY: `new` was given a `ucontext_t`, which only this handler uses.
        unsafe { (*self.0).uc_mcontext.gregs[register as usize] as usize }
    }

    pub fn pc(&self) -> usize {
        self.get(libc::REG_RIP)
    }

    pub fn stack_pointer(&self) -> usize {
        self.get(libc::REG_RSP)
    }

    pub fn frame_pointer(&self) -> usize {
        self.get(libc::REG_RBP)
    }

    pub fn pinned(&self) -> usize {
        self.get(libc::REG_R15)
    }

    /// Makes the interrupted code go on at `pc`, when the handler returns or at once.
    ///
    /// Returning costs a system call, over a quarter of a whole fault. All it would do is restore the registers, unless
    /// the delivery blocked a signal or disarmed the alternate stack, so then we restore them ourselves.
    ///
    /// # Safety
    /// The code at `pc` expects these registers, but not the flags, and uses no red zone. The handler has nothing to drop.
    pub unsafe fn go_on_at(self, pc: usize) {
        // SAFETY: the kernel's frame is the handler's return address, then this context, which points at an `fxsave` area.
        unsafe {
            (*self.0).uc_mcontext.gregs[libc::REG_RIP as usize] = pc as i64;
            // Another return address means that the kernel called a host's handler, which called ours.
            let is_our_delivery = self.0.cast::<usize>().sub(1).read() == signal_return();
            let description = &*(*self.0).uc_mcontext.fpregs.byte_add(XSAVE_DESCRIPTION).cast::<XsaveDescription>();
            if is_our_delivery && (*self.0).uc_stack.ss_flags & SS_AUTODISARM == 0 && description.magic == XSAVE_MAGIC {
                restore(&raw const (*self.0).uc_mcontext, description.features);
            }
        }
    }
}

const SS_AUTODISARM: c_int = 1 << 31;
const SA_RESTORER: c_int = 0x0400_0000;
/// Where in the `fxsave` area the kernel says what follows it.
const XSAVE_DESCRIPTION: usize = 464;
const XSAVE_MAGIC: u32 = 0x4650_5853;

#[repr(C)]
struct XsaveDescription {
    magic: u32,
    size: u32,
    features: u64,
}

/// Installs a handler that blocks no signal, so that it may be left by a jump. The C library would not let us choose the
/// return address by which `go_on_at` knows such a delivery.
pub fn install_fault_handler(handler: usize, flags: c_int) {
    let flags = (flags | libc::SA_NODEFER | SA_RESTORER) as usize;
    let (action, mask_bytes) = ([handler, flags, signal_return(), 0], size_of::<u64>());
    // SAFETY: those four words are the kernel's `sigaction`, and the call only reads them.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, libc::SIGSEGV, &action, 0usize, mask_bytes) };
}

/// Unwinders know a signal frame by the bytes after the `nop`. They first look up the byte before a return address,
/// which must not belong to a function that has unwind tables.
#[unsafe(naked)]
unsafe extern "C" fn before_signal_return() {
    naked_asm!("nop; mov rax, {}; syscall", const libc::SYS_rt_sigreturn)
}

fn signal_return() -> usize {
    before_signal_return as *const () as usize + 1
}

/// Loads the vector registers, the rest of `features`, and the integer registers in the order of `REG_R8` to `REG_RSP`.
#[unsafe(naked)]
unsafe extern "C" fn restore(registers: *const libc::mcontext_t, features: u64) -> ! {
    naked_asm!(
        "mov eax, esi; shr rsi, 32; mov edx, esi",
        "mov rcx, [rdi + {fpregs}]; xrstor64 [rcx]",
        // No signal overwrites the word below a stack pointer.
        "mov rax, [rdi + 8 * {rsp}]; mov rcx, [rdi + 8 * {rip}]; mov [rax - 8], rcx",
        "mov rsp, rdi",
        ".irp register, r8,r9,r10,r11,r12,r13,r14,r15,rdi,rsi,rbp,rbx,rdx,rax,rcx,rsp",
        "pop \\register",
        ".endr",
        "jmp [rsp - 8]",
        fpregs = const offset_of!(libc::mcontext_t, fpregs),
        rsp = const libc::REG_RSP,
        rip = const libc::REG_RIP,
    )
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
