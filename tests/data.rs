//! From cells to what a model reads.

mod common;

use common::*;
use ml_oracle::{Column, Model};

const STATIC: &str = "param k = 2; input x; output y = k * x; minimize sse(y);";
const DYNAMIC: &str =
    "param k = 1; time t; input u; state y = 0; der(y) = k * u; output y; minimize sse(y);";

#[test]
fn every_form_of_a_file_gives_the_same_result() {
    let forms = [
        "x,y\n1,1\n2,\n3,4\n",
        "x,y\r\n1,1\r\n2,NA\r\n3,4",
        "x,y\r1,1\r2,#n/a\r3,4\r",
        "\u{feff}x\ty\n1\t1\n2\t?\n3\t4\n\n\n",
        "\n\"note, free\", X , Y ,\n\"a\nb\", 1.0 ,+1,\n,,,\nc,2,nan,\nd,\"3e0\",4.,\n",
        "x,y,unused,unused\n1,1,é,\n2,N/A,text,\n3,4,inf,\n",
    ];
    for form in forms {
        assert_eq!(evaluate(STATIC, &file(form)).objective, 5.0, "{form:?}");
    }
}

#[test]
fn a_fault_names_its_line_and_cause() {
    let cases = [
        (STATIC, "x,y\r\n\r\n1,1\r\n2,<0.05\r\n", "line 4: column `y`: `<0.05` is a limit"),
        (STATIC, "x,y\r1,1\r\r1e999,2\r", "line 4: column `x`: `1e999` is infinite"),
        (STATIC, "x,y,note\n1,1,\"a\nb\"\n2,no,\n", "line 4: column `y`"),
        (STATIC, "x,y\n1,5,2\n", "line 2: the header has 2 cells, and this row has 3"),
        (STATIC, "x,y\n1,2\n3\n", "line 3: the header has 2 cells, and this row has 1"),
        (STATIC, "x,y,x\n1,2,3\n", "has the column `x` twice"),
        (STATIC, "x,y\n", "has no rows"),
        (STATIC, "x,y\n1,\n", "no measurement to train on"),
        (STATIC, "x,y\n,1\n", "lacks an input"),
        ("input x; output y = log(x);", "x,y\n1,1\n-1,1\n", "line 3: the output `y` is NaN"),
        ("time t; input T; output y = t * T;", "t,y\n1,1\n", "no column `T`"),
        (
            "input a from \"Feed rate\"; output y = a;",
            "Feed-rate,y\n1,1\n",
            "did you mean `Feed-rate`?",
        ),
        ("input x; output class y = [x, x, x];", "x,y\n1,a\n2,b\n", "tells 3 classes apart"),
        (DYNAMIC, "t,u,y\n0,1,1\n1,1,1\n2,1,1\n0,1,1\n", "line 5: time steps back, from 2 to 0"),
        (DYNAMIC, "t,u,y\n0,1,1\n,1,1\n", "line 3: the time is missing"),
        (DYNAMIC, "t,u,y\n0,,1\n1,,1\n", "the input `u` has no value"),
    ];
    for (model, contents, expected) in cases {
        let message = compile(model).evaluate(&file(contents), None).unwrap_err().to_string();
        assert!(message.contains(expected), "{contents:?} gave: {message}");
    }
}

#[test]
fn predictions_keep_the_order_of_the_file() {
    let model = compile(&format!(
        "{DYNAMIC} train {{ experiment = \"run\"; optimizer = adam(epochs = 0); }}"
    ));
    let data = file("run,t,u,y\na,2,1,0\nb,0,10,0\na,1,1,0\nb,1,10,0\na,0,1,0\n");
    let found = model.train(&data).unwrap().predict(&data).unwrap();
    found
        .numbers("y")
        .unwrap()
        .iter()
        .zip([2.0, 0.0, 1.0, 10.0, 0.0])
        .for_each(|(&found, expected)| assert_close(found, expected, 1e-12));
}

#[test]
fn a_row_without_an_input_is_left_out_and_named() {
    let (model, data) = (compile(STATIC), file("x,y\n1,3\n,100\n2,6\n"));
    let fit = model.train(&data).unwrap();
    assert!(fit.summary.notes[0].contains("line 3 lacks an input"));
    let found = fit.predict(&data).unwrap();
    assert!(found.numbers("y").unwrap()[1].is_nan());
    assert_close(found.numbers("y").unwrap()[2], 6.0, 1e-9);
}

#[test]
fn classes_sort_as_numbers_and_stay_those_of_the_fit() {
    let model = compile(
        "input class grade[3]; output class kind = grade; train { optimizer = adam(epochs = 0); }",
    );
    let fit = model.train(&file("grade,kind\n10,z\n9,y\n9.0,y\n2,x\n")).unwrap();
    assert_eq!(fit.classes["grade"], ["2", "9", "10"]);
    let found = fit.predict(&file("grade\n10.0\n")).unwrap();
    assert_eq!(found.columns[0].1, Column::Labels(vec![Some("z".into())]));
    assert_close(found.numbers("kind_p_z").unwrap()[0], 1f64.exp() / (2.0 + 1f64.exp()), 1e-14);
    assert!(
        fit.predict(&file("grade\n3\n"))
            .unwrap_err()
            .message
            .contains("line 2: column `grade`: `3` is no class")
    );
}

#[test]
fn a_vector_takes_numbered_columns_or_a_run() {
    let data = file("a0,a1,nm1,nm2,nm3,y\n1,2,3,4,5,0\n");
    let model = "input a[2]; input s[3] from \"nm1\"..\"nm3\"; output y = a[1] + 10 * s[2]; minimize sum(y);";
    assert_eq!(evaluate(model, &data).objective, 52.0);
}
