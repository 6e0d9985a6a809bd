//! Hot swap: a new version of the script takes over while its threads run.
//!
//! No code is patched. The new version starts with none, and every compiled frame is deoptimised, so whatever a thread
//! calls next, inlined before or not, is looked up afresh. Tracking who inlined whom would keep more code, but reloads
//! are rare and compilation is quick.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use stillpoint_lang::SourceFile;
use stillpoint_runtime::World;

use super::code::on_compiler_stack;
use super::context::{LEAVE_OLD_CODE, Local};
use super::version::Version;
use super::{Vm, deopt};
use crate::{Error, Event};

/// How long threads that could not be deoptimised where they stopped get to reach a place where they can.
const PATIENCE: Duration = Duration::from_micros(100);

impl Vm {
    /// Once this returns, no thread starts a call of an old body. On an error nothing has changed. From any thread.
    pub fn reload(&self, source: SourceFile) -> Result<(), Error> {
        let file = source.name.clone();
        self.replace_version(|current| current.script.reloaded(source, &self.config))?;
        stillpoint_runtime::safe_region(|| self.emit(|| Event::Reloaded { file }));
        Ok(())
    }

    /// Swaps in the script that `next` makes from the current version.
    pub fn replace_version(
        &self,
        next: impl FnOnce(&Version) -> Result<crate::script::Script, Error> + Send,
    ) -> Result<(), Error> {
        stillpoint_runtime::safe_region(|| {
            let _one_at_a_time = self.reloading.lock();
            let current = self.latest();
            let next = Arc::new(on_compiler_stack(|| {
                Version::new(next(&current)?, Some(&current), &self.heap, &self.config)
            })?);
            let (mut runs_on, unreachable) = self.runtime.stop_the_world("reload", |world| {
                // SAFETY: the world is stopped, so no thread holds a borrow of it. `current` keeps the old one alive.
                unsafe { *self.version.get() = next.clone() };
                *self.published_version.lock() = next.clone();
                self.code.generation.store(next.generation, Relaxed);
                world.threads().for_each(|mut thread| thread.local().data.closures = next.closures.as_ptr());
                (self.leave_old_code(world), world.cleanup("flush-code", |world| self.take_unreachable_code(world)))
            });
            self.free_code(unreachable);
            while runs_on && self.lease.lock().ended().is_none() {
                std::thread::sleep(PATIENCE);
                runs_on = self.runtime.stop_the_world("deoptimize", |world| self.leave_old_code(world));
            }
            Ok(())
        })
    }

    /// Says whether some thread is still to leave it.
    fn leave_old_code(&self, world: &mut World<Local>) -> bool {
        let (generation_at, current) = (self.code.generations(), self.code.generation.load(Relaxed));
        let mut runs_on = false;
        for thread in world.threads() {
            if deopt::divert(thread.frames(), |address| generation_at(address) != current) {
                thread.handle().request(LEAVE_OLD_CODE);
                runs_on = true;
            }
        }
        runs_on
    }
}
