//! Gives each `const` its value.
//!
//! A constant is checked like any expression, and its typed tree is then folded with MIR's arithmetic, so it means
//! what the same text would at run time. Dependencies are followed with a stack of our own, as a chain may be long.

use super::checker::{Checker, Frame};
use super::coerce::Why;
use super::limits::MAX_CONSTANT_BYTES;
use super::names::ConstId;
use crate::diagnostics::Diagnostic;
use crate::mir::{Binary, Ty, Unary, eval};
use crate::stack::deeper;
use crate::syntax::ast;
use crate::typed::{ArithmeticOp, Body, Checked, CompareOp, Constant, ExprId, ExprKind, Operation, Type};

/// `written` is indexed by `ConstId`.
pub fn evaluate_all(program: &mut Checked, written: &[&ast::Const<'_>], errors: &mut Vec<Diagnostic>) {
    let mut stack: Vec<_> = program.names.consts.indices().rev().collect();
    let mut waiting = vec![false; written.len()];
    let mut bytes_left = MAX_CONSTANT_BYTES;
    while let Some(id) = stack.pop() {
        let (constant, syntax) = (&program.names.consts[id], written[id.index()]);
        if constant.value.is_some() || constant.ty == Type::Error {
            continue;
        }
        let mut checker = Checker::new(program, constant.span.file, &[], None);
        checker.earlier_errors = errors.len();
        checker.frames.push(Frame::returning(Some((Type::Error, Why::Other))));
        let root = checker.expect(&syntax.value, &constant.ty, Why::Annotation(syntax.ty.span));
        waiting[id.index()] = true;
        let is_waiting = |other: ConstId| waiting[other.index()];
        let mut value = None;
        if let Some(&(other, span)) = checker.awaited.iter().find(|(other, _)| is_waiting(*other)) {
            let message = format!("`{}` depends on itself", written[other.index()].name.text);
            let error = Diagnostic::new("constant-cycle", span, message);
            errors.push(error.related(program.names.consts[other].span, "while working this out"));
        } else if !checker.awaited.is_empty() {
            stack.push(id);
            stack.extend(checker.awaited.iter().map(|(other, _)| other));
            continue;
        } else {
            checker.conclude();
            let (earlier, incomplete) = (errors.len(), checker.incomplete);
            let body = checker.finish(Vec::new(), root, errors);
            if errors.len() == earlier && !incomplete {
                value =
                    Folder { body: &body, bytes_left: &mut bytes_left }.fold(root).map_err(|e| errors.push(*e)).ok();
            }
        }
        waiting[id.index()] = false;
        let constant = &mut program.names.consts[id];
        if value.is_none() {
            constant.ty = Type::Error;
        }
        constant.value = value;
    }
}

type Folded<T> = Result<T, Box<Diagnostic>>;

struct Folder<'a> {
    body: &'a Body,
    bytes_left: &'a mut usize,
}

fn bits(value: &Constant) -> (Ty, u64) {
    match value {
        Constant::Int(value) => (Ty::Int, *value as u64),
        Constant::Float(value) => (Ty::Float, value.to_bits()),
        Constant::Bool(value) => (Ty::Bool, u64::from(*value)),
        Constant::Str(_) => unreachable!("strings have no arithmetic"),
    }
}

fn from_bits(ty: &Type, bits: u64) -> Constant {
    match ty {
        Type::Float => Constant::Float(f64::from_bits(bits)),
        Type::Bool => Constant::Bool(bits != 0),
        _ => Constant::Int(bits as i64),
    }
}

impl Folder<'_> {
    fn fold(&mut self, id: ExprId) -> Folded<Constant> {
        deeper(|| self.dispatch(id))
    }

    fn dispatch(&mut self, id: ExprId) -> Folded<Constant> {
        let exprs = &self.body.exprs;
        let expr = &exprs[id];
        let mut unary = |op, operand| {
            let (ty, operand) = bits(&self.fold(operand)?);
            Ok(from_bits(&expr.ty, eval::unary(op, ty, operand)))
        };
        match &expr.kind {
            ExprKind::Constant(value) => Ok(value.clone()),
            ExprKind::Negate(operand) => unary(Unary::Neg, *operand),
            ExprKind::Not(operand) => unary(Unary::Not, *operand),
            ExprKind::Cast(operand) => match exprs[*operand].ty {
                Type::Int => unary(Unary::IntToFloat, *operand),
                Type::Float => unary(Unary::FloatToInt, *operand),
                _ => unary(Unary::BoolToInt, *operand),
            },
            ExprKind::Arithmetic { first, rest } => {
                let (ty, first) = bits(&self.fold(*first)?);
                Ok(from_bits(&expr.ty, rest.iter().try_fold(first, |left, step| self.step(ty, left, step))?))
            }
            ExprKind::Compare { op, left, right, .. } => {
                let order = self.fold(*left)?.partial_cmp(&self.fold(*right)?);
                Ok(Constant::Bool(order.map_or(*op == CompareOp::Ne, |order| match op {
                    CompareOp::Eq => order.is_eq(),
                    CompareOp::Ne => order.is_ne(),
                    CompareOp::Lt => order.is_lt(),
                    CompareOp::Le => order.is_le(),
                    CompareOp::Gt => order.is_gt(),
                    CompareOp::Ge => order.is_ge(),
                })))
            }
            ExprKind::And(operands) => self.until(operands, false),
            ExprKind::Or(operands) => self.until(operands, true),
            ExprKind::Concat(parts) => {
                let mut text = String::new();
                for part in parts {
                    let piece = match (self.fold(part.value)?, part.decimals) {
                        (Constant::Str(text), _) => text.to_string(),
                        (Constant::Int(value), _) => value.to_string(),
                        (Constant::Bool(value), _) => value.to_string(),
                        (Constant::Float(value), None) => format!("{value:?}"),
                        (Constant::Float(value), Some(decimals)) => format!("{value:.*}", decimals as usize),
                    };
                    *self.bytes_left = self.bytes_left.checked_sub(piece.len()).ok_or_else(|| {
                        let message = format!("constants build more than {} MiB of text", MAX_CONSTANT_BYTES >> 20);
                        Diagnostic::new("size-limit", expr.span, message)
                    })?;
                    text.push_str(&piece);
                }
                Ok(Constant::Str(text.into()))
            }
            _ => Err(Box::new(
                Diagnostic::new(
                    "bad-constant",
                    expr.span,
                    "a constant is made of literals, operators and other constants",
                )
                .help("for any other value, write a function that returns it"),
            )),
        }
    }

    /// `&&` or `||`, which stops at the first operand that is `decisive`.
    fn until(&mut self, operands: &[ExprId], decisive: bool) -> Folded<Constant> {
        for &operand in operands {
            if self.fold(operand)? == Constant::Bool(decisive) {
                return Ok(Constant::Bool(decisive));
            }
        }
        Ok(Constant::Bool(!decisive))
    }

    fn step(&mut self, ty: Ty, left: u64, step: &Operation) -> Folded<u64> {
        let (_, right) = bits(&self.fold(step.operand)?);
        match (ty, step.op) {
            (Ty::Int, ArithmeticOp::Div | ArithmeticOp::Rem) if right == 0 => {
                Err(Box::new(Diagnostic::new("bad-constant", step.span, "division by zero in a constant")))
            }
            (Ty::Float, ArithmeticOp::Rem) => Ok((f64::from_bits(left) % f64::from_bits(right)).to_bits()),
            (_, op) => Ok(eval::binary(op.into(), ty, left, right)),
        }
    }
}

impl From<ArithmeticOp> for Binary {
    fn from(op: ArithmeticOp) -> Self {
        match op {
            ArithmeticOp::Add => Binary::Add,
            ArithmeticOp::Sub => Binary::Sub,
            ArithmeticOp::Mul => Binary::Mul,
            ArithmeticOp::Div => Binary::Div,
            ArithmeticOp::Rem => Binary::Rem,
            ArithmeticOp::Shl => Binary::Shl,
            ArithmeticOp::Shr => Binary::Shr,
            ArithmeticOp::UnsignedShr => Binary::ShrUnsigned,
            ArithmeticOp::And => Binary::And,
            ArithmeticOp::Or => Binary::Or,
            ArithmeticOp::Xor => Binary::Xor,
        }
    }
}
