//! Calls from the host into a script.
//!
//! A function's type is checked when it is looked up, and a reload can change neither that nor its id. So a call only
//! compares the engine, writes its arguments as words, and enters the current version's code.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use stillpoint_heap::ObjRef;
use stillpoint_interp::Results;
use stillpoint_lang::ValueType;
use stillpoint_lang::mir::{FuncId, LayoutId};

use super::types::{Repr, Type};
use super::value::Copied;
use super::{Failure, Handle, IntoScript, Referent, Value, for_each_arity};
use crate::vm::Vm;
use crate::vm::context::Cx;
use crate::{Engine, Error};

/// A function of the script that the host can call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Export {
    /// `area`, or `Square::new` for a method.
    pub name: Arc<str>,
    /// As a script would write it: `fn(int, str) -> bool`.
    pub signature: String,
    /// Whether it is a `fn()`, which [`Engine::run`] takes.
    pub is_runnable: bool,
}

/// A `fn` type of up to eight parameters, whose parameters and result are each a [`Value`].
pub trait Signature: Referent {}

/// A function of a script whose type has been checked. [`Engine::function`] gives one.
///
/// Its `call` takes the engine and then each argument, as anything that is [`IntoScript`] for the parameter's type. Any
/// number of threads may call at once. After a [reload](Engine::reload) it runs the new body, or the last that it had
/// where the new version has no such function.
pub struct Function<S> {
    /// Keeps the address from becoming another engine's.
    vm: Weak<Vm>,
    id: FuncId,
    ty: Arc<ValueType>,
    signature: PhantomData<fn() -> S>,
}

fn type_of(export: &stillpoint_lang::Export) -> ValueType {
    ValueType::Function(export.params.clone(), export.result.clone().into())
}

impl Engine {
    /// The functions and methods of the script's own file that have no type parameters, in source order.
    pub fn exports(&self) -> Vec<Export> {
        let export = |export: &stillpoint_lang::Export| {
            let ty = Type::from(&type_of(export));
            Export { name: export.name.clone(), signature: ty.to_string(), is_runnable: ty == <fn()>::referent() }
        };
        self.vm().latest().script.loaded.functions.iter().map(export).collect()
    }

    /// Finds one of the [exports](Self::exports), checks that it has the type `S`, and compiles it.
    ///
    /// ```
    /// # use stillpoint::{Config, Engine, SourceFile};
    /// let source = "fn repeat(text: str, times: int?) -> str { text.repeat(times ?? 2) }";
    /// let engine = Engine::load(SourceFile::new("text.still", source), Config::default())?;
    /// let repeat = engine.function::<fn(String, Option<i64>) -> String>("repeat")?;
    /// assert_eq!(repeat.call(&engine, "ab", Some(3))?, "ababab");
    /// # Ok::<(), stillpoint::Error>(())
    /// ```
    pub fn function<S: Signature>(&self, name: &str) -> Result<Function<S>, Error> {
        let (id, ty) = self.find_export(name, &S::referent())?;
        self.prepare(id)?;
        Ok(Function { vm: self.vm.this.clone(), id, ty: ty.into(), signature: PhantomData })
    }

    /// Runs a `fn()` of the script as [`Self::run_main`] runs `main`.
    pub fn run(&self, name: &str) -> Result<(), Error> {
        let (id, _) = self.find_export(name, &<fn()>::referent())?;
        self.run_as_main(id, self.vm.callers_lease())
    }

    fn find_export(&self, name: &str, wanted: &Type) -> Result<(FuncId, ValueType), Error> {
        self.vm.check_caller()?;
        let version = self.vm.latest();
        let export = version.script.loaded.functions.iter().find(|export| *export.name == *name);
        let export = export.ok_or_else(|| Error::NoSuchFunction(name.into()))?;
        let ty = type_of(export);
        wanted.require(format_args!("`{name}`"), &ty).map(|()| (export.id, ty))
    }
}

/// A function or a closure.
trait Callee {
    /// Its type, if it is this engine's.
    fn ty(&self, cx: &Cx) -> Result<&ValueType, Failure>;

    /// What to run, and the closure that comes before the arguments. No safepoint.
    fn target(&self, cx: &Cx) -> Result<(FuncId, Option<ObjRef>), Failure>;
}

impl<S> Callee for Function<S> {
    #[inline]
    fn ty(&self, cx: &Cx) -> Result<&ValueType, Failure> {
        if !Weak::ptr_eq(&self.vm, &cx.vm.this) {
            std::hint::cold_path();
            return Err(Error::WrongEngine.into());
        }
        Ok(&self.ty)
    }

    #[inline]
    fn target(&self, _: &Cx) -> Result<(FuncId, Option<ObjRef>), Failure> {
        Ok((self.id, None))
    }
}

impl<S: Signature> Callee for Handle<S> {
    fn ty(&self, cx: &Cx) -> Result<&ValueType, Failure> {
        self.object(cx).map(|_| Handle::ty(self))
    }

    fn target(&self, cx: &Cx) -> Result<(FuncId, Option<ObjRef>), Failure> {
        let closure = self.object(cx)?;
        // SAFETY: it was read from its root just now.
        let layout = LayoutId::from_raw(unsafe { closure.layout() });
        Ok((cx.program().layouts[layout].function.expect("it is a closure"), Some(closure)))
    }
}

/// The words before the arguments: one for the code's address, and one for a closure.
const LEADING_WORDS: usize = 2;

/// The words of a call, as an adapter takes them.
struct Words<const N: usize> {
    words: [u64; N],
    used: usize,
}

impl<const N: usize> Words<N> {
    /// Adds an argument whose reference, if it has one, is a root.
    #[inline(always)]
    fn push(&mut self, cx: &Cx, repr: Repr, argument: Results) {
        if repr.has_tag() {
            self.words[self.used] = argument.tag;
            self.used += 1;
        }
        if repr.word.is_some() {
            self.words[self.used] = if repr.is_reference() { cx.rooted_word(argument.last) } else { argument.last };
            self.used += 1;
        }
    }
}

/// Makes an argument, and replaces its reference with a root, as making the next may move it.
///
/// # Safety
/// As for [`IntoScript::put`].
#[inline(always)]
unsafe fn rooted<T: IntoScript>(cx: &mut Cx, ty: &ValueType, value: &T) -> Result<Results, Failure> {
    // SAFETY: the caller's contract.
    let raw = unsafe { value.put(cx, ty) }?;
    Ok(if T::As::REPR.is_reference() {
        Results { last: cx.root_word(raw.last as usize).to_word(), ..raw }
    } else {
        raw
    })
}

/// # Safety
/// `R` admits the callee's result type, and `arguments` pushes a value of each of the types that it is given.
#[inline(always)]
unsafe fn call<R: Value, const N: usize>(
    engine: &Engine,
    callee: &impl Callee,
    arguments: impl FnOnce(&mut Cx, &[ValueType], &mut Words<N>) -> Result<(), Failure>,
) -> Result<R, Error> {
    engine.vm.visit(|cx| {
        let ValueType::Function(params, result) = callee.ty(cx)? else { unreachable!("the type was checked") };
        let mut words = Words { words: [0; N], used: LEADING_WORDS };
        cx.scope(|cx| arguments(cx, params, &mut words))?;
        let (function, closure) = callee.target(cx)?;
        words.words[1] = closure.map_or(0, ObjRef::address) as u64;
        // SAFETY: the caller's contract. Nothing stops between reading the roots and the call, or after its return.
        unsafe {
            let mut raw = cx.call_in_place(function, &mut words.words[closure.is_none().into()..words.used])?;
            if R::REPR.word.is_none() {
                raw.tag = raw.last;
            }
            R::take(cx, result, raw, &mut Copied::default())
        }
    })
}

macro_rules! callable {
    ($($T:ident $value:ident $index:tt),*) => {
        impl<$($T: Value,)* R: Value> Referent for fn($($T),*) -> R {
            fn referent() -> Type {
                Type::Function(vec![$($T::describe()),*], R::describe().into())
            }
        }

        impl<$($T: Value,)* R: Value> Signature for fn($($T),*) -> R {}

        callable!(@call Function, $($T $value $index),*);
        callable!(@call Handle, $($T $value $index),*);
    };
    (@call $Callee:ident, $($T:ident $value:ident $index:tt),*) => {
        impl<$($T: Value,)* R: Value> $Callee<fn($($T),*) -> R> {
            /// Calls it on this thread.
            #[inline]
            #[allow(unused_variables, clippy::too_many_arguments, reason = "there may be no arguments, or eight")]
            pub fn call(&self, engine: &Engine, $($value: impl IntoScript<As = $T>),*) -> Result<R, Error> {
                // SAFETY: the signature admitted the callee's type when `self` was made.
                unsafe {
                    call::<R, { LEADING_WORDS + 2 * <[usize]>::len(&[$($index),*]) }>(engine, self, |cx, types, words| {
                        $(let $value = rooted(cx, &types[$index], &$value)?;)*
                        $(words.push(cx, $T::REPR, $value);)*
                        Ok(())
                    })
                }
            }
        }
    };
}

for_each_arity!(callable);

impl<S> Clone for Function<S> {
    fn clone(&self) -> Self {
        Self { vm: self.vm.clone(), id: self.id, ty: self.ty.clone(), signature: PhantomData }
    }
}

impl<S> fmt::Debug for Function<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function<{}>", Type::from(&*self.ty))
    }
}
