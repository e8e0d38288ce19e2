//! A model's identity: a hash of what its outputs, states and objective are made of.
//!
//! Order, layout, comments, the model's name, parameters' starts and bounds, `require`s and the `train` block
//! do not count. Saved fits hold it, so for a given model it must never change.

use std::collections::{BTreeMap, BTreeSet};

use oracle_grammar::{Bounds, Expr, ExprKind, Formal, Headers, Infix, Per, Statement};

/// A statement as canonical text, with the names that it uses.
#[derive(Default)]
struct Form<'a> {
    text: String,
    uses: Vec<&'a str>,
}

pub fn of(statements: &[Statement], set: &[(String, f64)]) -> u64 {
    let (mut pending, mut named) = (Vec::new(), BTreeMap::new());
    for statement in statements {
        let mut form = Form::default();
        match form.statement(statement, set) {
            Some(name) => drop(named.insert(name, form)),
            None => pending.push(form),
        }
    }
    hash(pending, named)
}

/// The same of the summands of the objective that hold no `l1` or `l2`, with their constants.
pub fn of_loss(statements: &[Statement]) -> u64 {
    let (mut summands, mut forms, mut named) = (Vec::new(), Vec::new(), BTreeMap::new());
    for statement in statements {
        let mut form = Form::default();
        match statement {
            Statement::Minimize(value) => summands.push(value),
            Statement::Const(_) => {
                named.extend(form.statement(statement, &[]).map(|name| (name, form)))
            }
            _ => {}
        }
    }
    while let Some(summand) = summands.pop() {
        let mut form = Form::default();
        match &summand.kind {
            ExprKind::Infix(Infix::Add, a, b) => summands.extend([&**a, b]),
            _ => form.expression(summand),
        }
        forms.extend((!form.uses.iter().any(|name| ["l1", "l2"].contains(name))).then_some(form));
    }
    hash(forms, named)
}

/// The same of the settings that select rows.
pub fn of_filters(statements: &[Statement]) -> u64 {
    let (mut forms, mut named) = (Vec::new(), BTreeMap::new());
    for statement in statements {
        let mut form = Form::default();
        match statement {
            Statement::Setting(it) if ["rows", "test"].contains(&&*it.name.text) => {
                form.node(&it.name.text, [&it.value]);
                forms.push(form);
            }
            _ => named.extend(form.statement(statement, &[]).map(|name| (name, form))),
        }
    }
    hash(forms, named)
}

/// Of some forms, and of the named ones that they use.
fn hash<'a>(mut pending: Vec<Form<'a>>, mut named: BTreeMap<&'a str, Form<'a>>) -> u64 {
    let mut texts = BTreeSet::new();
    while let Some(form) = pending.pop() {
        pending.extend(form.uses.iter().filter_map(|name| named.remove(name)));
        texts.insert(form.text);
    }
    // FNV-1a.
    let bytes =
        texts.iter().filter(|text| !text.is_empty()).flat_map(|text| text.bytes().chain([0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

impl<'a> Form<'a> {
    fn words(&mut self, words: &[&str]) {
        words.iter().for_each(|word| self.text.extend([word, " "]));
    }

    /// Returns the name of a declaration that counts only if it is used.
    fn statement(&mut self, statement: &'a Statement, set: &[(String, f64)]) -> Option<&'a str> {
        let (kind, name, parts): (_, _, Vec<Option<&Expr>>) = match statement {
            Statement::Model(_) | Statement::Setting(_) | Statement::Require(_) => return None,
            Statement::Minimize(value) => ("minimize", "", vec![Some(value)]),
            Statement::Equation([left, right]) => ("equation", "", vec![Some(left), Some(right)]),
            Statement::Unknown(it) => {
                ("unknown", &*it.name.text, vec![it.width.as_ref(), it.start.as_ref()])
            }
            Statement::Const(it) => match set.iter().rfind(|(name, _)| *name == it.name.text) {
                Some((_, value)) => {
                    self.words(&["const", &it.name.text]);
                    self.number(*value);
                    return Some(&it.name.text);
                }
                None => ("const", &*it.name.text, vec![Some(&it.value)]),
            },
            Statement::Let(it) => ("let", &*it.name.text, vec![Some(&it.value)]),
            Statement::Param(it) => ("param", &*it.name.text, vec![it.width.as_ref()]),
            Statement::Input(it) => ("input", &*it.name.text, vec![it.width.as_ref()]),
            Statement::Fn(it) => ("fn", &*it.name.text, vec![Some(&it.body)]),
            Statement::Kernel(it) => ("kernel", &*it.name.text, vec![Some(&it.body)]),
            Statement::Learn(it) => (
                "learn",
                &*it.name.text,
                [&it.body].into_iter().chain(&it.constraints).map(Some).collect(),
            ),
            Statement::Time(it) => {
                ("time", &*it.name.text, vec![it.period.as_ref(), it.start.as_ref()])
            }
            Statement::State(it) => {
                ("state", &*it.name.text, vec![it.width.as_ref(), it.start.as_ref()])
            }
            Statement::Output(it) => {
                ("output", &*it.name.text, vec![it.width.as_ref(), it.value.as_ref()])
            }
            Statement::Update(it) => (
                ["der", "next", "jump"][it.change as usize],
                &*it.state.text,
                vec![Some(&it.value)],
            ),
        };
        self.words(&[kind, name]);
        for part in parts {
            match part {
                Some(part) => self.expression(part),
                None => self.words(&["-"]),
            }
        }
        match statement {
            Statement::Param(it) => match &it.per {
                Some(Per::Column(column)) => self.words(&["per", &column.text]),
                Some(Per::Experiment) => self.words(&["per"]),
                None => {}
            },
            Statement::Input(it) => self.column(it.class, it.linear, &it.headers),
            Statement::Output(it) => self.column(it.class, false, &it.headers),
            Statement::Time(it) => {
                self.column(false, false, &it.headers);
                it.unit.iter().for_each(|unit| self.words(&["in", &unit.text]));
            }
            Statement::Fn(it) | Statement::Learn(it) | Statement::Kernel(it) => {
                self.formals(&it.formals)
            }
            Statement::State(it) | Statement::Unknown(it) => self.bounds(&it.bounds),
            _ => {}
        }
        self.uses.push(name);
        matches!(kind, "const" | "let" | "param" | "input" | "fn" | "learn" | "kernel")
            .then_some(name)
    }

    fn column(&mut self, class: bool, linear: bool, headers: &Option<Headers>) {
        self.words(&[if class { "class" } else { "-" }, if linear { "linear" } else { "-" }]);
        for header in
            headers.iter().flat_map(|headers| [&headers.first].into_iter().chain(&headers.last))
        {
            self.words(&[&header.text]);
        }
    }

    fn formals(&mut self, formals: &'a [Formal]) {
        for formal in formals {
            self.words(&[&formal.name.text]);
            self.bounds(&formal.range);
        }
    }

    fn bounds(&mut self, bounds: &'a Option<Bounds>) {
        bounds.iter().for_each(|bounds| self.node("in", [&bounds.lower, &bounds.upper]));
    }

    fn number(&mut self, value: f64) {
        self.words(&[&value.to_bits().to_string()]);
    }

    fn node(&mut self, kind: &str, children: impl IntoIterator<Item = &'a Expr>) {
        self.words(&["(", kind]);
        children.into_iter().for_each(|child| self.expression(child));
        self.words(&[")"]);
    }

    fn expression(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::Number(value) => self.number(*value),
            ExprKind::Text(text) => self.words(&["text", text]),
            ExprKind::Name(name) => {
                self.uses.push(&name.text);
                self.words(&[&name.text]);
            }
            ExprKind::Call(call) => {
                self.uses.push(&call.callee.text);
                call.arguments
                    .iter()
                    .filter_map(|argument| argument.label.as_ref())
                    .for_each(|label| self.words(&[&label.text, "="]));
                self.formals(&call.ranges);
                self.node(&call.callee.text, call.arguments.iter().map(|argument| &argument.value));
            }
            ExprKind::Negate(inner) => match inner.kind {
                ExprKind::Number(value) => self.number(-value),
                _ => self.node("-", [&**inner]),
            },
            ExprKind::Not(inner) => self.node("!", [&**inner]),
            ExprKind::Infix(infix, a, b) => self.node(infix.symbol(), [&**a, b]),
            ExprKind::Index(vector, index) => self.node("[]", [&**vector, index]),
            ExprKind::Vector(items) | ExprKind::Tuple(items) => self.node(",", items),
            ExprKind::If(branches, last) => {
                self.node("if", branches.iter().flat_map(|(a, b)| [a, b]).chain([&**last]))
            }
        }
    }
}
