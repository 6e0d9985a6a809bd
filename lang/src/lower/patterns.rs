//! Lowers `match`.
//!
//! Each run of arms that can be told apart by an integer or a variant becomes one switch, and what fails there goes
//! on to the next run. That keeps the code linear in the patterns, where a decision tree can be exponential.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::builder::{Label, Val};
use super::expr::Lowering;
use super::layouts::inner;
use crate::mir::{Compare, Op, Ty, Value};
use crate::stack::deeper;
use crate::typed::{Constant, ExprId, LocalId, Pattern, Type};

/// A pattern that is still to be tried, and the index of its arm.
type Row<'p> = (&'p Pattern, usize);

/// The value that rows are tried against.
#[derive(Clone, Copy)]
struct Subject<'s> {
    value: &'s Val,
    ty: &'s Type,
    /// No value that gets here fails every row.
    covered: bool,
}

/// What a switch would tell this pattern by.
fn case_of(pattern: &Pattern) -> Option<i64> {
    match pattern {
        Pattern::Constant(Constant::Int(n)) => Some(*n),
        Pattern::Variant { index, .. } => Some((*index).into()),
        Pattern::Nil => Some(0),
        Pattern::Present(_) => Some(1),
        _ => None,
    }
}

fn spell_out<'p>(pattern: &'p Pattern, arm: usize, rows: &mut Vec<Row<'p>>) {
    match pattern {
        Pattern::Or(alternatives) => alternatives.iter().for_each(|alternative| spell_out(alternative, arm, rows)),
        _ => rows.push((pattern, arm)),
    }
}

fn bound_by(pattern: &Pattern, locals: &mut Vec<LocalId>) {
    match pattern {
        Pattern::Bind(local) => locals.push(*local),
        Pattern::Present(inside) => bound_by(inside, locals),
        Pattern::Variant { payload, .. } => payload.iter().for_each(|part| bound_by(part, locals)),
        Pattern::Or(alternatives) => bound_by(&alternatives[0], locals),
        Pattern::Wildcard | Pattern::Constant(_) | Pattern::Nil => {}
    }
}

/// A label that brings what `pattern` binds, besides the `assigned` variables.
fn label_binding(pattern: &Pattern, assigned: &[LocalId]) -> Label {
    let mut locals = assigned.to_vec();
    bound_by(pattern, &mut locals);
    Label::new(&locals.into())
}

impl Lowering<'_, '_> {
    pub fn match_arms(&mut self, id: ExprId, scrutinee: ExprId, arms: &[(Pattern, ExprId)]) -> Option<Val> {
        let (value, ty) = (self.expr(scrutinee)?, self.ty(scrutinee));
        let assigned = self.assigned(id);
        let mut entries: Vec<Label> = arms.iter().map(|(pattern, _)| label_binding(pattern, &assigned)).collect();
        let rows: Vec<Row<'_>> = arms.iter().map(|arm| &arm.0).zip(0..).collect();
        // The blocks that go to this label stay unreachable, as the arms cover every case.
        let mut impossible = Label::default();
        self.try_rows(Subject { value: &value, ty: &ty, covered: true }, &rows, &mut entries, &mut impossible);

        let mut done = Label::new(&assigned);
        for (entry, (_, body)) in entries.into_iter().zip(arms) {
            if self.b.place(entry).is_some() {
                let outcome = self.expr(*body);
                self.b.arrive(&mut done, outcome);
            }
        }
        self.b.place(done)
    }

    /// Goes to the entry of the first row that fits, or to `fails`.
    fn try_rows(&mut self, subject: Subject<'_>, rows: &[Row<'_>], entries: &mut [Label], fails: &mut Label) {
        let mut simple = Vec::new();
        rows.iter().for_each(|&(pattern, arm)| spell_out(pattern, arm, &mut simple));
        let mut runs = simple.chunk_by(|a, b| case_of(a.0).is_some() && case_of(b.0).is_some()).peekable();
        while let Some(run) = runs.next() {
            let mut next = Label::default();
            if case_of(run[0].0).is_some() {
                let covered = subject.covered && runs.peek().is_none();
                self.switch_rows(Subject { covered, ..subject }, run, entries, &mut next);
            } else if self.fit(run[0].0, subject.value.clone(), subject.ty, &mut next).is_some() {
                self.b.goto(&mut entries[run[0].1], &[]);
            }
            if self.b.place(next).is_none() {
                return;
            }
        }
        self.b.goto(fails, &[]);
    }

    fn switch_rows(&mut self, subject: Subject<'_>, rows: &[Row<'_>], entries: &mut [Label], fails: &mut Label) {
        let Subject { value, ty, covered } = subject;
        let mut groups: Vec<(i64, Vec<Row<'_>>)> = Vec::new();
        let mut group_of = FxHashMap::default();
        for &row in rows {
            let case = case_of(row.0).expect("each row of the run has a case");
            let group = *group_of.entry(case).or_insert(groups.len());
            if group == groups.len() {
                groups.push((case, Vec::new()));
            }
            groups[group].1.push(row);
        }

        let mut cases: Vec<(i64, Label)> = groups.iter().map(|group| (group.0, Label::default())).collect();
        if let Type::Optional(_) = ty {
            let present = self.b.is_present(value);
            let (mut nil, mut other) = (Label::default(), Label::default());
            let goes_on = self.b.expect(present, true, &mut nil);
            self.b.arrive(&mut other, goes_on.map(|()| Val::new()));
            for (case, label) in [(0, nil), (1, other)] {
                match group_of.get(&case) {
                    Some(&group) => cases[group].1 = label,
                    None if self.b.place(label).is_some() => self.b.goto(fails, &[]),
                    None => {}
                }
            }
        } else if *ty == Type::Int {
            self.b.switch(value[0], &mut cases, fails);
        } else {
            let variants = self.b.load.records(ty);
            cases.iter_mut().for_each(|(case, _)| *case = variants[*case as usize].layout.raw().into());
            let layout = self.b.value(Op::LayoutOf(value[0]), Ty::Int);
            match &mut cases[..] {
                [tested @ .., (_, last)] if covered || groups.len() == variants.len() => {
                    self.b.switch(layout, tested, last)
                }
                cases => self.b.switch(layout, cases, fails),
            }
        }

        for ((_, label), (_, rows)) in cases.into_iter().zip(groups) {
            if self.b.place(label).is_some() {
                deeper(|| self.try_insides(subject, &rows, entries, fails));
            }
        }
    }

    /// Tries rows whose outermost case is known to fit.
    fn try_insides(&mut self, subject: Subject<'_>, rows: &[Row<'_>], entries: &mut [Label], fails: &mut Label) {
        let (value, ty) = match rows[0].0 {
            Pattern::Present(_) => {
                (self.b.unwrap_present(subject.value.clone(), subject.ty), inner(subject.ty).clone())
            }
            Pattern::Variant { index, payload } if payload.len() == 1 => {
                let (variant, object) =
                    (&self.b.load.records(subject.ty)[*index as usize], self.b.narrow(subject.value[0]));
                (self.b.read(variant, object, 0), variant.members[0].ty.clone())
            }
            Pattern::Variant { .. } => return self.try_payloads(subject, rows, entries, fails),
            _ => return self.b.goto(&mut entries[rows[0].1], &[]),
        };
        let insides = rows.iter().map(|&(pattern, arm)| match pattern {
            Pattern::Present(inside) => (&**inside, arm),
            Pattern::Variant { payload, .. } => (&payload[0], arm),
            _ => unreachable!("the rows have one case"),
        });
        self.try_rows(Subject { value: &value, ty: &ty, ..subject }, &insides.collect::<Vec<_>>(), entries, fails);
    }

    fn try_payloads(&mut self, subject: Subject<'_>, rows: &[Row<'_>], entries: &mut [Label], fails: &mut Label) {
        for &(pattern, arm) in rows {
            let Pattern::Variant { index, payload } = pattern else { unreachable!("the rows have one case") };
            let mut next = Label::default();
            if self.fit_payload(*index, payload, subject.value[0], subject.ty, &mut next).is_some() {
                self.b.goto(&mut entries[arm], &[]);
            }
            if self.b.place(next).is_none() {
                return;
            }
        }
        self.b.goto(fails, &[]);
    }

    /// Goes on, with its names bound, where `pattern` fits `value`, and otherwise to `fails`.
    fn fit(&mut self, pattern: &Pattern, value: Val, ty: &Type, fails: &mut Label) -> Option<()> {
        match pattern {
            Pattern::Wildcard => Some(()),
            Pattern::Bind(local) => {
                self.declare(*local, value);
                Some(())
            }
            Pattern::Constant(constant) => {
                let constant = smallvec![self.b.literal(constant)];
                self.b.expect_equality(true, ty, value, constant, fails)
            }
            Pattern::Nil => {
                let present = self.b.is_present(&value);
                self.b.expect(present, false, fails)
            }
            Pattern::Present(inside) => {
                let value = self.b.unwrap_or_goto(value, ty, fails)?;
                deeper(|| self.fit(inside, value, inner(ty), fails))
            }
            Pattern::Variant { index, payload } => {
                let wanted = self.b.load.records(ty)[*index as usize].layout;
                let layout = self.b.value(Op::LayoutOf(value[0]), Ty::Int);
                let is_wanted = self.b.compare_with(Compare::Eq, layout, wanted.raw().into());
                self.b.expect(is_wanted, true, fails)?;
                self.fit_payload(*index, payload, value[0], ty, fails)
            }
            Pattern::Or(_) => {
                let mut fits = [label_binding(pattern, &[])];
                self.try_rows(Subject { value: &value, ty, covered: false }, &[(pattern, 0)], &mut fits, fails);
                let [fits] = fits;
                self.b.place(fits).map(drop)
            }
        }
    }

    fn fit_payload(
        &mut self,
        index: u32,
        payload: &[Pattern],
        object: Value,
        ty: &Type,
        fails: &mut Label,
    ) -> Option<()> {
        let (variant, object) = (&self.b.load.records(ty)[index as usize], self.b.narrow(object));
        for (index, pattern) in payload.iter().enumerate() {
            let value = self.b.read(variant, object, index);
            deeper(|| self.fit(pattern, value, &variant.members[index].ty, fails))?;
        }
        Some(())
    }
}
