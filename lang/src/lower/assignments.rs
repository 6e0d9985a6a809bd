//! Which variables each expression assigns, and so which need a block parameter where its paths meet.
//!
//! Control flow is structured, so this is all that building SSA takes. Looking variables up through predecessors, as
//! Braun and others do, recurses as deep as a function is long.
//!
//! Thousands of paths that meet with thousands of variables would make SSA quadratic, so such variables go in cells.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use crate::stack::deeper;
use crate::typed::{Body, Condition, ExprId, ExprKind, LocalId};

/// An expression may assign this many outer variables whatever its size.
const FEW_VARIABLES: usize = 64;
/// Or more, while their number times that of its parts is below this.
const MAX_PRODUCT: usize = 1 << 21;

pub(super) struct Assignments {
    /// The target of each assignment, in the order of a walk.
    targets: Vec<LocalId>,
    /// The part of `targets` that lies inside each expression.
    within: IndexVec<ExprId, Range<u32>>,
    in_cell: IndexVec<LocalId, bool>,
    /// How many expressions the walk has entered, and how many it had at each variable's declaration.
    visited: usize,
    declared_at: IndexVec<LocalId, usize>,
}

impl Assignments {
    pub fn new(body: &Body) -> Self {
        let mut assignments = Self {
            targets: Vec::new(),
            within: index_vec![0..0; body.exprs.len()],
            in_cell: body.locals.iter().map(|local| local.mutable && local.captured).collect(),
            visited: 0,
            declared_at: index_vec![0; body.locals.len()],
        };
        if body.locals.iter().any(|local| local.mutable) {
            assignments.visit(body, body.root);
        }
        assignments
    }

    /// Whether a variable lives on the heap, as each `var` that a closure shares does.
    pub fn is_in_cell(&self, local: LocalId) -> bool {
        self.in_cell[local]
    }

    /// With repeats, and without those in cells.
    pub fn within(&self, expr: ExprId) -> impl Iterator<Item = LocalId> {
        let Range { start, end } = self.within[expr];
        self.targets[start as usize..end as usize].iter().copied().filter(|&local| !self.in_cell[local])
    }

    fn visit(&mut self, body: &Body, expr: ExprId) {
        let (first_target, before) = (self.targets.len(), self.visited);
        self.visited += 1;
        let kind = &body.exprs[expr].kind;
        match *kind {
            ExprKind::Let { local, .. } => self.declared_at[local] = before,
            ExprKind::SetLocal { local, .. } => self.targets.push(local),
            _ => {}
        }
        for child in children(kind) {
            deeper(|| self.visit(body, child));
        }
        self.within[expr] = first_target as u32..self.targets.len() as u32;

        let size = self.visited - before;
        let is_too_many = |variables: usize| variables > FEW_VARIABLES && variables * size > MAX_PRODUCT;
        if is_too_many(self.targets.len() - first_target) && !matches!(kind, ExprKind::Block { .. }) {
            let outer: FxHashSet<_> = self.within(expr).filter(|&local| self.declared_at[local] < before).collect();
            if is_too_many(outer.len()) {
                outer.into_iter().for_each(|local| self.in_cell[local] = true);
            }
        }
    }
}

fn children(kind: &ExprKind) -> SmallVec<[ExprId; 4]> {
    use ExprKind::*;
    let tested = |&(Condition::Bool(tested) | Condition::Let { optional: tested, .. }): &Condition| tested;
    match kind {
        Unit | Constant(_) | Nil | Local(_) | Function(..) | Break | Continue => smallvec![],
        Closure(closure) => smallvec![closure.body],
        Wrap(a) | Unwrap(a) | Negate(a) | Not(a) | Cast(a) | Loop(a) | Return(a) | Throw(a) => smallvec![*a],
        Field { object: a, .. } | Let { value: a, .. } | SetLocal { value: a, .. } => smallvec![*a],
        Repeat { length: a, element: b }
        | Index { array: a, index: b }
        | Compare { left: a, right: b, .. }
        | SetField { object: a, value: b, .. }
        | ForEach { collection: a, body: b, .. }
        | Try { body: a, handler: b, .. }
        | Lock { object: a, body: b } => smallvec![*a, *b],
        SetIndex { array: a, index: b, value: c } | ForRange { start: a, end: b, body: c, .. } => smallvec![*a, *b, *c],
        While { condition, body } => smallvec![tested(condition), *body],
        Call { args: list, .. } | Variant { payload: list, .. } | Array(list) | And(list) | Or(list) => list[..].into(),
        CallValue { callee, args } => args.iter().copied().chain([*callee]).collect(),
        Struct(fields) => fields.iter().map(|field| field.1).collect(),
        Concat(parts) => parts.iter().map(|part| part.value).collect(),
        Arithmetic { first, rest } => rest.iter().map(|operation| operation.operand).chain([*first]).collect(),
        Block { statements, tail } => statements.iter().copied().chain(*tail).collect(),
        If { branches, otherwise } => {
            branches.iter().flat_map(|(condition, then)| [tested(condition), *then]).chain(*otherwise).collect()
        }
        Match { scrutinee, arms } => arms.iter().map(|arm| arm.1).chain([*scrutinee]).collect(),
    }
}
