//! Files as people save them: locales, exports with titles and sums, timestamps, workbooks, several files.

mod common;

use std::fs;

use common::*;
use ml_oracle::{Cells, Model, Table};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const SUM: &str = "input x; output y = x; minimize sse(y);";

/// The numbers that a model finds in the column `x`.
fn read(contents: impl AsRef<[u8]>, settings: &str) -> Result<Vec<f64>, String> {
    predicted(&format!("input x; output y = x; train {{ {settings} }}"), &file(contents))
}

fn predicted(source: &str, data: &Table) -> Result<Vec<f64>, String> {
    let found = compile(source).train(data).and_then(|fit| fit.predict(data));
    found.map(|found| found.numbers("y").unwrap().to_vec()).map_err(|why| why.to_string())
}

fn times(declaration: &str, cells: &[&str], settings: &str) -> Result<Vec<f64>, String> {
    let rows: String = cells.iter().map(|cell| format!("{cell};0\n")).collect();
    let source = format!("{declaration}; output y = t; train {{ {settings} }}");
    predicted(&source, &file(format!("t;y\n{rows}")))
}

#[test]
fn every_locale_gives_the_same_numbers() {
    let forms = [
        "x;y\n1,5;1\n-1234,25;2\n",
        "x;y\n1,5;1\n-1.234,25;2\n",
        "x;y\n1,5;1\n\u{2212}1\u{202f}234,25;2\n",
        "x;y\n1.5;1\n-1'234.25;2\n",
        "x,y\n\"1,5\",1\n\"-1234,25\",2\n",
        "x,y\n1.5,1\n\"-1,234.25\",2\n",
        "x|y\n1.5|1\n-1.23425E3|2\n",
        "x\ty\n1,5\t1\n-1,23425E+03\t2\n",
        "x y\n1.5 1\n-1234.25 2\n",
        "sep=:\nx:y\n1.5:1\n-1234.25:2\n",
    ];
    for form in forms {
        assert_eq!(read(form, ""), Ok(vec![1.5, -1234.25]), "{form:?}");
    }
}

#[test]
fn a_mark_that_may_group_thousands_is_settled_or_refused() {
    assert_eq!(read("x;y\n1,234;1\n2,5;1\n", ""), Ok(vec![1.234, 2.5]));
    assert_eq!(read("x;y\n1.234;1\n2,5;1\n", ""), Ok(vec![1234.0, 2.5]));
    assert_eq!(read("x;y;unused\n1,234;1;0,5\n", ""), Ok(vec![1.234]));
    for mistyped in ["x;y\n1,234;0,5\n2.5;1\n", "x;y\n2.5;0,5\n1,234;1\n"] {
        assert!(read(mistyped, "").unwrap_err().contains("1.234 or 1234"));
    }
    let doubtful = "x;y\n1,234;1\n5;1\n";
    let message = read(doubtful, "").unwrap_err();
    assert!(message.contains("line 2") && message.contains("1.234 or 1234"), "{message}");
    assert_eq!(read(doubtful, "decimal = \",\";"), Ok(vec![1.234, 5.0]));
    assert_eq!(read(doubtful, "decimal = \".\";"), Ok(vec![1234.0, 5.0]));
    assert!(read("x;y\n1,5;1\n2.5;1\n", "").unwrap_err().contains("line 3"));
}

#[test]
fn every_encoding_finds_its_headers() {
    let text = "Température (°C),y\n2,0\n";
    let wide =
        |order: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(order).collect();
    let forms: [Vec<u8>; 5] = [
        text.chars().map(|letter| letter as u8).collect(),
        wide(u16::to_le_bytes, &format!("\u{feff}{text}")),
        wide(u16::to_be_bytes, &format!("\u{feff}{text}")),
        wide(u16::to_le_bytes, text),
        text.replace('é', "e\u{301}").into(),
    ];
    for form in forms {
        let model = "input x from \"Température (°C)\"; output y = x;";
        assert_eq!(predicted(model, &file(&form)), Ok(vec![2.0]), "{form:?}");
    }
}

#[test]
fn what_surrounds_the_data_is_skipped_and_named() {
    let export = "Plant 4, export\n\nx,y\nkg/h,°C\n1,0\n# pump changed\nx,y\n2,0\nTotal,0\nSigned by the lab\n";
    let fit = compile(SUM).train(&file(export)).map_err(|why| why.to_string()).unwrap();
    assert_eq!(fit.summary.objective, 5.0);
    for skipped in
        ["4 (units)", "6 (a comment)", "7 (the headers again)", "9 (a sum)", "10 (a footnote)"]
    {
        assert!(fit.summary.notes[0].contains(skipped), "{:?}", fit.summary.notes);
    }
}

#[test]
fn comments_and_statistics_are_told_from_labels() {
    let forms = [
        "id,x,y\na,1,0\n#b,999,0\n# c,888,0\nd,2,0\n",
        "x,y\n#7,0\n1,0\n#999,0\n2,0\n",
        "id,x,y\n#a,1,0\n#b,2,0\n",
        "id,x,y\nmin,1,0\nmax,2,0\n\nMin,1,0\nMax,2,0\n",
        "id,x,y\na,1,0\nb,2,0\nMean (g/L),1.5,0\nSD,0.7,0\n",
        "# x,y\n1,0\n2,0\n",
    ];
    for form in forms {
        assert_eq!(read(form, ""), Ok(vec![1.0, 2.0]), "{form:?}");
    }
}

#[test]
fn what_would_lose_rows_is_refused() {
    let cases = [
        ("x,y,note\n1,1,\"open\n2,2,\n", "a quote opens in line 2"),
        ("x,y,note\n1,1,\"open\n2,2,a\n3,3,shut\"\n", "takes in the rows below"),
        ("x,y\n1,1\nTotal,1\n2,2\n", "line 3"),
        ("x,y\n1,1\nno sample\n2,2\n", "line 3"),
        ("id,x,y\n#a,1,1\nb,2,2\n", "may mark a comment"),
        ("x,y\n1,1\n>100,2\n", "`>100` is a limit"),
    ];
    for (contents, expected) in cases {
        let message = read(contents, "").unwrap_err();
        assert!(message.contains(expected), "{contents:?} gave: {message}");
    }
}

#[test]
fn timestamps_count_in_the_unit_of_the_model() {
    let forms = [
        ["2026-03-31T23:00:00", "2026-04-01T00:30:00"],
        ["2026-03-29T01:00:00+01:00", "2026-03-29T03:30:00+02:00"],
        ["31.03.2026 23:00", "01.04.2026 00:30"],
        ["3/31/2026 11:00 PM", "4/1/2026 12:30 AM"],
        ["31-Mar-26 23:00:00", "01-Apr-26 00:30:00"],
        ["2026-03-31 08:00:00 +02:00", "2026-03-31 08:30:00 +01:00"],
        ["31.03.2026, 08:00:00,500", "31.03.2026, 09:30:00,500"],
        ["2026.03.31 08:00:00", "2026.03.31 09:30:00"],
        ["Mar 31, 2026 8:00 AM", "Mar 31, 2026 9:30 AM"],
        ["0:00:00", "1:30:00"],
    ];
    for form in forms {
        assert_eq!(times("time t in hours", &form, ""), Ok(vec![0.0, 1.5]), "{form:?}");
        assert_eq!(times("time t", &form, ""), Ok(vec![0.0, 5400.0]), "{form:?}");
    }
}

#[test]
fn a_date_with_two_readings_is_settled_or_refused() {
    let (days, doubtful) = ("time t in days", ["03/04/2026", "04/04/2026"]);
    assert!(times(days, &doubtful, "").unwrap_err().contains("dates = "));
    assert_eq!(times(days, &doubtful, "dates = day_first;"), Ok(vec![0.0, 1.0]));
    assert_eq!(times(days, &doubtful, "dates = month_first;"), Ok(vec![0.0, 31.0]));
    assert_eq!(
        times(days, &["03.04.2026", "03.05.2026"], "dates = month_first;"),
        Ok(vec![0.0, 1.0])
    );
    assert_eq!(times(days, &["03/04/2026", "13/04/2026"], ""), Ok(vec![0.0, 10.0]));
    assert!(times(days, &["46112.5", "46113"], "").unwrap_err().contains("spreadsheet's dates"));
}

#[test]
fn a_static_model_keeps_the_calendar_of_its_training() {
    let fit = train("time t in days; output y = t;", &file("t,y\n2026-01-01,0\n2026-01-02,1\n"));
    assert_eq!(fit.predict(&file("t\n2026-01-11\n")).unwrap().numbers("y").unwrap(), [10.0]);
}

#[test]
fn a_workbook_is_read_from_its_first_sheet() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let (sheet, date) = (
        workbook.add_worksheet(),
        rust_xlsxwriter::Format::new().set_num_format("dd/mm/yyyy hh:mm"),
    );
    sheet.write(0, 0, "Run 7").unwrap().write_row(2, 1, ["t", "x", "y"]).unwrap();
    for (row, day, x) in [(3, 46115.25, 1.234), (4, 46115.5, 2.0)] {
        sheet.write_with_format(row, 1, day, &date).unwrap().write_row(row, 2, [x, 0.0]).unwrap();
    }
    sheet.write_with_format(5, 1, 46115.75, &date).unwrap().write_row(5, 2, ["2,5", "0"]).unwrap();
    workbook.add_worksheet().write(0, 0, "notes").unwrap();
    let model = "time t in hours; input x; output y = t + x;";
    assert_eq!(
        predicted(model, &file(workbook.save_to_buffer().unwrap())),
        Ok(vec![1.234, 8.0, 14.5])
    );
}

#[test]
fn each_of_several_files_is_an_experiment_in_its_own_form() {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in [("a.csv", "x,y\n1,2\n"), ("b.csv", "y;x\n4,5;1,5\n"), ("~$a.csv", "")]
    {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let model = "param k = 1 per experiment; input x; output y = k * x; train { split = none; }";
    let fit = train(model, &Table::open(folder.path().join("*.csv")).unwrap());
    let found = fit.parameters.to_json();
    assert_close(found["k"]["a"].as_f64().unwrap(), 2.0, 1e-9);
    assert_close(found["k"]["b"].as_f64().unwrap(), 3.0, 1e-9);
    fs::write(folder.path().join("c.csv"), "x,y\n1,2\n1,oops\n").unwrap();
    let message = predicted(model, &Table::open(folder.path().join("*.csv")).unwrap()).unwrap_err();
    assert!(message.contains("c.csv, line 3"), "{message}");
}

/// Long enough for threads to share it, with every kind of line that makes them hand back.
#[test]
fn a_long_file_gives_the_numbers_of_the_standard_parser() {
    let mut random = Pcg64::seed_from_u64(1);
    let cells: Vec<String> = (0..150_000)
        .map(|row| {
            let value = (random.random::<f64>() - 0.5) * 10f64.powi(random.random_range(-3..12));
            match random.random_range(0..40) {
                _ if row < 40_000 => format!("{value:.0}"),
                0 => format!("{value:e}"),
                1 => value.to_string(),
                kind => format!("{value:.*}", kind % 12),
            }
        })
        .collect();
    let rows = cells.iter().enumerate().map(|(row, cell)| match row {
        70_001 => format!("\"{cell}\",g{},0\n\n", row / 50_000),
        _ => format!("{cell},g{},0\n", row / 50_000),
    });
    let text = format!("x,group,y\n{}", rows.collect::<String>());
    let model = "input x; input class group[3]; output y = x * dot(group, [1, 2, 4]); train { split = none; }";
    let expected = cells
        .iter()
        .enumerate()
        .map(|(row, cell)| cell.parse::<f64>().unwrap() * f64::from(1 << (row / 50_000)));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    pool.install(|| {
        assert!(predicted(model, &file(&text)).unwrap().into_iter().eq(expected));
        let message = predicted(model, &file(text + "1,g0,?!\n")).unwrap_err();
        assert!(message.contains("line 150003"), "{message}");
    });
}

#[test]
fn an_accent_is_one_label_however_it_is_written() {
    let columns = file("run,y\ncafé,1\ncafe\u{301},2\n").columns().unwrap();
    assert!(matches!(&columns[0].1, Cells::Text(labels) if labels[0] == labels[1]));
}

#[test]
fn a_file_too_large_to_keep_is_read_whole() {
    let rows = (0..70_000).map(|row| format!("{row}.5,{},0\r\n", "n".repeat(1000)));
    let found = read(format!("x,note,y\r\n{}", rows.collect::<String>()), "split = none;").unwrap();
    assert!(found.into_iter().eq((0..70_000).map(|row| f64::from(row) + 0.5)));
}

#[test]
fn further_marks_are_missing_values() {
    let contents = "y,x\n1,bad\n2,1.5\n3,-999.0\n4,I/O Timeout\n5,2\n";
    let found = read(contents, "missing = (\"Bad\", \"I/O Timeout\", -999);").unwrap();
    assert_eq!(format!("{found:?}"), "[NaN, 1.5, NaN, NaN, 2.0]");
    assert!(read(contents, "missing = \"Bad\";").unwrap_err().contains("line 5"));
}
