//! Numbers, names and tables, for people to read.

use crate::text::{join, tuple};

/// `1,234,567`.
pub fn number(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// `1 chunk`, `1,200 chunks`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

/// `0.42 s`, `12 s`, `3m 05s`, `2h 10m`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 if seconds.fract() != 0.0 => format!("{seconds:.2} s"),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// `(time: 744, lat: 24)`, with the names that there are.
pub fn named_shape(dims: &[Option<String>], shape: &[u64]) -> String {
    tuple(shape.iter().enumerate().map(|(axis, length)| match dims.get(axis) {
        Some(Some(name)) => format!("{}: {length}", printable(name)),
        _ => length.to_string(),
    }))
}

/// An array at the root has an empty path.
pub fn array_name(path: &str) -> String {
    if path.is_empty() { "/".to_owned() } else { printable(path) }
}

/// Names come from datasets, so they must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// Aligned columns, without those that are empty under their heading.
pub fn table<const N: usize>(indent: &str, rows: &[[String; N]]) -> String {
    let rows: Vec<[String; N]> = rows.iter().map(|row| row.each_ref().map(|cell| printable(cell))).collect();
    let columns: Vec<(usize, usize)> = (0..N)
        .filter(|&column| rows.len() == 1 || rows.iter().skip(1).any(|row| !row[column].is_empty()))
        .map(|column| (column, rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)))
        .collect();
    let lines = rows.iter().map(|row| {
        let cells = join(columns.iter().map(|&(column, width)| format!("{:width$}", row[column])), "  ");
        format!("{indent}{}", cells.trim_end())
    });
    join(lines, "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers() {
        assert_eq!([0, 999, 1000, 1_002_030].map(number), ["0", "999", "1,000", "1,002,030"]);
    }

    #[test]
    fn durations() {
        let shown = [0.416, 5.0, 59.7, 185.0, 7800.0].map(duration);
        assert_eq!(shown, ["0.42 s", "5 s", "1m 00s", "3m 05s", "2h 10m"]);
    }

    #[test]
    fn tables_align_and_show_control_characters() {
        let rows = [["name", "unused", "size"], ["é\x1b[2J", "", "1"]].map(|row| row.map(String::from));
        assert_eq!(table(" ", &rows), " name        size\n é\\u{1b}[2J  1");
    }
}
