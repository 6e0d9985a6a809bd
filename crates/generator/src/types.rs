//! The types that generated programs use, and the items that every program starts with.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ty {
    Int,
    Float,
    Bool,
    Str,
    MaybeInt,
    MaybeFloat,
    Pair,
    Node,
    MaybeNode,
    Shape,
    Ints,
    Floats,
    Bools,
    Nodes,
    Rows,
    List,
    NodeList,
    Map,
    Function,
}

/// The most elements that a list or map is given, which bounds the loops over them.
pub(crate) const MOST_ITEMS: u64 = 20;

/// The length of every `[Node]` and `[[int]]`.
pub(crate) const FEW: u64 = 3;

/// One item on each line.
pub(crate) const ITEMS: &str = "\
struct Tally { h: int }
struct Pair { a: int, b: float }
struct Node { n: int, x: float, next: Node?, maybe: int?, pair: Pair }
enum Shape { Dot, Num(int), Real(float?), Held(Node, int), Link(int, Shape) }
fn pick<T>(c: bool, a: T, b: T) -> T { if c { a } else { b } }
@noinline fn opaque<T>(x: T) -> T { x }
fn leaf(n: int) -> Node { Node { n, x: 0.5, next: nil, maybe: nil, pair: Pair { a: n, b: 1.5 } } }
fn text(n: int) -> str { \"<{n}>\" }
fn list_of<T>(a: T, b: T) -> List<T> { let l = List::new(); l.push(a); l.push(b); l }
fn map_of(key: int) -> Map<int, int> { let m = Map::new(); m[key] = 1; m }
fn bits(x: float) -> int { if x == x { hash(x) } else { 1 } }
fn of_node(o: Node) -> int { o.n + bits(o.x) + (o.maybe ?? 5) * 3 + o.pair.a * 7 + if let p = o.next { p.n } else { 9 } }
@noinline fn of_shape(s: Shape) -> int { match s { Shape::Num(n) | Shape::Link(n, _) => n, Shape::Held(o, n) => o.n - n, _ => 2 } }
@noinline fn of_ints(xs: [int]) -> int { var h = 0; for x in xs { h = h * 31 + x; } h }
@noinline fn of_floats(xs: [float]) -> int { var h = 0; for x in xs { h = h * 31 + bits(x); } h }
@noinline fn of_bools(xs: [bool]) -> int { var h = 0; for x in xs { h = h * 31 + x as int; } h }
@noinline fn of_list(xs: List<int>) -> int { var h = 0; for x in xs { h = h * 31 + x; } h }
@noinline fn ramp(n: int, k: int) -> [int] { let xs = [0; n]; for i in 0..n { xs[i] = i * k % 1009; } xs }
";

impl Ty {
    pub const ALL: [Ty; 19] = {
        use Ty::*;
        [
            Int, Float, Bool, Str, MaybeInt, MaybeFloat, Pair, Node, MaybeNode, Shape, Ints, Floats, Bools, Nodes,
            Rows, List, NodeList, Map, Function,
        ]
    };

    /// Its name, its simplest value, and an `int` that depends on the value `$`.
    fn texts(self) -> [&'static str; 3] {
        match self {
            Ty::Int => ["int", "0", "$"],
            Ty::Float => ["float", "0.0", "bits($)"],
            Ty::Bool => ["bool", "true", "($ as int)"],
            Ty::Str => ["str", "\"\"", "$.len()"],
            Ty::MaybeInt => ["int?", "({ let o: int? = 1; o })", "($ ?? 11)"],
            Ty::MaybeFloat => ["float?", "({ let o: float? = 1.0; o })", "bits($ ?? 0.25)"],
            Ty::Pair => ["Pair", "(Pair { a: 0, b: 0.0 })", "($.a + bits($.b))"],
            Ty::Node => ["Node", "leaf(0)", "of_node($)"],
            Ty::MaybeNode => ["Node?", "leaf(0).next", "(if let o = $ { o.n } else { 13 })"],
            Ty::Shape => ["Shape", "Shape::Dot", "of_shape($)"],
            Ty::Ints => ["[int]", "[0; LEN]", "of_ints($)"],
            Ty::Floats => ["[float]", "[0.0; LEN]", "of_floats($)"],
            Ty::Bools => ["[bool]", "[false; LEN]", "of_bools($)"],
            Ty::Nodes => ["[Node]", "[leaf(0); 3]", "($[0].n + $[1].n * 3 + of_node($[2]))"],
            Ty::Rows => ["[[int]]", "[[0; LEN]; 3]", "(of_ints($[0]) + of_ints($[2]) * 3)"],
            Ty::List => ["List<int>", "list_of(0, 0)", "of_list($)"],
            Ty::NodeList => {
                ["List<Node>", "list_of(leaf(0), leaf(0))", "(if $.len() > 0 { $[$.len() - 1].n } else { 0 })"]
            }
            Ty::Map => ["Map<int, int>", "map_of(0)", "($.len() + ($.get(1) ?? 0))"],
            Ty::Function => ["fn(int) -> int", "(|n: int| n)", "0"],
        }
    }

    pub fn name(self) -> &'static str {
        self.texts()[0]
    }

    pub fn simplest(self) -> &'static str {
        self.texts()[1]
    }

    pub fn digest(self, variable: &str) -> String {
        self.texts()[2].replace('$', variable)
    }

    /// What indexing it gives, maps aside.
    pub fn element(self) -> Option<Ty> {
        match self {
            Ty::Ints | Ty::List => Some(Ty::Int),
            Ty::Floats => Some(Ty::Float),
            Ty::Bools => Some(Ty::Bool),
            Ty::Nodes | Ty::NodeList => Some(Ty::Node),
            Ty::Rows => Some(Ty::Ints),
            _ => None,
        }
    }

    /// What is inside it, if it is an optional.
    pub fn inner(self) -> Option<Ty> {
        match self {
            Ty::MaybeInt => Some(Ty::Int),
            Ty::MaybeFloat => Some(Ty::Float),
            Ty::MaybeNode => Some(Ty::Node),
            _ => None,
        }
    }

    pub fn fields(self) -> &'static [(&'static str, Ty)] {
        match self {
            Ty::Pair => &[("a", Ty::Int), ("b", Ty::Float)],
            Ty::Node => &[
                ("n", Ty::Int),
                ("x", Ty::Float),
                ("next", Ty::MaybeNode),
                ("maybe", Ty::MaybeInt),
                ("pair", Ty::Pair),
            ],
            _ => &[],
        }
    }

    /// Whether values can be made without allocating.
    pub fn is_scalar(self) -> bool {
        matches!(self, Ty::Int | Ty::Float | Ty::Bool | Ty::MaybeInt | Ty::MaybeFloat)
    }
}
