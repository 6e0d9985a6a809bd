//! Guesses what an unknown name was meant to be: a near miss, or another language's word.

use super::checker::Checker;
use crate::diagnostics::{Diagnostic, MAX_SHOWN};
use crate::source::Span;
use crate::syntax::ast::Name;

/// Longer names are not compared, as that takes the product of their lengths.
const MAX_COMPARED: usize = 64;

pub fn duplicate(what: &str, name: Name<'_>, first: Span) -> Diagnostic {
    Diagnostic::new("duplicate", name.span, format!("the {what} `{}` appears twice", name.text))
        .label("again here")
        .related(first, "first here")
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "`a`, `b` and `c`", cut short after a few.
pub fn listing(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    const SHOWN: usize = 6;
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    let last = if names.next().is_some() { Some("more".into()) } else { shown.pop() }.unwrap_or_default();
    if shown.is_empty() { last } else { format!("{} and {last}", shown.join(", ")) }
}

impl Checker<'_, '_> {
    /// Whether an error made now is likely to be shown. Searching for the others' sake would be quadratic.
    pub fn worth_searching(&self) -> bool {
        self.earlier_errors + self.errors.len() < MAX_SHOWN
    }

    /// Suggests the candidate that is nearest to `name`, if one is near.
    pub fn nearest<'n>(&self, name: &str, candidates: impl Iterator<Item = &'n str>) -> Option<String> {
        if !self.worth_searching() || name.len() > MAX_COMPARED {
            return None;
        }
        let plain = |name: &str| name.replace('_', "").to_lowercase();
        let (wanted, reach) = (plain(name), name.chars().count() / 3);
        let near =
            candidates.filter(|candidate| *candidate != name && candidate.len().abs_diff(name.len()) <= reach + 2);
        let (distance, best) =
            near.map(|candidate| (strsim::osa_distance(&wanted, &plain(candidate)), candidate)).min()?;
        (distance <= reach).then(|| format!("did you mean `{best}`?"))
    }
}

pub fn value_habit(name: &str) -> Option<&'static str> {
    Some(match name {
        "null" | "NULL" | "None" | "none" | "undefined" | "nullptr" => "the absent value is `nil`",
        "True" | "False" => "write `true` or `false`",
        "quit" => "write `exit(0)`",
        "Some" => "there is no `Some`: a value converts to an optional by itself",
        "Ok" | "Err" => "there is no `Result`: return the value, or `throw` an error",
        "this" => "a method's receiver is `self`",
        "self" => "only a method has `self`, as its first parameter: `fn name(self)`",
        "_" => "`_` drops a value, and cannot be read",
        "len" => "write `x.len()`",
        "abs" | "min" | "max" | "sqrt" | "pow" | "floor" | "ceil" | "round" | "sin" | "cos" | "Math" | "math" => {
            "arithmetic functions are methods: `x.abs()`, `a.max(b)`, `x.sqrt()`"
        }
        "range" => "write `for i in 0..n`",
        "str" | "String" | "format" | "to_string" => "to make a string, interpolate: \"{x}\"",
        "int" | "float" => "convert with `x as int` or `x as float`, and parse with `s.to_int()`",
        "printf" | "puts" | "console" | "echo" | "System" | "fmt" => "write `println(\"x = {x}\")`",
        "panic" | "raise" | "unreachable" | "todo" => "write `throw \"message\"`",
        "assert_eq" => "write `assert(a == b)`",
        "vec" => "write `[1, 2]` for an array, or `List::new()` for a list that grows",
        "input" => "write `read_line()`",
        _ => return None,
    })
}

pub fn type_habit(name: &str) -> Option<&'static str> {
    Some(match name {
        "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" | "usize" | "isize" | "long" | "Int"
        | "integer" => "the only integer type is `int`",
        "f32" | "f64" | "double" | "Float" | "number" => "the only floating-point type is `float`",
        "String" | "string" | "Str" | "char" => "text, also one character, is a `str`",
        "boolean" | "Boolean" => "write `bool`",
        "void" | "None" => "a function without a result leaves out the `->`",
        "Vec" | "ArrayList" | "list" | "vector" | "VecDeque" => "a list that grows is a `List<T>`",
        "Array" | "array" => "an array's type is `[T]`",
        "HashMap" | "BTreeMap" | "dict" | "Dict" => "write `Map<K, V>`",
        "HashSet" | "Set" | "set" => "use a `Map<T, bool>`",
        "Option" | "Optional" => "an optional `T` is `T?`",
        "Result" => "return the value itself, and `throw` errors",
        "Box" | "Rc" | "Arc" | "RefCell" => "objects are already shared and on the heap",
        "Mutex" => "every struct, array and collection has a lock: `lock object { … }`",
        "Fn" | "FnMut" | "FnOnce" => "a function's type is `fn(A) -> R`",
        "Self" => "`Self` exists only inside an `impl` or a type",
        "std" => "the library needs no prefix",
        _ => return None,
    })
}

/// Our names for what other languages call `name`.
pub fn member_synonyms(name: &str) -> &'static [&'static str] {
    match name {
        "length" | "size" | "count" => &["len"],
        "append" | "add" | "push_back" => &["push", "send"],
        "contains_key" | "containsKey" | "has" | "includes" | "has_key" => &["contains"],
        "delete" | "erase" => &["remove"],
        "substring" | "substr" => &["slice"],
        "indexOf" | "index_of" | "index" => &["find"],
        "to_uppercase" | "toUpperCase" | "upper" => &["to_upper"],
        "to_lowercase" | "toLowerCase" | "lower" => &["to_lower"],
        "strip" => &["trim"],
        "parse" => &["to_int"],
        "powi" | "powf" => &["pow"],
        "log" => &["ln"],
        "copy" | "to_vec" | "clone" => &["clone", "to_array"],
        "fetch_add" => &["add"],
        "get" => &["load"],
        "set" => &["store"],
        "receive" => &["recv"],
        "msg" | "getMessage" => &["message"],
        _ => &[],
    }
}

pub fn member_habit(name: &str) -> Option<&'static str> {
    Some(match name {
        "unwrap" | "expect" => "to unwrap an optional, write `x!`",
        "unwrap_or" | "or_else" | "unwrap_or_else" => "for a default, write `x ?? other`",
        "is_some" | "is_none" => "compare with `nil`",
        "is_empty" | "isEmpty" => "write `x.len() == 0`",
        "to_string" | "toString" | "to_str" => "to make a string, interpolate: \"{x}\"",
        "iter" | "into_iter" | "items" | "entries" | "enumerate" => "loop directly: `for x in xs`, `for i, x in xs`",
        "map" | "filter" | "for_each" | "forEach" | "sum" | "fold" | "reduce" => "write a `for` loop",
        "insert" | "put" | "set" => "to store, write `collection[key] = value`",
        "get" | "at" | "charAt" => "to read an element, write `xs[i]`; for a string, `s.byte(i)` or `s.chars()`",
        "push" | "pop" | "append" => "only a `List` grows and shrinks; an array's length is fixed",
        "equals" => "compare with `==`",
        "sort" => "only numbers and strings have an order; use `sort_by(|a, b| …)`",
        _ => return None,
    })
}
