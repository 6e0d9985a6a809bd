//! Expressions. Each is in parentheses or binds tightly, and has its type without help from its context.

use super::{CLOSURE_BUDGET, Cost, Form, Frame, Generator, RECURSION, Variable};
use crate::program::expression;
use crate::types::{FEW, Ty};

const EDGE_INTS: [i64; 12] =
    [i64::MIN, i64::MIN + 1, i64::MAX, i64::MAX - 1, 1 << 31, (1 << 32) - 1, 1 << 32, -(1 << 31), 63, 64, 255, 1000003];
const FLOATS: [&str; 12] =
    ["0.0", "(-0.0)", "1.0", "0.1", "(-2.5)", "3.0", "0.5", "7.25", "1e-3", "1e17", "1e300", "(0.0 / 0.0)"];

const ANY: [Form<Ty>; 13] = [
    (10, |g, ty| Some(g.leaf(ty))),
    (30, Generator::operation),
    (4, |g, ty| (ty.is_scalar() || g.affords(Cost { steps: 0, allocations: 2 })).then(|| g.construct(ty))),
    (10, |g, ty| g.place(Some(ty)).map(|place| place.0)),
    (3, Generator::some_call),
    (2, |g, ty| Some(format!("(if {} {{ {} }} else {{ {} }})", g.operand(Ty::Bool), g.operand(ty), g.operand(ty)))),
    (1, |g, ty| Some(format!("pick({}, {}, {})", g.operand(Ty::Bool), g.operand(ty), g.operand(ty)))),
    (1, |g, ty| Some(format!("{}({})", g.pick(&["opaque", "black_box"]), g.operand(ty)))),
    (3, Generator::unwrap),
    (2, |g, ty| g.match_on(|g| g.operand(ty)).map(|code| format!("({code})"))),
    (1, |g, ty| (g.room > 0).then(|| g.nested(|g| format!("({{\n{}{}\n}})", g.statement(), g.expression(ty))))),
    (1, |g, ty| g.buy(0, 3).map(|()| format!("(try {{ {} }} catch e {{ {} }})", g.operand(ty), g.operand(ty)))),
    (1, |g, ty| Some(format!("(lock {} {{ {} }})", g.lockable()?, g.operand(ty)))),
];

const INT: [Form<()>; 11] = [
    (12, |g, ()| Some(g.infix(Ty::Int, &["+", "+", "-", "*", "&", "|", "^", "<<", ">>", ">>>"]))),
    (3, |g, ()| Some(format!("({} {} {})", g.operand(Ty::Int), g.pick(&["/", "%"]), g.divisor()))),
    (2, |g, ()| Some(format!("({}{})", g.pick(&["-", "!"]), g.operand(Ty::Int)))),
    (2, |g, ()| Some(format!("({}).{}({})", g.operand(Ty::Int), g.pick(&["min", "max"]), g.operand(Ty::Int)))),
    (1, |g, ()| {
        Some(format!(
            "({}).{}()",
            g.operand(Ty::Int),
            g.pick(&["abs", "count_ones", "leading_zeros", "trailing_zeros"])
        ))
    }),
    (2, |g, ()| {
        let from = g.pick(&[Ty::Float, Ty::Bool]);
        Some(format!("({} as int)", g.operand(from)))
    }),
    (2, |g, ()| Some(format!("{}.len()", g.variable(|v| v.ty.element().is_some() || v.ty == Ty::Str)?.name))),
    (2, |g, ()| {
        let variable = g.variable(|_| true)?;
        g.digest(&variable)
    }),
    (6, |g, ()| {
        let function = g.variable(|v| v.ty == Ty::Function)?.name;
        g.buy(2 * CLOSURE_BUDGET.steps, 0)?;
        Some(format!("{function}({})", g.operand(Ty::Int)))
    }),
    (3, |g, ()| Some(format!("({}.get({} & 15) ?? -1)", g.variable(|v| v.ty == Ty::Map)?.name, g.operand(Ty::Int)))),
    (3, |g, ()| Some(format!("({}.pop() ?? -1)", g.variable(|v| v.ty == Ty::List)?.name))),
];

const FLOAT: [Form<()>; 5] = [
    (8, |g, ()| Some(g.infix(Ty::Float, &["+", "+", "-", "*", "*", "/"]))),
    (3, |g, ()| Some(format!("({} as float)", g.operand(Ty::Int)))),
    (1, |g, ()| Some(format!("(-{})", g.operand(Ty::Float)))),
    (2, |g, ()| Some(format!("({}).{}()", g.operand(Ty::Float), g.pick(&["abs", "sqrt", "floor", "ceil", "round"])))),
    (1, |g, ()| Some(format!("({}).{}({})", g.operand(Ty::Float), g.pick(&["min", "max"]), g.operand(Ty::Float)))),
];

const BOOL: [Form<()>; 6] = [
    (8, |g, ()| Some(g.infix(Ty::Int, &["<", "<=", ">", ">=", "==", "!="]))),
    (4, |g, ()| Some(format!("({} & {} == 0)", g.operand(Ty::Int), g.pick(&[1, 1, 2, 3, 7])))),
    (2, |g, ()| Some(g.infix(Ty::Float, &["<", "<=", ">", ">=", "==", "!="]))),
    (3, |g, ()| Some(g.infix(Ty::Bool, &["&&", "&&", "||", "||", "&", "|", "^"]))),
    (1, |g, ()| Some(format!("(!{})", g.operand(Ty::Bool)))),
    (2, |g, ()| {
        let ty = g.variable(|_| true)?.ty;
        Some(g.infix(ty, if ty == Ty::Str { &["==", "<", ">="] } else { &["==", "!="] }))
    }),
];

impl Generator {
    /// An expression at the top of a statement.
    pub(super) fn expression(&mut self, ty: Ty) -> String {
        let depth = self.depth;
        self.depth = depth.min(self.rng.u32(1..5));
        let code = self.operand(ty);
        self.depth = depth;
        code
    }

    pub(super) fn operand(&mut self, ty: Ty) -> String {
        self.spend(Cost { steps: 1, allocations: 0 });
        let code = if self.depth == 0 { self.leaf(ty) } else { self.nested(|g| g.choose(&ANY, ty)) };
        expression(ty, &code)
    }

    fn leaf(&mut self, ty: Ty) -> String {
        match self.variable(|variable| variable.ty == ty) {
            Some(variable) if !ty.is_scalar() || !self.one_in(4) => variable.name,
            _ => self.construct(ty),
        }
    }

    fn operation(&mut self, ty: Ty) -> Option<String> {
        match ty {
            Ty::Int => Some(self.choose(&INT, ())),
            Ty::Float => Some(self.choose(&FLOAT, ())),
            Ty::Bool => Some(self.choose(&BOOL, ())),
            // Only one side may be long, or a loop could double the length on each trip.
            Ty::Str => self.buy(0, 2).map(|()| format!("({} + text({}))", self.operand(ty), self.operand(Ty::Int))),
            Ty::Ints | Ty::Floats if self.one_in(4) => {
                self.buy(self.length, 1).map(|()| format!("({}).clone()", self.operand(ty)))
            }
            _ => None,
        }
    }

    fn infix(&mut self, operands: Ty, operators: &[&str]) -> String {
        format!("({} {} {})", self.operand(operands), self.pick(operators), self.operand(operands))
    }

    pub(super) fn int_literal(&mut self) -> String {
        let n = match self.rng.u8(..8) {
            0 => self.pick(&EDGE_INTS),
            1 | 2 => self.rng.i64(..) >> self.rng.u32(..60),
            _ => self.rng.i64(-4..10),
        };
        if n < 0 { format!("({n})") } else { n.to_string() }
    }

    fn divisor(&mut self) -> String {
        match self.rng.u8(..8) {
            0 => self.operand(Ty::Int),
            1..4 => format!("({} | 1)", self.operand(Ty::Int)),
            _ => self.pick(&["2", "3", "7", "8", "10", "(-1)", "(-4)", "1000003", "(1 << 63)"]).into(),
        }
    }

    /// A literal, or a new object. It may go over the budget, since some value must be had.
    pub(super) fn construct(&mut self, ty: Ty) -> String {
        let allocations = match ty {
            Ty::Pair | Ty::Shape | Ty::Function | Ty::Ints | Ty::Floats | Ty::Bools | Ty::Rows | Ty::Nodes => 1,
            Ty::Node | Ty::List | Ty::NodeList => 2,
            Ty::Map => 5,
            _ => 0,
        };
        self.spend(Cost { steps: self.most_elements(ty), allocations });
        let int = |g: &mut Self| g.operand(Ty::Int);
        match ty {
            Ty::Int => self.int_literal(),
            Ty::Float => self.pick(&FLOATS).into(),
            Ty::Bool => match self.variable(|variable| variable.ty == Ty::Int).filter(|_| !self.one_in(8)) {
                Some(int) => {
                    format!("({} {})", int.name, self.pick(&["& 1 == 0", "& 2 == 0", "% 3 != 1", "< 4", ">= 0"]))
                }
                None => self.rng.bool().to_string(),
            },
            Ty::Str => self.pick(&["\"\"", "\"<1>\"", "\"nine byte\"", "\"more than sixteen bytes\""]).into(),
            Ty::MaybeInt | Ty::MaybeFloat | Ty::MaybeNode => {
                let (present, value) = (self.operand(Ty::Bool), self.operand(ty.inner().unwrap_or(ty)));
                format!("({{ let o: {} = if {present} {{ {value} }} else {{ nil }}; o }})", ty.name())
            }
            Ty::Node if self.depth == 0 || self.rng.bool() => format!("leaf({})", int(self)),
            Ty::Pair | Ty::Node => {
                let fields = ty.fields().iter().map(|&(name, ty)| format!("{name}: {}", self.operand(ty)));
                format!("({} {{ {} }})", ty.name(), fields.collect::<Vec<_>>().join(", "))
            }
            Ty::Shape => match self.rng.u8(..if self.depth == 0 { 2 } else { 5 }) {
                0 => "Shape::Dot".into(),
                1 => format!("Shape::Num({})", int(self)),
                2 => format!("Shape::Real({})", self.operand(Ty::MaybeFloat)),
                3 => format!("Shape::Held({}, {})", self.operand(Ty::Node), int(self)),
                _ => format!("Shape::Link({}, {})", int(self), self.operand(ty)),
            },
            Ty::Ints if !self.one_in(3) => format!("ramp({}, {})", self.array_length(), int(self)),
            Ty::Ints | Ty::Floats | Ty::Bools => {
                let element = self.leaf(ty.element().unwrap_or(ty));
                format!("[{element}; {}]", self.array_length())
            }
            Ty::Nodes | Ty::Rows => {
                let elements = (0..FEW).map(|_| self.operand(ty.element().unwrap_or(ty)));
                format!("[{}]", elements.collect::<Vec<_>>().join(", "))
            }
            Ty::List | Ty::NodeList => {
                let element = ty.element().unwrap_or(ty);
                format!("list_of({}, {})", self.operand(element), self.operand(element))
            }
            Ty::Map => format!("map_of({} & 15)", int(self)),
            Ty::Function => self.closure(),
        }
    }

    fn array_length(&mut self) -> &'static str {
        self.pick(&["LEN", "LEN", "LEN", "black_box(LEN)", "black_box(LEN)", "black_box(LEN)", "LEN - 1", "LEN / 2"])
    }

    /// Its budget is too small to call another closure, so closures cannot call each other for ever.
    fn closure(&mut self) -> String {
        let outer = std::mem::replace(&mut self.frame, Frame::new(Ty::Int, CLOSURE_BUDGET));
        let code = self.nested(|g| {
            let param = g.declare(Ty::Int, false);
            let effect = if g.depth > 0 && g.rng.bool() { g.assignment() } else { None };
            format!("(|{param}: int| -> int {{ {}{} }})", effect.unwrap_or_default(), g.expression(Ty::Int))
        });
        self.frame = outer;
        code
    }

    /// A field or an element that holds `wanted`, or anything.
    pub(super) fn place(&mut self, wanted: Option<Ty>) -> Option<(String, Ty)> {
        let parts = |ty: Ty| ty.fields().iter().map(|field| field.1).chain(ty.element());
        let suits = |ty: Ty| wanted.is_none_or(|wanted| wanted == ty);
        let leads_there = |ty: Ty| suits(ty) || parts(ty).any(suits);
        let Variable { name: mut path, mut ty, .. } = self.variable(|variable| parts(variable.ty).any(leads_there))?;
        for _ in 0..2 {
            (path, ty) = match ty.element() {
                Some(element) => (format!("{path}[{}]", self.index(&path, ty)), element),
                None => {
                    let fields: Vec<_> = ty.fields().iter().filter(|field| leads_there(field.1)).collect();
                    let &(name, field) = self.rng.choice(fields)?;
                    (format!("{path}.{name}"), field)
                }
            };
            if suits(ty) && (wanted.is_some() || parts(ty).next().is_none() || self.one_in(3)) {
                return Some((path, ty));
            }
        }
        None
    }

    /// An index that is usually inside `array`, and sometimes just outside.
    fn index(&mut self, array: &str, ty: Ty) -> String {
        let most = self.most_elements(ty);
        let fitting = self.frame.loops.iter().filter(|l| l.first.unsigned_abs() <= 1 && l.trips <= most + 1);
        let counters: Vec<String> = fitting.map(|l| l.index.clone()).collect();
        let counter = self.rng.choice(counters).filter(|_| !self.one_in(6));
        // Repeating a longer path would repeat its effects and its cost.
        let length = if array.contains('[') { "2".to_owned() } else { format!("{array}.len()") };
        match (counter, self.rng.u8(..16)) {
            (Some(i), 0) => format!("{i} + 1"),
            (Some(i), 1) => format!("{i} - 1"),
            (Some(i), 2) => format!("{length} - 1 - {i}"),
            (Some(i), 3) => format!("{i} {}", self.pick(&["/ 2", ">> 1", "* 2", "& 3", "% 3"])),
            (Some(i), _) => i,
            (None, 0) => self.operand(Ty::Int),
            (None, 1) => format!("{} % {length}", self.operand(Ty::Int)),
            (None, 2..5) => format!("{} & 1", self.operand(Ty::Int)),
            (None, 5..10) => format!("({} >>> 1) % {length}", self.operand(Ty::Int)),
            (None, 10) => format!("{length} - 1"),
            (None, _) => self.rng.u8(..2).to_string(),
        }
    }

    fn unwrap(&mut self, ty: Ty) -> Option<String> {
        let optional = Ty::ALL.into_iter().find(|optional| optional.inner() == Some(ty))?;
        let value = match self.variable(|variable| variable.ty == optional) {
            Some(variable) if self.rng.bool() => variable.name,
            _ => self.place(Some(optional))?.0,
        };
        Some(if self.one_in(8) { format!("{value}!") } else { format!("({value} ?? {})", self.operand(ty)) })
    }

    /// A `match` whose arms come from `arm`.
    pub(super) fn match_on(&mut self, mut arm: impl FnMut(&mut Self) -> String) -> Option<String> {
        let subject = self.variable(|variable| matches!(variable.ty, Ty::Shape | Ty::Int | Ty::MaybeInt))?;
        let (value, patterns): (_, &[(&str, Option<Ty>)]) = match subject.ty {
            Ty::Int => (format!("{} & 7", subject.name), &[("0", None), ("1 | 5", None), ("2", None), ("7", None)]),
            Ty::MaybeInt => (subject.name, &[("0 | 1", None), ("nil", None), ("3", None)]),
            _ => {
                let patterns = &[
                    ("Shape::Dot", None),
                    ("Shape::Num(1 | 2)", None),
                    ("Shape::Num($) | Shape::Link($, Shape::Dot)", Some(Ty::Int)),
                    ("Shape::Real($)", Some(Ty::MaybeFloat)),
                    ("Shape::Held($, _)", Some(Ty::Node)),
                    ("Shape::Link(_, $)", Some(Ty::Shape)),
                ];
                (self.operand(Ty::Shape), patterns)
            }
        };
        let mut code = format!("match {value} {{ ");
        for &(pattern, bound) in patterns {
            if !self.one_in(3) {
                code += &self.nested(|g| {
                    let name = bound.map(|ty| g.declare(ty, false)).unwrap_or_default();
                    format!("{} => {}, ", pattern.replace('$', &name), arm(g))
                });
            }
        }
        Some(format!("{code}_ => {} }}", arm(self)))
    }

    pub(super) fn lockable(&mut self) -> Option<String> {
        Some(self.variable(|variable| variable.ty.element().is_some() || !variable.ty.fields().is_empty())?.name)
    }

    pub(super) fn digest(&mut self, variable: &Variable) -> Option<String> {
        let steps = if variable.ty == Ty::Rows { 2 * self.length } else { self.most_elements(variable.ty) };
        self.buy(steps, 0).map(|()| variable.ty.digest(&variable.name))
    }

    pub(super) fn some_call(&mut self, result: Ty) -> Option<String> {
        let callable =
            |&index: &usize| self.functions[index].result == result && self.affords(self.functions[index].cost);
        let candidates: Vec<usize> = (0..self.functions.len()).filter(callable).collect();
        self.rng.choice(candidates).map(|index| self.call(index))
    }

    pub(super) fn call(&mut self, index: usize) -> String {
        self.functions[index].called = true;
        let function = self.functions[index].clone();
        self.spend(function.cost);
        let depth = if function.recursive { format!(", {}", self.rng.u64(1..=RECURSION)) } else { String::new() };
        self.call_text(&format!("{}(t{depth}", function.name), &function.params)
    }

    /// Finishes a call that starts with `head`.
    pub(super) fn call_text(&mut self, head: &str, params: &[Ty]) -> String {
        let depth = self.depth;
        self.depth = depth.min(1);
        let arguments: String = params.iter().map(|&ty| format!(", {}", self.operand(ty))).collect();
        self.depth = depth;
        format!("{head}{arguments})")
    }
}
