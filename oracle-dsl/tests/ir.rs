//! The loops that small models compile to.

use oracle_dsl::{Options, compile};

/// The model, and those of its functions whose names start with one of `shown`.
fn listing(source: &str, shown: &[&str]) -> String {
    let ir = compile(source, &Options::default()).unwrap().to_string();
    let is_shown =
        |function: &&str| shown.iter().any(|name| function.starts_with(&format!("fn {name}")));
    format!("{source}\n\n{}", ir.split("\n\n").filter(is_shown).collect::<Vec<_>>().join("\n\n"))
}

#[test]
fn what_depends_on_parameters_alone_is_prepared_once() {
    let source = "param k = 1; input x; output y = exp(-k) * x; minimize sse(y);";
    insta::assert_snapshot!(listing(
        source,
        &["prepare", "pull", "rows ", "rows_reverse", "rows_collect"]
    ));
}

#[test]
fn a_layer_is_a_product_and_a_map() {
    let source = "input x[3]; learn f(v) = dense(8, tanh) |> dense(1); output y = f(x); train { scaling = none; }";
    insta::assert_snapshot!(listing(source, &["rows ", "rows_reverse", "rows_residuals_reverse"]));
}

#[test]
fn one_lane_defers_its_weight_gradients() {
    let source = "time t; state x = 1; learn f(v) = dense(8, tanh) |> dense(1); der(x) = f(x); output x; train { scaling = none; }";
    insta::assert_snapshot!(listing(source, &["rates_single"]));
}

#[test]
fn a_condition_on_time_becomes_a_switch() {
    let source = "param k = 1; time t; state x = 1; der(x) = if t > 2 { k } else { -x }; output x;";
    insta::assert_snapshot!(listing(source, &["rates_block ", "switches"]));
}

#[test]
fn the_last_evaluation_of_a_search_serves_its_derivative() {
    let source = "param k = 1; input x; unknown z = 1; equation k * exp(z) + z = log(x); output z;";
    insta::assert_snapshot!(listing(source, &["rows ", "rows_reverse", "derived"]));
}

#[test]
fn derivatives_nest_and_simplify() {
    insta::assert_snapshot!(listing(
        "input x; output y = diff(diff(x^3 + sin(x), x), x);",
        &["predict "]
    ));
}

#[test]
fn sums_of_squares_are_recognised() {
    let is_squares = |objective: &str| {
        let source = format!(
            "param a = 1; param w[9] = 0; input x, s; output y = a * x; output v[2] = [a, w[0]]; minimize {objective};"
        );
        compile(&source, &Options::default()).unwrap().model.program.is_sum_of_squares()
    };
    let squares = [
        "mse(y) / 4 + 0.1 * l2(w) + (a - 1)^2 - 3",
        "sse(v) + nll(y, s)",
        "sum(s * (y - observed(y)) * (y - observed(y)))",
        "mean(if x > 0 { (y - 1)^2 / y^2 } else { y^4 })",
        "sse(y) / sum(observed(y)^2)",
    ];
    let others = [
        "mae(y)",
        "sse(y) - a^2",
        "-sse(y)",
        "a * sse(y)",
        "log(sse(y))",
        "sse(y) + l1(w)",
        "nll(y, a)",
        "sum((y - mean(y))^2)",
    ];
    assert_eq!(squares.map(is_squares), [true; 5]);
    assert_eq!(others.map(is_squares), [false; 8]);
}

#[test]
fn a_sum_of_derivatives_takes_one_pass_through_the_layers() {
    let passes = |residual: &str| {
        let source = format!(
            "param k = 1; input x, z, t; learn f(a, b, c) = dense(8, tanh) |> dense(8, tanh) |> dense(1);
            output u = f(x, z, t); minimize mean(({residual})^2);"
        );
        listing(&source, &["rows "]).matches("product<8 x count x 8>").count()
    };
    // The value, and the two slopes from which the curvatures follow, take one each.
    assert_eq!(passes("diff(u, t) - k * (diff(diff(u, x), x) + diff(diff(u, z), z))"), 4);
    assert_eq!(passes("diff(u, t) - diff(diff(u, x), x) / k - exp(k) * diff(diff(u, z), z)"), 4);
    assert_eq!(passes("diff(u, t) * diff(diff(u, x), x) * diff(diff(u, z), z)"), 6);
}
