//! Line and scatter plots, as SVG.
//!
//! Any data can be drawn: none, a single point, values that are not finite, or millions of them.

use std::ops::Range;

use maud::{Html, html};
use plotters::prelude::*;

use crate::Failure;

const SIZE: (u32, u32) = (760, 360);
const MAX_POINTS: usize = 3000;
/// A line with more points is drawn thin, so that its wiggles stay apart.
const DENSE: usize = 400;
const GUIDE: RGBColor = RGBColor(110, 110, 110);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(190, 180, 40),
];

type Point = (f64, f64);

#[derive(Clone, Debug, Default)]
pub struct Plot {
    title: String,
    x_label: String,
    y_label: String,
    log_y: bool,
    series: Vec<Series>,
}

#[derive(Clone, Debug)]
struct Series {
    name: String,
    kind: Kind,
    colour: RGBColor,
    points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Line,
    Dots,
    Level(f64),
    Diagonal,
    Mark,
}

impl Plot {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self {
            title: title.into(),
            x_label: x_label.into(),
            y_label: y_label.into(),
            ..Self::default()
        }
    }

    /// A line, broken where a value is not finite.
    pub fn line(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Kind::Line, points.into_iter().collect())
    }

    pub fn scatter(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Kind::Dots, points.into_iter().collect())
    }

    /// A dashed horizontal line, such as a limit.
    pub fn level(self, name: &str, y: f64) -> Self {
        self.with(name, Kind::Level(y), Vec::new())
    }

    /// The faint line on which an estimate equals the truth.
    pub fn diagonal(self) -> Self {
        self.with("", Kind::Diagonal, Vec::new())
    }

    /// A text just above a point.
    pub fn mark(self, text: &str, x: f64, y: f64) -> Self {
        self.with(text, Kind::Mark, vec![(x, y)])
    }

    pub fn log_y(mut self) -> Self {
        self.log_y = true;
        self
    }

    fn with(mut self, name: &str, kind: Kind, points: Vec<Point>) -> Self {
        let coloured = self.series.iter().filter(|series| series.colour != GUIDE);
        let colour = match kind {
            Kind::Line | Kind::Dots => COLOURS[coloured.count() % COLOURS.len()],
            _ => GUIDE,
        };
        let name = name.into();
        self.series.push(Series {
            name,
            kind,
            colour,
            points,
        });
        self
    }

    pub(crate) fn figure(&self) -> Html {
        let keyed = |series: &&Series| !series.name.is_empty() && series.kind != Kind::Mark;
        html! {
            figure {
                figcaption { (self.title) }
                @match self.svg() {
                    // plotters escapes the texts that it draws.
                    Ok(svg) => (Html::from_already_escaped(svg)),
                    Err(error) => p { "This plot cannot be drawn: " (error) },
                }
                div.legend {
                    @for series in self.series.iter().filter(keyed) {
                        @let RGBColor(r, g, b) = series.colour;
                        @let sign = match series.kind { Kind::Line => "━━", Kind::Dots => "●", _ => "╌╌" };
                        span { b style={ "color:rgb(" (r) "," (g) "," (b) ")" } { (sign) } " " (series.name) }
                    }
                }
            }
        }
    }

    fn height(&self, y: f64) -> f64 {
        if self.log_y { y.log10() } else { y }
    }

    fn placed<'a>(&'a self, series: &'a Series) -> impl Iterator<Item = Point> + Clone {
        series.points.iter().map(|(x, y)| (*x, self.height(*y)))
    }

    fn svg(&self) -> Result<String, Failure> {
        let points = self.series.iter().flat_map(|series| self.placed(series));
        let points = points.filter(is_drawable);
        let levels = self.series.iter().filter_map(|series| match series.kind {
            Kind::Level(y) => Some(self.height(y)),
            _ => None,
        });
        let xs = span(points.clone().map(|(x, _)| x), 0.01);
        let ys = span(points.map(|(_, y)| y).chain(levels), 0.06);
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(68)
            .build_cartesian_2d(xs.clone(), ys.clone())?;
        let y_tick = |y: &f64| match self.log_y {
            true if ys.end - ys.start > 2.5 && (y - y.round()).abs() > 1e-6 => String::new(),
            true => tick(10f64.powf(*y), 2),
            false => tick(*y, 9),
        };
        // Cuts, tools and epochs are counted, so no tick lies between two of them.
        let counted =
            (self.series.iter().flat_map(|series| &series.points)).all(|(x, _)| x.fract() == 0.0);
        let x_tick = |x: &f64| match counted && (x - x.round()).abs() > 1e-6 {
            true => String::new(),
            false => tick(*x, 9),
        };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(232, 232, 232))
            .axis_style(GUIDE)
            .label_style(("sans-serif", 15))
            .x_desc(&self.x_label)
            .y_desc(&self.y_label)
            .x_labels(if counted {
                (xs.end - xs.start + 1.0).min(10.0) as usize
            } else {
                10
            })
            .y_labels(8)
            .x_label_formatter(&x_tick)
            .y_label_formatter(&y_tick)
            .draw()?;
        for series in &self.series {
            let points: Vec<Point> = self.placed(series).collect();
            let dashed = |ends: [Point; 2]| {
                let ends = ends.into_iter().filter(is_drawable);
                DashedLineSeries::new(ends, 6, 4, GUIDE.into())
            };
            match series.kind {
                Kind::Line => {
                    let points = thinned(&points);
                    let stroke =
                        series
                            .colour
                            .stroke_width(if points.len() > DENSE { 1 } else { 2 });
                    let runs = points.split(|point| !is_drawable(point));
                    let runs = runs.filter(|run| !run.is_empty());
                    chart.draw_series(runs.map(|run| PathElement::new(run, stroke)))?
                }
                Kind::Dots => {
                    let some = points.iter().step_by(points.len() / MAX_POINTS + 1);
                    let dot =
                        |point: &Point| Circle::new(*point, 3, series.colour.mix(0.7).filled());
                    chart.draw_series(some.filter(|point| is_drawable(point)).map(dot))?
                }
                Kind::Level(y) => {
                    chart.draw_series(dashed([xs.start, xs.end].map(|x| (x, self.height(y)))))?
                }
                Kind::Diagonal => {
                    let (from, to) = (xs.start.max(ys.start), xs.end.min(ys.end));
                    let line = || PathElement::new([(from, from), (to, to)], GUIDE.mix(0.4));
                    chart.draw_series((from < to).then(line))?
                }
                Kind::Mark => {
                    chart.draw_series(points.into_iter().filter(is_drawable).map(|at| {
                        let left = -3 * series.name.chars().count() as i32;
                        let text = Text::new(series.name.clone(), (left, -16), ("sans-serif", 14));
                        EmptyElement::at(at) + text
                    }))?
                }
            };
        }
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}

fn is_drawable((x, y): &Point) -> bool {
    x.abs() < 1e100 && y.abs() < 1e100
}

/// A range around the values that is never empty.
fn span(values: impl Iterator<Item = f64> + Clone, margin: f64) -> Range<f64> {
    let values = values.filter(|value| is_drawable(&(*value, 0.0)));
    let low = values.clone().reduce(f64::min).unwrap_or(0.0);
    let high = values.reduce(f64::max).unwrap_or(1.0);
    let margin = match high - low > (1e-9 * high.abs()).max(1e-15) {
        true => margin * (high - low),
        false => (0.05 * high.abs()).max(0.5),
    };
    low - margin..high + margin
}

fn tick(value: f64, decimals: usize) -> String {
    let rounded: f64 = format!("{value:.decimals$e}").parse().unwrap_or(value);
    match rounded.abs() {
        ..1e-14 => "0".into(),
        1e-4..1e7 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// Keeps the lowest and the highest point of each stretch, so no spike is lost.
fn thinned(points: &[Point]) -> Vec<Point> {
    let stretches = points.chunks(2 * points.len() / MAX_POINTS + 1);
    let extremes = |stretch: &[Point]| {
        let by_height = |a: &usize, b: &usize| stretch[*a].1.total_cmp(&stretch[*b].1);
        let low = (0..stretch.len()).min_by(by_height).unwrap_or(0);
        let high = (0..stretch.len()).max_by(by_height).unwrap_or(0);
        [stretch[low.min(high)], stretch[low.max(high)]]
    };
    let mut points: Vec<Point> = stretches.flat_map(extremes).collect();
    points.dedup();
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_data_can_be_drawn() {
        let odd = [
            0.0,
            1.0,
            -1e-300,
            1e99,
            f64::MAX,
            f64::NAN,
            f64::NEG_INFINITY,
        ];
        for (a, b) in odd.into_iter().flat_map(|a| odd.map(|b| (a, b))) {
            let plot = Plot::new("", "", "")
                .line("", [(a, b), (b, b)])
                .scatter("", [(b, a)]);
            let plot = plot.line("", []).level("", a).diagonal().mark("", a, b);
            for plot in [plot.clone(), plot.log_y()] {
                assert!(plot.svg().unwrap().ends_with("</svg>\n"), "{a} {b}");
            }
        }
    }

    #[test]
    fn a_long_line_is_thinned_and_keeps_its_spike() {
        let spike = |x: u32| (f64::from(x), f64::from(x == 54_321));
        let points = thinned(&(0..100_000).map(spike).collect::<Vec<_>>());
        assert!(points.len() <= MAX_POINTS && points.contains(&(54_321.0, 1.0)));
    }
}
