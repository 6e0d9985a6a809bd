//! One load: gives ids to the instances that are asked for, and lowers them until none is left.
//!
//! The newest request is lowered first, so instantiation without end runs into the limit on a type's size after a few
//! hundred instances, however widely it branches.

use std::rc::Rc;
use std::sync::Arc;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assignments::Assignments;
use super::derived::{self, Derived};
use super::layouts::Record;
use super::versions::Renumbering;
use super::{Linker, Loaded, Roots, calls};
use crate::mir::{self, Author, Effects, FileId, FuncId, InlineHint, Native, NativeId, Pos, Static, StaticId, Ty};
use crate::typed::{ExprId, FnId, Implementation, MAX_TYPE_SIZE, Type, TypeArgs};
use crate::{Checked, Diagnostic, SourceId, SourceKind, Span};

/// The most parts that the type arguments of all of one load's instances may have together. A few lines can ask for
/// billions of instances, and the work for each grows with its types.
pub const MAX_INSTANCE_PARTS: usize = 200_000;

/// For each parameter, the function of the closure that it is known to be. Empty where none is known.
pub(super) type KnownClosures = SmallVec<[Option<FuncId>; 4]>;

/// What a MIR function stands for, in every version of the script.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Instance {
    Function(FnId, TypeArgs, KnownClosures),
    /// What calling a named function's value runs.
    Wrapper(FnId, TypeArgs),
    Derived(Derived, Type),
    /// The second part tells apart equal closures of one parent.
    Closure(Box<ClosureIdentity>, u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ClosureIdentity {
    pub parent: FuncId,
    pub text: Arc<str>,
    pub ty: Type,
    /// Each one's name and type, and whether it is shared through a cell.
    pub captures: Vec<(Arc<str>, Type, bool)>,
}

impl Instance {
    pub fn renumbered(self, ids: &Renumbering) -> Self {
        let all = |args: TypeArgs| args.iter().map(|arg| ids.ty(arg)).collect();
        match self {
            Self::Function(id, args, known) => Self::Function(ids.functions[id], all(args), known),
            Self::Wrapper(id, args) => Self::Wrapper(ids.functions[id], all(args)),
            Self::Derived(derived, ty) => Self::Derived(derived, ids.ty(&ty)),
            Self::Closure(mut identity, ordinal) => {
                for ty in identity.captures.iter_mut().map(|(_, ty, _)| ty).chain([&mut identity.ty]) {
                    *ty = ids.ty(ty);
                }
                Self::Closure(identity, ordinal)
            }
        }
    }

    fn type_args(&self) -> &[Type] {
        match self {
            Self::Function(_, args, _) | Self::Wrapper(_, args) => args,
            Self::Derived(_, Type::Adt(_, args)) => args,
            Self::Derived(..) | Self::Closure(..) => &[],
        }
    }
}

/// A closure expression in one instance of the function that it is written in.
pub(super) struct ClosureSite {
    pub function: FnId,
    pub type_args: TypeArgs,
    pub expr: ExprId,
    pub name: Arc<str>,
    pub record: Record,
}

enum Job {
    Instance(Instance),
    Closure(ClosureSite),
}

pub(super) struct Load<'a> {
    pub linker: &'a mut Linker,
    pub checked: &'a Checked,
    pub records: FxHashMap<Type, Rc<[Record]>>,
    files: IndexVec<SourceId, FileId>,
    assignments: FxHashMap<FnId, Rc<Assignments>>,
    /// Each with the place in the script that first needed it.
    pending: Vec<(FuncId, Job, Option<Span>)>,
    /// That place, for the function being lowered.
    needed_at: Option<Span>,
    /// Holds a function's place in the program until it is lowered.
    placeholder: Arc<mir::Function>,
    instance_parts: usize,
    error: Option<Box<Diagnostic>>,
}

impl<'a> Load<'a> {
    pub fn new(linker: &'a mut Linker, checked: &'a Checked) -> Self {
        let Linker { files, program, .. } = linker;
        let files: IndexVec<SourceId, FileId> = (checked.sources.iter())
            .map(|(_, source)| {
                // A new version of the script may come from another path.
                let key = match source.kind {
                    SourceKind::Script if !checked.is_interactive => source.module.to_string(),
                    kind => format!("{kind:?} {}", source.file.name),
                };
                let id = *files.entry(key).or_insert_with(|| program.files.push(source.file.clone()));
                program.files[id] = source.file.clone();
                id
            })
            .collect();
        let start = Pos { file: files[checked.root], line: 1, column: 1 };
        let mut load = Self {
            linker,
            checked,
            records: FxHashMap::default(),
            files,
            assignments: FxHashMap::default(),
            pending: Vec::new(),
            needed_at: None,
            placeholder: Arc::new(empty_function(FuncId::new(0), "".into(), Author::Compiler, start)),
            instance_parts: 0,
            error: None,
        };
        load.name_fixed_layouts();
        load
    }

    pub fn run(mut self, roots: Roots) -> Result<Loaded, Box<Diagnostic>> {
        self.replace_loaded_functions();
        let loaded = self.export(roots);
        while let Some((id, job, needed_at)) = self.pending.pop() {
            self.needed_at = needed_at;
            let function = match job {
                Job::Closure(site) => calls::lower_closure(&mut self, id, site),
                Job::Instance(Instance::Function(f, args, known)) => {
                    calls::lower_function(&mut self, id, f, args, &known)
                }
                Job::Instance(Instance::Wrapper(f, args)) => calls::lower_wrapper(&mut self, id, f, args),
                Job::Instance(Instance::Derived(what, ty)) => derived::lower(&mut self, id, what, &ty),
                Job::Instance(Instance::Closure(..)) => unreachable!("a closure is lowered from its site"),
            };
            self.linker.program.functions[id] = Arc::new(function);
            if let Some(error) = self.error {
                return Err(error);
            }
        }
        Ok(loaded)
    }

    /// Old frames may call any function that was ever loaded, whether or not the new roots reach it.
    fn replace_loaded_functions(&mut self) {
        let checked = self.checked;
        let is_gone = |ty: &Type| matches!(ty, Type::Adt(id, _) if checked.adts.get(*id).is_none());
        for (instance, &id) in &self.linker.instances {
            if let Instance::Function(function, args, _) = instance
                && let Some(function) = checked.functions.get(*function)
                && self.author(function.span) == Author::Script
                && !args.iter().any(|arg| arg.contains(&is_gone))
            {
                self.pending.push((id, Job::Instance(instance.clone()), None));
            }
        }
    }

    /// The id of an instance that is needed at `span`.
    pub fn instance(&mut self, instance: Instance, span: Span) -> FuncId {
        if let Some(&id) = self.linker.instances.get(&instance) {
            return id;
        }
        let needed_at = if self.author(span) == Author::Script { span } else { self.needed_at.unwrap_or(span) };
        self.check_limits(instance.type_args(), needed_at);
        let id = self.linker.program.functions.push(self.placeholder.clone());
        self.linker.instances.insert(instance.clone(), id);
        self.pending.push((id, Job::Instance(instance), Some(needed_at)));
        id
    }

    fn check_limits(&mut self, type_args: &[Type], span: Span) {
        self.instance_parts += type_args.iter().map(Type::size).sum::<usize>();
        let error = if type_args.iter().any(|arg| arg.size() > MAX_TYPE_SIZE) {
            Diagnostic::new("endless-instantiation", span, "generic instantiation does not end")
                .label(format!("this leads to a type of more than {MAX_TYPE_SIZE} parts"))
                .help("a generic function or type must not use itself with ever larger type arguments")
        } else if self.instance_parts > MAX_INSTANCE_PARTS {
            Diagnostic::new("too-many-instances", span, "generic functions are used with too many types")
                .label(format!("this takes their type arguments past {MAX_INSTANCE_PARTS} parts in all"))
        } else {
            return;
        };
        self.error.get_or_insert(Box::new(error));
    }

    pub fn closure_id(&mut self, identity: ClosureIdentity, ordinal: u32) -> FuncId {
        let Linker { instances, program, .. } = self.linker;
        let instance = Instance::Closure(Box::new(identity), ordinal);
        *instances.entry(instance).or_insert_with(|| program.functions.push(self.placeholder.clone()))
    }

    /// A closure is lowered whenever its parent is, since it may have moved, or a constant in it may have changed.
    pub fn lower_closure_later(&mut self, id: FuncId, site: ClosureSite) {
        self.pending.push((id, Job::Closure(site), self.needed_at));
    }

    pub fn native(&mut self, name: Arc<str>, params: Vec<Ty>, results: &[Ty], effects: Effects) -> NativeId {
        let Linker { natives, program, .. } = self.linker;
        *natives.entry((name, params)).or_insert_with_key(|(name, params)| {
            let native = Native { name: name.clone(), params: params.clone(), results: results.to_vec(), effects };
            program.natives.push(Arc::new(native))
        })
    }

    pub fn static_id(&mut self, object: Static) -> StaticId {
        let Linker { statics, program, .. } = self.linker;
        *statics.entry(object).or_insert_with_key(|object| program.statics.push(object.clone()))
    }

    pub fn assignments(&mut self, function: FnId) -> Rc<Assignments> {
        self.assignments.entry(function).or_insert_with(|| Assignments::new(self.checked.body(function)).into()).clone()
    }

    pub fn pos(&self, span: Span) -> Pos {
        let (line, column) = self.checked.sources.line_column(span);
        Pos { file: self.files[span.file], line, column }
    }

    pub fn author(&self, span: Span) -> Author {
        match self.checked.sources[span.file].kind {
            SourceKind::Script => Author::Script,
            SourceKind::Prelude | SourceKind::Host => Author::Prelude,
        }
    }

    pub fn type_name(&self, ty: &Type) -> String {
        self.checked.type_name(ty, &[])
    }

    /// `first<int>`, `List<int>::push`, `Box<int>::map<str>`.
    pub fn instance_name(&self, id: FnId, type_args: &[Type]) -> String {
        let function = &self.checked.functions[id];
        let (mut name, own) = match &function.owner {
            None => (self.checked.function_name(id), type_args),
            Some(owner) => {
                let in_owner = |&index: &usize| owner.contains(&|part| *part == Type::Param(index as u32));
                let name = format!("{}::{}", self.type_name(&owner.substitute(type_args)), function.name);
                (name, &type_args[(0..type_args.len()).take_while(in_owner).count()..])
            }
        };
        if !own.is_empty() {
            name += &format!("<{}>", own.iter().map(|arg| self.type_name(arg)).collect::<Vec<_>>().join(", "));
        }
        name
    }

    /// The script's functions that can be called without choosing type arguments.
    pub fn is_plain_script_function(&self, id: FnId) -> bool {
        let function = &self.checked.functions[id];
        matches!(function.implementation, Implementation::Source(_))
            && function.generics.is_empty()
            && self.author(function.span) == Author::Script
    }
}

pub(super) fn empty_function(id: FuncId, name: Arc<str>, author: Author, start: Pos) -> mir::Function {
    mir::Function {
        id,
        name,
        author,
        hint: InlineHint::None,
        start,
        end: start,
        results: SmallVec::new(),
        blocks: IndexVec::new(),
        values: IndexVec::new(),
        names: FxHashMap::default(),
        inlined: IndexVec::new(),
    }
}
