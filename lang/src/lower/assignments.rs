//! Which variables each expression assigns, and so which need a block parameter where its paths meet.
//!
//! Control flow is structured, so this is all that building SSA takes. Looking variables up through predecessors, as
//! Braun and others do, recurses as deep as a function is long.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};

use crate::typed::{Body, Condition, ExprId, ExprKind, LocalId};

pub(super) struct Assignments {
    /// The target of each assignment to a variable that no closure shares, in source order.
    targets: Vec<LocalId>,
    /// The part of `targets` that lies inside each expression.
    within: IndexVec<ExprId, Range<u32>>,
}

impl Assignments {
    pub fn new(body: &Body) -> Self {
        let mut assignments = Self { targets: Vec::new(), within: index_vec![0..0; body.exprs.len()] };
        if body.locals.iter().any(|local| local.mutable) {
            assignments.visit(body, body.root);
        }
        assignments
    }

    /// With repeats.
    pub fn within(&self, expr: ExprId) -> &[LocalId] {
        let Range { start, end } = self.within[expr];
        &self.targets[start as usize..end as usize]
    }

    fn visit(&mut self, body: &Body, expr: ExprId) {
        let start = self.targets.len() as u32;
        let kind = &body.exprs[expr].kind;
        if let ExprKind::SetLocal { local, .. } = *kind
            && !body.locals[local].captured
        {
            self.targets.push(local);
        }
        for child in children(kind) {
            self.visit(body, child);
        }
        self.within[expr] = start..self.targets.len() as u32;
    }
}

fn children(kind: &ExprKind) -> smallvec::SmallVec<[ExprId; 4]> {
    use ExprKind::*;
    use smallvec::smallvec;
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
