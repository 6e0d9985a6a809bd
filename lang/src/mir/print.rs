//! MIR as text, for dumps, snapshots and the verifier's reports.

use std::fmt::{self, Display, Formatter};

use super::{
    Atomic, Const, Edge, Fault, Field, FrameState, Function, Inst, Op, Program, Source, Static, Terminator, Value,
};

impl Function {
    /// The function's text. The alternate form, `{:#}`, adds frame states.
    pub fn display<'a>(&'a self, program: &'a Program) -> impl Display + 'a {
        Printer { program, function: self }
    }
}

impl Inst {
    /// The instruction's text. The alternate form, `{:#}`, adds its frame state.
    pub fn display<'a>(&'a self, program: &'a Program, function: &'a Function) -> impl Display + 'a {
        fmt::from_fn(move |f| Printer { program, function }.inst(f, self))
    }
}

struct Printer<'a> {
    program: &'a Program,
    function: &'a Function,
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A variant's name as a mnemonic: `ShrUnsigned` is `shr_unsigned`.
fn mnemonic(variant: impl fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.args.is_empty() {
            true => write!(f, "{}", self.target),
            false => write!(f, "{}({})", self.target, list(&self.args)),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Source::Value(value) => write!(f, "{value}"),
            Source::Object(index) => write!(f, "#{index}"),
        }
    }
}

impl Display for Printer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "fn {}", self.function.name)?;
        if !self.function.results.is_empty() {
            write!(f, " -> {}", list(self.function.results.iter().map(mnemonic)))?;
        }
        for (block, data) in self.function.blocks.iter_enumerated() {
            write!(f, "\n{block}")?;
            if !data.params.is_empty() {
                write!(f, "({})", self.typed(&data.params))?;
            }
            f.write_str(if data.cold { ": cold" } else { ":" })?;
            for inst in &data.insts {
                f.write_str("\n    ")?;
                self.inst(f, inst)?;
            }
            f.write_str("\n    ")?;
            self.terminator(f, &data.terminator)?;
        }
        writeln!(f)
    }
}

impl Printer<'_> {
    fn typed(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| format!("{value}: {}", mnemonic(self.function.values[value]))))
    }

    fn field(&self, object: Value, field: Field) -> String {
        format!("{object}.{}", self.program.field(field).name)
    }

    fn inst(&self, f: &mut Formatter<'_>, inst: &Inst) -> fmt::Result {
        if !inst.results.is_empty() {
            write!(f, "{} = ", self.typed(&inst.results))?;
        }
        self.op(f, &inst.op)?;
        match &inst.state {
            Some(state) if f.alternate() => self.state(f, state),
            _ => Ok(()),
        }
    }

    fn constant(&self, f: &mut Formatter<'_>, constant: Const) -> fmt::Result {
        match constant {
            Const::Int(int) => write!(f, "{int}"),
            Const::Float(bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Const::Bool(bool) => write!(f, "{bool}"),
            Const::Null => f.write_str("null"),
            Const::Static(id) => match &self.program.statics[id] {
                Static::Str(text) => write!(f, "{text:?}"),
                Static::Empty(layout) => write!(f, "static {}", self.program.layouts[*layout].name),
            },
        }
    }

    fn op(&self, f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
        let Program { layouts, functions, natives, .. } = self.program;
        let suffix = |barrier: &bool| if *barrier { " with barrier" } else { "" };
        match op {
            Op::Const(constant) => self.constant(f, *constant),
            Op::Unary(op, a) => write!(f, "{} {a}", mnemonic(op)),
            Op::Binary(op, a, b) => write!(f, "{} {a}, {b}", mnemonic(op)),
            Op::Compare(op, a, b) => write!(f, "{} {a}, {b}", mnemonic(op)),
            Op::Select { condition, then, otherwise } => write!(f, "select {condition}, {then}, {otherwise}"),
            Op::Splat(a) => write!(f, "splat {a}"),
            Op::Pair(a, b) => write!(f, "pair {a}, {b}"),
            Op::Lane(a, lane) => write!(f, "lane {a}, {lane}"),
            Op::BlackBox(a) => write!(f, "black_box {a}"),
            Op::Narrow(a) => write!(f, "narrow {a}"),
            Op::LayoutOf(a) => write!(f, "layout_of {a}"),
            Op::SyncWord(a) => write!(f, "sync_word {a}"),
            Op::New { layout, fields } => write!(f, "new {}({})", layouts[*layout].name, list(fields)),
            Op::NewArray { layout, length } => write!(f, "new_array {}, {length}", layouts[*layout].name),
            Op::Load { field, object } => write!(f, "load {}", self.field(*object, *field)),
            Op::Store { field, object, value, barrier } => {
                write!(f, "store {}, {value}{}", self.field(*object, *field), suffix(barrier))
            }
            Op::Length(a) => write!(f, "length {a}"),
            Op::Get { array, index, .. } => write!(f, "get {array}[{index}]"),
            Op::Set { array, index, value, barrier, .. } => {
                write!(f, "set {array}[{index}], {value}{}", suffix(barrier))
            }
            Op::StringWord { string, index } => write!(f, "string_word {string}[{index}]"),
            Op::Atomic { field, object, access } => {
                let field = self.field(*object, *field);
                match access {
                    Atomic::Load => write!(f, "atomic_load {field}"),
                    Atomic::Store(value) => write!(f, "atomic_store {field}, {value}"),
                    Atomic::Add(value) => write!(f, "atomic_add {field}, {value}"),
                    Atomic::CompareSwap { old, new } => write!(f, "compare_swap {field}, {old}, {new}"),
                }
            }
            Op::Lock(a) => write!(f, "lock {a}"),
            Op::Unlock => f.write_str("unlock"),
            Op::Call { callee, args } => write!(f, "call {}({})", functions[*callee].name, list(args)),
            Op::CallClosure { args } => write!(f, "call_closure({})", list(args)),
            Op::CallNative { native, args } => write!(f, "call_native {}({})", natives[*native].name, list(args)),
            Op::Throw(Fault::IndexOutOfBounds { index, length }) => write!(f, "throw out_of_bounds {index}, {length}"),
            Op::Throw(Fault::NegativeLength(a)) => write!(f, "throw negative_length {a}"),
            Op::Throw(Fault::Message(a)) => write!(f, "throw message {a}"),
            Op::Throw(Fault::Error(a)) => write!(f, "throw {a}"),
            Op::Throw(fault) => write!(f, "throw {}", mnemonic(fault)),
            Op::Poll(kind) => write!(f, "poll {}", mnemonic(kind)),
            Op::Deoptimize => f.write_str("deoptimize"),
        }
    }

    fn state(&self, f: &mut Formatter<'_>, state: &FrameState) -> fmt::Result {
        f.write_str("  ;")?;
        for frame in &state.frames {
            let values = list(frame.values.iter().map(|(local, source)| format!("{local}={source}")));
            write!(f, " {}@{}.{}[{values}]", frame.function.name, frame.at.block, frame.at.index)?;
        }
        for (index, object) in state.objects.iter().enumerate() {
            write!(f, " #{index}={}({})", self.program.layouts[object.layout].name, list(&object.fields))?;
        }
        Ok(())
    }

    fn terminator(&self, f: &mut Formatter<'_>, terminator: &Terminator) -> fmt::Result {
        match terminator {
            Terminator::Jump(edge) => write!(f, "jump {edge}"),
            Terminator::Branch { condition, then, otherwise } => write!(f, "branch {condition}, {then}, {otherwise}"),
            Terminator::Switch { value, cases, default } => {
                let cases = list(cases.iter().map(|(case, block)| format!("{case}: {block}")));
                write!(f, "switch {value}, [{cases}], {default}")
            }
            Terminator::Try { inst, ok, catch } => {
                write!(f, "try {ok}, catch {catch}: ")?;
                self.inst(f, inst)
            }
            Terminator::Return(values) if values.is_empty() => f.write_str("return"),
            Terminator::Return(values) => write!(f, "return {}", list(values)),
            Terminator::Unreachable => f.write_str("unreachable"),
        }
    }
}
