//! How training went.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// Over the training rows, at the saved values.
    pub objective: f64,
    /// One for each number of each named parameter, in the order of [`Fit::parameters`](crate::Fit).
    pub estimates: Vec<Estimate>,
    pub train: Vec<Metric>,
    pub validation: Vec<Metric>,
    pub test: Vec<Metric>,
    /// The stages of the start that was saved.
    pub stages: Vec<StageReport>,
    /// What the user should know about the data and the search.
    pub notes: Vec<String>,
    pub interrupted: bool,
    /// Each `where`, and then each `require`.
    pub constraints: Vec<crate::Verdict>,
    /// One for each combination of the model's `choose`s.
    pub candidates: Vec<Candidate>,
    /// How many folds the validation metrics are pooled over; 0 without folds.
    pub folds: usize,
    /// The goal that is not met, in words.
    pub missed_goal: Option<String>,
    /// Of each pair of named parameters that the data determines, the strongest first.
    pub correlations: Vec<Correlation>,
    /// Parameters of which the data determines only a combination.
    pub inseparable: Vec<Vec<String>>,
    /// The degrees of freedom of the standard errors, if the noise is estimated with them.
    pub freedom: Option<usize>,
    /// Some of the iterations: the number, the objective, and the validation loss.
    pub curve: Vec<(usize, f64, Option<f64>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    /// The name of each `choose`, and the text of its alternative.
    pub choices: Vec<(String, String)>,
    /// What it was ranked by: the objective on validation rows, without penalties.
    pub loss: Option<f64>,
    /// Why it has no fit.
    pub failure: Option<String>,
    pub is_chosen: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Correlation {
    pub between: [String; 2],
    pub value: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub parameter: String,
    pub group: Option<String>,
    /// Its index in a vector.
    pub element: Option<usize>,
    pub value: f64,
    pub std_error: Result<f64, Doubt>,
}

/// Why there is no standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Doubt {
    OnBound,
    /// Other values can make up for a change in it.
    Undetermined,
    /// There are no more measurements than values to learn.
    TooFewCells,
    /// The objective is neither least squares nor a likelihood.
    OtherObjective,
    NotConverged,
    /// The matrix that it needs would be too large.
    TooManyValues,
    Frozen,
    /// The requirements leave it no freedom.
    Required,
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Doubt::OnBound => "ends on its bound",
            Doubt::Undetermined => "the data cannot determine it",
            Doubt::TooFewCells => "there are no more measurements than values to learn",
            Doubt::OtherObjective => "the objective is neither least squares nor a likelihood",
            Doubt::NotConverged => "training has not converged",
            Doubt::TooManyValues => "the model is too large for standard errors",
            Doubt::Frozen => "frozen",
            Doubt::Required => "fixed by a `require`",
        })
    }
}

impl Estimate {
    /// Its name, with its index and its group.
    pub fn label(&self) -> String {
        let index = self.element.map_or(String::new(), |element| format!("[{element}]"));
        format!(
            "{}{index}{}",
            self.parameter,
            self.group.as_ref().map_or(String::new(), |group| format!(" ({group})"))
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub output: String,
    /// The rows with a measurement.
    pub rows: usize,
    pub scores: Scores,
}

/// A score is `None` where a prediction is not finite, and `r2` also for a constant column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Scores {
    Numbers { rmse: Option<f64>, mae: Option<f64>, r2: Option<f64> },
    Classes { accuracy: f64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageReport {
    pub optimizer: String,
    /// Iterations, or epochs.
    pub iterations: usize,
    /// Why it stopped, in words.
    pub ending: String,
}

impl Summary {
    /// Each output's metrics, each with the name of its part.
    #[doc(hidden)]
    pub fn metrics(&self) -> Vec<(&'static str, &Metric)> {
        let parts =
            [("train", &self.train), ("validation", &self.validation), ("test", &self.test)];
        let mut all: Vec<_> = parts
            .into_iter()
            .flat_map(|(part, metrics)| metrics.iter().map(move |metric| (part, metric)))
            .collect();
        all.sort_by_key(|(_, metric)| {
            self.train.iter().position(|own| own.output == metric.output)
        });
        all
    }

    /// How many standard errors an interval of this level reaches to each side.
    #[doc(hidden)]
    pub fn reach(&self, level: f64) -> f64 {
        crate::predict::reach(level.clamp(0.0, 1.0), self.freedom)
    }

    /// The chosen candidate, and then the others from the best on.
    #[doc(hidden)]
    pub fn ranking(&self) -> Vec<&Candidate> {
        let (mut all, loss): (Vec<_>, fn(&Candidate) -> f64) =
            (self.candidates.iter().collect(), |it| it.loss.unwrap_or(f64::INFINITY));
        all.sort_by(|a, b| b.is_chosen.cmp(&a.is_chosen).then(loss(a).total_cmp(&loss(b))));
        all
    }

    /// The parameters that the data cannot separate, or hardly, in words.
    #[doc(hidden)]
    pub fn entanglements(&self) -> Vec<String> {
        let inseparable = self
            .inseparable
            .iter()
            .map(|names| format!("the data cannot separate {}", names.join(", ")));
        let strong = self.correlations.iter().filter(|it| it.value.abs() >= 0.9).take(6);
        inseparable
            .chain(strong.map(|Correlation { between: [a, b], value }| {
                format!("{a} and {b} have a correlation of {value:.3}")
            }))
            .collect()
    }
}

impl Candidate {
    pub fn label(&self) -> String {
        self.choices
            .iter()
            .map(|(name, text)| format!("{name} = {text}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl StageReport {
    /// What its iterations are called.
    #[doc(hidden)]
    pub fn unit(&self) -> &'static str {
        if ["adam", "sgd"].contains(&self.optimizer.as_str()) { "epoch" } else { "iteration" }
    }
}
