//! Statements. What they compute reaches the output through `h`, a running digest that each function has.

use super::{Form, Generator};
use crate::program::statement;
use crate::types::{MOST_ITEMS, Ty};

const SIMPLE: [Form<()>; 10] = [
    (6, |g, ()| {
        let ty = g.any_type();
        let ty = if ty.is_scalar() || g.buy(0, 1).is_some() { ty } else { Ty::Int };
        let value = g.expression(ty);
        Some(g.binding(ty, &value))
    }),
    (16, |g, ()| g.assignment()),
    (3, |g, ()| Some(format!("h = h * 31 + {};\n", g.expression(Ty::Int)))),
    (3, |g, ()| {
        let ty = g.rng.choice(g.functions.iter())?.result;
        let call = g.some_call(ty)?;
        Some(g.binding(ty, &call))
    }),
    (3, Generator::leave),
    (4, Generator::change_collection),
    (1, |g, ()| {
        let shown = g.variable(|variable| variable.ty.is_scalar())?.name;
        g.buy(0, 2).map(|()| format!("println({shown});\n"))
    }),
    (1, |g, ()| g.buy(0, 3).map(|()| "vm::gc();\n".into())),
    (2, |g, ()| g.buy(0, 8).map(|()| "vm::deoptimize();\n".into())),
    (1, |g, ()| g.one_in(8).then(|| g.buy(0, 10)).flatten().map(|()| "h += spawn(|| t.h).join();\n".into())),
];

const COMPOUND: [Form<()>; 8] = [
    (10, |g, ()| Some(g.choose(&SIMPLE, ()))),
    (9, Generator::any_loop),
    (3, |g, ()| {
        let head = format!("if {} {{\n{}}}", g.expression(Ty::Bool), g.block());
        Some(if g.rng.bool() { head + "\n" } else { format!("{head} else {{\n{}}}\n", g.block()) })
    }),
    (2, |g, ()| {
        let optional = g.variable(|variable| variable.ty.inner().is_some())?.ty;
        let value = g.expression(optional);
        g.nested(|g| Some(format!("if let {} = {value} {{\n{}}}\n", g.declare(optional.inner()?, false), g.block())))
    }),
    (1, |g, ()| g.match_on(|g| format!("{{\n{}}}", g.block())).map(|code| code + "\n")),
    (3, Generator::try_catch),
    (1, |g, ()| Some(format!("lock {} {{\n{}}}\n", g.lockable()?, g.block()))),
    (4, Generator::on_one_trip),
];

impl Generator {
    pub(super) fn statement(&mut self) -> String {
        self.room = self.room.saturating_sub(1);
        statement(&if self.depth > 2 { self.choose(&COMPOUND, ()) } else { self.choose(&SIMPLE, ()) })
    }

    /// At least one statement, and as many as there is room for.
    pub(super) fn statements(&mut self) -> String {
        let mut code = self.statement();
        while self.room > 0 {
            code += &self.statement();
        }
        code
    }

    /// The inside of a block, which takes a share of the room.
    pub(super) fn block(&mut self) -> String {
        let own = self.rng.u32(..=self.room);
        let rest = std::mem::replace(&mut self.room, own) - own;
        let outer = self.variables.len();
        let code = self.nested(|g| g.statements() + &g.observe(outer));
        self.room = rest;
        code
    }

    /// Adds most of the variables from the `first` on to the digest. The rest die early, or never escape.
    pub(super) fn observe(&mut self, first: usize) -> String {
        let mut code = String::new();
        for index in first..self.variables.len() {
            if !self.one_in(4)
                && let Some(digest) = self.digest(&self.variables[index].clone())
            {
                code += &statement(&format!("h = h * 31 + {digest};\n"));
            }
        }
        code
    }

    pub(super) fn binding(&mut self, ty: Ty, value: &str) -> String {
        let assignable = self.rng.bool() || ty.is_scalar();
        let keyword = if assignable { "var" } else { "let" };
        statement(&format!("{keyword} {}: {} = {value};\n", self.declare(ty, assignable), ty.name()))
    }

    pub(super) fn assignment(&mut self) -> Option<String> {
        let (target, ty) = if self.one_in(3) {
            self.variable(|variable| variable.assignable).map(|variable| (variable.name, variable.ty))?
        } else {
            self.place(None)?
        };
        // Only scalars that need no box are sure not to allocate.
        let operator = match ty {
            Ty::Int => self.pick(&["=", "=", "+=", "+=", "-=", "*=", "^=", "|=", "&="]),
            Ty::Float => self.pick(&["=", "=", "+=", "+=", "-=", "*="]),
            Ty::Bool => "=",
            _ if !ty.is_scalar() && self.variables.iter().any(|variable| variable.ty == ty) => "=",
            _ => self.buy(0, 1).map(|()| "=")?,
        };
        Some(format!("{target} {operator} {};\n", self.expression(ty)))
    }

    fn leave(&mut self, (): ()) -> Option<String> {
        let innermost = self.frame.loops.last().cloned();
        let way = match self.rng.u8(..8) {
            0 => format!("throw text({})", self.expression(Ty::Int)),
            1 => format!("t.h += h; return {}", self.expression(self.frame.result)),
            2..5 => innermost.map(|_| "break".into())?,
            _ => innermost.filter(|innermost| innermost.may_continue).map(|_| "continue".into())?,
        };
        let condition = match self.rng.bool() {
            true => self.expression(Ty::Bool),
            false => format!("{} % {} == 2", self.expression(Ty::Int), self.pick(&[3, 11, 101])),
        };
        Some(format!("if {condition} {{ {way}; }}\n"))
    }

    fn change_collection(&mut self, (): ()) -> Option<String> {
        let collection = self.variable(|variable| variable.ty.element().is_some() || variable.ty == Ty::Map)?;
        let (name, ty) = (collection.name, collection.ty);
        let Some(element) = ty.element() else {
            self.buy(10, 1)?;
            let key = format!("{} & 15", self.expression(Ty::Int));
            return Some(match self.one_in(3) {
                true => format!("{name}.remove({key});\n"),
                false => format!("{name}[{key}] = {};\n", self.expression(Ty::Int)),
            });
        };
        if matches!(ty, Ty::List | Ty::NodeList) && !self.one_in(4) {
            let value = self.expression(element);
            return Some(match self.one_in(5) {
                true => format!("{name}.pop();\n"),
                false => format!("if {name}.len() < {MOST_ITEMS} {{ {name}.push({value}); }}\n"),
            });
        }
        let most = self.most_elements(ty);
        self.buy(2 * most, 0)?;
        Some(match self.rng.u8(..8) {
            0 if element == Ty::Int && most <= MOST_ITEMS => format!("{name}.sort();\n"),
            _ if matches!(ty, Ty::List | Ty::NodeList) => format!("{name}.reverse();\n"),
            0..3 => format!("{name}.reverse();\n"),
            3..6 => format!("{name}.fill({});\n", self.expression(element)),
            _ => format!("{name}.copy_from(1, {}, 0, {name}.len() / 2);\n", self.expression(ty)),
        })
    }

    fn try_catch(&mut self, (): ()) -> Option<String> {
        self.buy(0, 3)?;
        let body = self.block();
        let report = self.pick(&["h += e.message.len();", "println(e.message);", "println(e.trace);"]);
        let again = if self.one_in(8) { statement("throw e;\n") } else { String::new() };
        let seen = self.observe(self.variables.len().saturating_sub(3));
        Some(format!("try {{\n{body}}} catch e {{\n{}{seen}{again}}}\n", statement(&format!("{report}\n"))))
    }

    /// Lets a long loop do something costly, such as allocating or deoptimising, in the middle.
    fn on_one_trip(&mut self, (): ()) -> Option<String> {
        let innermost = self.frame.loops.last().filter(|innermost| innermost.trips > 1)?.clone();
        let any = self.rng.u64(..innermost.trips);
        let trip = self.pick(&[0, innermost.trips - 1, any, any]);
        let weight = self.frame.weight;
        self.frame.weight = weight.div_ceil(innermost.trips);
        let event = self.pick(&["", "vm::deoptimize();\n", "vm::gc();\n"]);
        let event = self.buy(0, 3).map(|()| statement(event)).unwrap_or_default();
        let body = self.block();
        self.frame.weight = weight;
        Some(format!("if {} == {} {{\n{event}{body}}}\n", innermost.index, innermost.first.wrapping_add_unsigned(trip)))
    }
}
