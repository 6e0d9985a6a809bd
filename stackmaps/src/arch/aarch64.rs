//! Polls on aarch64: `cbz word, slow` becomes `ldr wzr, [word]`.

use std::ops::Range;

use super::{Arch, Branch};

pub(super) const ARCH: Arch = Arch { decode, load_in_place, load_out_of_line, shorten_stack_check: |_| {} };

const CBZ: u32 = 0xb400_0000;
const CBNZ: u32 = 0xb500_0000;
const B: u32 = 0x1400_0000;
const LDR_WZR: u32 = 0xb940_001f;

fn decode(code: &[u8], poll: &Range<usize>) -> Option<Branch> {
    let at = poll.clone().step_by(4).find(|&at| matches!(read(code, at) & 0xff00_0000, CBZ | CBNZ))?;
    let instruction = read(code, at);
    // A signed count of instructions in bits 5 to 23, from the branch itself. Its target may be a veneer.
    let displacement = ((instruction << 8) as i32 >> 13) * 4;
    Branch::new(at, at + 4, displacement - 4, instruction & 0xff00_0000 == CBNZ)
}

fn load_in_place(code: &mut [u8], _: &Range<usize>, branch: &Branch) -> Option<usize> {
    let load = load_for(code, branch);
    code[branch.at..branch.at + 4].copy_from_slice(&load);
    Some(branch.at)
}

fn load_out_of_line(code: &mut Vec<u8>, branch: &Branch) -> (usize, usize) {
    let stub = code.len().next_multiple_of(4);
    code.resize(stub, 0);
    code.extend(load_for(code, branch));
    code.extend(jump(stub + 4, branch.next));
    code[branch.at..branch.at + 4].copy_from_slice(&jump(branch.at, stub));
    (stub, branch.slow_path)
}

fn load_for(code: &[u8], branch: &Branch) -> [u8; 4] {
    (LDR_WZR | (read(code, branch.at) & 31) << 5).to_le_bytes()
}

fn jump(from: usize, to: usize) -> [u8; 4] {
    (B | ((to as i32 - from as i32) >> 2) as u32 & 0x03ff_ffff).to_le_bytes()
}

fn read(code: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([code[at], code[at + 1], code[at + 2], code[at + 3]])
}
