//! The settings that name parts of the model: `goal`, `freeze`, `rows` and `test`.

use oracle_abi::{Column, Goal, Score};
use oracle_grammar::{Definition, Expr, ExprKind, Infix, Statement};

use super::names::Declaration;
use super::{Checker, Motion, Result, fault};
use crate::Diagnostic;
use crate::graph::{Id, Leaf, Reads};

const SCORES: [(&str, Score); 5] = [
    ("rmse", Score::Rmse),
    ("mse", Score::Mse),
    ("mae", Score::Mae),
    ("r2", Score::R2),
    ("accuracy", Score::Accuracy),
];

impl<'a> Checker<'a> {
    pub(super) fn goals(&mut self, mut expr: &'a Expr) -> Result<Vec<Goal>> {
        let mut goals = Vec::new();
        while let ExprKind::Infix(Infix::And, rest, last) = &expr.kind {
            goals.insert(0, self.goal(last)?);
            expr = rest;
        }
        goals.insert(0, self.goal(expr)?);
        Ok(goals)
    }

    fn goal(&mut self, expr: &'a Expr) -> Result<Goal> {
        let form = || {
            Diagnostic::new(
                expr.span,
                "a goal compares a score with a number, as in `rmse(y) < 0.1`",
            )
            .help("the scores are `rmse`, `mse`, `mae`, `r2` and `accuracy`; `&&` joins goals")
        };
        let ExprKind::Infix(
            infix @ (Infix::Less | Infix::LessEqual | Infix::Greater | Infix::GreaterEqual),
            left,
            limit,
        ) = &expr.kind
        else {
            return Err(form());
        };
        let ExprKind::Call(call) = &left.kind else { return Err(form()) };
        let &(word, score) =
            SCORES.iter().find(|(word, _)| *word == call.callee.text).ok_or_else(form)?;
        let [oracle_grammar::Argument { value: Expr { kind: ExprKind::Name(name), .. }, .. }] =
            &call.arguments[..]
        else {
            return Err(form());
        };
        let Some(output) = self.output_statement(&name.text) else {
            return fault(
                name.span,
                format!("`{word}` takes an output, and `{}` is none", name.text),
            );
        };
        if output.class != (score == Score::Accuracy) {
            return fault(
                left.span,
                "`accuracy` is the score of a class, and the others are those of numbers",
            );
        }
        if matches!(infix, Infix::Less | Infix::LessEqual) != score.is_error() {
            return fault(
                expr.span,
                format!(
                    "a {} `{word}` is better",
                    if score.is_error() { "smaller" } else { "larger" }
                ),
            );
        }
        let (limit, is_strict) = (
            self.number(limit, &[], "a goal's limit")?,
            matches!(infix, Infix::Less | Infix::Greater),
        );
        Ok(Goal {
            score,
            output: name.text.clone(),
            limit: limit.clamp(f64::MIN, f64::MAX),
            is_strict,
        })
    }

    pub(super) fn frozen(&self, value: &'a Expr) -> Result<Vec<String>> {
        let is_learned = |it| {
            matches!(it, Declaration::Param(_) | Declaration::Learn(_))
                || matches!(it, Declaration::State(state) if state.start.is_none())
        };
        let name = |expr: &Expr| match &expr.kind {
            ExprKind::Name(name) if self.declaration(&name.text).is_some_and(is_learned) => {
                Ok(name.text.clone())
            }
            ExprKind::Name(name) => Err(Diagnostic::new(
                name.span,
                format!("`{}` is no parameter or learned function", name.text),
            )
            .suggest(&name.text, self.names(is_learned))),
            _ => fault(expr.span, "`freeze` takes names, as in `(mu, Y)`"),
        };
        match &value.kind {
            ExprKind::Tuple(items) => items.iter().map(name).collect(),
            _ => Ok(vec![name(value)?]),
        }
    }

    /// The conditions of `rows` and of `test`.
    pub(super) fn filters(&mut self) -> [Option<Id>; 2] {
        ["rows", "test"].map(|setting| {
            let value = self.statements.iter().find_map(|statement| match statement {
                Statement::Setting(Definition { name, value }) if name.text == setting => {
                    Some(value)
                }
                _ => None,
            })?;
            self.attempt(|checker| {
                if let ExprKind::Text(_) = value.kind {
                    return Err(Diagnostic::new(
                        value.span,
                        format!("`{setting}` is a condition on the rows, as in `year >= 1990`"),
                    )
                    .help("`--test FILE` names a file of test rows"));
                }
                let condition = checker.expression(value, &[])?;
                if checker.graph.width(condition) > 1 || !checker.graph.is_condition(condition) {
                    return fault(
                        value.span,
                        format!("`{setting}` is one condition on the rows, as in `year >= 1990`"),
                    );
                }
                checker.forbid(
                    condition,
                    value.span,
                    &format!("`{setting}`"),
                    Reads::ACTIVE | Reads::TOTAL | Reads::ROOT,
                )
            })
        })
    }

    /// Notes the inputs that only training reads.
    pub(super) fn mark_training_inputs(&mut self, predictions: &[Id], motion: Option<&Motion>) {
        let moved = motion.into_iter().flat_map(|motion| {
            let stages = motion
                .rates
                .iter()
                .chain(&motion.jump)
                .chain(&motion.watched)
                .chain([&motion.start, &motion.switches]);
            stages.flatten().copied().chain(motion.arrivals.iter().map(|&(_, arrived)| arrived))
        });
        let roots: Vec<Id> = moved.chain(predictions.iter().copied()).collect();
        for (_, leaf) in self.graph.leaves(&roots, Reads::DATA | Reads::LINEAR) {
            if let Leaf::Column(first) | Leaf::Linear(first) = leaf
                && let Column::Input { input, .. } = self.model.columns[first]
            {
                self.model.inputs[input].predicts = true;
            }
        }
    }
}
