//! Makes a well-typed program that ends, from a seed.
//!
//! Each loop has a bound that is known here, and each function calls only earlier ones, or itself with a smaller depth.
//! So the work of whatever is generated can be estimated, and is kept within a budget: one for steps, and a much
//! smaller one for allocations, each of which moves the whole heap under stress.
//!
//! Each program uses only a few of the types and forms. With all of them in every program, a loop simple enough to be
//! vectorised, or an object that never escapes, would hardly ever come up.

mod expressions;
mod loops;
mod statements;

use fastrand::Rng;

use crate::program::{Program, statement};
use crate::types::{FEW, ITEMS, MOST_ITEMS, Ty};

#[derive(Clone, Copy, Default)]
struct Cost {
    steps: u64,
    allocations: u64,
}

const MAIN_BUDGET: Cost = Cost { steps: 60_000, allocations: 80 };
const FUNCTION_BUDGET: Cost = Cost { steps: 20_000, allocations: 12 };
const CLOSURE_BUDGET: Cost = Cost { steps: 40, allocations: 0 };

/// How deep a recursive function goes.
const RECURSION: u64 = 3;

/// Lengths and trip counts on each side of the powers of two at which loops are unrolled and cut into strips.
const SHORT: [u64; 14] = [0, 1, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33];
const LONG: [u64; 14] = [63, 65, 127, 129, 255, 257, 511, 513, 1000, 1023, 1025, 2048, 2051, 4099];

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Ty,
    assignable: bool,
}

#[derive(Clone)]
struct Function {
    name: String,
    params: Vec<Ty>,
    result: Ty,
    /// Takes its depth before `params`.
    recursive: bool,
    cost: Cost,
    called: bool,
}

#[derive(Clone)]
struct Loop {
    /// A variable that has another value on each trip, counting up from `first`.
    index: String,
    first: i64,
    trips: u64,
    /// `continue` does not skip the step that ends the loop.
    may_continue: bool,
}

/// The function or closure that is being generated.
struct Frame {
    result: Ty,
    budget: Cost,
    spent: Cost,
    /// How often the code at this point may run in one call.
    weight: u64,
    loops: Vec<Loop>,
}

impl Frame {
    fn new(result: Ty, budget: Cost) -> Self {
        Self { result, budget, spent: Cost::default(), weight: 1, loops: Vec::new() }
    }
}

/// One way of making some code, and its weight. It gives nothing where it does not apply.
type Form<A> = (u32, fn(&mut Generator, A) -> Option<String>);

struct Generator {
    rng: Rng,
    /// Decides which forms this program leaves out.
    swarm: u64,
    types: Vec<Ty>,
    /// The usual length of arrays of numbers and booleans, and their greatest.
    length: u64,
    variables: Vec<Variable>,
    functions: Vec<Function>,
    frame: Frame,
    names: u32,
    /// How many more statements there is room for.
    room: u32,
    /// How many more levels of expressions and blocks.
    depth: u32,
}

/// The same seed always gives the same program.
pub fn generate(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let mut types = vec![Ty::Int, Ty::Int];
    types.extend((0..rng.usize(1..4)).filter_map(|_| rng.choice(Ty::ALL)));
    types.extend([Ty::Ints, Ty::Float, Ty::Node].into_iter().filter(|_| rng.u8(..5) < 2));
    let length = rng.choice(if rng.clone().u8(..4) == 0 { &LONG[..] } else { &SHORT[3..] }).copied().unwrap_or(FEW);
    let generator = Generator {
        swarm: rng.u64(..),
        rng,
        types,
        length,
        variables: Vec::new(),
        functions: Vec::new(),
        frame: Frame::new(Ty::Int, MAIN_BUDGET),
        names: 0,
        room: 0,
        depth: 6,
    };
    generator.program()
}

impl Generator {
    fn program(mut self) -> Program {
        let mut text: String = ITEMS.split_inclusive('\n').map(statement).collect();
        text += &statement(&format!("const LEN: int = {};\n", self.length));
        for _ in 0..self.rng.usize(1..3) {
            text += &self.function();
        }
        Program(text + &self.main())
    }

    fn function(&mut self) -> String {
        let count = if self.one_in(12) { self.rng.usize(7..14) } else { self.rng.usize(1..5) };
        let params: Vec<Ty> = (0..count).map(|_| self.any_type()).collect();
        let (name, result, recursive) = (self.fresh("f"), self.any_type(), self.one_in(6));
        let (steps, allocations) =
            (FUNCTION_BUDGET.steps >> self.rng.choice([0, 0, 4, 8]).unwrap_or(0), self.rng.bool());
        self.frame =
            Frame::new(result, Cost { steps, allocations: u64::from(allocations) * FUNCTION_BUDGET.allocations });
        self.variables.clear();
        self.room = self.rng.u32(1..6);

        let declared = params.iter().map(|&ty| format!(", {}: {}", self.declare(ty, false), ty.name()));
        let declared: String = declared.collect();
        let mut body = self.statements();
        if recursive {
            let call = self.call_text(&format!("{name}(t, depth - 1"), &params);
            let digest = result.digest("below");
            body += &statement(&format!("if depth > 0 {{\nlet below = {call};\nh += {digest};\n}}\n"));
        }
        body += &self.observe(0);
        body += &statement("t.h = t.h * 31 + h;\n");
        body += &self.expression(result);

        let calls = if recursive { RECURSION + 1 } else { 1 };
        let cost = Cost { steps: self.frame.spent.steps * calls, allocations: self.frame.spent.allocations * calls };
        let hint = self.pick(&["", "", "@inline ", "@noinline ", "@noinline "]);
        let head = format!("{hint}fn {name}(t: Tally{}{declared})", if recursive { ", depth: int" } else { "" });
        self.functions.push(Function { name, params, result, recursive, cost, called: false });
        statement(&format!("{head} -> {} {{\nvar h = 0;\n{body}\n}}\n", result.name()))
    }

    /// `run` holds the generated code, and each of its parts catches errors so that one does not hide the rest.
    fn main(&mut self) -> String {
        self.frame = Frame::new(Ty::Int, MAIN_BUDGET);
        self.variables.clear();
        let mut body: String = self.types.clone().into_iter().skip(1).map(|ty| self.seed_variable(ty)).collect();
        let guarded = |code: String| statement(&format!("try {{\n{code}}} catch e {{ println(e.message); }}\n"));
        let outer = self.variables.len();
        self.room = self.rng.u32(1..5);
        body += &guarded(self.block());
        for index in (0..self.functions.len()).rev() {
            if !self.functions[index].called {
                let (call, ty) = (self.call(index), self.functions[index].result);
                body += &guarded(format!("let got = {call};\nprintln({});\n", ty.digest("got")));
            }
        }
        for Variable { name, ty, .. } in &self.variables[..outer] {
            let shown = if ty.is_scalar() || *ty == Ty::Str { name.clone() } else { ty.digest(name) };
            body += &statement(&format!("println({shown});\n"));
        }
        let run = format!("fn run(t: Tally) -> int {{\nvar h = 0;\n{body}h\n}}\n");
        run + "fn main() {\nlet t = Tally { h: 0 };\nprintln(run(t));\nprintln(t.h);\n}\n"
    }

    /// A variable of `run` whose value cannot throw.
    fn seed_variable(&mut self, ty: Ty) -> String {
        let depth = std::mem::replace(&mut self.depth, 0);
        let mut value = self.construct(ty);
        self.depth = depth;
        if self.rng.bool() {
            value = format!("black_box({value})");
        }
        self.binding(ty, &value)
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn any_type(&mut self) -> Ty {
        self.types[self.rng.usize(..self.types.len())]
    }

    /// Tries forms at random until one applies. The first is never left out, and must always apply.
    fn choose<A: Copy>(&mut self, forms: &[Form<A>], argument: A) -> String {
        let mut swarm = Rng::with_seed(self.swarm ^ forms.len() as u64);
        let weights =
            forms.iter().enumerate().map(|(index, form)| if swarm.u8(..3) == 0 && index > 0 { 0 } else { form.0 });
        let weights: Vec<u32> = weights.collect();
        loop {
            let mut ticket = self.rng.u32(..weights.iter().sum::<u32>());
            let chosen =
                weights.iter().position(|&weight| ticket.checked_sub(weight).map(|rest| ticket = rest).is_none());
            if let Some(code) = chosen.and_then(|index| forms[index].1(self, argument)) {
                return code;
            }
        }
    }

    /// Runs `inside` one level deeper.
    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let (depth, variables) = (self.depth, self.variables.len());
        self.depth = depth.saturating_sub(1);
        let code = inside(self);
        self.depth = depth;
        self.variables.truncate(variables);
        code
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn declare(&mut self, ty: Ty, assignable: bool) -> String {
        let name = self.fresh("v");
        self.variables.push(Variable { name: name.clone(), ty, assignable });
        name
    }

    /// A variable in scope, more likely a recent one.
    fn variable(&mut self, suits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let suitable: Vec<&Variable> = self.variables.iter().filter(|variable| suits(variable)).collect();
        let [a, b] = [(); 2].map(|()| self.rng.usize(..suitable.len().max(1)));
        suitable.get(a.max(b)).map(|&variable| variable.clone())
    }

    /// The most elements that a value of this type has.
    fn most_elements(&self, ty: Ty) -> u64 {
        match ty {
            Ty::Ints | Ty::Floats | Ty::Bools => self.length,
            Ty::Nodes | Ty::Rows => FEW,
            Ty::List | Ty::NodeList | Ty::Map => MOST_ITEMS,
            _ => 1,
        }
    }

    fn affords(&self, cost: Cost) -> bool {
        let Frame { budget, spent, weight, .. } = &self.frame;
        let fits = |cost: u64, spent: u64, budget: u64| cost == 0 || spent + cost * weight <= budget;
        fits(cost.steps, spent.steps, budget.steps) && fits(cost.allocations, spent.allocations, budget.allocations)
    }

    fn spend(&mut self, cost: Cost) {
        self.frame.spent.steps += cost.steps * self.frame.weight;
        self.frame.spent.allocations += cost.allocations * self.frame.weight;
    }

    /// Spends this much if it can be afforded.
    fn buy(&mut self, steps: u64, allocations: u64) -> Option<()> {
        let cost = Cost { steps, allocations };
        self.affords(cost).then(|| self.spend(cost))
    }
}
