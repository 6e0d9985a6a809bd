//! Loops. Every `for`, and `[EXPR; n]`, has one of two shapes, which the optimiser knows as counted:
//!
//! ```text
//! header(i): poll; branch i < end, body, exit        header(i): poll; body
//! latch:     jump header(i + 1)                      latch:     branch i == last, exit, header(i + 1)
//! ```

use smallvec::smallvec;

use super::builder::{Label, Scope, Val};
use super::expr::{Lowering, one};
use super::layouts::{Record, inner};
use crate::mir::{Compare, PollKind, Value};
use crate::typed::{Condition, ExprId, LocalId, Type};

#[derive(Clone, Copy)]
enum End<'r> {
    Before(Value),
    After(Value),
    /// The length that a list has at each trip.
    OfList(&'r Record, Value),
}

impl Lowering<'_, '_> {
    /// Lowers a body that `break` leaves for `exit`. It goes on where the next trip is due.
    fn loop_body(&mut self, body: ExprId, exit: &mut Label, next: Label) -> Option<()> {
        self.b.scopes.push(Scope::Loop { exit: std::mem::take(exit), next });
        let finished = self.expr(body);
        let Some(Scope::Loop { exit: broken, mut next }) = self.b.scopes.pop() else { unreachable!("scopes nest") };
        *exit = broken;
        if finished.is_some() {
            self.b.goto(&mut next, &[]);
        }
        self.b.place(next).map(drop)
    }

    pub fn uncounted_loop(&mut self, id: ExprId, condition: Option<Condition>, body: ExprId) -> Option<Val> {
        let variables = self.assigned(id);
        let mut exit = Label::new(&variables);
        let header = self.b.open_loop(PollKind::BackEdge, &variables, &[]);
        if condition.is_none_or(|condition| self.condition(condition, &mut exit).is_some())
            && self.loop_body(body, &mut exit, Label::new(&variables)).is_some()
        {
            self.b.repeat(&header, &[]);
        }
        self.b.place(exit)
    }

    /// `trip` gets the index and the loop's exit, and evaluates `body`.
    fn counted_loop(
        &mut self,
        start: Value,
        end: End<'_>,
        body: ExprId,
        trip: impl FnOnce(&mut Self, Value, &mut Label) -> Option<()>,
    ) -> Option<Val> {
        let variables = self.assigned(body);
        let mut exit = Label::new(&variables);
        if let End::After(last) = end {
            let runs = self.b.compare(Compare::Le, start, last);
            if self.b.expect(runs, true, &mut exit).is_none() {
                return self.b.place(exit);
            }
        }
        let header = self.b.open_loop(PollKind::Counted, &variables, &[start]);
        let index = header.carried[0];
        let limit = match end {
            End::Before(limit) => Some(limit),
            End::OfList(record, list) => Some(self.b.read_named(record, list, "count")),
            End::After(_) => None,
        };
        if let Some(limit) = limit {
            let inside = self.b.compare(Compare::Lt, index, limit);
            self.b.expect(inside, true, &mut exit);
        }
        if trip(self, index, &mut exit).is_some() {
            let next = self.b.add(index, 1);
            if let End::After(last) = end {
                let is_last = self.b.compare(Compare::Eq, index, last);
                self.b.expect(is_last, false, &mut exit);
            }
            self.b.repeat(&header, &[next]);
        }
        self.b.place(exit)
    }

    pub fn for_range(
        &mut self,
        local: LocalId,
        start: ExprId,
        end: ExprId,
        inclusive: bool,
        body: ExprId,
    ) -> Option<Val> {
        let (start, end) = (self.single(start)?, self.single(end)?);
        let end = if inclusive { End::After(end) } else { End::Before(end) };
        self.counted_loop(start, end, body, |this, index, exit| {
            this.declare(local, smallvec![index]);
            this.loop_body(body, exit, exit.sibling())
        })
    }

    pub fn for_each(&mut self, key: Option<LocalId>, value: LocalId, collection: ExprId, body: ExprId) -> Option<Val> {
        let (object, ty) = (self.single(collection)?, self.ty(collection));
        let list = match &ty {
            Type::Adt(id, _) if Some(*id) == self.b.load.checked.prelude_adt("Map") => {
                return self.for_entries(key.expect("a loop over a map names its key"), value, object, &ty, body);
            }
            Type::Adt(..) => Some(self.b.load.records(&ty)),
            _ => None,
        };
        let end = match &list {
            Some(list) => End::OfList(&list[0], object),
            None => End::Before(self.b.length(object)),
        };
        let (element, zero) = (self.local_type(value), self.b.int(0));
        self.counted_loop(zero, end, body, |this, index, exit| {
            let item = match &list {
                Some(list) => {
                    let items = this.b.read_named(&list[0], object, "items");
                    this.b.get_slot(&element, items, index)?
                }
                None => this.b.get(&element, object, index),
            };
            if let Some(key) = key {
                this.declare(key, smallvec![index]);
            }
            this.declare(value, item);
            this.loop_body(body, exit, exit.sibling())
        })
    }

    fn for_entries(&mut self, key: LocalId, value: LocalId, map: Value, map_type: &Type, body: ExprId) -> Option<Val> {
        let entries = self.b.call_method(map_type, "_entries", &[map])?[0];
        let Type::Adt(_, args) = map_type else { unreachable!("it is a map") };
        let adt = self.b.load.checked.prelude_adt("_Entries").expect("the prelude declares it");
        let ty = Type::Adt(adt, args.clone());
        let record = &self.b.load.records(&ty)[0];
        let [first, end, keys, values] =
            ["first", "end", "key_column", "value_column"].map(|name| self.b.read_named(record, entries, name));

        let finish = self.b.method_instance(&ty, "_finish");
        self.b.scopes.push(Scope::Entries(entries, finish));
        let outcome = self.counted_loop(first, End::Before(end), body, |this, index, exit| {
            let mut next = exit.sibling();
            let skipped = this.b.call_method(&ty, "_skips", &[entries, index])?[0];
            this.b.expect(skipped, false, &mut next)?;
            for (local, column) in [(key, keys), (value, values)] {
                let item = this.b.get_slot(&this.local_type(local), column, index)?;
                this.declare(local, item);
            }
            this.loop_body(body, exit, next)
        });
        let scope = self.b.scopes.pop().expect("scopes nest");
        outcome.inspect(|_| self.b.close(&scope))
    }

    /// `[element; length]`. A `break` in `element` belongs to an enclosing loop.
    pub fn repeat(&mut self, id: ExprId, length: ExprId, element: ExprId) -> Option<Val> {
        let (length, ty) = (self.single(length)?, self.ty(id));
        let array = self.b.new_array(inner(&ty), length)?;
        if !self.is_zero_bits(element) {
            let zero = self.b.int(0);
            self.counted_loop(zero, End::Before(length), element, |this, index, _| {
                let value = this.expr(element)?;
                this.b.set(inner(&ty), array, index, &value);
                Some(())
            })?;
        }
        one(array)
    }
}
