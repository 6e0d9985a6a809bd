//! A script that has been checked and lowered, and is not yet tied to a heap.

use stillpoint_lang::mir::Program;
use stillpoint_lang::{
    Checked, Diagnostics, Entry, FileLoader, History, Linker, Loaded, Loader, NoImports, Options, Roots, SourceFile,
};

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

    /// A later version, whose `main` is one more entry after `history`, and the history with that entry.
    pub fn after_entry(&self, history: &History, entry: SourceFile, config: &Config) -> Result<(Self, History), Error> {
        let check = |loader: &mut dyn Loader, options: Options| history.check(entry, loader, options);
        let (checked, history) = with_options(Entry::Expression, config, check)?;
        let mut next = self.clone();
        next.loaded = next.linker.load(&checked, Roots::Main)?;
        Ok((next, history))
    }

    #[inline]
    pub fn program(&self) -> &Program {
        self.linker.program()
    }
}

fn check(source: SourceFile, entry: Entry, config: &Config) -> Result<Checked, Error> {
    with_options(entry, config, |loader, options| stillpoint_lang::check(source, loader, options))
}

fn with_options<T>(
    entry: Entry,
    config: &Config,
    check: impl FnOnce(&mut dyn Loader, Options) -> Result<T, Diagnostics>,
) -> Result<T, Error> {
    let loader: &mut dyn Loader = if config.imports { &mut FileLoader } else { &mut NoImports };
    Ok(check(loader, Options { entry, host: &config.host.declarations()?, capabilities: &config.capabilities })?)
}
