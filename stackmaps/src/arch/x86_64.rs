//! Polls on x86-64: `test word, word; jz slow` becomes `test [word], eax`.

use std::ops::Range;

use super::{Arch, Branch};

pub(super) const ARCH: Arch = Arch { decode, load_in_place, load_out_of_line, shorten_stack_check };

const JCC_BYTES: usize = 6;
const JMP_BYTES: usize = 5;
const TEST_BYTES: usize = 3;
const JMP: u8 = 0xe9;
const JZ: u8 = 0x84;
const JNZ: u8 = 0x85;
const TEST: u8 = 0x85;
const MOV_FROM_REGISTER: u8 = 0x89;
const MOV_FROM_MEMORY: u8 = 0x8b;
const NOP: u8 = 0x90;
const REX: u8 = 0x40;
const REX_W: u8 = 0x48;
/// The segment prefix `ds`, which changes nothing in 64-bit code. Padding with it keeps the load one instruction.
const PADDING: u8 = 0x3e;
const CMP: u8 = 0x3b;
const RSP: u8 = 4;
const R15: u8 = 15;

fn decode(code: &[u8], poll: &Range<usize>) -> Option<Branch> {
    // A `jmp` may follow. A `jcc` never has that opcode five bytes from its end, so the two cannot be confused.
    let end = if code[poll.end.checked_sub(JMP_BYTES)?] == JMP { poll.end - JMP_BYTES } else { poll.end };
    let at = end.checked_sub(JCC_BYTES).filter(|&at| at >= poll.start)?;
    match code[at..end] {
        [0x0f, condition @ (JZ | JNZ), a, b, c, d] => {
            Branch::new(at, end, i32::from_le_bytes([a, b, c, d]), condition == JNZ)
        }
        _ => None,
    }
}

fn load_in_place(code: &mut [u8], poll: &Range<usize>, branch: &Branch) -> Option<usize> {
    let test = branch.at.checked_sub(TEST_BYTES).filter(|&test| test >= poll.start)?;
    let (word, again) = registers(&code[test..branch.at], TEST)?;
    if word != again {
        return None;
    }
    let end = branch.at + JCC_BYTES;
    let mut load = test;
    // Cranelift copies the pinned register before it reads through it. Reading through r15 itself saves an instruction.
    if let Some(start) = context_copy(&code[poll.start..test], word) {
        let read = [REX_W | (word >> 3) << 2 | R15 >> 3, MOV_FROM_MEMORY, 0x80 | (word & 7) << 3 | R15 & 7, 0, 0, 0, 0];
        load = poll.start + start + read.len();
        code[poll.start + start..load].copy_from_slice(&read);
    }
    let mut instruction = Vec::new();
    instruction.extend((word >= 8).then_some(REX | 1));
    instruction.extend([TEST, 0x80 | word & 7]);
    instruction.extend((word & 7 == 4).then_some(0x24));
    instruction.extend([0; 4]);
    let start = end - instruction.len();
    code[load..start].fill(PADDING);
    code[start..end].copy_from_slice(&instruction);
    Some(load)
}

/// Where `code` ends in `mov copy, r15; mov word, [copy]`, the start of the two.
fn context_copy(code: &[u8], word: u8) -> Option<usize> {
    (0..=code.len().checked_sub(6)?).rev().take(2).find(|&start| {
        let Some((R15, copy)) = registers(&code[start..start + 3], MOV_FROM_REGISTER) else { return false };
        let (rex, operands) = (REX_W | (word >> 3) << 2 | copy >> 3, (word & 7) << 3 | copy & 7);
        match copy & 7 {
            4 => code[start + 3..] == [rex, MOV_FROM_MEMORY, operands, 0x24],
            5 => code[start + 3..] == [rex, MOV_FROM_MEMORY, 0x40 | operands, 0],
            _ => code[start + 3..] == [rex, MOV_FROM_MEMORY, operands],
        }
    })
}

/// Cranelift copies both r15 and rsp before it uses them. Those four instructions become `cmp rsp, [r15 + limit]`.
fn shorten_stack_check(check: &mut [u8]) {
    const BYTES: usize = 13;
    let limit_of = |code: &[u8]| {
        let (R15, context) = registers(&code[..3], MOV_FROM_REGISTER)? else { return None };
        let (RSP, pointer) = registers(&code[7..10], MOV_FROM_REGISTER)? else { return None };
        let (left, limit) = registers(&code[10..], CMP)?;
        let load = [REX_W | (limit >> 3) << 2 | context >> 3, MOV_FROM_MEMORY, 0x40 | (limit & 7) << 3 | context & 7];
        (left == pointer && code[3..6] == load && context & 7 != RSP).then_some(code[6] as i8)
    };
    if let Some((start, limit)) =
        check.windows(BYTES).enumerate().find_map(|(start, code)| Some((start, limit_of(code)?)))
    {
        let [a, b, c, d] = i32::from(limit).to_le_bytes();
        let compare = [REX_W | R15 >> 3, CMP, 0x80 | RSP << 3 | R15 & 7, a, b, c, d];
        let (padding, instruction) = check[start..start + BYTES].split_at_mut(BYTES - compare.len());
        padding.fill(PADDING);
        instruction.copy_from_slice(&compare);
    }
}

/// The `reg` and `rm` registers of a 64-bit instruction on two registers.
fn registers(instruction: &[u8], opcode: u8) -> Option<(u8, u8)> {
    let &[rex, found, operands] = instruction else { return None };
    (rex & 0xfa == REX_W && found == opcode && operands >> 6 == 3)
        .then_some(((rex & 4) << 1 | operands >> 3 & 7, (rex & 1) << 3 | operands & 7))
}

/// No register is known to be free or to hold the word, so this borrows one. Cranelift uses no red zone.
fn load_out_of_line(code: &mut Vec<u8>, branch: &Branch) -> (usize, usize) {
    const PUSH_RAX: u8 = 0x50;
    const POP_RAX: u8 = 0x58;
    let stub = code.len();
    code[branch.at..branch.at + JMP_BYTES].copy_from_slice(&jump(branch.at, stub));
    code[branch.at + JMP_BYTES] = NOP;

    code.extend([PUSH_RAX, REX_W | R15 >> 3, MOV_FROM_MEMORY, R15 & 7]);
    let load = code.len();
    code.extend([TEST, 0x00, POP_RAX]);
    code.extend(jump(code.len(), branch.next));
    let slow_path = code.len();
    code.push(POP_RAX);
    code.extend(jump(code.len(), branch.slow_path));
    (load, slow_path)
}

fn jump(from: usize, to: usize) -> [u8; JMP_BYTES] {
    let [a, b, c, d] = (to as i32 - (from + JMP_BYTES) as i32).to_le_bytes();
    [JMP, a, b, c, d]
}

const _: () = assert!(crate::POLL_WORD == 0, "the encodings above have no displacement");
