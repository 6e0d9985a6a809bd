//! Finds the cases that a `match` does not cover.
//!
//! The arms are rows of patterns. We split them by the constructors in their first column, and recurse on each group
//! with that column replaced by the constructor's fields. Rows share their tails, so a step costs only what it adds.
//! The problem is NP-hard, so the search has a budget.

use std::collections::BTreeMap;

use super::suggest::listing;
use crate::diagnostics::Diagnostic;
use crate::source::Span;
use crate::stack::deeper;
use crate::typed::{Checked, Constant, ExprId, MAX_TYPE_SIZE, Pattern, Type};

/// Steps for any `match`, and for each of its arms.
const BUDGET: usize = 1 << 20;
const BUDGET_PER_ARM: usize = 1 << 8;
/// How many columns one case may span.
const MAX_DEPTH: usize = 1024;
/// One more than an error lists.
const MAX_CASES: usize = 7;

pub fn check(program: &Checked, ty: &Type, arms: &[(Pattern, ExprId)], span: Span) -> Option<Diagnostic> {
    if ty.contains(&|part| *part == Type::Error) {
        return None;
    }
    let mut search = Search { program, cells: Vec::new(), budget: BUDGET + BUDGET_PER_ARM * arms.len() };
    let rows: Option<Vec<_>> = arms.iter().map(|(pattern, _)| search.prepend(pattern, Row::EMPTY)).collect();
    let Some(cases) = rows.and_then(|rows| search.missing(&rows, &mut vec![ty.clone()], 0)) else {
        let error = Diagnostic::new("match-limit", span, "this `match` is too complex to check for missing cases");
        return Some(error.help("split it, or end it with a `_` arm"));
    };
    let cases: Vec<_> = cases.into_iter().filter_map(|mut case| case.pop()).collect();
    let (message, help) = match &cases[..] {
        [] => return None,
        [only] if only == "_" => ("every value".into(), "end it with an arm for the rest: `_ => …`"),
        _ => (listing(&cases), "add an arm for each missing case, or end with `_ => …`"),
    };
    let error = Diagnostic::new("missing-cases", span, format!("this `match` does not cover {message}"));
    Some(error.label("not exhaustive").help(help))
}

/// A list of patterns.
#[derive(Clone, Copy)]
struct Row {
    /// An index into `Search::cells`.
    first: u32,
    /// How many of its patterns can fail.
    tests: u32,
}

impl Row {
    const EMPTY: Row = Row { first: u32::MAX, tests: 0 };
}

/// One pattern for each column, as text, with the first column last.
type Case = Vec<String>;

/// The rows that start with each constructor, with that pattern's fields and the rest of the row.
type Groups<'p> = BTreeMap<u32, Vec<(&'p [Pattern], Row)>>;

struct Search<'p> {
    program: &'p Checked,
    cells: Vec<(&'p Pattern, Row)>,
    budget: usize,
}

impl<'p> Search<'p> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(steps)?;
        Some(())
    }

    fn prepend(&mut self, pattern: &'p Pattern, rest: Row) -> Option<Row> {
        self.spend(1)?;
        self.cells.push((pattern, rest));
        let tests = rest.tests + u32::from(!matches!(pattern, Pattern::Wildcard | Pattern::Bind(_)));
        Some(Row { first: self.cells.len() as u32 - 1, tests })
    }

    /// Some of the values of `columns`, the first of which is last, that no row matches. `None` past the budget.
    fn missing(&mut self, rows: &[Row], columns: &mut Vec<Type>, depth: usize) -> Option<Vec<Case>> {
        self.spend(1 + rows.len())?;
        if rows.iter().any(|row| row.tests == 0) {
            return Some(Vec::new());
        }
        if rows.is_empty() && depth > 0 {
            self.spend(columns.len())?;
            return Some(vec![vec!["_".into(); columns.len()]]);
        }
        let ty = columns.pop().filter(|ty| depth < MAX_DEPTH && ty.size() <= MAX_TYPE_SIZE)?;
        let (mut groups, mut others) = (Groups::new(), Vec::new());
        for row in rows {
            let (pattern, rest) = self.cells[row.first as usize];
            self.file(pattern, rest, &mut groups, &mut others)?;
        }
        let count = self.constructors(&ty);
        let mut cases = Vec::new();
        if count != Some(groups.len()) {
            let rest = deeper(|| self.missing(&others, columns, depth + 1))?;
            // If the rows that take anything here cover the rest, no constructor can have a gap.
            let Some(rest) = rest.first() else {
                columns.push(ty);
                return Some(cases);
            };
            let named = count.filter(|_| depth == 0 || !groups.is_empty());
            let absent = (0..named.unwrap_or(1) as u32).filter(|index| !groups.contains_key(index));
            for index in absent.take(MAX_CASES) {
                let fields = vec!["_".into(); self.fields(&ty, index).len()];
                let first = if named.is_some() { self.describe(&ty, index, fields) } else { "_".into() };
                cases.push(rest.iter().cloned().chain([first]).collect());
            }
        }
        for (&index, group) in &groups {
            if cases.len() < MAX_CASES {
                cases.extend(self.missing_within((&ty, index), group, &others, columns, depth)?);
            }
        }
        columns.push(ty);
        Some(cases)
    }

    /// The missing cases that start with one constructor.
    fn missing_within(
        &mut self,
        (ty, index): (&Type, u32),
        group: &[(&'p [Pattern], Row)],
        others: &[Row],
        columns: &mut Vec<Type>,
        depth: usize,
    ) -> Option<Vec<Case>> {
        let (outer, cells, fields) = (columns.len(), self.cells.len(), self.fields(ty, index));
        let mut rows = Vec::with_capacity(group.len() + others.len());
        for &(patterns, rest) in group {
            rows.push(patterns.iter().rev().try_fold(rest, |row, pattern| self.prepend(pattern, row))?);
        }
        for &rest in others {
            rows.push(fields.iter().try_fold(rest, |row, _| self.prepend(&Pattern::Wildcard, row))?);
        }
        columns.extend(fields.into_iter().rev());
        let mut cases = deeper(|| self.missing(&rows, columns, depth + 1))?;
        columns.truncate(outer);
        self.cells.truncate(cells);
        for case in &mut cases {
            let fields = case.drain(outer..).rev().collect();
            case.push(self.describe(ty, index, fields));
        }
        Some(cases)
    }

    /// Files a row under the constructor of its first `pattern`. Numbers and strings never add up to all values.
    fn file(&mut self, pattern: &'p Pattern, rest: Row, groups: &mut Groups<'p>, others: &mut Vec<Row>) -> Option<()> {
        let (index, fields): (u32, &[Pattern]) = match pattern {
            Pattern::Wildcard | Pattern::Bind(_) => {
                others.push(rest);
                return Some(());
            }
            Pattern::Or(all) => return all.iter().try_for_each(|pattern| self.file(pattern, rest, groups, others)),
            Pattern::Constant(Constant::Bool(value)) => (u32::from(*value), &[]),
            Pattern::Constant(_) => return Some(()),
            Pattern::Nil => (0, &[]),
            Pattern::Present(inner) => (1, std::slice::from_ref(inner)),
            Pattern::Variant { index, payload } => (*index, payload),
        };
        groups.entry(index).or_default().push((fields, rest));
        self.spend(1)
    }

    /// How many constructors `ty` has, if they can be listed.
    fn constructors(&self, ty: &Type) -> Option<usize> {
        match ty {
            Type::Bool | Type::Optional(_) => Some(2),
            _ => self.program.variants(ty).map(<[_]>::len),
        }
    }

    fn fields(&self, ty: &Type, index: u32) -> Vec<Type> {
        match ty {
            Type::Optional(inner) if index == 1 => vec![Type::clone(inner)],
            _ => self.program.payload_types(ty, index),
        }
    }

    fn describe(&self, ty: &Type, index: u32, mut fields: Vec<String>) -> String {
        match (ty, self.program.variants(ty)) {
            (Type::Adt(id, _), Some(variants)) => {
                let name = format!("{}::{}", self.program.adts[*id].name, variants[index as usize].name);
                if fields.is_empty() { name } else { format!("{name}({})", fields.join(", ")) }
            }
            (Type::Bool, _) => (index == 1).to_string(),
            // No pattern but `_` names a `nil` inside another optional.
            _ => fields.pop().map_or("nil".into(), |inner| if inner == "nil" { "_".into() } else { inner }),
        }
    }
}
