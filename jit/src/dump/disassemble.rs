//! Splits machine code into instructions and data, with Capstone.

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax, arm64, x86};
use rustc_hash::FxHashSet;

use crate::Architecture;

/// An instruction, or a word of a constant or a jump table.
pub(super) struct Line {
    pub offset: u32,
    pub end: u32,
    pub mnemonic: String,
    pub operands: String,
    /// Where a direct jump leads. Its address has been cut from the end of `operands`.
    pub target: Option<u32>,
}

impl Line {
    pub fn is_data(&self) -> bool {
        self.mnemonic.starts_with('.')
    }

    /// Whether control never goes on to the next line.
    pub fn ends_run(&self) -> bool {
        self.is_data() || matches!(&*self.mnemonic, "ret" | "jmp" | "ud2" | "b" | "br" | "udf")
    }
}

/// `starts` are sorted offsets at which instructions are known to start. After a jump, anything else is data.
pub(super) fn disassemble(architecture: Architecture, code: &[u8], starts: &[u32]) -> Vec<Line> {
    let capstone = match architecture {
        Architecture::X86_64 => {
            Capstone::new().x86().mode(x86::ArchMode::Mode64).syntax(x86::ArchSyntax::Intel).build()
        }
        Architecture::Aarch64 => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
    };
    let capstone = capstone.expect("both architectures are built in");
    let mut lines: Vec<Line> = Vec::new();
    let (mut offset, mut targets) = (0, FxHashSet::default());
    while (offset as usize) < code.len() {
        let is_code = lines.last().is_none_or(|last| !last.ends_run())
            || starts.binary_search(&offset).is_ok()
            || targets.contains(&offset);
        let rest = &code[offset as usize..];
        let decoded = is_code.then(|| capstone.disasm_count(rest, offset.into(), 1).ok()).flatten();
        let line = match decoded.as_ref().and_then(|decoded| decoded.first()) {
            Some(inst) => instruction(offset, inst.len(), inst.mnemonic().unwrap_or(""), inst.op_str().unwrap_or("")),
            None if is_code && architecture == Architecture::Aarch64 => instruction(offset, 4, "udf", ""),
            None => {
                let next = starts.get(starts.partition_point(|&start| start <= offset));
                data(offset, &rest[..next.map_or(rest.len(), |next| (next - offset) as usize)])
            }
        };
        offset = line.end;
        targets.extend(line.target);
        lines.push(line);
    }
    lines
}

fn instruction(offset: u32, bytes: usize, mnemonic: &str, operands: &str) -> Line {
    let is_jump = mnemonic.starts_with('j')
        || mnemonic.starts_with("b.")
        || ["b", "cbz", "cbnz", "tbz", "tbnz"].contains(&mnemonic);
    let (before, last) = operands.split_at(operands.rfind(' ').map_or(0, |space| space + 1));
    let address = last.trim_start_matches('#');
    let target =
        address.strip_prefix("0x").map_or(address.parse(), |hex| u32::from_str_radix(hex, 16)).ok().filter(|_| is_jump);
    // A poll is padded with segment prefixes, which do nothing.
    let operands = if target.is_some() { before } else { operands }.replace("ds:", "");
    Line { offset, end: offset + bytes as u32, mnemonic: mnemonic.into(), operands, target }
}

fn data(offset: u32, bytes: &[u8]) -> Line {
    let bytes = &bytes[..bytes.len().min(8 - offset as usize % 8)];
    let operands = bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", ");
    Line { offset, end: offset + bytes.len() as u32, mnemonic: ".byte".into(), operands, target: None }
}
