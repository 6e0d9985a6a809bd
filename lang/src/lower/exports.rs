//! What a load tells its caller: the functions that it may call, and those that it must provide.

use std::sync::Arc;

use super::Roots;
use super::layouts::Repr;
use super::load::{Instance, KnownClosures, Load};
use crate::SourceKind;
use crate::mir::{FuncId, LayoutId};
use crate::typed::{AdtKind, FnId, Signature, Type};

/// The result of [`Linker::load`](super::Linker::load).
#[derive(Clone, Debug)]
pub struct Loaded {
    pub main: Option<FuncId>,
    /// The roots that are in the root file, in source order.
    pub functions: Vec<Export>,
    /// Every `@native fn` of the host, used or not.
    pub host_functions: Vec<HostFunction>,
}

/// A function or method of the script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    /// `area`, `Square::new`.
    pub name: Arc<str>,
    pub id: FuncId,
    pub params: Vec<ValueType>,
    pub result: ValueType,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostFunction {
    pub name: Arc<str>,
    pub params: Vec<ValueType>,
    pub result: ValueType,
}

/// A Still type, with what a host needs to make and read its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueType {
    Unit,
    Int,
    Float,
    Bool,
    Str,
    Array(Box<ValueType>, LayoutId),
    /// With the layout of its box, unless it is a nullable reference. A box holds the tag, if the optional is nested,
    /// and then the payload.
    Optional(Box<ValueType>, Option<LayoutId>),
    /// A `@native struct`.
    Host(Arc<str>),
    /// A closure's parameters and result.
    Function(Vec<ValueType>, Box<ValueType>),
    /// A struct or an enum. The layout, that of an array of it, tells it from another version's type of the same name.
    Other(Arc<str>, LayoutId),
}

impl Load<'_> {
    /// Asks for the roots.
    pub(super) fn export(&mut self, roots: Roots) -> Loaded {
        let checked = self.checked;
        let mut loaded = Loaded { main: None, functions: Vec::new(), host_functions: Vec::new() };
        for (id, function) in checked.functions.iter_enumerated() {
            let is_main = checked.main == Some(id);
            if is_main || roots == Roots::All && self.is_plain_script_function(id) {
                let root = self.root(id);
                if is_main {
                    loaded.main = Some(root);
                }
                if function.span.file == checked.root {
                    let (params, result) = self.signature(checked.signature(id));
                    loaded.functions.push(Export { name: checked.function_name(id).into(), id: root, params, result });
                }
            } else if checked.sources[function.span.file].kind == SourceKind::Host && function.generics.is_empty() {
                let (params, result) = self.signature(checked.signature(id));
                loaded.host_functions.push(HostFunction { name: function.name.clone(), params, result });
            }
        }
        loaded
    }

    fn root(&mut self, id: FnId) -> FuncId {
        self.instance(Instance::Function(id, Arc::default(), KnownClosures::new()), self.checked.functions[id].span)
    }

    fn signature(&mut self, signature: &Signature) -> (Vec<ValueType>, ValueType) {
        (signature.params.iter().map(|param| self.value_type(param)).collect(), self.value_type(&signature.result))
    }

    fn value_type(&mut self, ty: &Type) -> ValueType {
        match ty {
            Type::Unit => ValueType::Unit,
            Type::Int => ValueType::Int,
            Type::Float => ValueType::Float,
            Type::Bool => ValueType::Bool,
            Type::Str => ValueType::Str,
            Type::Array(element) => ValueType::Array(self.value_type(element).into(), self.array_layout(element)),
            Type::Optional(inner) => {
                let boxed = matches!(Repr::of(ty), Repr::Tagged(_)).then(|| self.box_layout(ty));
                ValueType::Optional(self.value_type(inner).into(), boxed)
            }
            Type::Adt(id, _) if matches!(self.checked.adts[*id].kind, AdtKind::Opaque) => {
                ValueType::Host(self.checked.adts[*id].name.clone())
            }
            Type::Fn(signature) => {
                let (params, result) = self.signature(signature);
                ValueType::Function(params, result.into())
            }
            _ => ValueType::Other(self.type_name(ty).into(), self.array_layout(ty)),
        }
    }
}
