//! Turns the rotations by 0 that stand for copies into moves, which a processor does without delay.
//!
//! Lowering copies a value to keep a call's fixed registers away from a loop's, and Cranelift has no instruction for that.

use stillpoint_stackmaps::Finished;

use crate::{Architecture, FunctionInfo, Purpose};

pub(crate) fn simplify(finished: &mut Finished, info: &FunctionInfo, architecture: Architecture) {
    let sources = &finished.map.sources;
    for (&(start, source), &(end, _)) in sources.iter().zip(&sources[1..]) {
        if info.site(source).purpose == Purpose::Copy {
            // Beside the rotation there are only the register allocator's moves, which cannot be mistaken for one.
            let code = &mut finished.code[start.0 as usize..end.0 as usize];
            match architecture {
                Architecture::X86_64 => x86_64(code),
                Architecture::Aarch64 => code.as_chunks_mut().0.iter_mut().for_each(aarch64),
            }
        }
    }
}

/// `rorx to, from, 0` becomes a `mov` that is padded with prefixes, or a `nop`.
fn x86_64(code: &mut [u8]) {
    for start in 0..code.len().saturating_sub(5) {
        if let [0xc4, inverted, 0xfb, 0xf0, operands @ 0xc0..=0xff, 0] = code[start..start + 6]
            && inverted & 0x1f == 3
        {
            let extensions = !inverted >> 5 & 0b101;
            let is_same = operands >> 3 & 7 == operands & 7 && extensions >> 2 == extensions & 1;
            let plain = if is_same {
                [0x66, 0x0f, 0x1f, 0x44, 0, 0]
            } else {
                [0x3e, 0x3e, 0x3e, 0x48 | extensions, 0x8b, operands]
            };
            code[start..start + 6].copy_from_slice(&plain);
        }
    }
}

/// `ror to, from, #0` becomes `mov to, from`.
fn aarch64(instruction: &mut [u8; 4]) {
    const EXTR: u32 = 0x93c0_0000;
    const MOV: u32 = 0xaa00_03e0;
    let word = u32::from_le_bytes(*instruction);
    let (to, from) = (word & 31, word >> 16 & 31);
    if word == EXTR | from << 16 | from << 5 | to {
        *instruction = (MOV | from << 16 | to).to_le_bytes();
    }
}
