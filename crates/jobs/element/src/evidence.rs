//! The spectrum with its fit, for an alarm.

use std::ops::Range;

use takt_wire::{Chart, Evidence, Role, Series};

use crate::fit::Fit;
use crate::lines::Atlas;

pub fn of(atlas: &Atlas, fit: &Fit) -> Evidence {
    let (symbol, kev) = (&atlas.element().symbol, atlas.element().kev());
    let line = |name: &str, role, bins: &Range<usize>, counts: &dyn Fn(usize) -> f64| {
        let point = |bin| (fit.axis.kev(bin as f64) as f32, counts(bin) as f32);
        Series::new(name, role, bins.clone().map(point))
    };
    let chart = |title, bins: &Range<usize>| Chart {
        title,
        x_label: "energy (keV)".into(),
        y_label: "counts".into(),
        series: vec![
            line("measured", Role::Measured, bins, &|bin| fit.counts[bin]),
            line("fit", Role::Expected, bins, &|bin| fit.fitted[bin]),
        ],
        mark: Some(kev as f32),
    };
    let near = fit.bins_around(kev, 4.0 * fit.fwhm_kev);
    let mut close_up = chart(format!("Around {symbol} Kα"), &near);
    let without = |bin: usize| fit.fitted[bin] - fit.element[bin];
    (close_up.series).push(line(
        &format!("fit without {symbol}"),
        Role::Expected,
        &near,
        &without,
    ));
    Evidence {
        charts: vec![
            close_up,
            chart("The whole spectrum".into(), &(0..fit.counts.len())),
        ],
        ..Evidence::default()
    }
}
