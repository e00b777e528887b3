//! One spectrum with its fit, its named lines and its verdict, as a page to print.

use std::ops::Range;

use takt_learn::{Plot, Report};
use takt_wire::{Finding, Verdict};

use crate::assay::span;
use crate::fit::Fit;
use crate::lines::{Atlas, ESCAPE_KEV, Shell};

/// The fewest counts that are drawn, since the scale is logarithmic.
const FLOOR: f64 = 0.5;

/// Without a fit, the page has the verdict alone.
pub fn html(atlas: &Atlas, verdict: &Verdict, fit: Option<&Fit>) -> String {
    let outcome = match verdict.verdict {
        Finding::Ok => "accept",
        Finding::Alarm => "reject",
        Finding::Unknown => "undecided",
    };
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let details = verdict.details.iter().map(|(key, value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        format!("{} {text}", key.replace('_', " "))
    });
    let mut page = Report::new(&format!("{}: {outcome}", text(&verdict.subject)));
    page.paragraph(&verdict.reason);
    if let Some(fit) = fit {
        page.plot(&spectrum(atlas, fit)).plot(&close_up(atlas, fit));
    }
    let origin = [
        format!("file {}", text(&verdict.file)),
        format!("model {}", text(&verdict.model)),
    ];
    page.paragraph(
        &origin
            .into_iter()
            .chain(details)
            .collect::<Vec<_>>()
            .join(" · "),
    )
    .to_html()
}

fn points(fit: &Fit, bins: &Range<usize>, curve: impl Fn(usize) -> f64) -> Vec<(f64, f64)> {
    bins.clone()
        .map(|bin| (fit.axis.kev(bin as f64), curve(bin)))
        .collect()
}

fn measured_and_fitted(title: &str, fit: &Fit, bins: &Range<usize>) -> Plot {
    Plot::new(title, "energy (keV)", "counts")
        .scatter("measured", points(fit, bins, |bin| fit.counts[bin]))
        .line("fit", points(fit, bins, |bin| fit.fitted[bin].max(FLOOR)))
}

fn spectrum(atlas: &Atlas, fit: &Fit) -> Plot {
    let bins = 0..fit.counts.len();
    let plot = measured_and_fitted("The spectrum and its fit", fit, &bins)
        .line(
            "background",
            points(fit, &bins, |bin| fit.continuum[bin].max(FLOOR)),
        )
        .log_y();
    let shown_kev = fit.axis.gain_kev * bins.len() as f64;
    let (least, most) = span(fit.fitted.iter().map(|counts| counts.max(FLOOR)));
    // The room that a name takes, along the energies and up the logarithmic scale.
    let (width_kev, storey) = (0.075 * shown_kev, (most / least).powf(0.06));
    let mut placed: Vec<(f64, f64)> = Vec::new();
    named_lines(atlas, fit)
        .into_iter()
        .fold(plot, |plot, (kev, name)| {
            let (_, top) = span(
                fit.fitted[fit.bins_around(kev, width_kev / 3.0)]
                    .iter()
                    .copied(),
            );
            let near = placed
                .iter()
                .filter(|(at_kev, _)| (at_kev - kev).abs() < width_kev);
            let mut taken: Vec<f64> = near.map(|(_, height)| *height).collect();
            taken.sort_by(f64::total_cmp);
            let clear = |height: f64, other: f64| {
                if (height / storey..height * storey).contains(&other) {
                    other * storey
                } else {
                    height
                }
            };
            let height = taken.into_iter().fold(top.max(FLOOR), clear);
            placed.push((kev, height));
            plot.mark(&name, kev, height)
        })
}

fn close_up(atlas: &Atlas, fit: &Fit) -> Plot {
    let symbol = &atlas.element().symbol;
    let bins = fit.bins_around(atlas.element().kev(), 3.5 * fit.fwhm_kev);
    let without = points(fit, &bins, |bin| fit.fitted[bin] - fit.element[bin]);
    measured_and_fitted(&format!("Around {symbol} Kα"), fit, &bins)
        .line(&format!("fit without {symbol}"), without)
}

/// The lines that stand out of the noise, and the element's in any case.
fn named_lines(atlas: &Atlas, fit: &Fit) -> Vec<(f64, String)> {
    let shows = |kev, counts: f64| {
        let under: f64 = fit.fitted[fit.bins_around(kev, fit.fwhm_kev / 2.0)]
            .iter()
            .sum();
        let inside = fit.bins_around(kev, 0.15);
        let whole = inside.start > 0 && inside.end < fit.counts.len();
        whole && counts > (4.0 * under.sqrt()).max(0.15 * under)
    };
    let mut named = Vec::new();
    for (index, (family, area)) in atlas.families.iter().zip(&fit.areas).enumerate() {
        let shell = if family.shell == Shell::K { "K" } else { "L" };
        for (line, letter) in family.lines.iter().zip(["α", "β"]) {
            if shows(line.kev, area * line.weight) || (index, letter) == (Atlas::ELEMENT, "α") {
                named.push((line.kev, format!("{} {shell}{letter}", family.symbol)));
            }
        }
        let escape_kev = family.kev() - ESCAPE_KEV;
        if shows(escape_kev, area * family.lines[0].escape * fit.escape) {
            named.push((escape_kev, format!("{} escape", family.symbol)));
        }
    }
    named
}
