//! The `train` block.

use oracle_abi::{Descent, Optimizer, Precision, Solver};
use oracle_grammar::{Definition, Expr, ExprKind, Statement, Word};

use super::layers::chain;
use super::{Checker, Result, fault};
use crate::{Diagnostic, limits};

const SETTINGS: [&str; 22] = [
    "data",
    "experiment",
    "split",
    "warmup",
    "washout",
    "optimizer",
    "solver",
    "starts",
    "scaling",
    "shuffle",
    "seed",
    "precision",
    "points",
    "folds",
    "rows",
    "test",
    "goal",
    "ensemble",
    "freeze",
    "decimal",
    "dates",
    "missing",
];
/// Whole numbers above this are not exact in an `f64`.
const LARGEST_SEED: usize = (1 << 53) - 1;

/// A method with its arguments, as in `adam(rate = 0.01)`.
struct Method<'a> {
    name: &'a Word,
    arguments: Vec<(&'static str, &'a Expr)>,
}

impl<'a> Method<'a> {
    /// Reads one of `known`, each with the names of its arguments in order.
    fn read(expr: &'a Expr, what: &str, known: &[(&str, &[&'static str])]) -> Result<Self> {
        let names = || known.iter().map(|&(name, _)| name);
        let choices = format!(
            "the {what}s are {}",
            names().map(|name| format!("`{name}()`")).collect::<Vec<_>>().join(", ")
        );
        let (name, given) = match &expr.kind {
            ExprKind::Name(name) => (name, &[][..]),
            ExprKind::Call(call) if call.ranges.is_empty() => (&call.callee, &call.arguments[..]),
            _ => return Err(Diagnostic::new(expr.span, format!("this is no {what}")).help(choices)),
        };
        let Some(&(method, formals)) = known.iter().find(|(known, _)| *known == name.text) else {
            return Err(Diagnostic::new(name.span, format!("there is no {what} `{}`", name.text))
                .help(choices)
                .suggest(&name.text, names()));
        };
        let mut arguments: Vec<(&str, &Expr)> = Vec::new();
        for (place, argument) in given.iter().enumerate() {
            let label = argument.label.as_ref();
            let span = label.map_or(argument.value.span, |label| label.span);
            let formal = label.map_or(formals.get(place), |label| {
                formals.iter().find(|formal| **formal == label.text)
            });
            let Some(&formal) = formal else {
                let all = formals
                    .iter()
                    .map(|formal| format!("`{formal}`"))
                    .collect::<Vec<_>>()
                    .join(", ");
                let unknown = Diagnostic::new(span, format!("`{method}` has no such argument"))
                    .help(format!("it takes {all}"));
                return Err(
                    unknown.suggest(label.map_or("", |label| &label.text), formals.iter().copied())
                );
            };
            if arguments.iter().any(|&(known, _)| known == formal) {
                return fault(span, format!("`{formal}` is given twice"));
            }
            arguments.push((formal, &argument.value));
        }
        Ok(Method { name, arguments })
    }

    fn get(&self, name: &str) -> Option<&'a Expr> {
        self.arguments.iter().find(|&&(given, _)| given == name).map(|&(_, value)| value)
    }

    fn positive(&self, checker: &mut Checker<'a>, name: &str) -> Result<Option<f64>> {
        self.get(name).map(|value| checker.positive(value, &format!("`{name}`"))).transpose()
    }

    fn whole(
        &self,
        checker: &mut Checker<'a>,
        name: &str,
        range: [usize; 2],
    ) -> Result<Option<usize>> {
        self.get(name)
            .map(|value| checker.whole(value, &[], &format!("`{name}`"), range))
            .transpose()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn settings(&mut self) {
        let mut seen: Vec<&Word> = Vec::new();
        for statement in self.statements {
            let Statement::Setting(setting @ Definition { name, .. }) = statement else { continue };
            self.attempt(|checker| match seen.iter().find(|first| first.text == name.text) {
                Some(first) => {
                    Err(Diagnostic::new(name.span, format!("`{}` is set twice", name.text))
                        .related(first.span, "first here"))
                }
                None => checker.setting(setting),
            });
            seen.push(name);
        }
    }

    fn setting(&mut self, Definition { name, value }: &'a Definition) -> Result<()> {
        let what = &format!("`{}`", name.text);
        let mut whole = |least, most| self.whole(value, &[], what, [least, most]);
        match name.text.as_str() {
            "warmup" => self.model.settings.warmup = whole(0, limits::COUNT)?,
            "washout" => self.model.settings.washout = whole(0, limits::COUNT)?,
            "starts" => self.model.settings.starts = whole(1, limits::COUNT)?,
            "points" => self.model.settings.points = whole(1, limits::POINTS)?,
            "seed" => self.model.settings.seed = whole(0, LARGEST_SEED)? as u64,
            "data" => self.model.settings.data = Some(path(value)?),
            "experiment" => self.model.settings.experiment = Some(text(value, what)?),
            "split" => self.model.settings.split = Some(self.split(value)?),
            "solver" => self.model.settings.solver = self.solver(value)?,
            "optimizer" => {
                let stages = chain(value).into_iter().map(|stage| self.optimizer(stage));
                self.model.settings.optimizer = stages.collect::<Result<_>>()?;
            }
            "scaling" => {
                self.model.settings.scaling =
                    choice(value, what, [("standard", true), ("none", false)])?
            }
            "shuffle" => {
                self.model.settings.shuffle =
                    choice(value, what, [("true", true), ("false", false)])?
            }
            "precision" => {
                self.model.precision =
                    choice(value, what, [("f64", Precision::F64), ("f32", Precision::F32)])?
            }
            "folds" => self.model.settings.folds = Some(whole(2, limits::FITS)?),
            "ensemble" => self.model.settings.ensemble = Some(whole(2, limits::FITS)?),
            "decimal" => {
                self.model.settings.decimal_comma = Some(match &value.kind {
                    ExprKind::Text(mark) if mark == "," || mark == "." => mark == ",",
                    _ => return fault(value.span, "`decimal` is `\",\"` or `\".\"`"),
                })
            }
            "dates" => {
                self.model.settings.day_first =
                    Some(choice(value, what, [("day_first", true), ("month_first", false)])?)
            }
            "missing" => {
                let marks = match &value.kind {
                    ExprKind::Tuple(marks) | ExprKind::Vector(marks) => &marks[..],
                    _ => std::slice::from_ref(value),
                };
                let mut word = |mark: &'a Expr| match &mark.kind {
                    ExprKind::Text(text) => Ok(text.trim().to_owned()),
                    _ => self.number(mark, &[], what).map(|number| number.to_string()),
                };
                self.model.settings.missing = marks.iter().map(&mut word).collect::<Result<_>>()?;
            }
            "goal" => self.model.settings.goal = self.goals(value)?,
            "freeze" => self.model.settings.freeze = self.frozen(value)?,
            // They are lowered after the model, so that they change no order.
            "rows" | "test" => {}
            unknown => {
                return Err(Diagnostic::new(name.span, format!("there is no setting {what}"))
                    .suggest(unknown, SETTINGS));
            }
        }
        Ok(())
    }

    fn split(&mut self, value: &'a Expr) -> Result<[f64; 3]> {
        let form = "`split` is `none`, or three shares for training, validation and test, as in `(0.7, 0.15, 0.15)`";
        let shares = match &value.kind {
            ExprKind::Name(word) if word.text == "none" => return Ok([1.0, 0.0, 0.0]),
            ExprKind::Tuple(shares) if shares.len() == 3 => shares,
            _ => return fault(value.span, form),
        };
        let mut split = [0.0; 3];
        for (share, expr) in split.iter_mut().zip(shares) {
            *share = self.number(expr, &[], "a share")?;
            if !(0.0..=1.0).contains(share) {
                return fault(
                    expr.span,
                    format!("a share lies between 0 and 1, and this is {share}"),
                );
            }
        }
        match split.iter().sum::<f64>() {
            sum if (sum - 1.0).abs() > 0.011 => {
                fault(value.span, format!("the shares must add up to 1, not to {sum:.3}"))
            }
            _ if split[0] == 0.0 => fault(shares[0].span, "the share for training must be above 0"),
            sum => Ok(split.map(|share| share / sum)),
        }
    }

    fn solver(&mut self, value: &'a Expr) -> Result<Solver> {
        let method = Method::read(
            value,
            "solver",
            &[("rk4", &["steps"]), ("explicit", &["rtol", "atol"]), ("stiff", &["rtol", "atol"])],
        )?;
        Ok(match method.name.text.as_str() {
            "rk4" => {
                Solver::Rk4 { steps: method.whole(self, "steps", [1, limits::STEPS])?.unwrap_or(4) }
            }
            "stiff" => Solver::Stiff {
                rtol: method.positive(self, "rtol")?,
                atol: method.positive(self, "atol")?,
            },
            _ => Solver::Explicit {
                rtol: method.positive(self, "rtol")?,
                atol: method.positive(self, "atol")?,
            },
        })
    }

    fn optimizer(&mut self, value: &'a Expr) -> Result<Optimizer> {
        let (descent, limit) =
            (&["rate", "epochs", "batch", "final_rate"][..], &["iterations"][..]);
        let known =
            [("adam", descent), ("sgd", descent), ("lbfgs", limit), ("least_squares", limit)];
        let method = Method::read(value, "optimizer", &known)?;
        let iterations = method.whole(self, "iterations", [0, limits::COUNT])?;
        let usual = Descent::default();
        let descent = Descent {
            rate: method.positive(self, "rate")?.unwrap_or(usual.rate),
            final_rate: method.positive(self, "final_rate")?,
            epochs: method.whole(self, "epochs", [0, limits::COUNT])?.unwrap_or(usual.epochs),
            batch: method.whole(self, "batch", [1, limits::COUNT])?,
        };
        Ok(match method.name.text.as_str() {
            "adam" => Optimizer::Adam(descent),
            "sgd" => Optimizer::Sgd(descent),
            "lbfgs" => Optimizer::Lbfgs { iterations },
            _ => {
                self.needs_squares = Some(value.span);
                Optimizer::LeastSquares { iterations }
            }
        })
    }
}

fn text(value: &Expr, what: &str) -> Result<String> {
    match &value.kind {
        ExprKind::Text(text) => Ok(text.clone()),
        _ => fault(value.span, format!("{what} is a name in double quotes")),
    }
}

fn path(value: &Expr) -> Result<String> {
    let path = text(value, "`data`")?;
    if path.contains(|c: char| c == '\\' || c.is_control()) {
        return Err(Diagnostic::new(value.span, "this path has a backslash")
            .help("write `/` in its place, also on Windows"));
    }
    Ok(path)
}

fn choice<T: Copy>(value: &Expr, what: &str, [first, second]: [(&str, T); 2]) -> Result<T> {
    match &value.kind {
        ExprKind::Name(word) if word.text == first.0 => Ok(first.1),
        ExprKind::Name(word) if word.text == second.0 => Ok(second.1),
        _ => fault(value.span, format!("{what} is `{}` or `{}`", first.0, second.0)),
    }
}
