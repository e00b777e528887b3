//! The table in which `takt train` sets a job's methods beside the trivial baseline.

use std::collections::BTreeMap;
use std::fmt;

use comfy_table::{CellAlignment, Table, presets};
use serde::{Serialize, Serializer};

/// Shown as a text table. Stored as `{method: {figure: value}}`.
#[derive(Clone, Debug)]
pub struct Comparison {
    figures: Vec<String>,
    methods: Vec<(String, Vec<f64>)>,
    kept: Option<String>,
}

impl Comparison {
    /// `figures` head the columns, as in `["MAE (mm)", "AUROC"]`.
    pub fn new(figures: &[&str]) -> Self {
        Self {
            figures: figures.iter().map(|&figure| figure.into()).collect(),
            methods: Vec::new(),
            kept: None,
        }
    }

    /// Adds a method or a baseline, with NaN for a figure that it does not have.
    pub fn add(&mut self, method: &str, values: &[f64]) {
        assert_eq!(values.len(), self.figures.len());
        self.methods.push((method.into(), values.into()));
    }

    /// Marks the method that the model uses.
    pub fn keep(&mut self, method: &str) {
        self.kept = Some(method.into());
    }

    pub(crate) fn header(&self) -> Vec<&str> {
        let figures = self.figures.iter().map(String::as_str);
        ["method"].into_iter().chain(figures).collect()
    }

    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let decimals: Vec<usize> = (0..self.figures.len())
            .map(|figure| decimals(self.methods.iter().map(|(_, values)| values[figure])))
            .collect();
        let row = |(method, values): &(String, Vec<f64>)| {
            let mark = if self.kept.as_ref() == Some(method) {
                " (kept)"
            } else {
                ""
            };
            let cell = |(value, decimals): (&f64, &usize)| match value.is_nan() {
                true => "-".into(),
                false => format!("{value:.decimals$}"),
            };
            let cells = values.iter().zip(&decimals).map(cell);
            [format!("{method}{mark}")]
                .into_iter()
                .chain(cells)
                .collect()
        };
        self.methods.iter().map(row).collect()
    }
}

/// Enough for three digits of the smallest value. Whole numbers are counts, and get none.
fn decimals(values: impl Iterator<Item = f64>) -> usize {
    let broken = values.filter(|value| value.is_finite() && value.fract() != 0.0);
    let needed = broken.map(|value| (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize);
    needed.max().unwrap_or(0)
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(self.header()).add_rows(self.rows());
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        f.write_str(&table.trim_fmt())
    }
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.methods.iter().map(|(method, values)| {
            (
                method,
                self.figures.iter().zip(values).collect::<BTreeMap<_, _>>(),
            )
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_line_up_and_the_kept_method_is_marked() {
        let mut comparison = Comparison::new(&["MAE", "AUROC"]);
        comparison.add("mean", &[0.21, f64::NAN]);
        comparison.add("bands", &[0.07812, 0.9349]);
        comparison.keep("bands");
        let expected = [
            " method           MAE  AUROC",
            " mean          0.2100      -",
            " bands (kept)  0.0781  0.935",
        ];
        assert_eq!(comparison.to_string(), expected.join("\n"));
    }
}
