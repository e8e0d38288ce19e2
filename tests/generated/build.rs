//! Writes the random models as calls of `oracle!`.

#[path = "../common/programs.rs"]
mod programs;

/// It gives least squares one minimum on so few rows.
const RIDGE: &str = "minimize 30 * (l2(f) + l2(g) + l2(w) + (a - 0.5)^2 + (b - 0.5)^2);";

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
    let (mut macros, mut list) = (String::new(), String::new());
    for (place, (model, precision, settings)) in statics.chain(dynamics).enumerate() {
        let text = format!(
            "model Random{place};\n{model}{RIDGE}\ntrain {{ split = none; precision = {precision}; {settings} }}"
        );
        macros += &format!("ml_oracle::oracle! {{\n{text}\n}}\n");
        list += &format!("({text:?}, Random{place}::new().executable().clone()),\n");
    }
    let code = format!(
        "{macros}/// Each model's text, and its generated code.\n\
         pub fn all() -> Vec<(&'static str, Executable)> {{ vec![{list}] }}"
    );
    println!("cargo::rerun-if-changed=../common/programs.rs");
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets it");
    std::fs::write(std::path::Path::new(&folder).join("models.rs"), code)
}
