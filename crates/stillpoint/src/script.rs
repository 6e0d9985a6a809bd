//! A script that has been checked and lowered, and is not yet tied to a heap.

use stillpoint_lang::mir::Program;
use stillpoint_lang::{Checked, Entry, FileLoader, Linker, Loaded, Loader, NoImports, Options, Roots, SourceFile};

use crate::{Config, Error, Host};

#[derive(Clone)]
pub struct Script {
    linker: Linker,
    pub loaded: Loaded,
    pub host: Host,
    entry: Entry,
    roots: Roots,
}

impl Script {
    pub fn new(source: SourceFile, entry: Entry, roots: Roots, config: &Config) -> Result<Self, Error> {
        let mut linker = Linker::new();
        let loaded = linker.load(&check(source, entry, config)?, roots)?;
        config.host.check(&loaded)?;
        Ok(Self { linker, loaded, host: config.host.clone(), entry, roots })
    }

    /// A later version, in which everything keeps its id.
    pub fn reloaded(&self, source: SourceFile, config: &Config) -> Result<Self, Error> {
        let mut next = self.clone();
        next.loaded = next.linker.load(&check(source, self.entry, config)?, self.roots)?;
        Ok(next)
    }

    #[inline]
    pub fn program(&self) -> &Program {
        self.linker.program()
    }
}

fn check(source: SourceFile, entry: Entry, config: &Config) -> Result<Checked, Error> {
    let loader: &mut dyn Loader = if config.imports { &mut FileLoader } else { &mut NoImports };
    let options = Options { entry, host: &config.host.declarations()?, capabilities: &config.capabilities };
    Ok(stillpoint_lang::check(source, loader, options)?)
}
