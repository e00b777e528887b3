//! The latest value of each tag, for devices that tell one tag at a time.

use std::collections::BTreeMap;

use takt_wire::{Cell, Column, Samples};

#[derive(Default)]
pub(super) struct Held(pub BTreeMap<String, Cell>);

impl Held {
    /// Adds a row of all tags. A new tag, or one that changes its kind, begins a new table.
    pub fn add_row(&self, time_ns: i64, tables: &mut Vec<Samples>) {
        let same = |(column, (name, cell)): (&Column, (&String, &Cell))| {
            column.name == *name && column.texts.is_empty() != matches!(cell, Cell::Text(_))
        };
        let fits = |table: &mut Samples| {
            table.columns.len() == self.0.len() && table.columns.iter().zip(&self.0).all(same)
        };
        let mut table = tables.pop_if(fits).unwrap_or_else(|| Samples {
            time_ns: Vec::new(),
            columns: self
                .0
                .keys()
                .map(|name| Column::of_numbers(name, vec![]))
                .collect(),
        });
        table.time_ns.push(time_ns);
        for (column, cell) in table.columns.iter_mut().zip(self.0.values()) {
            match cell {
                Cell::Number(number) => column.numbers.push(*number),
                Cell::Text(text) => column.texts.push(text.clone()),
                Cell::Bad => column.numbers.push(f64::NAN),
            }
        }
        tables.push(table);
    }

    /// A line for each tag.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(tag, cell)| format!("  {tag} = {cell}"))
    }
}
