//! Name resolution and type checking. Only the interface exists so far.

use crate::typed::{AdtId, Body, Checked, FnId, Type, TypeArgs};
use crate::{Diagnostics, Loader, Options, SourceFile};

#[derive(Debug)]
pub(crate) struct Names;

impl Names {
    pub fn prelude_function(&self, _name: &str) -> Option<FnId> {
        todo!()
    }

    pub fn prelude_adt(&self, _name: &str) -> Option<AdtId> {
        todo!()
    }
}

pub fn check(_root: SourceFile, _loader: &mut dyn Loader, _options: Options<'_>) -> Result<Checked, Diagnostics> {
    todo!()
}

pub(crate) fn prelude_body(_program: &Checked, _function: FnId) -> Body {
    todo!()
}

pub(crate) fn find_method(_program: &Checked, _owner: &Type, _name: &str) -> Option<(FnId, TypeArgs)> {
    todo!()
}
