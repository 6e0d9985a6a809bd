//! Loops of every shape. Their counters are never assigned by the statements inside.

use super::{Cost, Form, Generator, LONG, Loop, SHORT, Variable};
use crate::program::statement;
use crate::types::Ty;

/// About the least that a trip costs.
const TRIP: u64 = 8;

const LOOPS: [Form<()>; 8] = [
    (5, Generator::range),
    (6, Generator::over_indices),
    (4, Generator::over_elements),
    (5, Generator::element_wise),
    (4, Generator::with_counter),
    (1, Generator::endless_range),
    (2, Generator::along_chain),
    (2, Generator::over_entries),
];

impl Generator {
    pub(super) fn any_loop(&mut self, (): ()) -> Option<String> {
        Some(self.nested(|g| g.choose(&LOOPS, ())))
    }

    fn affords_trips(&self, trips: u64) -> bool {
        self.affords(Cost { steps: trips * TRIP, allocations: 0 })
    }

    fn trips(&mut self) -> u64 {
        let (long, short) = (self.pick(&LONG), self.pick(&SHORT));
        let wanted = if self.one_in(3) { long } else { short };
        [wanted, short].into_iter().find(|&trips| self.affords_trips(trips)).unwrap_or(1)
    }

    /// A number, often hidden from the optimiser.
    fn bound(&mut self, n: i64) -> String {
        if self.rng.bool() { format!("black_box({n})") } else { format!("({n})") }
    }

    fn counter(&mut self, first: i64, trips: u64) -> Loop {
        let index = self.fresh("i");
        self.variables.push(Variable { name: index.clone(), ty: Ty::Int, assignable: false });
        Loop { index, first, trips, may_continue: true }
    }

    fn repeated(&mut self, counter: &Loop, body: impl FnOnce(&mut Self) -> String) -> String {
        let weight = self.frame.weight;
        self.frame.weight *= counter.trips.max(1);
        self.frame.loops.push(counter.clone());
        let code = body(self);
        self.frame.loops.pop();
        self.frame.weight = weight;
        code
    }

    fn body(&mut self, counter: &Loop) -> String {
        self.room += 1;
        self.repeated(counter, Self::block)
    }

    fn range(&mut self, (): ()) -> Option<String> {
        let (trips, inclusive) = (self.trips(), self.one_in(3));
        let span = trips as i64 - i64::from(inclusive);
        let first = self.pick(&[0, 0, 0, 0, 1, -1, -span / 2, i64::MIN + 1, i64::MAX - span.max(0), (1 << 31) - 3]);
        let (start, mut end) = (self.bound(first), self.bound(first + span));
        if self.one_in(5) {
            end = format!("{end}.min({})", self.expression(Ty::Int));
        }
        let counter = self.counter(first, trips);
        let dots = if inclusive { "..=" } else { ".." };
        Some(format!("for {} in {start}{dots}{end} {{\n{}}}\n", counter.index, self.body(&counter)))
    }

    /// A range that is longer than `int` can count, and is left by `break`.
    fn endless_range(&mut self, (): ()) -> Option<String> {
        let (trips, first) = (self.trips(), self.pick(&[i64::MIN, -2, 0]));
        let (start, end, dots) = (self.bound(first), self.bound(i64::MAX), self.pick(&["..", "..="]));
        let counter = self.counter(first, trips);
        let (i, stop, body) = (&counter.index, first + trips as i64, self.body(&counter));
        Some(format!("for {i} in {start}{dots}{end} {{\nif {i} == {stop} {{ break; }}\n{body}}}\n"))
    }

    /// An array or list that there is time to go over, and the most trips that takes.
    fn sequence(&mut self, suits: impl Fn(Ty) -> bool) -> Option<(Variable, u64)> {
        let variable = self.variable(|variable| variable.ty.element().is_some() && suits(variable.ty))?;
        let trips = self.most_elements(variable.ty);
        self.affords_trips(trips).then_some((variable, trips))
    }

    /// Bounds that keep inside `array`, or miss by one.
    fn indices_of(&mut self, array: &str) -> String {
        let outer = self.frame.loops.last().filter(|outer| outer.first == 0).map(|outer| outer.index.clone());
        match (outer, self.rng.u8(..12)) {
            (Some(outer), 0..3) => format!("{outer} + 1..{array}.len()"),
            (Some(outer), 3) => format!("0..{outer}.min({array}.len())"),
            (_, 4) => format!("1..{array}.len()"),
            (_, 5) => format!("0..{array}.len() - 1"),
            (_, 6) => format!("0..={array}.len() - 1"),
            (_, 7) => format!("{}..={array}.len()", self.rng.i8(-1..2)),
            _ => format!("0..{array}.len()"),
        }
    }

    fn over_indices(&mut self, (): ()) -> Option<String> {
        let (array, trips) = self.sequence(|_| true)?;
        let (range, counter) = (self.indices_of(&array.name), self.counter(0, trips));
        Some(format!("for {} in {range} {{\n{}}}\n", counter.index, self.body(&counter)))
    }

    fn over_elements(&mut self, (): ()) -> Option<String> {
        let (array, trips) = self.sequence(|_| true)?;
        let (counter, element) = (self.counter(0, trips), self.declare(array.ty.element()?, false));
        Some(format!("for {}, {element} in {} {{\n{}}}\n", counter.index, array.name, self.body(&counter)))
    }

    fn over_entries(&mut self, (): ()) -> Option<String> {
        let (map, trips) = (self.variable(|variable| variable.ty == Ty::Map)?.name, self.most_elements(Ty::Map));
        self.buy(trips * TRIP, 1)?;
        let (counter, value) = (self.counter(0, trips), self.declare(Ty::Int, false));
        Some(format!("for {}, {value} in {map} {{\n{}}}\n", counter.index, self.body(&counter)))
    }

    /// The kind of loop that can be vectorised, over arrays that may be one and the same.
    fn element_wise(&mut self, (): ()) -> Option<String> {
        let (array, trips) = self.sequence(|ty| matches!(ty, Ty::Ints | Ty::Floats))?;
        let element = array.ty.element()?;
        let operators: &[&str] =
            if element == Ty::Int { &["+", "-", "*", "^", "&", "|"] } else { &["+", "-", "*", "/"] };
        let invariant = self.variable(|variable| variable.ty == element).map(|variable| variable.name);
        let (range, counter) = (self.indices_of(&array.name), self.counter(0, trips));
        let access = |g: &mut Self| {
            let name = g.variable(|variable| variable.ty == array.ty).map(|variable| variable.name).unwrap_or_default();
            format!("{name}[{}{}]", counter.index, g.pick(&["", "", "", "", "", "", "", " + 1", " - 1"]))
        };
        let line = |g: &mut Self| {
            g.spend(Cost { steps: trips * TRIP, allocations: 0 });
            let other = match g.rng.u8(..4) {
                0 => invariant.clone().unwrap_or_else(|| g.construct(element)),
                1 if element == Ty::Int => counter.index.clone(),
                _ => access(g),
            };
            let total = g.variable(|variable| variable.ty == element && variable.assignable).map(|total| total.name);
            let (target, assign) = match g.rng.u8(..3) {
                0 if element == Ty::Int => (total.unwrap_or("h".into()), g.pick(operators)),
                0 | 1 => (total.filter(|_| g.one_in(4)).unwrap_or_else(|| access(g)), g.pick(operators)),
                _ => (access(g), ""),
            };
            statement(&format!("{target} {assign}= {} {} {other};\n", access(g), g.pick(operators)))
        };
        let body: String = (0..self.pick(&[1, 1, 2, 3])).map(|_| line(self)).collect();
        Some(format!("for {} in {range} {{\n{body}}}\n", counter.index))
    }

    /// `while` and `loop`, counting up or down by steps.
    fn with_counter(&mut self, (): ()) -> Option<String> {
        let (trips, step) = (self.trips(), self.pick(&[1, 1, 1, 2, 3]));
        let (end, also) = (self.bound(trips as i64 * step), self.one_in(4).then(|| self.expression(Ty::Bool)));
        let (limit, also) = (self.fresh("n"), also.map(|also| format!(" && {also}")).unwrap_or_default());
        let form = self.rng.u8(..4);
        let counter = Loop { may_continue: form >= 2, ..self.counter(0, trips) };
        let (i, body) = (&counter.index, self.body(&counter));
        let code = match form {
            0 => format!("var {i} = 0;\nwhile {i} < {limit}{also} {{\n{body}{i} += {step};\n}}\n"),
            1 => format!("var {i} = 0;\nloop {{\n{body}{i} += {step};\nif {i} >= {limit} {{ break; }}\n}}\n"),
            2 => format!("var {i} = {limit};\nwhile {i} > 0{also} {{\n{i} -= {step};\n{body}}}\n"),
            _ => format!("var {i} = -1;\nloop {{\n{i} += {step};\nif {i} >= {limit} {{ break; }}\n{body}}}\n"),
        };
        Some(format!("let {limit} = {end};\n{code}"))
    }

    /// Nodes may form a ring, so this counts too.
    fn along_chain(&mut self, (): ()) -> Option<String> {
        let (start, trips) = (self.variable(|variable| variable.ty == Ty::Node)?.name, self.trips());
        let (cursor, counter, node) = (self.fresh("at"), self.counter(0, trips), self.declare(Ty::Node, false));
        let (i, body) = (&counter.index, self.body(&counter));
        let step = format!("{i} += 1;\nif {i} >= {trips} {{ break; }}\n{cursor} = {node}.next;\n");
        Some(format!("var {cursor}: Node? = {start};\nvar {i} = -1;\nwhile let {node} = {cursor} {{\n{step}{body}}}\n"))
    }
}
