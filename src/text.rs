//! Numbers and tables for people.

use std::io::{Result, Write};

/// With this many significant digits.
pub fn number(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.*e}", digits - 1);
    match scientific.split_once('e').and_then(|(_, exponent)| exponent.parse::<i32>().ok()) {
        _ if value == 0.0 => "0".into(),
        Some(exponent @ -3..7) => {
            format!("{value:.*}", (digits as i32 - 1 - exponent).max(0) as usize)
        }
        _ => scientific,
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes rows in aligned columns. Those in `numbers` are set right.
pub fn table(
    rows: &[Vec<String>],
    numbers: std::ops::Range<usize>,
    out: &mut impl Write,
) -> Result<()> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            // One very long cell should not push all others out of sight.
            .filter(|&width| width <= 200)
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    for row in rows {
        let cell = |(column, (cell, &width)): (usize, (&String, &usize))| {
            let cell = cell.replace(char::is_control, " ");
            if numbers.contains(&column) {
                format!("  {cell:>width$}")
            } else {
                format!("  {cell:width$}")
            }
        };
        writeln!(
            out,
            "{}",
            row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end()
        )?;
    }
    Ok(())
}
