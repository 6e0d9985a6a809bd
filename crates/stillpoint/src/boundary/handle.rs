//! Handles: how the host keeps a script's object.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use stillpoint_heap::ObjRef;
use stillpoint_interp::Results;
use stillpoint_jit::abi::FaultKind;
use stillpoint_lang::ValueType;
use stillpoint_lang::mir::LayoutId;

use super::types::{Repr, Type, inner};
use super::value::{Copied, object, reference};
use super::{Failure, HostType, IntoScript, Value, arrays};
use crate::vm::context::{Cx, Rooted};
use crate::vm::roots::GlobalRoot;
use crate::{Engine, Error};

/// Keeps an object of a script alive, and follows it when a collection moves it.
///
/// `T` says what the object is: a `String`, a `Vec`, an `Arc` of a [`HostType`], or a `fn` type for a closure. A plain
/// `Handle` fits any object, such as a struct of the script's, and its type is checked when it is passed back.
///
/// Any thread may use, clone or drop a handle, and it may outlive its engine. Using it with another engine is
/// [`Error::WrongEngine`].
///
/// ```
/// use stillpoint::{Config, Engine, Handle, SourceFile};
///
/// let source = "
///     struct Game { score: int }
///     fn start() -> Game { Game { score: 0 } }
///     fn play(game: Game) -> int { game.score += 10; game.score }";
/// let engine = Engine::load(SourceFile::new("game.still", source), Config::default())?;
/// let game = engine.function::<fn() -> Handle>("start")?.call(&engine)?;
/// let play = engine.function::<fn(Handle) -> i64>("play")?;
///
/// assert_eq!(play.call(&engine, &game)?, 10);
/// engine.collect_garbage();
/// assert_eq!(play.call(&engine, &game)?, 20);
/// # Ok::<(), stillpoint::Error>(())
/// ```
pub struct Handle<T = Opaque> {
    kept: Arc<Kept>,
    referent: PhantomData<fn() -> T>,
}

struct Kept {
    root: GlobalRoot,
    ty: ValueType,
}

/// What a plain [`Handle`] refers to: an object of any type.
pub enum Opaque {}

/// What a [`Handle`] can refer to. Only this crate can implement it.
pub trait Referent: 'static {
    #[doc(hidden)]
    fn referent() -> Type;
}

impl Referent for Opaque {
    fn referent() -> Type {
        Type::AnyObject
    }
}

impl Referent for String {
    fn referent() -> Type {
        Self::describe()
    }
}

impl<T: Value> Referent for Vec<T> {
    fn referent() -> Type {
        Self::describe()
    }
}

impl<T: HostType> Referent for Arc<T> {
    fn referent() -> Type {
        Self::describe()
    }
}

impl<T> Handle<T> {
    fn new(cx: &Cx, ty: &ValueType, object: ObjRef) -> Self {
        Self { kept: Arc::new(Kept { root: GlobalRoot::new(cx, object), ty: ty.clone() }), referent: PhantomData }
    }

    /// The object's type, as a script would write it.
    pub fn type_name(&self) -> String {
        Type::from(self.ty()).to_string()
    }

    /// The same object, as a handle of another kind.
    ///
    /// # Errors
    /// [`Error::WrongType`] if it is no `U`.
    pub fn cast<U: Referent>(&self) -> Result<Handle<U>, Error> {
        U::referent().require("the object", self.ty())?;
        Ok(Handle { kept: self.kept.clone(), referent: PhantomData })
    }

    pub(super) fn ty(&self) -> &ValueType {
        &self.kept.ty
    }

    /// No safepoint.
    pub(super) fn object(&self, cx: &Cx) -> Result<ObjRef, Failure> {
        self.kept.root.get(cx).ok_or_else(|| Error::WrongEngine.into())
    }
}

impl<T: Referent + Value> Handle<T> {
    /// Copies the object out of the script's heap.
    pub fn get(&self, engine: &Engine) -> Result<T, Error> {
        engine.vm.visit(|cx| {
            let raw = reference(self.object(cx)?);
            // SAFETY: the object is this engine's, and `T` admitted its type when the handle was made.
            unsafe { T::take(cx, self.ty(), raw, &mut Copied::default()) }
        })
    }
}

impl<T: Value> Handle<Vec<T>> {
    /// The array's length.
    pub fn len(&self, engine: &Engine) -> Result<usize, Error> {
        // SAFETY: it is an array, read from its root just now.
        engine.vm.visit(|cx| Ok(unsafe { self.object(cx)?.length() }))
    }

    /// One element. An index out of bounds is the error that a script would get.
    pub fn at(&self, engine: &Engine, index: usize) -> Result<T, Error> {
        // SAFETY: the index is checked, and `T` admitted the element type when the handle was made.
        self.with_index(engine, index, |cx, array| unsafe {
            arrays::load(cx, array, index, inner(self.ty()), &mut Copied::default())
        })
    }

    /// Replaces one element, where the script sees it too.
    pub fn set(&self, engine: &Engine, index: usize, value: impl IntoScript<As = T>) -> Result<(), Error> {
        // SAFETY: as for `at`.
        self.with_index(engine, index, |cx, array| unsafe { arrays::store(cx, array, index, inner(self.ty()), &value) })
    }

    fn with_index<R>(
        &self,
        engine: &Engine,
        index: usize,
        work: impl FnOnce(&mut Cx, Rooted) -> Result<R, Failure>,
    ) -> Result<R, Error> {
        engine.vm.visit(|cx| {
            let array = self.object(cx)?;
            // SAFETY: it is an array, read from its root just now.
            let length = unsafe { array.length() };
            if index >= length {
                return Err(cx.throw_fault(FaultKind::IndexOutOfBounds, [index as u64, length as u64]).into());
            }
            cx.scope(|cx| {
                let array = cx.root(array);
                work(cx, array)
            })
        })
    }
}

impl Engine {
    /// Copies a value into the script's heap once, so that passing it costs nothing more.
    ///
    /// # Errors
    /// [`Error::Host`] if no function of the script or the host mentions the value's type, since nothing could take it.
    pub fn handle<T: Referent + Value>(&self, value: impl IntoScript<As = T>) -> Result<Handle<T>, Error> {
        self.vm.visit(|cx| {
            let (loaded, wanted) = (&cx.version().script.loaded, T::describe());
            let own = loaded.functions.iter().flat_map(|it| it.params.iter().chain([&it.result]));
            let host = loaded.host_functions.iter().flat_map(|it| it.params.iter().chain([&it.result]));
            let strings = ValueType::Array(ValueType::Str.into(), LayoutId::STRS);
            let ty = own.chain(host).chain([&strings]).find_map(|ty| find(&wanted, ty)).cloned();
            let ty = ty.ok_or_else(|| Error::Host(format!("no function takes or gives a `{wanted}`")))?;
            // SAFETY: the type is this engine's, and `T` admits it.
            let raw = unsafe { value.put(cx, &ty) }?;
            Ok(Handle::new(cx, &ty, object(raw)))
        })
    }
}

fn find<'a>(wanted: &Type, within: &'a ValueType) -> Option<&'a ValueType> {
    match within {
        _ if wanted.admits(&within.into()) => Some(within),
        ValueType::Array(inner, _) | ValueType::Optional(inner, _) => find(wanted, inner),
        ValueType::Function(params, result) => params.iter().chain([&**result]).find_map(|ty| find(wanted, ty)),
        _ => None,
    }
}

impl<T: Referent> IntoScript for Handle<T> {
    type As = Self;

    unsafe fn put(&self, cx: &mut Cx, ty: &ValueType) -> Result<Results, Failure> {
        let object = self.object(cx)?;
        if self.ty() != ty {
            return Err(Type::from(ty).mismatch("the object", &self.ty().into()).into());
        }
        Ok(reference(object))
    }
}

impl<T: Referent> Value for Handle<T> {
    const REPR: Repr = Repr::OBJECT;

    fn describe() -> Type {
        T::referent()
    }

    unsafe fn take(cx: &mut Cx, ty: &ValueType, raw: Results, copied: &mut Copied) -> Result<Self, Failure> {
        let handle = Self::new(cx, ty, object(raw));
        copied.add(cx, size_of::<Kept>()).map(|()| handle)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { kept: self.kept.clone(), referent: PhantomData }
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<{}>", self.type_name())
    }
}
