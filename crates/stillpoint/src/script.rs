//! A script that has been checked and lowered, and is not yet tied to a heap.

use std::sync::Arc;

use stillpoint_lang::mir::Program;
use stillpoint_lang::{
    Checked, Diagnostics, Entry, FileLoader, History, Linker, Loaded, Loader, NoImports, Options, Roots, SourceFile,
};

use crate::{Config, Error, Host};

#[derive(Clone)]
pub struct Script {
    linker: Arc<Linker>,
    pub loaded: Arc<Loaded>,
    pub host: Host,
    entry: Entry,
    roots: Roots,
}

impl Script {
    pub fn new(source: SourceFile, entry: Entry, roots: Roots, config: &Config) -> Result<Self, Error> {
        let mut linker = Linker::new();
        let loaded = linker.load(&check(source, entry, config)?, roots)?;
        config.host.check(&loaded)?;
        Ok(Self { linker: linker.into(), loaded: loaded.into(), host: config.host.clone(), entry, roots })
    }

    /// A later version, in which everything keeps its id.
    pub fn reloaded(&self, source: SourceFile, config: &Config) -> Result<Self, Error> {
        self.followed_by(&check(source, self.entry, config)?, self.roots)
    }

    /// A later version, whose `main` is one more entry after `history`, and the history with that entry.
    pub fn after_entry(&self, history: &History, entry: SourceFile, config: &Config) -> Result<(Self, History), Error> {
        let check = |loader: &mut dyn Loader, options: Options| history.check(entry, loader, options);
        let (checked, history) = with_options(Entry::Expression, config, check)?;
        Ok((self.followed_by(&checked, Roots::Main)?, history))
    }

    fn followed_by(&self, checked: &Checked, roots: Roots) -> Result<Self, Error> {
        let mut linker = Linker::clone(&self.linker);
        let loaded = linker.load(checked, roots)?.into();
        Ok(Self { linker: linker.into(), loaded, ..self.clone() })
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
