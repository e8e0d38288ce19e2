//! The features as edits of one reactor, and a few models in which every two of them meet.

const REACTOR: &str = "
    param k = 0.8 in [0.01, 5];
    param Y = 0.6 in [0.1, 2];
    time t;
    input F;
    state X = 0.5;
    state S = 4;
    learn mu(s in [0, 6]) = dense(3, tanh) |> dense(1); // mu
    let r = mu(S) * X;
    der(X) = r - k * F * X;
    der(S) = F * (5 - S) - r / Y;
    output X, S;
    minimize sse(X) + sse(S);
    train { experiment = \"run\"; optimizer = lbfgs(2); }";

const MOST_AT_ONCE: usize = 14;
const NETWORK: &str = "dense(3, tanh) |> dense(1)";
const LOSS: &str = "sse(X) + sse(S)";

#[derive(Clone, Copy)]
enum Edit {
    Add(&'static str),
    Set(&'static str),
    Where(&'static str),
    /// A summand of the substrate's rate.
    Rate(&'static str),
    Swap(&'static str, &'static str),
}

use Edit::*;

/// Each with a part of the model of which there is only one, if it takes that.
#[rustfmt::skip]
const FEATURES: [(&str, &str, &[Edit]); 41] = [
    ("monotone", "where", &[Where("increasing(s), mu(0) == 0")]),
    ("bounded", "where", &[Where("bounded(0, 2)")]),
    ("box requirement", "", &[Add("require mu(q) <= 20 for q in [0, 6];")]),
    ("requirement", "", &[Add("require k + Y <= 6;")]),
    ("process in the rates", "mu", &[Swap(NETWORK, "gp(se(), inducing = 4)")]),
    ("recurrent rates", "mu", &[Swap(NETWORK, "gru(2) |> dense(1)")]),
    ("choice of network", "mu", &[Swap(NETWORK, "choose(dense(1), dense(2, tanh) |> dense(1))")]),
    ("process with labels", "g", &[Add("learn g(v) = gp(se()); output P = g(F); minimize -evidence(g);")]),
    ("sparse process", "g", &[Add("learn g(v) = gp(se(), inducing = 3); output P = g(F); minimize -evidence(g);")]),
    ("recurrent output", "g", &[Add("learn g(v) = lstm(2) |> dense(1); output P = g(S); minimize sse(P);")]),
    ("classifier", "", &[Add("learn h(v) = dense(1); output class kind = h(S); minimize cross_entropy(kind);")]),
    ("unknown", "", &[Add("param c = 0.05; unknown e = 1; equation e + c * e^3 = S;"), Rate("0.02 * e")]),
    ("network in an equation", "", &[Swap("let r = mu(S) * X;", "unknown r = 0; equation r + 0.1 * r^3 = mu(S) * X;")]),
    ("stiff", "solver", &[Set("solver = stiff(rtol = 1e-5);")]),
    ("rk4", "solver", &[Set("solver = rk4(2);")]),
    ("f32", "", &[Set("precision = f32;")]),
    ("per experiment", "", &[Swap("[0.01, 5]", "[0.01, 5] per experiment")]),
    ("per label", "", &[Swap("[0.1, 2]", "[0.1, 2] per \"plant\"")]),
    ("learned start", "start", &[Swap("state X = 0.5;", "state X;"), Set("warmup = 2;")]),
    ("measured start", "start", &[Swap("state X = 0.5;", "state X = first(X);")]),
    ("bounded state", "", &[Add("param z0 = 0.2; state Z = z0 in [0, 1]; der(Z) = -0.3 * X;"), Rate("0.1 * Z")]),
    ("switch on a state", "", &[Add("param w = 0.6; state W = 0; der(W) = 0.4;"), Rate("(if W > w { -0.1 * X } else { 0 })")]),
    ("switch on time", "", &[Add("param on = 2.3;"), Rate("(if t > on { 0.03 } else { 0 })")]),
    ("jump", "", &[Add("input D; param j = 0.8; jump(S) = j * D;")]),
    ("next", "", &[Add("param m = 0.5; state M = 0; next(M) = m * M + 0.1 * r;"), Rate("-0.2 * M")]),
    ("interpolation", "", &[Swap("input F;", "input F linear;")]),
    ("lag", "", &[Rate("0.1 * lag(F, 2)")]),
    ("inversion", "", &[Add("let v = 0.9 * S; output Q = 2 * v; minimize sse(v);")]),
    ("diff", "", &[Rate("0.05 * diff(mu(u), u = 1)")]),
    ("box", "", &[Add("minimize 0.1 * mean(mu(u)^2 for u in [0, 6]);"), Set("points = 8;")]),
    ("l1", "", &[Add("minimize 0.001 * l1(mu);")]),
    ("huber", "loss", &[Swap(LOSS, "huber(X, 0.1) + mae(S)")]),
    ("likelihood", "loss", &[Add("param sd = 0.3 in [0.001, 10];"), Swap(LOSS, "nll(X, sd) + nll(S, sd)")]),
    ("counts", "", &[Add("output N = 5 * exp(0.3 * X); minimize poisson(N);")]),
    ("least squares", "optimizer", &[Swap("lbfgs(2)", "least_squares(2)")]),
    ("batches", "optimizer", &[Swap("lbfgs(2)", "adam(epochs = 1, batch = 2)")]),
    ("folds", "", &[Set("folds = 2;")]),
    ("ensemble", "", &[Set("ensemble = 2;")]),
    ("starts", "", &[Set("starts = 2;")]),
    ("test rows", "", &[Set("test = t > 3.5; washout = 1;")]),
    ("freeze", "", &[Set("freeze = (k);")]),
];

/// The pairs that the compiler refuses, each with some words of its message.
#[rustfmt::skip]
pub const REFUSED: [(&str, &[&str], &str); 5] = [
    ("least squares", &["process with labels", "sparse process", "classifier", "l1", "huber"], "`least_squares` needs"),
    ("monotone", &["process in the rates", "recurrent rates"], "`increasing(s)`"),
    ("recurrent rates", &["diff", "box", "box requirement"], "recurrent network"),
    ("requirement", &["per experiment", "per label"], "a parameter with `per`"),
    ("process in the rates", &["l1"], "takes the place of a penalty"),
];

pub fn model(names: &[&str]) -> String {
    let edits =
        FEATURES.iter().filter(|(name, ..)| names.contains(name)).flat_map(|(.., edits)| *edits);
    edits.fold(REACTOR.to_owned(), |text, &edit| {
        let (old, new) = match edit {
            Add(statements) => ("train {", format!("{statements}\n    train {{")),
            Set(settings) => ("train {", format!("train {{ {settings}")),
            Where(shape) => ("; // mu", format!(" where {shape};")),
            Rate(summand) => ("der(S) =", format!("der(S) = {summand} +")),
            Swap(old, new) => (old, new.to_owned()),
        };
        assert!(text.contains(old), "{names:?} leave no `{old}`");
        text.replacen(old, &new, 1)
    })
}

fn go_together(a: usize, b: usize) -> bool {
    let [(a, part, _), (b, other, _)] = [FEATURES[a], FEATURES[b]];
    let refuses = |a, b| REFUSED.iter().any(|(own, others, _)| *own == a && others.contains(&b));
    a != b && (part.is_empty() || part != other) && !refuses(a, b) && !refuses(b, a)
}

/// Sets of features such that every pair that goes together is in one.
pub fn meetings() -> Vec<Vec<&'static str>> {
    let all = 0..FEATURES.len();
    let pairs = all.clone().flat_map(|a| (0..a).map(move |b| [a, b]));
    let (mut open, mut sets): (Vec<_>, _) =
        (pairs.filter(|&[a, b]| go_together(a, b)).collect(), Vec::new());
    while let Some(&first) = open.first() {
        let mut set = first.to_vec();
        while set.len() < MOST_AT_ONCE {
            let gain = |new: usize| {
                set.iter().filter(|&&old| open.contains(&[new.max(old), new.min(old)])).count()
            };
            let possible = all.clone().filter(|&new| set.iter().all(|&old| go_together(new, old)));
            let Some(new) = possible.max_by_key(|&new| gain(new)).filter(|&new| gain(new) > 0)
            else {
                break;
            };
            set.push(new);
        }
        open.retain(|pair| !pair.iter().all(|feature| set.contains(feature)));
        sets.push(set.into_iter().map(|feature| FEATURES[feature].0).collect());
    }
    sets
}
