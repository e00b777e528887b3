//! A page such as a model's `report.html`.
//!
//! It is one file that loads nothing and runs nothing. Every text given to it stays text.

use maud::{DOCTYPE, Html, html};

use crate::validation::Confusion;
use crate::{Comparison, Plot};

const UNFOLDED: usize = 12;

pub struct Report {
    title: String,
    parts: Vec<Html>,
}

impl Report {
    pub fn new(title: &str) -> Self {
        Self {
            title: title.into(),
            parts: Vec::new(),
        }
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.push(html! { h2 { (text) } })
    }

    pub fn paragraph(&mut self, text: &str) -> &mut Self {
        self.push(html! { p { (text) } })
    }

    /// Columns of numbers are set flush right. A long table is folded after its first rows.
    pub fn table(&mut self, header: &[&str], rows: &[impl AsRef<[String]>]) -> &mut Self {
        let is_number =
            |cell: &String| cell == "-" || cell.trim_end_matches('%').parse::<f64>().is_ok();
        let numeric: Vec<bool> = (0..header.len())
            .map(|column| {
                rows.iter()
                    .filter_map(|row| row.as_ref().get(column))
                    .all(is_number)
            })
            .collect();
        let table = |rows: &[_]| {
            html! {
                table {
                    thead { tr { @for (name, numeric) in header.iter().zip(&numeric) { th.number[*numeric] { (name) } } } }
                    @for row in rows {
                        tr { @for (cell, numeric) in AsRef::<[String]>::as_ref(row).iter().zip(&numeric) { td.number[*numeric] { (cell) } } }
                    }
                }
            }
        };
        self.push(html! {
            @if rows.len() > 2 * UNFOLDED {
                (table(&rows[..UNFOLDED]))
                details { summary { (rows.len() - UNFOLDED) " more" } (table(&rows[UNFOLDED..])) }
            } @else {
                (table(rows))
            }
        })
    }

    pub fn comparison(&mut self, comparison: &Comparison) -> &mut Self {
        self.table(&comparison.header(), &comparison.rows())
    }

    pub fn plot(&mut self, plot: &Plot) -> &mut Self {
        self.push(plot.figure())
    }

    /// Each cell is shaded by its share of its row.
    pub fn confusion(&mut self, confusion: &Confusion) -> &mut Self {
        let shade = |count: usize, row: &[usize]| {
            let share = count as f64 / row.iter().sum::<usize>().max(1) as f64;
            format!("background:rgba(0,114,178,{:.2})", 0.45 * share)
        };
        self.push(html! {
            table.confusion {
                thead { tr {
                    th { "actual ↓ predicted →" }
                    @for class in &confusion.classes { th.number { (class) } }
                } }
                @for (class, row) in confusion.classes.iter().zip(&confusion.counts) {
                    tr {
                        th { (class) }
                        @for count in row { td.number style=(shade(*count, row)) { (count) } }
                    }
                }
            }
        })
    }

    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (Html::from_already_escaped_const(include_str!("report.css"))) }
                }
                body {
                    h1 { (self.title) }
                    @for part in &self.parts { (part) }
                }
            }
        };
        page.into_string()
    }

    fn push(&mut self, part: Html) -> &mut Self {
        self.parts.push(part);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_text_everywhere() {
        let text = "<script>";
        let plot = Plot::new(text, text, text).line(text, [(0.0, 0.0), (1.0, 1.0)]);
        let page = Report::new(text)
            .heading(text)
            .paragraph(text)
            .table(&[text], &[[text.to_owned()]])
            .confusion(&Confusion::new(&[text], &[0], &[0]))
            .plot(&plot.mark(text, 0.5, 0.5))
            .to_html();
        assert!(!page.contains(text));
        assert_eq!(page.matches("&lt;script&gt;").count(), 13);
    }
}
