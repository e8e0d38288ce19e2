//! Writes the random models, and those in which the features meet, as calls of `oracle!`.

mod features;

#[path = "../common/programs.rs"]
#[allow(dead_code, reason = "the other models serve other tests")]
mod programs;

/// It gives least squares one minimum on so few rows.
const RIDGE: &str = "minimize 30 * (l2(f) + l2(g) + l2(w) + (a - 0.5)^2 + (b - 0.5)^2);";

/// What the random models lack, each with its settings.
const WRITTEN: [(&str, &str); 4] = [
    (
        "learn f(a, b) = dense(4, softplus) |> dense(1) where increasing(a), bounded(-1, 2), lipschitz(3), f(0, b) == 0; output y = f(x, z); minimize huber(y, 9); require diff(f(s, 1), s) <= 0.1 for s in [-1, 1];",
        "",
    ),
    (
        "learn f(x, v) = lstm(3) |> gru(2) |> dense(1); output y = f(x, v) + z; minimize huber(y, 9);",
        "experiment = \"run\";",
    ),
    (
        "param k = 0.8; learn f(a, b) = gp(matern52() * periodic(a, period = 3)); let e = f(k * x, z); output y = e; output slope = diff(e, z);",
        "",
    ),
    (
        "time t; state y = x; learn f(a, b) = gp(se(), inducing = 6); der(y) = f(y, z) - y; output y; minimize huber(y, 9);",
        "experiment = \"run\";",
    ),
];

/// The models, and a function of this name that lists them.
fn listing(name: &str, models: impl Iterator<Item = String>) -> String {
    let (mut macros, mut list) = (String::new(), String::new());
    for (place, model) in models.enumerate() {
        let own = format!("{}{place}", name.to_uppercase());
        let text = format!("model {own};\n{model}");
        macros += &format!("ml_oracle::oracle! {{\n{text}\n}}\n");
        list += &format!("({text:?}, {own}::new().executable().clone()),\n");
    }
    format!(
        "{macros}/// Each model's text, and its generated code.\n\
         pub fn {name}() -> Vec<(&'static str, Executable)> {{ vec![{list}] }}\n"
    )
}

fn main() -> std::io::Result<()> {
    let precision = |seed: u64| if seed % 3 == 2 { "f32" } else { "f64" };
    let statics = (0..5)
        .chain([programs::WITH_EQUATIONS, programs::WITH_EQUATIONS + 1])
        .map(|seed| (programs::static_model(seed), precision(seed), ""));
    let dynamics = (0..3).chain([programs::WITH_EQUATIONS + 2]).map(|seed| {
        (
            programs::dynamic_model(seed),
            precision(seed),
            "experiment = \"run\"; solver = rk4(steps = 2);",
        )
    });
    let written =
        WRITTEN.map(|(model, settings)| (format!("input x, z, v[5]; {model}"), "f64", settings));
    let random = statics
        .chain(dynamics)
        .map(|(model, precision, settings)| (model + RIDGE, precision, settings));
    let random = random.chain(written).map(|(model, precision, settings)| {
        format!("{model}\ntrain {{ split = none; precision = {precision}; {settings} }}")
    });
    let meetings = features::meetings().into_iter().map(|names| features::model(&names));
    let code = listing("random", random) + &listing("meetings", meetings);
    println!("cargo::rerun-if-changed=../common/programs.rs");
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets it");
    std::fs::write(std::path::Path::new(&folder).join("models.rs"), code)
}
