//! What a command prints: aligned for a terminal, with tabs for a pipe, or as JSON.

use std::io::{self, BufWriter, IsTerminal, Write};

use comfy_table::{CellAlignment, presets};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::show::{self, printable};

pub(super) struct Table {
    columns: &'static [&'static str],
    rows: Vec<Vec<Value>>,
}

/// Something that is described by facts and tables.
#[derive(Default)]
pub(super) struct Sheet(Vec<(&'static str, Part)>);

#[derive(Serialize)]
#[serde(untagged)]
enum Part {
    Fact(Value),
    Table(Table),
}

/// The cells of one row.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { [$(serde_json::json!($cell)),*] };
}
pub(super) use row;

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::String(text) => printable(text),
        Value::Array(items) => Vec::from_iter(items.iter().map(text_of)).join(","),
        other => other.to_string(),
    }
}

fn print(
    is_json: bool,
    json: &impl Serialize,
    text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if is_json { show::as_json(json, &mut out) } else { text(&mut out) }?;
    out.flush()
}

impl Table {
    pub fn new<const N: usize>(
        columns: &'static [&'static str; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Self {
        Self { columns, rows: rows.into_iter().map(Vec::from).collect() }
    }

    /// A pipe gets no header, so that each line is a row.
    pub fn print(&self, is_json: bool) -> io::Result<()> {
        print(is_json, self, |out| {
            if io::stdout().is_terminal() {
                return self.write_aligned(out);
            }
            self.rows
                .iter()
                .try_for_each(|row| writeln!(out, "{}", Vec::from_iter(row.iter().map(text_of)).join("\t")))
        })
    }

    fn write_aligned(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_header(self.columns.iter().map(|it| it.replace('_', "-").to_uppercase()));
        table.add_rows(self.rows.iter().map(|row| row.iter().map(text_of)));
        for (number, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if self.rows.iter().any(|row| row[number].is_number()) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = |row: &Vec<Value>| {
            Sheet(self.columns.iter().copied().zip(row.iter().cloned().map(Part::Fact)).collect())
        };
        serializer.collect_seq(self.rows.iter().map(object))
    }
}

impl Sheet {
    pub fn fact(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.0.push((name, Part::Fact(value.into())));
        self
    }

    pub fn table(mut self, name: &'static str, table: Table) -> Self {
        self.0.push((name, Part::Table(table)));
        self
    }

    pub fn print(&self, is_json: bool) -> io::Result<()> {
        let width = self.0.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        print(is_json, self, |out| {
            self.0.iter().try_for_each(|(name, part)| match part {
                Part::Fact(value) => writeln!(out, "{:width$}  {}", name.replace('_', " "), text_of(value)),
                Part::Table(table) if table.rows.is_empty() => Ok(()),
                Part::Table(table) => writeln!(out).and_then(|()| table.write_aligned(out)),
            })
        })
    }
}

impl Serialize for Sheet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, part)| (name, part)))
    }
}
