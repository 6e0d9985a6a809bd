//! What a host may choose about checking.

/// What the root file is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    /// Items, among them `fn main()`.
    #[default]
    Main,
    /// Items, with or without `main`.
    Library,
    /// Items and statements, then perhaps an expression. They become a `main` that prints its value, unless it is `()`.
    Expression,
}

/// Something outside a script that the library can reach. A prelude function names its own with `@needs(…)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Capability {
    Files,
    Env,
    Stdin,
    Exit,
    Threads,
    Vm,
}

impl Capability {
    pub const ALL: [Self; 6] = [Self::Files, Self::Env, Self::Stdin, Self::Exit, Self::Threads, Self::Vm];

    /// As written in `@needs(…)` and in errors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Env => "env",
            Self::Stdin => "stdin",
            Self::Exit => "exit",
            Self::Threads => "threads",
            Self::Vm => "vm",
        }
    }
}

/// The default is a script with `main`, and no capabilities.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    pub entry: Entry,
    /// Source text with the host's `@native fn f(a: int) -> str;` and `@native struct Handle;`, which every file sees.
    pub host: &'a str,
    /// A script that names a function that needs any other capability does not compile.
    pub capabilities: &'a [Capability],
}
