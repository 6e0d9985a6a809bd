//! What the whole program says of each function. There is no profile, so this is all that tells hot code from cold.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stillpoint_lang::mir::{FlowGraph, FuncId, Function, LayoutId, Loops, Op, Program, Ty, Value};

/// Parameter types, then result types.
type Signature = (SmallVec<[Ty; 6]>, SmallVec<[Ty; 2]>);

pub struct Census {
    calls: IndexVec<FuncId, u32>,
    repeats: IndexVec<FuncId, bool>,
    closures: FxHashMap<Signature, Vec<(LayoutId, FuncId)>>,
}

impl Census {
    pub fn new(program: &Program) -> Self {
        let count = program.functions.len();
        let mut calls = index_vec![0; count];
        let mut callees: IndexVec<FuncId, Vec<FuncId>> = index_vec![Vec::new(); count];
        let mut repeated = Vec::new();
        for (id, function) in program.functions.iter_enumerated() {
            let loops = Loops::new(function, &FlowGraph::new(function));
            for (block, data) in function.blocks.iter_enumerated() {
                for inst in data.all_insts() {
                    if let Op::Call { callee, .. } = inst.op {
                        calls[callee] += 1;
                        callees[id].extend((!data.cold).then_some(callee));
                        repeated.extend((!data.cold && loops.depth(block) > 0).then_some(callee));
                    }
                }
            }
        }

        let mut closures: FxHashMap<Signature, Vec<_>> = FxHashMap::default();
        for (layout, id) in
            program.layouts.iter_enumerated().filter_map(|(layout, data)| Some((layout, data.function?)))
        {
            let function = &program.functions[id];
            closures
                .entry((types(function, function.params()), function.results.clone()))
                .or_default()
                .push((layout, id));
        }
        // A closure, or a function that only the host can call, may be called any number of times.
        repeated.extend(calls.indices().filter(|&id| calls[id] == 0 && &*program.functions[id].name != "main"));
        repeated.extend(in_or_below_cycles(&callees));

        let mut repeats = index_vec![false; count];
        while let Some(id) = repeated.pop() {
            if !std::mem::replace(&mut repeats[id], true) {
                repeated.extend(&callees[id]);
            }
        }
        Self { calls, repeats, closures }
    }

    /// Whether a function may run many times.
    pub fn repeats(&self, id: FuncId) -> bool {
        self.repeats[id]
    }

    /// Whether inlining a function leaves no call of it, and so adds no code.
    pub fn is_called_once(&self, id: FuncId) -> bool {
        self.calls[id] <= 1
    }

    /// The closures that a call with these types can reach, as far as this version of the program goes.
    pub fn closures(&self, signature: &Signature) -> &[(LayoutId, FuncId)] {
        self.closures.get(signature).map_or(&[], Vec::as_slice)
    }
}

pub fn types<const N: usize>(function: &Function, values: &[Value]) -> SmallVec<[Ty; N]> {
    values.iter().map(|&value| function.values[value]).collect()
}

/// The functions that a topological sort of the call graph leaves over.
fn in_or_below_cycles(callees: &IndexVec<FuncId, Vec<FuncId>>) -> Vec<FuncId> {
    let mut callers: IndexVec<FuncId, u32> = index_vec![0; callees.len()];
    callees.iter().flatten().for_each(|&callee| callers[callee] += 1);
    let mut free: Vec<FuncId> = callers.indices().filter(|&id| callers[id] == 0).collect();
    while let Some(id) = free.pop() {
        for &callee in &callees[id] {
            callers[callee] -= 1;
            free.extend((callers[callee] == 0).then_some(callee));
        }
    }
    callers.indices().filter(|&id| callers[id] > 0).collect()
}
