//! The syntax tree.

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The span from the start of this one to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

/// A name, or the contents of a string.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Tree {
    pub statements: Vec<Statement>,
    /// For each statement, the lines of the `///` comments above it.
    pub docs: Vec<Vec<String>>,
    pub choices: Vec<crate::Choice>,
}

/// One declaration. `input a, b;` and `output a, b;` give one for each name.
#[derive(Debug)]
pub enum Statement {
    Model(Word),
    Const(Definition),
    Param(Param),
    Input(Input),
    Let(Definition),
    Fn(Function),
    Output(Output),
    Learn(Function),
    Kernel(Function),
    Time(Time),
    State(Variable),
    Update(Update),
    Unknown(Variable),
    /// Its two sides.
    Equation([Expr; 2]),
    Minimize(Expr),
    /// A line of the `train` block.
    Setting(Definition),
    Require(Require),
}

#[derive(Debug)]
pub struct Require {
    pub condition: Expr,
    pub ranges: Vec<Formal>,
    /// From the condition to the last range.
    pub span: Span,
}

#[derive(Debug)]
pub struct Definition {
    pub name: Word,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Bounds {
    pub lower: Expr,
    pub upper: Expr,
    pub span: Span,
}

#[derive(Debug)]
pub struct Param {
    pub name: Word,
    pub width: Option<Expr>,
    pub start: Expr,
    pub bounds: Option<Bounds>,
    pub per: Option<Per>,
}

#[derive(Debug)]
pub enum Per {
    Experiment,
    Column(Word),
}

/// `from "first"` or `from "first".."last"`.
#[derive(Debug)]
pub struct Headers {
    pub first: Word,
    pub last: Option<Word>,
}

#[derive(Debug)]
pub struct Input {
    pub name: Word,
    pub class: bool,
    pub width: Option<Expr>,
    pub headers: Option<Headers>,
    pub linear: bool,
}

#[derive(Debug)]
pub struct Output {
    pub name: Word,
    pub class: bool,
    pub width: Option<Expr>,
    pub headers: Option<Headers>,
    pub value: Option<Expr>,
}

/// A `fn`, a `kernel`, or a `learn`, whose body is its architecture.
#[derive(Debug)]
pub struct Function {
    pub name: Word,
    pub formals: Vec<Formal>,
    pub body: Expr,
    pub constraints: Vec<Expr>,
}

/// A name that a function or a box binds, with its range.
#[derive(Debug)]
pub struct Formal {
    pub name: Word,
    pub range: Option<Bounds>,
}

#[derive(Debug)]
pub struct Time {
    pub name: Word,
    pub headers: Option<Headers>,
    pub period: Option<Expr>,
    pub unit: Option<Word>,
    pub start: Option<Expr>,
}

/// A `state` with its start value, or an `unknown` with its first guess.
#[derive(Debug)]
pub struct Variable {
    pub name: Word,
    pub width: Option<Expr>,
    pub start: Option<Expr>,
    pub bounds: Option<Bounds>,
}

#[derive(Debug)]
pub struct Update {
    pub change: Change,
    pub state: Word,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Der,
    Next,
    Jump,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Number(f64),
    Text(String),
    Name(Word),
    Call(Call),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Infix(Infix, Box<Expr>, Box<Expr>),
    Index(Box<Expr>, Box<Expr>),
    Vector(Vec<Expr>),
    Tuple(Vec<Expr>),
    /// Conditions with their values, and the value of the last `else`.
    If(Vec<(Expr, Expr)>, Box<Expr>),
}

#[derive(Debug)]
pub struct Call {
    pub callee: Word,
    pub arguments: Vec<Argument>,
    /// What follows `for`.
    pub ranges: Vec<Formal>,
}

#[derive(Debug)]
pub struct Argument {
    pub label: Option<Word>,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Infix {
    Pipe,
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}
