//! MIR's analyses against their definitions, and the verifier against broken functions.

use stillpoint_lang::mir::{
    Block, Dominators, FlowGraph, Function, Liveness, Loops, Op, Program, Terminator, Ty, Value, verify,
};
use stillpoint_lang::{Entry, Linker, NoImports, Options, Roots, SourceFile};

/// Nested loops with several ways out, and the library's sort and map behind them.
const SCRIPT: &str = "fn f(xs: [int], n: int) -> int {
    let seen: Map<int, int> = Map::new();
    for i in 0..n {
        while xs[i] > 0 || n == 3 {
            for j in 0..=i { if j == 2 { continue; } if xs[j] == 7 { return j; } seen[j] = i; }
            try { xs.sort(); } catch e { break; }
        }
    }
    seen.remove(n) ?? n + 1
}";

fn program() -> Program {
    let options = Options { entry: Entry::Library, ..Options::default() };
    let checked = stillpoint_lang::check(SourceFile::new("f.still", SCRIPT), &mut NoImports, options).unwrap();
    let mut linker = Linker::new();
    linker.load(&checked, Roots::All).unwrap();
    linker.program().clone()
}

/// The blocks that can be reached from `start` without entering `barrier`.
fn reached(function: &Function, start: Block, barrier: Block) -> Vec<Block> {
    let (mut found, mut work) = (Vec::new(), vec![start]);
    while let Some(block) = work.pop() {
        if block != barrier && !found.contains(&block) {
            found.push(block);
            work.extend(function.blocks[block].terminator.successors());
        }
    }
    found
}

#[test]
fn a_dominator_lies_on_every_path() {
    for function in &program().functions {
        let dominators = Dominators::new(&FlowGraph::new(function));
        for outer in function.blocks.indices() {
            let without = reached(function, Function::ENTRY, outer);
            for inner in function.blocks.indices() {
                assert_eq!(dominators.dominates(outer, inner), !without.contains(&inner), "{}", function.name);
            }
        }
    }
}

#[test]
fn a_loop_is_what_reaches_its_back_edges() {
    let mut deepest = 0;
    for function in &program().functions {
        let flow = FlowGraph::new(function);
        let loops = Loops::new(function, &flow);
        for id in loops.ids() {
            let header = loops[id].header;
            let is_latch = |&from: &Block| flow.predecessors(header).contains(&from) && flow.is_back_edge(from, header);
            for block in function.blocks.indices() {
                let inside = block == header || reached(function, block, header).iter().any(is_latch);
                assert_eq!((loops.contains(id, block), loops.blocks(id).contains(&block)), (inside, inside));
            }
            deepest = deepest.max(loops[id].depth);
        }
    }
    assert!(deepest >= 3);
}

#[test]
fn a_parameter_is_live_where_a_use_lies_ahead() {
    for function in &program().functions {
        let liveness = Liveness::new(function);
        for block in function.blocks.indices().skip(1) {
            let mut used: Vec<Value> = Vec::new();
            for ahead in reached(function, block, Function::ENTRY) {
                function.blocks[ahead].for_each_operand(|&value| used.push(value));
            }
            for param in function.params() {
                assert_eq!(liveness.live_in(block).contains(param), used.contains(param), "{}", function.name);
            }
        }
    }
}

#[test]
fn the_verifier_names_what_is_broken() {
    let program = program();
    let intact = program.functions.iter().find(|function| &*function.name == "f").unwrap();
    let assert_problem = |expected: &str, damage: fn(&mut Function)| {
        let mut function = Function::clone(intact);
        damage(&mut function);
        let problem = verify(&program, &function).unwrap_err().problem;
        assert!(problem.contains(expected), "{problem}");
    };
    verify(&program, intact).unwrap();
    assert_problem("does not dominate", |function| function.blocks[Function::ENTRY].params.clear());
    assert_problem("defined twice", |function| {
        let entry = &mut function.blocks[Function::ENTRY];
        entry.insts.extend(entry.insts.iter().find(|inst| matches!(inst.op, Op::Const(_))).cloned());
    });
    assert_problem("returns the wrong types", |function| function.results[0] = Ty::Float);
    assert_problem("do not fit", |function| {
        let jumps = function.blocks.iter_mut().filter(|data| matches!(data.terminator, Terminator::Jump(_)));
        jumps.flat_map(|data| data.terminator.edges_mut()).for_each(|edge| edge.args.clear());
    });
}
