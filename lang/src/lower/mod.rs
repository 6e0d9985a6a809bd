//! Lowers a checked program to baseline MIR, one instance of each function for each list of type arguments.
//!
//! Invariant: whatever has been given an id keeps it, and keeps its meaning, through every later version of the
//! script, because running frames and live objects still use it. Only what the roots can reach is lowered: all of it
//! will be compiled before the script starts.

mod assignments;
mod builder;
mod calls;
mod control;
mod derived;
mod exports;
mod expr;
mod intrinsics;
mod layouts;
mod load;
mod loops;
mod patterns;
mod tidy;
mod values;
mod versions;

use std::sync::Arc;

pub use exports::{Export, HostFunction, Loaded, ValueType};
pub use load::MAX_INSTANCE_PARTS;
use rustc_hash::FxHashMap;

use self::layouts::Purpose;
use self::load::{Instance, Load};
use self::versions::Declarations;
use crate::mir::{FileId, FuncId, LayoutId, NativeId, Program, Static, StaticId, Ty};
use crate::typed::Type;
use crate::{Checked, Diagnostics};

/// Which functions must be there to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roots {
    /// `main`, if there is one.
    Main,
    /// Every function of the script's files that has no type parameters.
    All,
}

/// A program, and what is needed to load further versions of its script into it.
#[derive(Clone, Debug)]
pub struct Linker {
    program: Program,
    /// What the `FnId`s and `AdtId`s in the keys below stand for.
    declarations: Declarations,
    instances: FxHashMap<Instance, FuncId>,
    layouts: FxHashMap<(Purpose, Type), LayoutId>,
    closure_layouts: FxHashMap<FuncId, LayoutId>,
    natives: FxHashMap<(Arc<str>, Vec<Ty>), NativeId>,
    statics: FxHashMap<Static, StaticId>,
    files: FxHashMap<String, FileId>,
}

impl Default for Linker {
    fn default() -> Self {
        Self::new()
    }
}

impl Linker {
    /// A program with the fixed layouts and nothing else.
    pub fn new() -> Self {
        Self {
            program: Program { layouts: layouts::fixed(), ..Program::default() },
            declarations: Declarations::default(),
            instances: FxHashMap::default(),
            layouts: FxHashMap::default(),
            closure_layouts: FxHashMap::default(),
            natives: FxHashMap::default(),
            statics: FxHashMap::default(),
            files: FxHashMap::default(),
        }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Lowers what `roots` can reach.
    ///
    /// After an earlier load this is a hot swap: each of the script's functions that was loaded and still exists gets
    /// its new body under its old id. A closure keeps its id only while its text and captures stay the same.
    ///
    /// # Errors
    /// If generic instantiation passes a limit, or a type or signature differs from an earlier version's. Nothing has
    /// changed then.
    pub fn load(&mut self, checked: &Checked, roots: Roots) -> Result<Loaded, Diagnostics> {
        let refuse = |errors| Diagnostics::new(&checked.sources, errors);
        let mut next = self.clone();
        next.adopt(checked).map_err(refuse)?;
        let loaded = Load::new(&mut next, checked).run(roots).map_err(|error| refuse(vec![*error]))?;
        *self = next;
        Ok(loaded)
    }
}
