//! `Thread` and the operations of `vm::`.

use std::sync::Arc;

use stillpoint_lang::SourceFile;
use stillpoint_lang::mir::LayoutId;

use super::{Args, Outcome, give};
use crate::Error;
use crate::config::Poll;
use crate::vm::context::Cx;
use crate::vm::roots::GlobalRoot;
use crate::vm::threads::{Body, ScriptThread};

pub fn start(cx: &mut Cx, args: Args) -> Outcome {
    let vm = cx.vm;
    if vm.config.poll == Poll::None {
        return Err(cx.throw("cannot spawn a thread: with `--poll none`, nothing could stop it for a collection"));
    }
    let body = Body::Closure(GlobalRoot::new(cx, cx.get(args.object(1))));
    let lease = cx.local().lease.clone();
    let started = match cx.get_optional(args.object(0)) {
        Some(_) => cx.with_texts_blocking([args.object(0)], |[name]| vm.start_thread(Some(name), body, lease)),
        None => cx.safe_region(|| vm.start_thread(None, body, lease)),
    };
    let thread = started.map_err(|message| cx.throw(&message))?;
    give(cx.new_resource(LayoutId::RESOURCE, thread)?)
}

fn thread(cx: &Cx, args: Args) -> Arc<ScriptThread> {
    // SAFETY: the prelude passes what `start` gave it.
    unsafe { cx.resource(cx.get(args.object(0))) }.downcast().expect("the resource is a thread")
}

pub fn join(cx: &mut Cx, args: Args) -> Outcome {
    give(cx.join(&thread(cx, args))?)
}

pub fn name(cx: &mut Cx, args: Args) -> Outcome {
    give(cx.new_string(&thread(cx, args).name)?)
}

/// A thread that has ended took no time to stop.
pub fn handshake(cx: &mut Cx, args: Args) -> Outcome {
    let (vm, thread) = (cx.vm, thread(cx, args));
    let time = cx
        .safe_region(|| vm.runtime.handshake("handshake", thread.handle()?, |thread| thread.time_to_safepoint()).ok());
    give(time.unwrap_or_default().as_nanos() as i64)
}

/// A thread that has ended has no frames.
pub fn stack(cx: &mut Cx, args: Args) -> Outcome {
    let (vm, thread) = (cx.vm, thread(cx, args));
    let text =
        cx.safe_region(|| thread.handle().and_then(|thread| vm.stack_of(thread)).unwrap_or_default().to_string());
    give(cx.new_string_from(text)?)
}

pub fn safepoint(cx: &mut Cx, _: Args) -> Outcome {
    give(cx.vm.safepoint().as_nanos() as i64)
}

pub fn dump(cx: &mut Cx, _: Args) -> Outcome {
    let vm = cx.vm;
    let text = cx.safe_region(|| vm.dump_threads().to_string());
    give(cx.new_string_from(text)?)
}

pub fn deadlocks(cx: &mut Cx, _: Args) -> Outcome {
    let vm = cx.vm;
    let cycles = cx.safe_region(|| vm.deadlocks());
    give(cx.new_strings(cycles.len(), |cx, index| cx.new_string(&cycles[index].join("\0")))?)
}

pub fn reload(cx: &mut Cx, args: Args) -> Outcome {
    let vm = cx.vm;
    let reloaded = cx.with_texts_blocking([args.object(0)], |[path]| {
        let reloaded = SourceFile::open(path.as_ref()).map_err(Error::from).and_then(|source| vm.reload(source));
        reloaded.map_err(|error| format!("cannot reload `{path}`: {error}"))
    });
    give(reloaded.map_err(|message| cx.throw(&message))?)
}
