//! `==`, hashing and printing, for any type.
//!
//! Structs and enums get a function for each, and every other type is dealt with in place. An enum's `==` and hash
//! loop over the last field of its own type, so a list of any length takes no stack; what nests deeply in other ways
//! ends in a stack overflow that the script can catch.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::builder::{Builder, Header, Label, Val, Variables};
use super::expr::one;
use super::layouts::{Record, Repr, inner};
use super::load::{Instance, Load};
use crate::mir::{
    Author, Compare, Effects, FuncId, Function, InlineHint, Op, PollKind, Static, Terminator, Ty, Unary, Value,
};
use crate::stack::deeper;
use crate::typed::{AdtKind, Type};

/// A string literal up to this many bytes is compared in place.
const SHORT_LITERAL: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Derived {
    /// `(a, b) -> bool`
    Equal,
    /// `(state, value) -> int`
    Hash,
    /// `(value, printer)`
    Show,
}

pub(super) fn lower(load: &mut Load<'_>, id: FuncId, derived: Derived, ty: &Type) -> Function {
    let Type::Adt(adt, _) = ty else { unreachable!("only structs and enums have functions of their own") };
    let (suffix, first, result) = match derived {
        Derived::Equal => ("equal", Repr::Object, Type::Bool),
        Derived::Hash => ("hash", Repr::Scalar(Ty::Int), Type::Int),
        Derived::Show => ("show", Repr::Object, Type::Unit),
    };
    let (name, span) = (format!("{}::{{{suffix}}}", load.type_name(ty)).into(), load.checked.adts[*adt].span);
    let mut builder = Builder::new(load, id, name, Author::Compiler, span, &result);
    let params = [builder.parameter(first)[0], builder.parameter(Repr::Object)[0]];
    let result = match derived {
        Derived::Equal => builder.equal_body(ty, params),
        Derived::Hash => builder.hash_body(ty, params),
        Derived::Show => builder.show_body(ty, params),
    };
    builder.finish(result)
}

/// The member that is left for the next trip round a loop.
fn tail_of(variant: &Record, ty: &Type) -> Option<usize> {
    variant.members.iter().rposition(|member| member.ty == *ty)
}

impl Load<'_> {
    /// Whether a value may be unequal to itself. Type arguments count whether they are used or not, so that the search
    /// ends even where a type refers to ever larger instances of itself.
    pub(super) fn may_hold_nan(&self, ty: &Type) -> bool {
        let (mut pending, mut seen) = (vec![ty], FxHashSet::default());
        while let Some(ty) = pending.pop() {
            match ty {
                Type::Float => return true,
                Type::Optional(inner) => pending.push(inner),
                Type::Adt(id, args) => {
                    if let AdtKind::Enum(variants) = &self.checked.adts[*id].kind {
                        pending.extend(args.iter());
                        if seen.insert(*id) {
                            pending.extend(variants.iter().flat_map(|variant| &variant.payload));
                        }
                    }
                }
                _ => {}
            }
        }
        false
    }

    /// Whether the type is an enum whose variants are not all single objects.
    fn has_payloads(&self, ty: &Type) -> bool {
        matches!(ty, Type::Adt(id, _) if matches!(&self.checked.adts[*id].kind,
            AdtKind::Enum(variants) if variants.iter().any(|variant| !variant.payload.is_empty())))
    }

    fn printer(&self) -> Type {
        Type::Adt(self.checked.prelude_adt("_Printer").expect("the prelude declares it"), Arc::default())
    }
}

impl Builder<'_, '_> {
    fn call_derived(&mut self, derived: Derived, ty: &Type, args: [Value; 2], results: &[Ty]) -> Val {
        let callee = self.load.instance(Instance::Derived(derived, ty.clone()), self.span);
        self.emit(Op::Call { callee, args: args[..].into() }, results)
    }

    /// Runs `lower` for the variant that has this `layout`. No case may finish.
    fn each_variant(&mut self, variants: &[Record], layout: Value, mut lower: impl FnMut(&mut Self, usize)) {
        let mut cases: Vec<_> =
            variants.iter().map(|variant| (variant.layout.raw().into(), Label::default())).collect();
        if let [tested @ .., (_, last)] = &mut cases[..] {
            self.switch(layout, tested, last);
        }
        for (index, (_, label)) in cases.into_iter().enumerate() {
            if self.place(label).is_some() {
                lower(self, index);
            }
        }
    }

    /// Opens a loop for `params` to go round, if any variant has a tail.
    fn open_chain(&mut self, variants: &[Record], ty: &Type, params: &mut [Value; 2]) -> Option<Header> {
        variants.iter().find_map(|variant| tail_of(variant, ty))?;
        let header = self.open_loop(PollKind::BackEdge, &Variables::default(), params);
        params.copy_from_slice(&header.carried);
        Some(header)
    }

    // Equality

    /// The values that settle `a == b` by one comparison, if there are such.
    fn simple_operands(&self, ty: &Type, a: &Val, b: &Val) -> Option<(Value, Value)> {
        let by_identity = |ty: &Type| *ty != Type::Str && !self.load.has_payloads(ty);
        let is_unique = |value: &Val| matches!(self.known_static(value[0]), Some(Static::Empty(_)));
        let is_nil = |value: &Val| self.known_bits(value[0]) == Some(0);
        let simple = match Repr::of(ty) {
            Repr::Nothing => false,
            Repr::Scalar(_) | Repr::Tagged(None) => true,
            Repr::Object => by_identity(ty) || is_unique(a) || is_unique(b),
            Repr::Nullable => by_identity(inner(ty)) || is_unique(a) || is_unique(b) || is_nil(a) || is_nil(b),
            Repr::Tagged(_) => is_nil(a) || is_nil(b),
        };
        simple.then(|| (a[0], b[0]))
    }

    /// A string and the short literal that it is compared with.
    fn short_literal(&self, a: &Val, b: &Val) -> Option<(Value, Arc<str>)> {
        [(a, b), (b, a)].into_iter().find_map(|(string, literal)| match self.known_static(*literal.first()?)? {
            Static::Str(text) if text.len() <= SHORT_LITERAL => Some((string[0], text.clone())),
            _ => None,
        })
    }

    /// `a == b`, or `a != b`, where that needs no branch.
    fn straight_equality(&mut self, equal: bool, ty: &Type, a: &Val, b: &Val) -> Option<Value> {
        if let Some((a, b)) = self.simple_operands(ty, a, b) {
            return Some(self.compare(if equal { Compare::Eq } else { Compare::Ne }, a, b));
        }
        let same = match ty {
            Type::Unit | Type::Never => self.bool(true),
            Type::Str if self.short_literal(a, b).is_none() => self.call_prelude("_str_equal", &[], &[a[0], b[0]])?[0],
            Type::Adt(..) => self.call_derived(Derived::Equal, ty, [a[0], b[0]], &[Ty::Bool])[0],
            _ => return None,
        };
        Some(if equal { same } else { self.unary(Unary::Not, same) })
    }

    /// The value of `a == b`, or of `a != b`.
    pub fn equality(&mut self, equal: bool, ty: &Type, a: Val, b: Val) -> Option<Value> {
        if let Some(result) = self.straight_equality(equal, ty, &a, &b) {
            return Some(result);
        }
        let (mut differ, mut done) = (Label::default(), Label::default());
        let same = self.expect_equal_parts(ty, a, b, &mut differ).and_then(|()| one(self.bool(equal)));
        self.arrive(&mut done, same);
        let different = self.place(differ).and_then(|_| one(self.bool(!equal)));
        self.arrive(&mut done, different);
        Some(self.place(done)?[0])
    }

    /// Goes on where `a == b` is `equal`, and otherwise to `fails`.
    pub fn expect_equality(&mut self, equal: bool, ty: &Type, a: Val, b: Val, fails: &mut Label) -> Option<()> {
        if let Some(same) = self.straight_equality(true, ty, &a, &b) {
            return self.expect(same, equal, fails);
        }
        if equal {
            return self.expect_equal_parts(ty, a, b, fails);
        }
        let mut differ = Label::default();
        if self.expect_equal_parts(ty, a, b, &mut differ).is_some() {
            self.goto(fails, &[]);
        }
        self.place(differ).map(drop)
    }

    /// For optionals, and for a string against a short literal.
    fn expect_equal_parts(&mut self, ty: &Type, a: Val, b: Val, differ: &mut Label) -> Option<()> {
        if *ty == Type::Str {
            let (string, text) = self.short_literal(&a, &b).expect("any other pair of strings needs no branch");
            let length = self.length(string);
            let same = self.compare_with(Compare::Eq, length, text.len() as i64);
            self.expect(same, true, differ)?;
            for (index, bytes) in (0..).zip(text.as_bytes().chunks(8)) {
                let index = self.int(index);
                let word = self.value(Op::StringWord { string, index }, Ty::Int);
                let expected = bytes.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte));
                let same = self.compare_with(Compare::Eq, word, expected);
                self.expect(same, true, differ)?;
            }
            return Some(());
        }
        let (mut a_is_nil, mut same) = (Label::default(), Label::default());
        if let Some(a) = self.unwrap_or_goto(a, ty, &mut a_is_nil)
            && let Some(b) = self.unwrap_or_goto(b.clone(), ty, differ)
            && deeper(|| self.expect_equality(true, inner(ty), a, b, differ)).is_some()
        {
            self.goto(&mut same, &[]);
        }
        if self.place(a_is_nil).is_some() {
            let present = self.is_present(&b);
            let both_nil = self.expect(present, false, differ);
            self.arrive(&mut same, both_nil.map(|()| Val::new()));
        }
        self.place(same).map(drop)
    }

    fn equal_body(&mut self, ty: &Type, mut params: [Value; 2]) -> Option<Val> {
        let variants = self.load.records(ty);
        let chain = self.open_chain(&variants, ty, &mut params);
        let (mut same, mut differ) = (Label::default(), Label::default());
        if !self.load.may_hold_nan(ty) {
            let identical = self.compare(Compare::Eq, params[0], params[1]);
            self.expect(identical, false, &mut same)?;
        }
        let layouts = params.map(|object| self.value(Op::LayoutOf(object), Ty::Int));
        let same_variant = self.compare(Compare::Eq, layouts[0], layouts[1]);
        self.expect(same_variant, true, &mut differ)?;
        self.each_variant(&variants, layouts[0], |this, index| {
            let (variant, objects) = (&variants[index], params.map(|object| this.narrow(object)));
            let tail = tail_of(variant, ty);
            for (index, member) in variant.members.iter().enumerate().filter(|&(index, _)| Some(index) != tail) {
                let [a, b] = objects.map(|object| this.read(variant, object, index));
                this.expect_equality(true, &member.ty, a, b, &mut differ).expect("members may be equal");
            }
            match chain.as_ref().zip(tail) {
                Some((chain, tail)) => {
                    let tails = objects.map(|object| this.read(variant, object, tail)[0]);
                    this.repeat(chain, &tails);
                }
                None => this.goto(&mut same, &[]),
            }
        });
        if self.place(same).is_some() {
            let result = smallvec![self.bool(true)];
            self.terminate(Terminator::Return(result));
        }
        self.place(differ)?;
        one(self.bool(false))
    }

    // Hashing

    fn mix(&mut self, state: Value, word: Value) -> Option<Value> {
        Some(self.call_prelude("_mix", &[], &[state, word])?[0])
    }

    /// Mixes in the variant's index, which unlike its layout does not depend on the rest of the program.
    fn mix_variant(&mut self, state: Value, layout: Value, variants: &[Record]) -> Option<Value> {
        let index = self.add(layout, variants.first().map_or(0, |first| -i64::from(first.layout.raw())));
        self.mix(state, index)
    }

    pub fn hash_into(&mut self, state: Value, value: Val, ty: &Type) -> Option<Value> {
        match ty {
            Type::Unit => Some(state),
            Type::Int => self.mix(state, value[0]),
            Type::Bool => {
                let word = self.unary(Unary::BoolToInt, value[0]);
                self.mix(state, word)
            }
            Type::Float => Some(self.call_prelude("_hash_float", &[], &[state, value[0]])?[0]),
            Type::Str => Some(self.call_prelude("_hash_str", &[], &[state, value[0]])?[0]),
            Type::Optional(inside) => {
                let present = self.is_present(&value);
                let state = self.hash_into(state, smallvec![present], &Type::Bool)?;
                let with_inside = |this: &mut Self, value| one(this.hash_into(state, value, inside)?);
                Some(self.map_or(value, ty, |_| one(state), with_inside)?[0])
            }
            _ if self.load.has_payloads(ty) => {
                Some(self.call_derived(Derived::Hash, ty, [state, value[0]], &[Ty::Int])[0])
            }
            _ if self.load.is_enum(ty) => {
                let (variants, layout) = (self.load.records(ty), self.value(Op::LayoutOf(value[0]), Ty::Int));
                self.mix_variant(state, layout, &variants)
            }
            // Any reference will do as the type argument, and one instance serves all.
            _ => Some(self.call_prelude("_hash_identity", &[Type::Str], &[state, value[0]])?[0]),
        }
    }

    fn hash_body(&mut self, ty: &Type, mut params: [Value; 2]) -> Option<Val> {
        let variants = self.load.records(ty);
        let chain = self.open_chain(&variants, ty, &mut params);
        let layout = self.value(Op::LayoutOf(params[1]), Ty::Int);
        let start = self.mix_variant(params[0], layout, &variants)?;
        let mut done = Label::default();
        self.each_variant(&variants, layout, |this, index| {
            let (variant, object, mut state) = (&variants[index], this.narrow(params[1]), start);
            let tail = tail_of(variant, ty);
            for (index, member) in variant.members.iter().enumerate().filter(|&(index, _)| Some(index) != tail) {
                let value = this.read(variant, object, index);
                state = this.hash_into(state, value, &member.ty).expect("hashing finishes");
            }
            match chain.as_ref().zip(tail) {
                Some((chain, tail)) => {
                    let tail = this.read(variant, object, tail)[0];
                    this.repeat(chain, &[state, tail]);
                }
                None => this.goto(&mut done, &[state]),
            }
        });
        self.place(done)
    }

    // Printing

    /// Joins strings, and numbers and booleans as they print.
    pub fn concat(&mut self, parts: &[Value]) -> Value {
        match *parts {
            [] => self.string(""),
            [string] if self.ty(string) == Ty::Ref => string,
            _ => {
                let params = parts.iter().map(|&part| self.ty(part)).collect();
                let native = self.load.native("_concat".into(), params, &[Ty::Ref], Effects::Allocates);
                self.value(Op::CallNative { native, args: parts.into() }, Ty::Ref)
            }
        }
    }

    /// A value as `print` shows it, in a form that `concat` takes.
    pub fn concat_part(&mut self, value: Val, ty: &Type, decimals: Option<u32>) -> Option<Value> {
        let text = match (ty, decimals) {
            (Type::Float, Some(decimals)) => {
                let decimals = self.int(decimals.into());
                self.call_prelude("_float_fixed", &[], &[value[0], decimals])
            }
            (Type::Int | Type::Float | Type::Bool | Type::Str, _) => Some(value),
            (Type::Unit, _) => one(self.string("()")),
            (Type::Optional(inside), _) => {
                let present = |this: &mut Self, value| {
                    let part = this.concat_part(value, inside, decimals)?;
                    one(this.concat(&[part]))
                };
                self.map_or(value, ty, |this| one(this.string("nil")), present)
            }
            _ => self.call_prelude("_to_str", std::slice::from_ref(ty), &value),
        };
        Some(text?[0])
    }

    /// An `int`, `float`, `bool` or `str` as it looks inside a container.
    pub fn quoted(&mut self, value: Value, ty: &Type) -> Option<Value> {
        match ty {
            Type::Str => Some(self.call_prelude("_quote", &[], &[value])?[0]),
            _ => Some(self.concat(&[value])),
        }
    }

    fn tell_printer(&mut self, printer: Value, method: &str, argument: Value) -> Option<()> {
        self.call_method(&self.load.printer(), method, &[printer, argument]).map(drop)
    }

    fn show_text(&mut self, printer: Value, text: &str) -> Option<()> {
        let text = self.string(text);
        self.tell_printer(printer, "text", text)
    }

    /// Gives `printer` the value as it looks inside a container.
    pub fn show(&mut self, value: Val, ty: &Type, printer: Value) -> Option<()> {
        match ty {
            Type::Unit => self.show_text(printer, "()"),
            Type::Fn(_) => self.show_text(printer, "<fn>"),
            Type::Optional(inside) => {
                let absent = |this: &mut Self| this.show_text(printer, "nil").map(|()| Val::new());
                let present = |this: &mut Self, value| this.show(value, inside, printer).map(|()| Val::new());
                self.map_or(value, ty, absent, present).map(drop)
            }
            Type::Array(element) => {
                let length = self.length(value[0]);
                self.call_prelude("_show_elements", std::slice::from_ref(element), &[value[0], length, printer])
                    .map(drop)
            }
            Type::Adt(id, _) => match &self.load.checked.adts[*id] {
                adt if matches!(adt.kind, AdtKind::Opaque) => self.show_text(printer, &format!("<{}>", adt.name)),
                adt if self.load.author(adt.span) == Author::Prelude => {
                    self.call_method(ty, "_show", &[value[0], printer]).map(drop)
                }
                _ => {
                    self.call_derived(Derived::Show, ty, [value[0], printer], &[]);
                    Some(())
                }
            },
            _ => {
                let text = self.quoted(value[0], ty)?;
                self.tell_printer(printer, "text", text)
            }
        }
    }

    fn show_body(&mut self, ty: &Type, [object, printer]: [Value; 2]) -> Option<Val> {
        self.function.hint = InlineHint::Never;
        let Type::Adt(id, _) = ty else { unreachable!("it is a struct or an enum") };
        let (adt, records) = (&self.load.checked.adts[*id], self.load.records(ty));
        // Every cycle passes through one of the script's own types.
        let holds_others = |ty: &Type| ty.contains(&|part| matches!(part, Type::Adt(..)));
        let may_be_cyclic = records.iter().flat_map(|record| &record.members).any(|member| holds_others(&member.ty));
        if may_be_cyclic {
            self.tell_printer(printer, "enter", object)?;
        }
        if let AdtKind::Enum(variants) = &adt.kind {
            let (layout, mut done) = (self.value(Op::LayoutOf(object), Ty::Int), Label::default());
            self.each_variant(&records, layout, |this, index| {
                let object = this.narrow(object);
                let shown = this.show_record(&variants[index].name, &records[index], object, printer);
                this.arrive(&mut done, shown.map(|()| Val::new()));
            });
            self.place(done)?;
        } else {
            self.show_record(&adt.name, &records[0], object, printer)?;
        }
        if may_be_cyclic {
            self.tell_printer(printer, "leave", object)?;
        }
        Some(Val::new())
    }

    /// `P { x: 1, y: 2 }` or `Add(1, 2)`; the name alone if there are no members.
    fn show_record(&mut self, name: &str, record: &Record, object: Value, printer: Value) -> Option<()> {
        let (open, close) = if record.mutable { (" { ", " }") } else { ("(", ")") };
        for (index, member) in record.members.iter().enumerate() {
            let mut lead = if index == 0 { format!("{name}{open}") } else { ", ".into() };
            if record.mutable {
                lead += &format!("{}: ", member.name);
            }
            self.show_text(printer, &lead)?;
            let value = self.read(record, object, index);
            self.show(value, &member.ty, printer)?;
        }
        self.show_text(printer, if record.members.is_empty() { name } else { close })
    }
}
