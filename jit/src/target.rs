//! The machines that code is compiled for, and Cranelift's settings for them.

use std::fmt;

use cranelift_codegen::ir::{self, AbiParam, Signature, types};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{Configurable, Flags};
use stillpoint_lang::mir::Ty;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

impl Architecture {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// The convention of script functions. In each, a handler expects no register to have survived. `winch` has no
    /// callee-saved registers at all, which suits frames whose live values are in slots at every call anyway; on
    /// aarch64 Cranelift saves them whatever the convention.
    pub(crate) fn script_convention(self) -> CallConv {
        match self {
            Self::X86_64 => CallConv::Winch,
            Self::Aarch64 => CallConv::Tail,
        }
    }

    /// One that takes its argument where a C function does. The runtime's trampoline has saved the registers already.
    pub(crate) fn adapter_convention(self) -> CallConv {
        match self {
            Self::X86_64 => CallConv::Winch,
            Self::Aarch64 => CallConv::SystemV,
        }
    }

    pub(crate) fn signature(self, params: impl IntoIterator<Item = Ty>, results: &[Ty]) -> Signature {
        let mut signature = Signature::new(self.script_convention());
        signature.params.extend(params.into_iter().map(|ty| AbiParam::new(machine_type(ty))));
        signature.returns.extend(results.last().map(|&ty| AbiParam::new(machine_type(ty))));
        signature
    }

    /// Code that jumps to an address at any distance, and changes no register that Cranelift allocates.
    pub(crate) fn far_jump(self, to: usize) -> Vec<u8> {
        let jump: &[u8] = match self {
            // jmp [rip + 2], then padding
            Self::X86_64 => &[0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b],
            // ldr x16, #8; br x16
            Self::Aarch64 => &[0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6],
        };
        [jump, &to.to_le_bytes()].concat()
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// What to compile for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// This machine, with every feature that it has.
    #[default]
    Host,
    /// A common processor, the same from any host: x86-64-v3, or ARMv8.1.
    Generic(Architecture),
}

impl Target {
    pub fn architecture(self) -> Architecture {
        match self {
            Self::Host => Architecture::HOST,
            Self::Generic(architecture) => architecture,
        }
    }

    pub(crate) fn isa(self, records_blocks: bool) -> OwnedTargetIsa {
        let builder = match self {
            Self::Host => cranelift_native::builder().expect("the runtime builds only for hosts that Cranelift has"),
            Self::Generic(architecture) => {
                let mut builder =
                    isa::lookup_by_name(&format!("{architecture}-unknown-linux-gnu")).expect("it is built in");
                let features = if architecture == Architecture::X86_64 { "x86-64-v3" } else { "has_lse" };
                builder.enable(features).expect("Cranelift has this setting");
                builder
            }
        };
        let mut flags = stillpoint_stackmaps::required_flags();
        let settings = [
            // MIR has been optimised already. Cranelift's own pass would add to the compile time, rebuild constants
            // inside loops and undo the placing of their counters' steps.
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("unwind_info", "false"),
            ("machine_code_cfg_info", if records_blocks { "true" } else { "false" }),
            ("enable_table_access_spectre_mitigation", "false"),
        ];
        for (name, value) in settings {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        builder.finish(Flags::new(flags)).expect("the settings agree")
    }
}

pub(crate) fn machine_type(ty: Ty) -> ir::Type {
    match ty {
        Ty::Int | Ty::Ref => types::I64,
        Ty::Float => types::F64,
        Ty::Bool => types::I8,
        Ty::IntX2 => types::I64X2,
        Ty::FloatX2 => types::F64X2,
    }
}
