//! Seeded random models, as text.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// From this seed on, models have unknowns, and dynamic ones also a guard and a bound.
pub const WITH_EQUATIONS: u64 = 1000;

struct Writer {
    random: Pcg64,
    /// The scalars in scope.
    names: Vec<String>,
    /// A random `if` in a `der` could chatter.
    smooth: bool,
    has_equations: bool,
}

impl Writer {
    /// Fills each `_` with a scalar, each `$` with a vector, and each `#` with a number.
    fn fill(&mut self, forms: &[&str], depth: usize) -> String {
        let form = forms.choose(&mut self.random).unwrap();
        let part = |symbol| match symbol {
            '_' => self.scalar(depth),
            '$' => self.vector(depth),
            '#' => format!("{:.2}", self.random.random_range(0.2..1.5)),
            other => other.to_string(),
        };
        form.chars().map(part).collect()
    }

    fn scalar(&mut self, depth: usize) -> String {
        const SMOOTH: [&str; 31] = [
            "(_ + _)",
            "(_ - _)",
            "(_ * _)",
            "(# * _ - _ * _)",
            "(_ / (# + _^2))",
            "(-_)",
            "tanh(_)^3",
            "exp(sin(_))",
            "log(# + _^2)",
            "sqrt(# + _^2)",
            "cos(_)",
            "tan(0.5 * tanh(_))",
            "atan(_)",
            "atan2(_, # + _^2)",
            "sinh(tanh(_))",
            "cosh(sin(_))",
            "erf(_)",
            "sigmoid(_)",
            "softplus(_)",
            "(# + sigmoid(_))^tanh(_)",
            "log10(2 + sin(_))",
            "dot($, $)",
            "norm($)",
            "total($)",
            "$[1]",
            "f(_, $)",
            "f(_, $)",
            "g(_)[2]",
            "bend(_)",
            "diff(f(s, $) * sin(s * _), s = _)",
            "diff(diff(g(s)[0] * _, s), s = _)",
        ];
        const ROUGH: [&str; 8] = [
            "abs(_)",
            "min(_, _)",
            "max(_, _)",
            "clamp(_, -#, #)",
            "relu(_)",
            "(if x > 0 { sqrt(x * (1 + a^2)) + f(log(x), $) } else { _ })",
            "(if _ < _ && !(z > 0.5) || z < -0.7 { _ } else if x < 0 { _ } else { _ })",
            "(sign(x) * _)",
        ];
        match (depth, self.random.random_range(0..10)) {
            (0, _) | (_, 0) => self.names.choose(&mut self.random).unwrap().clone(),
            (_, 1 | 2) if !self.smooth => self.fill(&ROUGH, depth - 1),
            _ => self.fill(&SMOOTH, depth - 1),
        }
    }

    fn vector(&mut self, depth: usize) -> String {
        match depth {
            0 => self.fill(&["w", "v"], 0),
            _ => self.fill(
                &[
                    "w",
                    "v",
                    "($ + $)",
                    "($ * _)",
                    "tanh($)",
                    "[_, g(_), #]",
                    "($ / (1 + $^2))",
                    "(1 + $^2)^a",
                ],
                depth - 1,
            ),
        }
    }

    /// What every model declares, given how its learned functions are built.
    fn declarations(&mut self) -> String {
        let activations = ["tanh", "sigmoid", "softplus", "sin", "silu", "gelu", "elu", "bend"];
        let [first, second, third] = [(); 3].map(|()| {
            format!(
                "dense({}, {})",
                self.random.random_range(1..22),
                activations.choose(&mut self.random).unwrap()
            )
        });
        let starts = self.fill(&["param a = #; param b = -#; param w[5] = [#, -#, #, #, -#];"], 0);
        let mut text = format!(
            "{starts}\ninput x, z;\ninput v[5];\nfn bend(u) = u * sigmoid(b * u);\n\
             learn f(p, q) = {first} |> {second} |> dense(1);\nlearn g(p) = {third} |> dense(3);\n\
             let known = f(x, v) + g(z)[0];\n"
        );
        self.names.push("known".into());
        if self.has_equations {
            text += &self.fill(
                &["unknown r = x; unknown q[2] = 0 in [-5, 5]; unknown once = 1;\n\
equation r^3 + 3 * r + 0.3 * sin(f(r, v) + once) = tanh(_);\n\
equation 2 * q + 0.4 * sin([q[1] * a, q[0] + 0.1 * tanh(g(q[0])[1])]) = tanh([r, _]);\n\
equation once + exp(once) = z;\n"],
                1,
            );
            self.names.extend(["r", "q[0]", "q[1]", "(r * q[1])"].map(String::from));
        }
        for place in 0..self.random.random_range(1..4) {
            text += &format!("let e{place} = {};\n", self.scalar(2));
            self.names.push(format!("e{place}"));
        }
        text
    }
}

fn writer(seed: u64, smooth: bool, names: &[&str]) -> Writer {
    let names = ["a", "b", "x", "z"].iter().chain(names).map(|name| name.to_string()).collect();
    Writer {
        random: Pcg64::seed_from_u64(seed),
        names,
        smooth,
        has_equations: seed >= WITH_EQUATIONS,
    }
}

/// A static model of the inputs `x`, `z` and `v[5]`, with the outputs `y` and `pair[2]`. It lacks
/// its `train` block.
pub fn static_model(seed: u64) -> String {
    let mut writer = writer(seed, false, &[]);
    let declarations = writer.declarations();
    let (y, pair) = (writer.scalar(3), writer.fill(&["[_, _]"], 2));
    let objectives = [
        "mse(y) + sse(pair) + # * l2(f) + l2(w)",
        "huber(y, #) + mae(pair) + # * l1(g)",
        "nll(y, 1 + a^2) + nll(pair, # + b^2)",
        "log(1 + sse(y)) * mse(pair) + f(a, w)^2",
        "mean((y - mean(y * a) - observed(y))^2) + sum(observed(pair)[0] * _)",
        "mse(y) + mean(diff(y, z)^2)",
    ];
    format!(
        "{declarations}output y = {y};\noutput pair[2] = {pair};\nminimize {};\n",
        writer.fill(&objectives, 1)
    )
}

/// A dynamic model of the same variables and the time `t`, whose objective is a sum of squares.
pub fn dynamic_model(seed: u64) -> String {
    let mut writer = writer(seed, true, &["c", "m", "n", "k", "t"]);
    let declarations = writer.declarations();
    let (bounds, guard) = match writer.has_equations {
        true => (" in [-0.7, 0.6]", " + q[0] + if k + t > a { 0.5 * b } else { 0 }"),
        false => ("", ""),
    };
    let mut part = |form: &str| writer.fill(&[form], 2);
    format!(
        "{declarations}time t;\nparam c = 0.4 per experiment;\nstate m = a * x + c{bounds};\nstate n;\nstate k = b;\n{}\n{}\n{}\n{}\n{}\n{}\n\
         minimize sse(y) + sse(pair) + l2(c);\n",
        part("der(m) = tanh(_) - # * m + if t > 0.63 { a } else { 0 };"),
        part(&format!("der(n) = sin(_) + f(m, v) - n{guard};")),
        part(if seed.is_multiple_of(2) {
            "next(k) = tanh(_);"
        } else {
            "der(k) = -k * sigmoid(_);"
        }),
        part(if seed.is_multiple_of(3) { "jump(m) = 0.1 * tanh(_);" } else { "" }),
        part("output y = m + tanh(_);"),
        part("output pair[2] = [n * k, sin(_)];"),
    )
}

/// A `require` of two numbers over `x` and `z`, without a `train` block.
pub fn requirement(seed: u64) -> String {
    let mut writer = writer(seed, false, &[]);
    let declarations = writer.declarations();
    let mut text =
        declarations.replace("input x, z;\ninput v[5];", "const v = [0.3, -1, 0.5, 0.1, 2];");
    text += &format!("let whole = [{}, {}];\n", writer.scalar(3), writer.scalar(2));
    // Each `let` becomes a function of the box's variables.
    for name in ["known", "e0", "e1", "e2", "whole"] {
        text = text
            .replace(&format!("let {name}"), &format!("fn {name}"))
            .replace(name, &format!("{name}(x, z)"));
    }
    text + "require whole(x, z) >= 0 for x in [-2, 2], z in [-2, 2];"
}
