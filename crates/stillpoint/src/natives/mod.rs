//! The functions that the prelude declares as `@native`. Both tiers call them through [`Cx::call_native`].

mod arrays;
mod concat;
mod io;
mod numbers;
mod quick;
mod rewrite;
mod search;
mod sort;
mod split;
mod strings;
mod threads;

use std::sync::Arc;

use stillpoint_heap::ObjRef;
use stillpoint_interp::{Results, Thrown};
use stillpoint_lang::mir::{self, NativeId, Ty};

use crate::boundary::HostCall;
use crate::script::Script;
use crate::vm::context::{Cx, Rooted};
use crate::vm::roots::GlobalRoot;

pub type Outcome = Result<Results, Thrown>;
type Function = fn(&mut Cx, Args) -> Outcome;

pub struct Native {
    params: Box<[Ty]>,
    has_references: bool,
    body: Body,
    quick_path: Option<quick::Path>,
}

enum Body {
    Prelude(Function),
    Host(HostCall),
}

/// A native's arguments. Those that are references are rooted until it returns.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    words: &'a [u64],
    types: &'a [Ty],
}

impl Args<'_> {
    #[inline]
    pub fn int(self, index: usize) -> i64 {
        self.words[index] as i64
    }

    #[inline]
    pub fn float(self, index: usize) -> f64 {
        f64::from_bits(self.words[index])
    }

    #[inline]
    pub fn bool(self, index: usize) -> bool {
        self.words[index] != 0
    }

    #[inline]
    pub fn object(self, index: usize) -> Rooted {
        debug_assert_eq!(self.types[index], Ty::Ref);
        Rooted::from_word(self.words[index])
    }
}

/// What a native can give back.
trait Give {
    fn bits(self) -> u64;
}

impl Give for () {
    fn bits(self) -> u64 {
        0
    }
}

impl Give for i64 {
    fn bits(self) -> u64 {
        self as u64
    }
}

impl Give for bool {
    fn bits(self) -> u64 {
        self.into()
    }
}

impl Give for f64 {
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

impl Give for ObjRef {
    fn bits(self) -> u64 {
        self.address() as u64
    }
}

#[inline]
fn give(value: impl Give) -> Outcome {
    Ok(Results { tag: 0, last: value.bits() })
}

/// For any optional: `nil` is a zero tag, and a null reference.
fn give_optional(value: Option<impl Give>) -> Outcome {
    Ok(Results { tag: value.is_some().into(), last: value.map_or(0, Give::bits) })
}

impl Cx<'_> {
    /// # Safety
    /// `args` points at a word for each of the native's parameters, of the declared type and not stale.
    #[inline]
    pub unsafe fn call_native(&mut self, id: NativeId, args: *mut u64) -> Outcome {
        // SAFETY: each version shares the natives of the one before, so this one lives as long as the engine.
        let native = unsafe { &*Arc::as_ptr(&self.version().natives[id]) };
        let types = &*native.params;
        // SAFETY: the caller's contract.
        let words = unsafe { std::slice::from_raw_parts_mut(args, types.len()) };
        if let Some(quick_path) = native.quick_path
            // SAFETY: the caller's contract, and a quick path has no way to a safepoint.
            && let Some(last) = quick_path(&mut self.steady(), &unsafe { quick::Args::new(words, types) })
        {
            return Ok(Results { tag: 1, last });
        }
        // SAFETY: the caller's contract, and the quick path has passed no safepoint.
        unsafe { self.call_with_roots(native, words) }
    }

    /// Out of line, so that a quick path does not pay for this frame.
    ///
    /// # Safety
    /// `words` are the native's arguments, and not stale.
    #[inline(never)]
    unsafe fn call_with_roots(&mut self, native: &Native, words: &mut [u64]) -> Outcome {
        let types = &*native.params;
        self.scope(|cx| {
            if native.has_references {
                for (word, _) in words.iter_mut().zip(types).filter(|(_, ty)| **ty == Ty::Ref) {
                    *word = cx.root_word(*word as usize).to_word();
                }
            }
            match &native.body {
                Body::Prelude(function) => function(cx, Args { words, types }),
                // SAFETY: these are its arguments.
                Body::Host(call) => unsafe { call.run(cx, Args { words, types }) },
            }
        })
    }
}

/// Defines each once, for the interpreter and as a C function that compiled code calls directly.
macro_rules! float_natives {
    ($($name:literal => |$($arg:ident),+| $body:expr,)*) => {
        fn float_native(name: &str) -> Option<(Function, usize)> {
            match name {
                $($name => {
                    extern "C" fn direct($($arg: f64),+) -> f64 {
                        $body
                    }
                    let function: Function = |_, args| {
                        let [$($arg),+] = std::array::from_fn(|index| args.float(index));
                        give(direct($($arg),+))
                    };
                    Some((function, direct as *const () as usize))
                })*
                _ => None,
            }
        }
    };
}

float_natives! {
    "_sin" => |x| x.sin(),
    "_cos" => |x| x.cos(),
    "_tan" => |x| x.tan(),
    "_exp" => |x| x.exp(),
    "_ln" => |x| x.ln(),
    "_pow" => |x, y| x.powf(y),
    "_fmod" => |x, y| x % y,
    "_atan2" => |y, x| y.atan2(x),
}

pub fn float_address(name: &str) -> usize {
    float_native(name).expect("each pure native on floats is in the table").1
}

pub fn resolve(declared: &mir::Native, script: &Script) -> Native {
    let (params, has_references) = (Box::from(&*declared.params), declared.params.contains(&Ty::Ref));
    if let Some(call) = script.host.resolve(&declared.name, &script.loaded) {
        return Native { params, has_references, body: Body::Host(call), quick_path: None };
    }
    let function: Function = match &*declared.name {
        name if let Some((function, _)) = float_native(name) => function,
        "_hash_seed" => |cx, _| give(cx.vm.hash_seed as i64),
        "_identity_hash" => |cx, args| give(i64::from(cx.identity_hash(args.object(0)))),
        "_array_copy" => arrays::copy,
        "_sort_strs" => sort::strings,

        "_concat" => concat::concat,
        "_str_join" => concat::join,
        "_float_fixed" => strings::float_fixed,
        "_quote" => rewrite::quote,
        "_str_upper" => rewrite::upper,
        "_str_lower" => rewrite::lower,
        "_str_slice" => strings::slice,
        "_str_find" => strings::find,
        "_str_split" => split::split,
        "_str_lines" => split::lines,
        "_str_chars" => split::chars,
        "_str_trim" => strings::trim,
        "_str_replace" => rewrite::replace,
        "_str_repeat" => strings::repeat,
        "_str_to_int" => |cx, args| give_optional(cx.with_texts([args.object(0)], |[text]| text.parse::<i64>().ok())),
        "_str_to_float" => |cx, args| give_optional(cx.with_texts([args.object(0)], |[text]| text.parse::<f64>().ok())),
        "_error_trace" => strings::error_trace,

        "_print" => |cx, args| give(cx.print(args.object(0), args.bool(1))?),
        "_eprintln" => |cx, args| give(cx.print_error(args.object(0))?),
        "_args" => io::args,
        "_read_line" => io::read_line,
        "_read_file" => io::read_file,
        "_write_file" => io::write_file,
        "_env" => io::env,
        "_now_ns" => io::now_ns,
        "_sleep" => io::sleep,
        "_exit" => io::exit,

        "_keep_variable" => |cx, args| {
            let cell = cx.get(args.object(1));
            cx.vm.variables.lock().insert(args.int(0), GlobalRoot::new(cx, cell));
            give(cell)
        },
        "_kept_variable" => |cx, args| {
            // An entry that was interrupted may still be leaving while a later one frees the slot.
            let cell = cx.vm.variables.lock().get(&args.int(0)).and_then(|root| root.get(cx));
            give(cell.ok_or_else(|| cx.throw("the variable is gone"))?)
        },

        "_thread_start" => threads::start,
        "_thread_join" => threads::join,
        "_thread_name" => threads::name,
        "_thread_handshake" => threads::handshake,
        "_thread_stack" => threads::stack,
        "_wait" => |cx, args| give(cx.wait(args.object(0), args.int(1) as u8)?),
        "_pause" => |cx, args| give(cx.pause(args.int(0) as u32)),
        "_notify" => |cx, args| {
            cx.notify(args.object(0), args.int(1) as u8, args.bool(2));
            give(())
        },
        "_vm_safepoint" => threads::safepoint,
        "_vm_gc" => |cx, _| {
            cx.vm.collect_all();
            give(())
        },
        "_vm_heap_used" => |cx, _| give(cx.vm.heap.used_bytes() as i64),
        "_vm_dump_threads" => threads::dump,
        "_vm_deadlocks" => threads::deadlocks,
        "_vm_reload" => threads::reload,
        "_vm_deoptimize" => |cx, _| {
            cx.vm.deoptimize();
            give(())
        },
        "_vm_flush_code" => |cx, _| {
            cx.vm.flush_code();
            give(())
        },
        name => panic!("the prelude declares `{name}`, which the engine does not have"),
    };
    Native { params, has_references, body: Body::Prelude(function), quick_path: quick::path(&declared.name) }
}
