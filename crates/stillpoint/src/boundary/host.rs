//! Calls from a script out to the host: what the host defines, and the glue round each closure.
//!
//! The host's functions reach the checker as source text, like the prelude's natives, so a script's mistakes get the
//! usual diagnostics. The types that the checker gives back are compared with the closures' before anything runs.

use std::any::Any;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use stillpoint_interp::{Results, Thrown};
use stillpoint_lang::{self as lang, Loaded, ValueType};

use super::params::Arguments;
use super::types::Type;
use super::{Failure, HostType, IntoScript, Param, Value, for_each_arity};
use crate::natives::{Args, Outcome};
use crate::vm::context::Cx;
use crate::{Error, ScriptError};

/// The functions and types that the host gives a script. It is [`Config::host`](crate::Config::host).
///
/// A name such as `Counter::add` belongs to a [`HostType`], and is a method where that type is the first parameter.
///
/// ```
/// use stillpoint::{Config, Engine, SourceFile};
///
/// let mut config = Config::default();
/// config.host.function("parse", |text: &str| text.parse::<f64>());
/// let source = r#"fn price(text: str) -> float { try { parse(text) } catch error { 0.0 } }"#;
/// let engine = Engine::load(SourceFile::new("shop.still", source), config)?;
/// let price = engine.function::<fn(String) -> f64>("price")?;
/// assert_eq!(price.call(&engine, "2.5")?, 2.5);
/// assert_eq!(price.call(&engine, "free")?, 0.0);
/// # Ok::<(), stillpoint::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Host {
    functions: Vec<Arc<Definition>>,
    types: BTreeSet<Arc<str>>,
}

type Glue = dyn Fn(&mut Cx, Args, &HostCall) -> Outcome + Send + Sync;

struct Definition {
    name: Arc<str>,
    /// What the script's code calls. A method has a wrapper, as natives are found by their bare names.
    native: String,
    params: Vec<Type>,
    result: Type,
    glue: Arc<Glue>,
}

impl Host {
    /// Defines a function that is brief and never waits.
    ///
    /// Its thread counts as running, so each collection and reload waits for it to return. If it takes a lock that
    /// another thread holds while calling the script, the two can deadlock: use [`Self::blocking`] then.
    pub fn function<Params>(&mut self, name: &str, function: impl HostFunction<Params>) -> &mut Self {
        self.define::<Params, false>(name, function)
    }

    /// Defines a function that may wait, or run for long. It runs in a safe region, so it holds up no other thread.
    ///
    /// An interrupt or a deadline takes effect when it returns.
    pub fn blocking<Params>(&mut self, name: &str, function: impl HostFunction<Params>) -> &mut Self {
        self.define::<Params, true>(name, function)
    }

    /// Lets scripts name a type. Those that the host's functions mention need no such call.
    pub fn object<T: HostType>(&mut self) -> &mut Self {
        self.types.insert(T::NAME.into());
        self
    }

    fn define<Params, const BLOCKS: bool>(&mut self, name: &str, function: impl HostFunction<Params>) -> &mut Self {
        let (params, result) = function.declare();
        params.iter().chain([&result]).for_each(|ty| self.mention(ty));
        let native = if name.contains("::") { format!("_host_{}", self.functions.len()) } else { name.into() };
        let glue = Arc::new(move |cx: &mut Cx, args: Args, call: &HostCall| {
            // SAFETY: only `HostCall::run` calls this, with arguments of the types that `check` has compared.
            unsafe { function.invoke::<BLOCKS>(cx, args, call) }.map_err(|failure| match failure {
                Failure::Thrown => Thrown,
                Failure::Refused(error) => cx.throw(&error.to_string()),
            })
        });
        self.functions.push(Arc::new(Definition { name: name.into(), native, params, result, glue }));
        self
    }

    fn mention(&mut self, ty: &Type) {
        if let Type::Host(name) = ty {
            self.types.insert(name.clone());
        }
        ty.parts().for_each(|part| self.mention(part));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// Source text that declares it all.
    pub(crate) fn declarations(&self) -> Result<String, Error> {
        let types = self.types.iter().map(|name| Ok(format!("@native struct {};\n", identifier(name)?)));
        types.chain(self.functions.iter().map(|function| function.declaration())).collect()
    }

    /// Makes sure that each declaration meant to the checker what it means to the closure.
    pub(crate) fn check(&self, loaded: &Loaded) -> Result<(), Error> {
        self.functions.iter().try_for_each(|function| {
            let declared = function.declared_in(loaded);
            let found = ValueType::Function(declared.params.clone(), declared.result.clone().into());
            let wanted = Type::Function(function.params.clone(), function.result.clone().into());
            wanted.require(format_args!("`{}`", function.name), &found)
        })
    }

    /// The host's function behind a native, if it is one.
    pub(crate) fn resolve(&self, native: &str, loaded: &Loaded) -> Option<HostCall> {
        let function = self.functions.iter().find(|function| function.native == native)?;
        let declared = lang::HostFunction { name: function.name.clone(), ..function.declared_in(loaded).clone() };
        Some(HostCall { declared, glue: function.glue.clone() })
    }
}

/// Names that start with `_` are the engine's own.
fn identifier(name: &str) -> Result<&str, Error> {
    let is_valid = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_valid { Ok(name) } else { Err(Error::Host(format!("{name:?} is no name that the host can define"))) }
}

fn is_open(ty: &Type) -> bool {
    *ty == Type::AnyObject || ty.parts().any(is_open)
}

impl Definition {
    fn declaration(&self) -> Result<String, Error> {
        let Self { name, native, params, result, .. } = self;
        if params.iter().chain([result]).any(is_open) {
            return Err(Error::Host(format!("`{name}` must say what its handle refers to, as in `Handle<String>`")));
        }
        let mut names: Vec<String> = (0..params.len()).map(|index| format!("_{index}")).collect();
        let signature = |names: &[String]| {
            let typed: Vec<_> = names.iter().zip(params).map(|(name, ty)| format!("{name}: {ty}")).collect();
            format!("({}) -> {result}", typed.join(", "))
        };
        let declaration = format!("@native fn {native}{};\n", signature(&names));
        let Some((owner, method)) = name.split_once("::") else { return identifier(name).map(|_| declaration) };
        if params.first() == Some(&Type::Host(owner.into())) {
            names[0] = "self".into();
        }
        let (owner, method, body) = (identifier(owner)?, identifier(method)?, names.join(", "));
        Ok(declaration
            + &format!("impl {owner} {{ @inline fn {method}{} {{ {native}({body}) }} }}\n", signature(&names)))
    }

    fn declared_in<'a>(&self, loaded: &'a Loaded) -> &'a lang::HostFunction {
        let is_ours = |declared: &&lang::HostFunction| *declared.name == self.native;
        loaded.host_functions.iter().find(is_ours).expect("the declaration was loaded")
    }
}

/// A host's function, with the types that it has in one engine.
pub struct HostCall {
    declared: lang::HostFunction,
    glue: Arc<Glue>,
}

impl HostCall {
    /// # Safety
    /// `args` are those of the native that this was resolved for.
    #[inline]
    pub unsafe fn run(&self, cx: &mut Cx, args: Args) -> Outcome {
        (self.glue)(cx, args, self)
    }

    /// Turns what the closure did into the native's outcome.
    #[inline(always)]
    fn finish<T: IntoScript>(
        &self,
        cx: &mut Cx,
        outcome: std::thread::Result<Result<T, Box<Complaint>>>,
    ) -> Result<Results, Failure> {
        let value = match outcome {
            Ok(Ok(value)) => value,
            Ok(Err(complaint)) => return Err(complaint.throw(cx).into()),
            Err(panic) => return Err(self.throw_panic(cx, panic).into()),
        };
        cx.poll()?;
        // SAFETY: `Host::check` has compared the result's type.
        let raw = unsafe { value.put(cx, &self.declared.result) }?;
        Ok(if T::As::REPR.word.is_none() { Results { last: raw.tag, ..raw } } else { raw })
    }

    #[cold]
    fn throw_panic(&self, cx: &mut Cx, panic: Box<dyn Any + Send>) -> Thrown {
        let text = panic.downcast_ref().copied().or(panic.downcast_ref().map(String::as_str));
        cx.throw(&format!("the host's `{}` panicked: {}", self.declared.name, text.unwrap_or("no message")))
    }
}

/// The error that a host function returned.
pub enum Complaint {
    Message(String),
    /// From a call back into a script.
    Script(ScriptError),
}

impl Complaint {
    #[cold]
    fn new(error: Box<dyn std::error::Error>) -> Box<Self> {
        Box::new(match error.downcast_ref() {
            Some(Error::Script(error)) => Self::Script(error.clone()),
            _ => Self::Message(error.to_string()),
        })
    }

    #[cold]
    fn throw(&self, cx: &mut Cx) -> Thrown {
        match self {
            Self::Message(message) => cx.throw(message),
            Self::Script(error) => cx.throw_again(error),
        }
    }
}

/// What a host function can return: anything that is [`IntoScript`], or a `Result` of that, whose error the script
/// sees as thrown. Only this crate can implement it.
pub trait Return {
    #[doc(hidden)]
    type Ok: IntoScript;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Ok, Box<Complaint>>;
}

impl<T: IntoScript> Return for T {
    type Ok = T;

    #[inline]
    fn into_result(self) -> Result<T, Box<Complaint>> {
        Ok(self)
    }
}

impl<T: IntoScript, E: Into<Box<dyn std::error::Error>>> Return for Result<T, E> {
    type Ok = T;

    #[inline]
    fn into_result(self) -> Result<T, Box<Complaint>> {
        self.map_err(|error| Complaint::new(error.into()))
    }
}

/// A closure that a script can call: a `Fn + Send + Sync` of up to eight [`Param`]s, whose result is a [`Return`].
/// A panic in it is thrown in the script as an error. Only this crate can implement it.
pub trait HostFunction<Params>: Send + Sync + 'static {
    #[doc(hidden)]
    fn declare(&self) -> (Vec<Type>, Type);

    /// # Safety
    /// `args` and `call` have the declared types.
    #[doc(hidden)]
    unsafe fn invoke<const BLOCKS: bool>(&self, cx: &mut Cx, args: Args, call: &HostCall) -> Result<Results, Failure>;
}

macro_rules! host_function {
    ($($T:ident $value:ident $index:tt),*) => {
        // The first `Fn` infers the parameters, and the second keeps the closure from choosing how long they live.
        impl<Closure, $($T: Param,)* R: Return> HostFunction<fn($($T),*) -> R> for Closure
        where
            Closure: Fn($($T),*) -> R + for<'a> Fn($($T::Lent<'a>),*) -> R + Send + Sync + 'static,
        {
            fn declare(&self) -> (Vec<Type>, Type) {
                let params: Vec<Option<Type>> = vec![$($T::declare()),*];
                (params.into_iter().flatten().collect(), <R::Ok as IntoScript>::As::describe())
            }

            #[inline]
            #[allow(unused, clippy::too_many_arguments, reason = "there may be no arguments, or eight")]
            unsafe fn invoke<const BLOCKS: bool>(
                &self,
                cx: &mut Cx,
                args: Args,
                call: &HostCall,
            ) -> Result<Results, Failure> {
                /// Chooses between the two bounds.
                fn apply<$($T,)* R>(closure: &impl Fn($($T),*) -> R, $($value: $T),*) -> R {
                    closure($($value),*)
                }
                let arguments = &mut Arguments::new(args, &call.declared.params);
                // SAFETY: the caller's contract, and `work` drops each.
                let held = ($(unsafe { $T::hold(cx, arguments) }?,)*);
                let work = AssertUnwindSafe(move || {
                    let mut held = held;
                    apply::<$($T::Lent<'_>,)* R>(self, $($T::lend(&mut held.$index)),*).into_result()
                });
                let outcome = if BLOCKS { cx.safe_region(|| catch_unwind(work)) } else { catch_unwind(work) };
                call.finish(cx, outcome)
            }
        }
    };
}

for_each_arity!(host_function);
