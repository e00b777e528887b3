use rand::RngExt;
use takt_wire::{Finding, Verdict};

use super::*;
use crate::Settings;
use crate::assay::Assay;

fn judge_less(spectrum: &Spectrum, blank: Option<&Assay>) -> Verdict {
    let rule = MODEL.rule(&Settings::default()).unwrap();
    match MODEL.analyse(spectrum, blank) {
        Ok((analysis, _)) => rule.verdict(&analysis),
        Err(reason) => Verdict::new(Finding::Unknown, reason),
    }
}

fn judge(spectrum: &Spectrum) -> Verdict {
    judge_less(spectrum, None)
}

#[track_caller]
fn assert_reads(verdict: &Verdict, wt: f64) {
    let expected = if wt < 0.1 {
        Finding::Ok
    } else {
        Finding::Alarm
    };
    assert_eq!(verdict.verdict, expected, "{verdict:?}");
    assert!(
        (verdict.value.unwrap() - wt).abs() < 0.035 + 0.1 * wt,
        "{verdict:?}"
    );
}

#[test]
fn other_instruments_need_no_retraining_and_no_calibration() {
    let instruments = [
        (512, 0.04, 0.0, 0.17, 45.0),
        (1024, 0.011, 0.12, 0.125, 15.0),
        (2048, 0.014, -0.2, 0.24, 30.0),
        (4096, 0.01, -0.96, 0.145, 50.0),
        (16_384, 0.0025, 0.0, 0.135, 40.0),
    ];
    for (seed, (channels, gain_kev, offset_kev, fwhm_kev, tube_kv)) in (0..).zip(instruments) {
        let instrument = Instrument {
            channels,
            gain_kev,
            offset_kev,
            fwhm_kev,
            tube_kv,
            ..Instrument::default()
        };
        for wt in [0.0, 0.4] {
            let mut spectrum = measure(&instrument, wt, seed);
            assert_reads(&judge(&spectrum), wt);
            spectrum.gain_kev = None;
            let verdict = judge(&spectrum);
            assert_reads(&verdict, wt);
            assert_eq!(verdict.details["calibration"], "lines");
        }
    }
}

#[test]
fn drift_and_even_a_wrong_calibration_are_corrected() {
    let true_axis = measure(&Instrument::default(), 0.3, 1);
    for (stretch, offset_kev) in [
        (1.02, 0.0),
        (0.985, 0.06),
        (1.0, -0.15),
        (1.09, 0.0),
        (0.5, 0.0),
    ] {
        let gain_kev = Some(0.02 * stretch);
        let verdict = judge(&Spectrum {
            gain_kev,
            offset_kev,
            ..true_axis.clone()
        });
        assert_reads(&verdict, 0.3);
        let drift_ev = 1e3 * (6.4 * (stretch - 1.0) + offset_kev);
        assert!((verdict.details["drift_ev"].as_f64().unwrap() - drift_ev).abs() < 45.0);
    }
}

#[test]
fn a_noise_peak_above_all_lines_does_not_mislead_the_calibration() {
    let instrument = Instrument {
        gain_kev: 0.01,
        offset_kev: -0.96,
        ..Instrument::default()
    };
    let mut spectrum = measure(&instrument, 0.3, 2);
    for (channel, count) in spectrum.counts.iter_mut().enumerate().take(112).skip(80) {
        *count = 2e5 * (-((channel as f32 - 96.0) / 4.0).powi(2)).exp();
    }
    spectrum.gain_kev = None;
    assert_reads(&judge(&spectrum), 0.3);
}

#[test]
fn neither_vanadium_nor_irons_escape_peak_passes_for_titanium() {
    let mut random = random(3);
    let steel = Steel::stainless(0.0, &mut random)
        .with("V", 2.0)
        .with("Cr", 12.0)
        .with("Ni", 7.0);
    let instrument = Instrument {
        live_time_s: 1000.0,
        fwhm_kev: 0.19,
        ..Instrument::default()
    };
    let verdict = judge(&instrument.measure(Some(&steel), &mut random));
    assert!(verdict.value.unwrap() < 0.02, "{verdict:?}");
}

#[test]
fn the_uncertainty_is_what_the_errors_are() {
    let instrument = Instrument {
        live_time_s: 4.0,
        ..Instrument::default()
    };
    let deviations = |seed| {
        let estimate = MODEL
            .analyse(&measure(&instrument, 0.1, seed), None)
            .unwrap()
            .0
            .estimate;
        ((estimate.wt - 0.1) / estimate.uncertainty).powi(2)
    };
    let spread = ((0..150).map(deviations).sum::<f64>() / 150.0).sqrt();
    assert!((0.75..1.2).contains(&spread), "{spread}");
}

#[test]
fn too_few_counts_ask_for_more_and_still_have_a_score() {
    for live_time_s in [0.05, 0.3] {
        let instrument = Instrument {
            live_time_s,
            ..Instrument::default()
        };
        let verdict = judge(&measure(&instrument, 0.05, 4));
        assert_eq!(verdict.verdict, Finding::Unknown);
        assert!(verdict.reason.starts_with("count longer"), "{verdict:?}");
        assert!(verdict.score.is_some());
    }
}

#[test]
fn what_is_not_the_alloy_is_never_released() {
    let mut random = random(5);
    let stainless = Steel::stainless(0.0, &mut random);
    let plain = stainless.clone().with("Cr", 0.0).with("Ni", 0.0);
    let others = [
        Some(plain.clone()),
        Some(plain.clone().with("Cu", 95.0)),
        Some(plain.clone().with("Ni", 78.0)),
        Some(plain.with("Ti", 95.0)),
        Some(stainless.with("Ni", 65.0)),
        None,
    ];
    for other in others {
        let mut spectrum = Instrument::default().measure(other.as_ref(), &mut random);
        assert!(judge(&spectrum).score.is_some());
        for gain_kev in [spectrum.gain_kev, None] {
            spectrum.gain_kev = gain_kev;
            let verdict = judge(&spectrum);
            assert_eq!((verdict.verdict, verdict.value), (Finding::Unknown, None));
            assert!(verdict.reason.starts_with("no such alloy"), "{verdict:?}");
        }
    }
}

#[test]
fn a_blank_takes_away_the_rigs_own_titanium() {
    let rig = Instrument {
        own_titanium_wt: 0.2,
        ..Instrument::default()
    };
    let longer = Instrument {
        live_time_s: 200.0,
        ..rig.clone()
    };
    assert_reads(&judge(&measure(&rig, 0.0, 6)), 0.2);
    for blank in [
        longer.measure(None, &mut random(7)),
        measure(&longer, 0.0, 8),
    ] {
        let (blank, _) = MODEL.assay(&blank).unwrap();
        for wt in [0.0, 0.25] {
            assert_reads(&judge_less(&measure(&rig, wt, 6), Some(&blank)), wt);
        }
        let on_another_rig = judge_less(&measure(&Instrument::default(), 0.0, 6), Some(&blank));
        assert_eq!(on_another_rig.verdict, Finding::Unknown);
    }
}

#[test]
fn a_damaged_spectrum_is_never_released() {
    let whole = measure(&Instrument::default(), 0.3, 9);
    let damages: [fn(&mut Vec<f32>); 7] = [
        |counts| counts.clear(),
        |counts| counts.truncate(300),
        |counts| counts[..240].fill(0.0),
        |counts| counts[215..237].fill(0.0),
        |counts| counts[900] = f32::NAN,
        |counts| counts.fill(f32::MAX),
        |counts| counts.iter_mut().for_each(|count| *count -= 100.0),
    ];
    for damage in damages {
        let mut spectrum = whole.clone();
        damage(&mut spectrum.counts);
        let verdict = judge(&spectrum);
        assert_eq!(verdict.verdict, Finding::Unknown, "{verdict:?}");
    }
}

#[test]
fn noise_on_any_axis_is_unknown_and_no_panic() {
    let mut random = random(10);
    for _ in 0..400 {
        let (channels, height) = (
            random.random_range(0..3000),
            10_f32.powi(random.random_range(-2..20)),
        );
        let power = random.random_range(1..200);
        let spectrum = Spectrum {
            counts: (0..channels)
                .map(|_| height * random.random::<f32>().powi(power))
                .collect(),
            gain_kev: Some(10_f64.powf(random.random_range(-4.5..0.0))),
            offset_kev: random.random_range(-8.0..8.0),
            ..Spectrum::default()
        };
        assert_eq!(judge(&spectrum).verdict, Finding::Unknown);
    }
}
