//! How each type is held in registers and on the heap. The table in [`crate::mir`] gives the rules.

use std::rc::Rc;
use std::sync::Arc;

use index_vec::IndexVec;
use smallvec::{SmallVec, smallvec};

use super::load::Load;
use crate::mir::{Element, FieldLayout, FuncId, Layout, LayoutId, Shape, Ty};
use crate::typed::{AdtKind, Type};

/// How a value is held in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repr {
    Nothing,
    Scalar(Ty),
    /// A reference that is never null.
    Object,
    /// An optional of an `Object`.
    Nullable,
    /// Any other optional: a tag, then the innermost value unless that is `()`.
    Tagged(Option<Ty>),
}

impl Repr {
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Unit | Type::Never => Self::Nothing,
            Type::Int => Self::Scalar(Ty::Int),
            Type::Float => Self::Scalar(Ty::Float),
            Type::Bool => Self::Scalar(Ty::Bool),
            Type::Str | Type::Array(_) | Type::Fn(_) | Type::Adt(..) => Self::Object,
            Type::Optional(inner) => match Self::of(inner) {
                Self::Object => Self::Nullable,
                Self::Nothing => Self::Tagged(None),
                Self::Scalar(payload) => Self::Tagged(Some(payload)),
                Self::Nullable => Self::Tagged(Some(Ty::Ref)),
                tagged @ Self::Tagged(_) => tagged,
            },
            Type::Param(_) | Type::Var(_) | Type::Error => unreachable!("{ty:?} is no concrete type"),
        }
    }

    pub fn registers(self) -> SmallVec<[Ty; 2]> {
        match self {
            Self::Nothing => smallvec![],
            Self::Scalar(ty) => smallvec![ty],
            Self::Object | Self::Nullable => smallvec![Ty::Ref],
            Self::Tagged(payload) => [Ty::Int].into_iter().chain(payload).collect(),
        }
    }

    /// The one word that holds it where it can be overwritten.
    pub fn word(self) -> Option<Ty> {
        match self {
            Self::Nothing => None,
            Self::Scalar(ty) => Some(ty),
            Self::Object | Self::Nullable | Self::Tagged(_) => Some(Ty::Ref),
        }
    }

    pub fn element(self) -> Element {
        match self.word() {
            Some(Ty::Int) => Element::Int,
            Some(Ty::Float) => Element::Float,
            Some(Ty::Ref) => Element::Ref,
            _ => Element::Bool,
        }
    }
}

/// Whether an optional's box must hold its tag, which is otherwise 1.
pub(super) fn is_nested(optional: &Type) -> bool {
    matches!(inner(optional), Type::Optional(_))
}

/// What is inside an optional or an array.
pub(super) fn inner(ty: &Type) -> &Type {
    match ty {
        Type::Optional(inner) | Type::Array(inner) => inner,
        _ => unreachable!("{ty:?} has no inner type"),
    }
}

/// Why a type has a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// A struct, or an enum's first variant.
    Value,
    /// An array of the type.
    Array,
    Box,
    Cell,
}

/// A struct, variant, cell or closure, seen as Still values.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub layout: LayoutId,
    pub mutable: bool,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: Arc<str>,
    pub ty: Type,
    /// The index of its first field in the layout.
    pub field: u32,
}

impl Record {
    /// The layout is still to be given.
    fn plan(members: impl Iterator<Item = (Arc<str>, Type)>, mutable: bool) -> (Self, Shape) {
        let mut fields = Vec::new();
        let members = members.map(|(name, ty)| {
            let (repr, field) = (Repr::of(&ty), fields.len() as u32);
            let words = if mutable { repr.word().into_iter().collect() } else { repr.registers() };
            fields.extend(words.into_iter().map(|ty| FieldLayout { name: name.clone(), ty, mutable }));
            Member { name, ty, field }
        });
        let record = Self { layout: LayoutId::STR, mutable, members: members.collect() };
        (record, Shape::Record(fields))
    }

    /// The index of a member of one of the prelude's structs.
    pub fn index_of(&self, name: &str) -> usize {
        self.members.iter().position(|member| &*member.name == name).expect("the prelude declares this field")
    }
}

/// The layouts that [`LayoutId`] has names for.
pub(super) fn fixed() -> IndexVec<LayoutId, Arc<Layout>> {
    let field = |name: &str, ty, mutable| FieldLayout { name: name.into(), ty, mutable };
    let shapes = [
        ("str", Shape::Array(Element::Byte)),
        ("[int]", Shape::Array(Element::Int)),
        ("[str]", Shape::Array(Element::Ref)),
        ("Error", Shape::Record(vec![field("message", Ty::Ref, true), field("frames", Ty::Ref, true)])),
        ("Resource", Shape::Record(vec![field("handle", Ty::Int, false)])),
    ];
    shapes.into_iter().map(|(name, shape)| Arc::new(Layout { name: name.into(), shape, function: None })).collect()
}

impl Load<'_> {
    pub(super) fn name_fixed_layouts(&mut self) {
        let error = self.checked.prelude_adt("Error").expect("the prelude declares Error");
        self.linker.layouts.extend([
            ((Purpose::Array, Type::Int), LayoutId::INTS),
            ((Purpose::Array, Type::Str), LayoutId::STRS),
            ((Purpose::Value, Type::Adt(error, Arc::default())), LayoutId::ERROR),
        ]);
    }

    /// The first of the consecutive layouts that `ty` has for this purpose. `describe` gives them, the first time.
    fn layouts(
        &mut self,
        purpose: Purpose,
        ty: &Type,
        describe: impl FnOnce(&str) -> Vec<(String, Shape)>,
    ) -> LayoutId {
        let key = (purpose, ty.clone());
        if let Some(&id) = self.linker.layouts.get(&key) {
            return id;
        }
        let described = describe(&self.type_name(ty));
        let layouts = &mut self.linker.program.layouts;
        let first = layouts.next_idx();
        let described = described.into_iter().map(|(name, shape)| Layout { name: name.into(), shape, function: None });
        layouts.extend(described.map(Arc::new));
        self.linker.layouts.insert(key, first);
        first
    }

    pub(super) fn array_layout(&mut self, element: &Type) -> LayoutId {
        let shape = Shape::Array(Repr::of(element).element());
        self.layouts(Purpose::Array, element, |name| vec![(format!("[{name}]"), shape)])
    }

    pub(super) fn box_layout(&mut self, optional: &Type) -> LayoutId {
        self.layouts(Purpose::Box, optional, |name| {
            let parts = ["tag", "value"].into_iter().zip(Repr::of(optional).registers());
            let kept = parts.skip(usize::from(!is_nested(optional)));
            let fields = kept.map(|(name, ty)| FieldLayout { name: name.into(), ty, mutable: false });
            vec![(name.into(), Shape::Record(fields.collect()))]
        })
    }

    /// Where a captured `var` lives.
    pub(super) fn cell(&mut self, ty: &Type) -> Record {
        let (record, shape) = Record::plan([("value".into(), ty.clone())].into_iter(), true);
        Record { layout: self.layouts(Purpose::Cell, ty, |name| vec![(format!("var {name}"), shape)]), ..record }
    }

    /// A struct's one record, or an enum's variants.
    pub(super) fn records(&mut self, ty: &Type) -> Rc<[Record]> {
        if let Some(records) = self.records.get(ty) {
            return records.clone();
        }
        let Type::Adt(id, args) = ty else { unreachable!("{ty:?} is no struct or enum") };
        let (plans, suffixes): (Vec<_>, Vec<String>) = match &self.checked.adts[*id].kind {
            AdtKind::Struct(fields) => {
                let members = fields.iter().map(|field| (field.name.clone(), field.ty.substitute(args)));
                (vec![Record::plan(members, true)], vec![String::new()])
            }
            AdtKind::Enum(variants) => (variants.iter())
                .map(|variant| {
                    let payload = variant.payload.iter().enumerate();
                    let members = payload.map(|(index, ty)| (index.to_string().into(), ty.substitute(args)));
                    (Record::plan(members, false), format!("::{}", variant.name))
                })
                .unzip(),
            AdtKind::Opaque => unreachable!("a host's type has no fields"),
        };
        let (records, shapes): (Vec<Record>, Vec<Shape>) = plans.into_iter().unzip();
        let first = self.layouts(Purpose::Value, ty, |name| {
            suffixes.iter().map(|suffix| format!("{name}{suffix}")).zip(shapes).collect()
        });
        let records = records.into_iter().enumerate().map(|(index, record)| Record { layout: first + index, ..record });
        self.records.entry(ty.clone()).insert_entry(records.collect()).get().clone()
    }

    /// The objects whose call runs `function`.
    pub(super) fn closure_record(
        &mut self,
        function: FuncId,
        name: Arc<str>,
        captures: impl Iterator<Item = (Arc<str>, Type)>,
    ) -> Record {
        let (record, shape) = Record::plan(captures, false);
        let layouts = &mut self.linker.program.layouts;
        let define = || layouts.push(Arc::new(Layout { name, shape, function: Some(function) }));
        Record { layout: *self.linker.closure_layouts.entry(function).or_insert_with(define), ..record }
    }

    pub(super) fn is_enum(&self, ty: &Type) -> bool {
        matches!(ty, Type::Adt(id, _) if matches!(self.checked.adts[*id].kind, AdtKind::Enum(_)))
    }
}
