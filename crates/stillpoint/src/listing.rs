//! Shows what the compiler makes of a script.

use std::sync::Arc;

use stillpoint_jit::abi::Statics;
use stillpoint_jit::dump::{self, Polls};
use stillpoint_jit::{Architecture, CompiledFunction, Compiler, Options, Target};
use stillpoint_lang::mir::{Author, FuncId, Function};
use stillpoint_lang::{Entry, Roots, SourceFile};

use crate::script::Script;
use crate::{Config, Engine, Error};

/// Compiled functions of a script, to look at.
pub struct Listing {
    script: Script,
    architecture: Architecture,
    /// In source order.
    functions: Vec<CompiledFunction>,
}

/// One function of a [`Listing`].
#[derive(Clone, Copy)]
pub struct ListedFunction<'a> {
    listing: &'a Listing,
    function: &'a CompiledFunction,
}

impl Listing {
    /// Compiles every function of a script, which needs no `main`, and lists those that have one of `names`: all of the
    /// script's own where there are no names.
    pub fn compile(source: SourceFile, config: &Config, target: Target, names: &[String]) -> Result<Self, Error> {
        let script = Script::new(source, Entry::Library, Roots::All, config)?;
        let own = script.program().functions.iter().filter(|function| function.author == Author::Script);
        let roots = own.map(|function| function.id).collect();
        Self::new(script, Options { target, ..config.compiler_options() }, Statics::Placeholders, roots, names)
    }

    fn new(
        script: Script,
        options: Options,
        statics: Statics,
        mut roots: Vec<FuncId>,
        names: &[String],
    ) -> Result<Self, Error> {
        let program = script.program();
        for name in names {
            let before = roots.len();
            roots.extend(
                program.functions.iter().filter(|function| is_named(function, name)).map(|function| function.id),
            );
            if roots.len() == before {
                return Err(Error::NoSuchFunction(name.clone()));
            }
        }
        let compiler = Compiler::new(Options { keep_listings: true, ..options });
        let mut functions = compiler.job(&compiler.optimizer(program), statics).compile_all(&roots, &|_| false)?;
        functions.retain(|compiled| {
            let function = &program.functions[compiled.info.id];
            if names.is_empty() {
                function.author == Author::Script
            } else {
                names.iter().any(|name| is_named(function, name))
            }
        });
        functions.sort_by_key(|compiled| program.functions[compiled.info.id].start);
        Ok(Self { architecture: options.target.architecture(), functions, script })
    }

    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    pub fn functions(&self) -> impl Iterator<Item = ListedFunction<'_>> {
        self.functions.iter().map(|function| ListedFunction { listing: self, function })
    }
}

/// A name without type arguments stands for every instance.
fn is_named(function: &Function, name: &str) -> bool {
    let mut depth = 0;
    let outside_brackets = function
        .name
        .replace("->", "")
        .chars()
        .filter(|&c| {
            depth += i32::from(c == '<') - i32::from(c == '>');
            depth == 0 && c != '>'
        })
        .collect::<String>();
    *function.name == *name || outside_brackets == name
}

impl Engine {
    /// The code that `main` runs, as [`Listing::compile`] would list it.
    pub fn listing(&self, names: &[String]) -> Result<Listing, Error> {
        let version = self.vm.latest();
        let roots = version.script.loaded.main.into_iter().collect();
        Listing::new(version.script.clone(), *self.vm.compiler.options(), Statics::At(&version.statics), roots, names)
    }
}

impl ListedFunction<'_> {
    pub fn name(&self) -> &Arc<str> {
        &self.function.info.name
    }

    /// The machine code between its source lines, with terminal colours.
    #[cfg(feature = "disassembler")]
    pub fn assembly(&self) -> String {
        dump::assembly(self.function, self.listing.script.program(), self.listing.architecture)
    }

    /// The optimised MIR.
    pub fn mir(&self) -> String {
        dump::listings(self.function).mir.display(self.listing.script.program()).to_string()
    }

    /// The Cranelift IR, before and after the poll pass.
    pub fn clif(&self) -> &[String; 2] {
        &dump::listings(self.function).clif
    }

    /// An estimate of the longest time that it runs without a poll, its callees aside. `None` where nothing bounds that.
    pub fn longest_gap(&self) -> Option<std::time::Duration> {
        dump::listings(self.function).longest_gap
    }

    /// Where it polls, and where it does not.
    pub fn polls(&self) -> Polls {
        Polls::of(self.function, self.listing.script.program())
    }
}
