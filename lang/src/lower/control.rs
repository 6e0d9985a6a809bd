//! Conditions, `if`, `??`, `try`, `lock`, and the ways of leaving them.

use super::builder::{Builder, Label, Scope, Val};
use super::expr::Lowering;
use crate::mir::{Fault, Op, Terminator, Values};
use crate::stack::deeper;
use crate::typed::{CompareOp, Condition, ExprId, ExprKind, LocalId, Type};

impl Lowering<'_, '_> {
    /// Goes on where `condition` holds, and otherwise to `fails`.
    pub fn condition(&mut self, condition: Condition, fails: &mut Label) -> Option<()> {
        match condition {
            Condition::Bool(expr) => self.test(expr, true, fails),
            Condition::Let { local, optional } => {
                let (value, ty) = (self.expr(optional)?, self.ty(optional));
                let inside = self.at(optional, |this| this.b.unwrap_or_goto(value, &ty, fails))?;
                self.declare(local, inside);
                Some(())
            }
        }
    }

    /// Goes on where `expr` is `wanted`, and otherwise to `fails`.
    fn test(&mut self, expr: ExprId, wanted: bool, fails: &mut Label) -> Option<()> {
        let kind = &self.body.exprs[expr].kind;
        match kind {
            ExprKind::Not(operand) => deeper(|| self.test(*operand, !wanted, fails)),
            ExprKind::And(operands) | ExprKind::Or(operands) if matches!(kind, ExprKind::And(_)) == wanted => {
                for &operand in operands {
                    deeper(|| self.test(operand, wanted, fails))?;
                }
                Some(())
            }
            ExprKind::And(_) | ExprKind::Or(_) => {
                let mut holds = fails.sibling();
                if self.test(expr, !wanted, &mut holds).is_some() {
                    self.b.goto(fails, &[]);
                }
                self.b.place(holds).map(drop)
            }
            ExprKind::Compare { op: op @ (CompareOp::Eq | CompareOp::Ne), operands, left, right } => {
                self.test_equality(expr, (*op == CompareOp::Eq) == wanted, operands, [*left, *right], fails)
            }
            _ => {
                let value = self.single(expr)?;
                self.at(expr, |this| this.b.expect(value, wanted, fails))
            }
        }
    }

    fn test_equality(
        &mut self,
        id: ExprId,
        equal: bool,
        ty: &Type,
        sides: [ExprId; 2],
        fails: &mut Label,
    ) -> Option<()> {
        let (left, right, ty) = (self.expr(sides[0])?, self.expr(sides[1])?, self.concrete(ty));
        self.at(id, |this| this.b.expect_equality(equal, &ty, left, right, fails))
    }

    /// The value of `&&` or `||`.
    pub fn logical(&mut self, id: ExprId) -> Option<Val> {
        let kind = &self.body.exprs[id].kind;
        let (ExprKind::And(operands) | ExprKind::Or(operands)) = kind else { unreachable!("it is `&&` or `||`") };
        let goes_on = matches!(kind, ExprKind::And(_));
        let (&last, first) = operands.split_last().expect("it has operands");
        let mut done = Label::new(&self.assigned(id));
        let mut decided = done.sibling();
        let undecided = first.iter().try_for_each(|&operand| self.test(operand, goes_on, &mut decided));
        let outcome = undecided.and_then(|()| self.expr(last));
        self.b.arrive(&mut done, outcome);
        if self.b.place(decided).is_some() {
            let result = self.b.bool(!goes_on);
            self.b.goto(&mut done, &[result]);
        }
        self.b.place(done)
    }

    pub fn if_chain(&mut self, id: ExprId, branches: &[(Condition, ExprId)], otherwise: Option<ExprId>) -> Option<Val> {
        let mut done = Label::new(&self.assigned(id));
        for &(condition, then) in branches {
            let mut next = done.sibling();
            if self.condition(condition, &mut next).is_some()
                && let Some(value) = self.expr(then)
            {
                self.b.goto(&mut done, if otherwise.is_some() { &value } else { &[] });
            }
            if self.b.place(next).is_none() {
                return self.b.place(done);
            }
        }
        let outcome = match otherwise {
            Some(otherwise) => self.expr(otherwise),
            None => Some(Val::new()),
        };
        self.b.arrive(&mut done, outcome);
        self.b.place(done)
    }

    pub fn try_catch(&mut self, id: ExprId, body: ExprId, error: LocalId, handler: ExprId) -> Option<Val> {
        let mut done = Label::new(&self.assigned(id));
        self.b.scopes.push(Scope::Try(done.sibling()));
        let outcome = self.expr(body);
        let Some(Scope::Try(caught)) = self.b.scopes.pop() else { unreachable!("scopes nest") };
        self.b.arrive(&mut done, outcome);
        if let Some(thrown) = self.b.place(caught) {
            self.declare(error, thrown);
            let outcome = self.expr(handler);
            self.b.arrive(&mut done, outcome);
        }
        self.b.place(done)
    }

    pub fn lock(&mut self, object: ExprId, body: ExprId) -> Option<Val> {
        let object = self.single(object)?;
        let mut done = Label::new(&self.assigned(body));
        self.b.effect(Op::Lock(object));
        self.b.scopes.push(Scope::Lock(done.sibling()));
        let outcome = self.expr(body);
        let Some(Scope::Lock(caught)) = self.b.scopes.pop() else { unreachable!("scopes nest") };
        if let Some(value) = outcome {
            self.b.effect(Op::Unlock);
            self.b.goto(&mut done, &value);
        }
        if let Some(thrown) = self.b.place(caught) {
            self.b.effect(Op::Unlock);
            self.b.throw::<()>(Fault::Error(thrown[0]));
        }
        self.b.place(done)
    }
}

impl Builder<'_, '_> {
    /// Emits what is owed on leaving `scope` other than by an error.
    pub fn close(&mut self, scope: &Scope) {
        match *scope {
            Scope::Lock(_) => self.effect(Op::Unlock),
            Scope::Entries(entries, finish) => {
                self.effect(Op::Call { callee: finish, args: Values::from_slice(&[entries]) })
            }
            Scope::Loop { .. } | Scope::Try(_) => {}
        }
    }

    /// Closes all but the outermost `kept` scopes, on this path only. Each is off the stack while it closes, so that an
    /// error from that cannot reach a handler that was already left.
    fn unwind(&mut self, kept: usize) {
        let mut left = Vec::new();
        while self.scopes.len() > kept
            && let Some(scope) = self.scopes.pop()
        {
            self.close(&scope);
            left.push(scope);
        }
        self.scopes.extend(left.into_iter().rev());
    }

    pub fn leave_function(&mut self, result: Val) -> Option<Val> {
        self.unwind(0);
        self.terminate(Terminator::Return(result));
        None
    }

    /// `break` or `continue`.
    pub fn leave_loop(&mut self, breaks: bool) -> Option<Val> {
        let is_loop = |scope: &Scope| matches!(scope, Scope::Loop { .. });
        let depth = self.scopes.iter().rposition(is_loop).expect("it is inside a loop");
        self.unwind(depth + 1);
        self.goto_scope(depth, &[], |scope| match scope {
            Scope::Loop { exit, .. } if breaks => exit,
            Scope::Loop { next, .. } => next,
            _ => unreachable!("it was chosen as a loop"),
        });
        None
    }
}
