//! The first sheet of a workbook as comma-separated text, with a line for each of its rows.

use std::io::Cursor;

use calamine::{Data, DataRef, Reader, SheetVisible, Sheets, open_workbook_auto_from_rs};

use super::records::EXACT;

/// The most cells, empty ones included, from the first to the last.
const MOST_CELLS: u64 = 100_000_000;

type Fault = Box<dyn std::error::Error>;

/// Whether bytes start as a zip file does, or as one of old Excel.
pub fn is_recognised(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0")
}

fn text(cell: Data) -> String {
    match cell {
        Data::Float(number) if number.fract() != 0.0 => format!("{}{number}", EXACT as char),
        Data::Bool(holds) => u8::from(holds).to_string(),
        // A time of day has no date.
        Data::DateTime(stamp) if stamp.is_duration() || (0.0..1.0).contains(&stamp.as_f64()) => {
            let millis = (stamp.as_f64().abs() * 86_400e3).round() as i64;
            format!(
                "{}{}:{:02}:{:06.3}",
                if stamp.as_f64() < 0.0 { "-" } else { "" },
                millis / 3_600_000,
                millis / 60_000 % 60,
                (millis % 60_000) as f64 / 1e3
            )
        }
        Data::DateTime(stamp) if (1.0..3e6).contains(&stamp.as_f64()) => {
            let (year, month, day, hour, minute, second, milli) = stamp.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
        }
        other => other.to_string().replace(['\r', '\n'], " "),
    }
}

pub fn as_text(bytes: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut workbook = open_workbook_auto_from_rs(Cursor::new(bytes))?;
    let sheet = workbook
        .sheets_metadata()
        .iter()
        .find(|sheet| sheet.visible == SheetVisible::Visible)
        .ok_or("it has no sheet")?
        .name
        .clone();
    let mut cells: Vec<((u32, u32), String)> = Vec::new();
    // A whole range would be allocated for one stray cell in the far corner.
    if let Sheets::Xlsx(workbook) = &mut workbook {
        let mut reader = workbook.worksheet_cells_reader(&sheet)?;
        while let Some(cell) = reader.next_cell()? {
            cells.extend(
                (*cell.get_value() != DataRef::Empty)
                    .then(|| (cell.get_position(), text(cell.get_value().clone().into()))),
            );
        }
    } else {
        let range = workbook.worksheet_range(&sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        cells.extend(range.used_cells().map(|(row, column, cell)| {
            ((top + row as u32, left + column as u32), text(cell.clone()))
        }));
    }
    cells.sort_by_key(|(position, _)| *position);
    let (rows, width) = cells.iter().fold((0, 2), |(rows, width), &((row, column), _)| {
        (rows.max(u64::from(row) + 1), width.max(u64::from(column) + 1))
    });
    if rows.saturating_mul(width) > MOST_CELLS {
        return Err(format!("its first sheet spans {rows} rows of {width} columns, and the limit is {MOST_CELLS} cells").into());
    }
    let (mut writer, mut cells) =
        (csv::Writer::from_writer(Vec::new()), cells.into_iter().peekable());
    for row in 0..rows as u32 {
        let mut record = vec![String::new(); width as usize];
        while let Some(((_, column), text)) = cells.next_if(|((own, _), _)| *own == row) {
            record[column as usize] = text;
        }
        writer.write_record(record)?;
    }
    Ok(writer.into_inner()?)
}
