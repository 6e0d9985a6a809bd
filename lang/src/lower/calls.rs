//! Functions and closures: their bodies, their values and calls of them.

use std::sync::Arc;

use super::builder::{Builder, Val};
use super::expr::Lowering;
use super::layouts::Repr;
use super::load::{ClosureIdentity, ClosureSite, Instance, KnownClosures, Load};
use crate::Span;
use crate::mir::{Author, FuncId, Function, InlineHint, Op, Value, Values};
use crate::typed::{Closure, ExprId, ExprKind, FnId, Implementation, LocalId, Type, TypeArgs};

pub(super) fn lower_function(
    load: &mut Load<'_>,
    id: FuncId,
    f: FnId,
    args: TypeArgs,
    known: &KnownClosures,
) -> Function {
    let (declared, signature) = (&load.checked.functions[f], load.checked.signature(f));
    let Implementation::Source(text) = declared.implementation else { unreachable!("only source has instances") };
    let (name, author) = (load.instance_name(f, &args).into(), load.author(declared.span));
    let mut builder = Builder::new(load, id, name, author, declared.span, &signature.result.substitute(&args));
    builder.function.hint = declared.hint;
    let mut lowering = Lowering::new(builder, f, args);
    let body = lowering.body;
    lowering.declare_parameters(&body.params);
    for (&param, &closure) in body.params.iter().zip(known) {
        lowering.b.closures.extend(closure.map(|closure| (lowering.b.variable(param)[0], closure)));
    }
    lowering.finish(body.root, text)
}

pub(super) fn lower_closure(load: &mut Load<'_>, id: FuncId, site: ClosureSite) -> Function {
    let expr = &load.checked.body(site.function).exprs[site.expr];
    let (ExprKind::Closure(closure), Type::Fn(signature)) = (&expr.kind, &expr.ty) else {
        unreachable!("the site is a closure")
    };
    let author = load.author(expr.span);
    let builder = Builder::new(load, id, site.name, author, expr.span, &signature.result.substitute(&site.type_args));
    let mut lowering = Lowering::new(builder, site.function, site.type_args);
    let object = lowering.b.parameter(Repr::Object)[0];
    lowering.declare_parameters(&closure.params);
    for (index, &local) in closure.captures.iter().enumerate() {
        let value = lowering.b.read(&site.record, object, index);
        lowering.b.declare(local, lowering.local_name(local), value);
    }
    lowering.finish(closure.body, expr.span)
}

/// What calling a named function's value runs: it drops the closure object and calls the function.
pub(super) fn lower_wrapper(load: &mut Load<'_>, id: FuncId, f: FnId, args: TypeArgs) -> Function {
    let (declared, signature) = (&load.checked.functions[f], load.checked.signature(f));
    let (name, result) = (wrapper_name(load, f, &args), signature.result.substitute(&args));
    let mut builder = Builder::new(load, id, name, Author::Compiler, declared.span, &result);
    builder.function.hint = InlineHint::Always;
    builder.parameter(Repr::Object);
    let params = signature.params.iter().map(|param| builder.parameter(Repr::of(&param.substitute(&args))));
    let params: Vec<Val> = params.collect();
    let result = builder.call(f, args, &params);
    builder.finish(result)
}

fn wrapper_name(load: &Load<'_>, function: FnId, type_args: &[Type]) -> Arc<str> {
    format!("{}::{{value}}", load.instance_name(function, type_args)).into()
}

impl Lowering<'_, '_> {
    fn declare_parameters(&mut self, params: &[LocalId]) {
        for &param in params {
            let value = self.b.parameter(Repr::of(&self.local_type(param)));
            self.declare(param, value);
        }
    }

    /// `text` ends where the body does.
    fn finish(mut self, body: ExprId, text: Span) -> Function {
        let result = self.expr(body);
        self.b.span = text.last_byte();
        self.b.function.end = self.b.load.pos(self.b.span);
        self.b.finish(result)
    }

    fn concrete_args(&self, type_args: &TypeArgs) -> TypeArgs {
        if self.type_args.is_empty() || type_args.is_empty() {
            return type_args.clone();
        }
        type_args.iter().map(|arg| self.concrete(arg)).collect()
    }

    pub fn call(&mut self, function: FnId, type_args: &TypeArgs, args: &[ExprId]) -> Option<Val> {
        let args = self.each(args)?;
        self.b.call(function, self.concrete_args(type_args), &args)
    }

    pub fn call_value(&mut self, id: ExprId, callee: ExprId, args: &[ExprId]) -> Option<Val> {
        let closure = self.single(callee)?;
        let args = [closure].into_iter().chain(self.each(args)?.into_iter().flatten()).collect();
        let op = match self.b.closures.get(&closure) {
            Some(&callee) => Op::Call { callee, args },
            None => Op::CallClosure { args },
        };
        Some(self.b.emit(op, &Repr::of(&self.ty(id)).registers()))
    }

    pub fn function_value(&mut self, function: FnId, type_args: &TypeArgs) -> Value {
        let type_args = self.concrete_args(type_args);
        let name = wrapper_name(self.b.load, function, &type_args);
        let wrapper = self.b.load.instance(Instance::Wrapper(function, type_args), self.b.span);
        let record = self.b.load.closure_record(wrapper, name, std::iter::empty());
        let value = self.b.make(&record, &[]);
        self.b.closures.insert(value, wrapper);
        value
    }

    pub fn closure(&mut self, expr: ExprId, closure: &Closure) -> Value {
        let describe = |&local| (self.local_name(local).into(), self.local_type(local), self.is_in_cell(local));
        let identity = ClosureIdentity {
            parent: self.b.function.id,
            text: self.b.load.checked.sources.text(self.b.span).into(),
            ty: self.ty(expr),
            captures: closure.captures.iter().map(describe).collect(),
        };
        // A cell is one reference, as an array is.
        let held = |(name, ty, in_cell): &(Arc<str>, Type, bool)| {
            (name.clone(), if *in_cell { Type::array(ty.clone()) } else { ty.clone() })
        };
        let members: Vec<_> = identity.captures.iter().map(held).collect();
        let ordinal = *self.closures_seen.entry(identity.clone()).and_modify(|seen| *seen += 1).or_default();
        let id = self.b.load.closure_id(identity, ordinal);

        let name: Arc<str> = format!("{}::{{closure}}", self.b.function.name).into();
        let record = self.b.load.closure_record(id, name.clone(), members.into_iter());
        let captured: Vec<Val> = closure.captures.iter().map(|&local| self.b.variable(local)).collect();
        let value = self.b.make(&record, &captured);
        let site = ClosureSite { function: self.function, type_args: self.type_args.clone(), expr, name, record };
        self.b.load.lower_closure_later(id, site);
        self.b.closures.insert(value, id);
        value
    }
}

impl Builder<'_, '_> {
    pub fn call(&mut self, function: FnId, type_args: TypeArgs, args: &[Val]) -> Option<Val> {
        let declared = &self.load.checked.functions[function];
        if declared.implementation == Implementation::Intrinsic {
            return self.intrinsic(&declared.name, &type_args, args);
        }
        let known = self.known_closures(function, args);
        self.call_flat(function, type_args, known, args.iter().flatten().copied().collect())
    }

    /// The prelude's functions get an instance for each closure that they are plainly given, which turns the
    /// comparisons of a sort into direct calls. A closure without parameters is a thread's body, and is called once.
    fn known_closures(&self, function: FnId, args: &[Val]) -> KnownClosures {
        let declared = &self.load.checked.functions[function];
        let known = |(param, arg): (&Type, &Val)| match param {
            Type::Fn(signature) if !signature.params.is_empty() => self.closures.get(&arg[0]).copied(),
            _ => None,
        };
        let each = self.load.checked.signature(function).params.iter().zip(args).map(known);
        if self.load.author(declared.span) == Author::Prelude && each.clone().any(|closure| closure.is_some()) {
            return each.collect();
        }
        KnownClosures::new()
    }

    fn call_flat(&mut self, function: FnId, type_args: TypeArgs, known: KnownClosures, args: Values) -> Option<Val> {
        let declared = &self.load.checked.functions[function];
        let results = Repr::of(&self.load.checked.signature(function).result.substitute(&type_args)).registers();
        let op = if let Implementation::Native(effects) = declared.implementation {
            let params = args.iter().map(|&arg| self.ty(arg)).collect();
            Op::CallNative { native: self.load.native(declared.name.clone(), params, &results, effects), args }
        } else {
            Op::Call { callee: self.load.instance(Instance::Function(function, type_args, known), self.span), args }
        };
        Some(self.emit(op, &results)).filter(|_| !declared.diverges)
    }

    /// Calls one of the prelude's helpers.
    pub fn call_prelude(&mut self, name: &str, type_args: &[Type], args: &[Value]) -> Option<Val> {
        let function = self.load.checked.prelude_function(name).unwrap_or_else(|| panic!("the prelude lacks {name}"));
        self.call_flat(function, type_args.into(), KnownClosures::new(), args.into())
    }

    fn method(&self, owner: &Type, name: &str) -> (FnId, TypeArgs) {
        let found = self.load.checked.method(owner, name);
        found.unwrap_or_else(|| panic!("the prelude lacks {}::{name}", self.load.type_name(owner)))
    }

    /// Calls a method of one of the prelude's types.
    pub fn call_method(&mut self, owner: &Type, name: &str, args: &[Value]) -> Option<Val> {
        let (function, type_args) = self.method(owner, name);
        self.call_flat(function, type_args, KnownClosures::new(), args.into())
    }

    pub fn method_instance(&mut self, owner: &Type, name: &str) -> FuncId {
        let (function, type_args) = self.method(owner, name);
        self.load.instance(Instance::Function(function, type_args, KnownClosures::new()), self.span)
    }
}
