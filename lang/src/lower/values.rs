//! Operations on Still values: optionals, records, arrays and division, with the checks that the language asks for.

use smallvec::smallvec;

use super::builder::{Builder, Label, Val};
use super::layouts::{Record, Repr, inner, is_nested};
use crate::mir::{Binary, Compare, Const, Fault, Field, LayoutId, Op, Static, Ty, Unary, Value, Values};
use crate::stack::deeper;
use crate::typed::{Constant, Type};

/// What a collection throws on finding a slot that it never set.
const RACE: &str = "a collection was changed by another thread while in use";

impl Builder<'_, '_> {
    pub fn literal(&mut self, constant: &Constant) -> Value {
        match constant {
            Constant::Int(n) => self.int(*n),
            Constant::Float(x) => self.constant(Const::Float(x.to_bits())),
            Constant::Bool(b) => self.bool(*b),
            Constant::Str(text) => self.immortal(Static::Str(text.clone())),
        }
    }

    pub fn string(&mut self, text: &str) -> Value {
        self.immortal(Static::Str(text.into()))
    }

    pub fn immortal(&mut self, object: Static) -> Value {
        let id = self.load.static_id(object);
        self.constant(Const::Static(id))
    }

    pub fn known_static(&self, value: Value) -> Option<&Static> {
        match self.known(value)? {
            Const::Static(id) => Some(&self.load.linker.program.statics[id]),
            _ => None,
        }
    }

    /// `Div` or `Rem` of two `int`s.
    pub fn divide(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let nonzero = self.compare_with(Compare::Ne, b, 0);
        self.check(nonzero, Fault::DivisionByZero)?;
        let mut done = Label::default();
        let ordinary = self.compare_with(Compare::Ne, b, -1);
        let divides = self.unless(ordinary, true, |builder| {
            if builder.known(b).is_none() {
                builder.mark_cold();
            }
            let result = if op == Binary::Div { builder.unary(Unary::Neg, a) } else { builder.int(0) };
            builder.goto(&mut done, &[result]);
        });
        let result = divides.map(|()| smallvec![self.binary(op, a, b)]);
        self.arrive(&mut done, result);
        Some(self.place(done)?[0])
    }

    // Optionals

    pub fn nil(&mut self, optional: &Type) -> Val {
        Repr::of(optional).registers().into_iter().map(|ty| self.constant_of_bits(ty, 0)).collect()
    }

    /// Makes a value of type `ty` an optional.
    pub fn wrap(&mut self, mut value: Val, ty: &Type) -> Val {
        match Repr::of(ty) {
            Repr::Object => {}
            Repr::Nothing | Repr::Scalar(_) => value.insert(0, self.int(1)),
            Repr::Nullable => {
                let present = self.is_present(&value);
                let layers = self.unary(Unary::BoolToInt, present);
                value.insert(0, self.add(layers, 1));
            }
            Repr::Tagged(_) => value[0] = self.add(value[0], 1),
        }
        value
    }

    pub fn is_present(&mut self, optional: &[Value]) -> Value {
        self.compare_with(Compare::Ne, optional[0], 0)
    }

    /// Takes a layer off a value of type `optional` that a branch has shown to be present.
    pub fn unwrap_present(&mut self, mut value: Val, optional: &Type) -> Val {
        match Repr::of(inner(optional)) {
            Repr::Object => value[0] = self.narrow(value[0]),
            Repr::Nothing | Repr::Scalar(_) | Repr::Nullable => _ = value.remove(0),
            Repr::Tagged(_) => value[0] = self.add(value[0], -1),
        }
        value
    }

    /// Takes off a layer, or goes to `absent`.
    pub fn unwrap_or_goto(&mut self, value: Val, optional: &Type, absent: &mut Label) -> Option<Val> {
        let present = self.is_present(&value);
        self.expect(present, true, absent)?;
        Some(self.unwrap_present(value, optional))
    }

    /// The outcome of `present` for what is inside an optional, or that of `absent`. Neither may assign a variable.
    pub fn map_or(
        &mut self,
        value: Val,
        optional: &Type,
        absent: impl FnOnce(&mut Self) -> Option<Val>,
        present: impl FnOnce(&mut Self, Val) -> Option<Val>,
    ) -> Option<Val> {
        let (mut is_nil, mut done) = (Label::default(), Label::default());
        let outcome =
            self.unwrap_or_goto(value, optional, &mut is_nil).and_then(|inside| deeper(|| present(self, inside)));
        self.arrive(&mut done, outcome);
        let outcome = self.place(is_nil).and_then(|_| absent(self));
        self.arrive(&mut done, outcome);
        self.place(done)
    }

    pub fn narrow(&mut self, reference: Value) -> Value {
        self.value(Op::Narrow(reference), Ty::Ref)
    }

    /// The one word that holds a value where it can be overwritten. `()` has none.
    pub fn word_of(&mut self, value: &[Value], ty: &Type) -> Option<Value> {
        if !matches!(Repr::of(ty), Repr::Tagged(_)) {
            return value.first().copied();
        }
        let (layout, mut done) = (self.load.box_layout(ty), Label::default());
        let present = self.is_present(value);
        let boxes = self.unless(present, true, |builder| {
            let null = builder.constant(Const::Null);
            builder.goto(&mut done, &[null]);
        });
        let fields = value[usize::from(!is_nested(ty))..].into();
        let boxed = boxes.map(|()| self.emit(Op::New { layout, fields }, &[Ty::Ref]));
        self.arrive(&mut done, boxed);
        self.place(done).map(|word| word[0])
    }

    fn value_of_word(&mut self, word: Value, ty: &Type) -> Val {
        let repr = Repr::of(ty);
        match repr {
            Repr::Nothing => return Val::new(),
            Repr::Tagged(_) => {}
            _ => return smallvec![word],
        }
        let (layout, mut done) = (self.load.box_layout(ty), Label::default());
        let present = self.is_present(&[word]);
        self.unless(present, true, |builder| {
            let nil = builder.nil(ty);
            builder.goto(&mut done, &nil);
        });
        let object = self.narrow(word);
        let mut value = if is_nested(ty) { Val::new() } else { smallvec![self.int(1)] };
        let stored = &repr.registers()[value.len()..];
        value.extend(self.load_fields(layout, 0, object, stored));
        self.goto(&mut done, &value);
        self.place(done).expect("both paths arrive")
    }

    // Records

    fn load_fields(&mut self, layout: LayoutId, first: u32, object: Value, types: &[Ty]) -> Val {
        let load = |(index, &ty)| self.value(Op::Load { field: Field { layout, index }, object }, ty);
        (first..).zip(types).map(load).collect()
    }

    /// `members` are in the record's order.
    pub fn make(&mut self, record: &Record, members: &[Val]) -> Value {
        if members.is_empty() && !record.mutable {
            return self.immortal(Static::Empty(record.layout));
        }
        let mut fields = Values::new();
        for (value, member) in members.iter().zip(&record.members) {
            match record.mutable {
                true => fields.extend(self.word_of(value, &member.ty)),
                false => fields.extend_from_slice(value),
            }
        }
        self.value(Op::New { layout: record.layout, fields }, Ty::Ref)
    }

    pub fn read(&mut self, record: &Record, object: Value, index: usize) -> Val {
        let member = &record.members[index];
        let repr = Repr::of(&member.ty);
        match repr.word() {
            Some(word) if record.mutable => {
                let word = self.load_fields(record.layout, member.field, object, &[word])[0];
                self.value_of_word(word, &member.ty)
            }
            _ => self.load_fields(record.layout, member.field, object, &repr.registers()),
        }
    }

    /// A field of one of the prelude's structs that is a single value.
    pub fn read_named(&mut self, record: &Record, object: Value, name: &str) -> Value {
        self.read(record, object, record.index_of(name))[0]
    }

    pub fn write(&mut self, record: &Record, object: Value, index: usize, value: &[Value]) {
        let member = &record.members[index];
        if let Some(value) = self.word_of(value, &member.ty) {
            let field = Field { layout: record.layout, index: member.field };
            self.effect(Op::Store { field, object, value, barrier: self.ty(value) == Ty::Ref });
        }
    }

    // Arrays

    /// An array of zero bits.
    pub fn new_array(&mut self, element: &Type, length: Value) -> Option<Value> {
        let zero = self.int(0);
        let valid = self.compare(Compare::Le, zero, length);
        self.check(valid, Fault::NegativeLength(length))?;
        let layout = self.load.array_layout(element);
        Some(self.value(Op::NewArray { layout, length }, Ty::Ref))
    }

    pub fn length(&mut self, array: Value) -> Value {
        self.value(Op::Length(array), Ty::Int)
    }

    pub fn check_index(&mut self, index: Value, length: Value) -> Option<()> {
        let inside = self.compare(Compare::Below, index, length);
        self.check(inside, Fault::IndexOutOfBounds { index, length })
    }

    pub fn check_bounds(&mut self, array: Value, index: Value) -> Option<()> {
        let length = self.length(array);
        self.check_index(index, length)
    }

    /// Unchecked, like `set_word`, `get` and `set`.
    pub fn get_word(&mut self, element: &Type, array: Value, index: Value) -> Value {
        let layout = self.load.array_layout(element);
        self.value(Op::Get { layout, array, index }, Repr::of(element).element().ty())
    }

    pub fn set_word(&mut self, element: &Type, array: Value, index: Value, value: Value) {
        let layout = self.load.array_layout(element);
        self.effect(Op::Set { layout, array, index, value, barrier: self.ty(value) == Ty::Ref });
    }

    pub fn get(&mut self, element: &Type, array: Value, index: Value) -> Val {
        let word = self.get_word(element, array, index);
        self.value_of_word(word, element)
    }

    pub fn set(&mut self, element: &Type, array: Value, index: Value, value: &[Value]) {
        if let Some(word) = self.word_of(value, element) {
            self.set_word(element, array, index, word);
        }
    }

    /// An element of a collection's storage, where a race can expose a slot that was never set.
    pub fn get_slot(&mut self, element: &Type, array: Value, index: Value) -> Option<Val> {
        self.check_bounds(array, index)?;
        let value = self.get(element, array, index);
        if Repr::of(element) != Repr::Object {
            return Some(value);
        }
        let is_set = self.is_present(&value);
        self.unless(is_set, true, |builder| {
            let message = builder.string(RACE);
            builder.throw::<()>(Fault::Message(message));
        })?;
        Some(smallvec![self.narrow(value[0])])
    }
}
