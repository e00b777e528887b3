//! A simulated ED-XRF instrument: a tube, a thick piece of steel and a silicon drift detector.
//!
//! Its lines and sensitivities are a small table of its own, so it is no mirror of the fit that
//! it tests.

use std::f64::consts::TAU;
use std::fmt::Write;

use rand::{Rng, RngExt};
use rand_distr::Poisson;
use takt_wire::Spectrum;

/// Symbol, K-alpha and K-beta in keV, and counts for each wt% against iron's.
const ELEMENTS: [(&str, f64, f64, f64); 8] = [
    ("Ti", 4.510, 4.933, 0.75),
    ("V", 4.950, 5.428, 0.95),
    ("Cr", 5.412, 5.947, 1.3),
    ("Mn", 5.896, 6.492, 1.2),
    ("Fe", 6.400, 7.059, 1.0),
    ("Ni", 7.474, 8.267, 0.7),
    ("Cu", 8.041, 8.904, 0.8),
    ("Mo", 17.44, 19.61, 1.1),
];
const BETA_SHARE: f64 = 0.135;
const ESCAPE_KEV: f64 = 1.740;
const PILE_UP_SHARE: f64 = 0.004;
const TAIL_SHARE: f64 = 0.012;
const SCATTER_SHARE: f64 = 0.04;
const THRESHOLD_KEV: f64 = 0.6;

/// A piece's content of Ti, V, Cr, Mn, Ni, Cu and Mo in wt%. Iron is the balance.
#[derive(Clone, Debug, PartialEq)]
pub struct Steel([f64; ELEMENTS.len()]);

impl Steel {
    /// A heat of 18-9 stainless steel with this much titanium.
    pub fn stainless(titanium_wt: f64, random: &mut impl Rng) -> Self {
        let mut between = |least: f64, most| random.random_range(least..most);
        Self([0.0; ELEMENTS.len()])
            .with("V", between(0.02, 0.15))
            .with("Cr", between(16.5, 19.5))
            .with("Mn", between(0.8, 1.9))
            .with("Ni", between(8.0, 12.0))
            .with("Cu", between(0.05, 0.5))
            .with("Mo", between(0.1, 2.5))
            .with("Ti", titanium_wt)
    }

    /// The same, with another content of one element.
    pub fn with(mut self, symbol: &str, wt: f64) -> Self {
        let place = |symbol| ELEMENTS.iter().position(|element| element.0 == symbol);
        let iron = place("Fe").expect("iron is in the table");
        self.0[place(symbol).expect("the element is in the table")] = wt;
        self.0[iron] = 0.0;
        self.0[iron] = (100.0 - self.0.iter().sum::<f64>()).max(0.0);
        self
    }
}

/// The default has a tube at 45 kV, and counts for 30 s.
#[derive(Clone, Debug, PartialEq)]
pub struct Instrument {
    pub channels: usize,
    pub gain_kev: f64,
    pub offset_kev: f64,
    /// The resolution at 5.9 keV.
    pub fwhm_kev: f64,
    pub tube_kv: f64,
    pub counts_a_second: f64,
    pub live_time_s: f64,
    /// The titanium that its own parts show, as the wt% of a piece that would show as much.
    pub own_titanium_wt: f64,
}

impl Default for Instrument {
    fn default() -> Self {
        Self {
            channels: 2048,
            gain_kev: 0.02,
            offset_kev: 0.0,
            fwhm_kev: 0.14,
            tube_kv: 45.0,
            counts_a_second: 10_000.0,
            live_time_s: 30.0,
            own_titanium_wt: 0.0,
        }
    }
}

impl Instrument {
    /// Measures a piece, or nothing at all. The true axis is a little off the one that it states.
    pub fn measure(&self, piece: Option<&Steel>, random: &mut impl Rng) -> Spectrum {
        let gain_kev = self.gain_kev * random.random_range(0.996..1.004);
        let offset_kev = self.offset_kev + random.random_range(-0.01..0.01);
        let total = self.counts_a_second * self.live_time_s;
        let peaks = self.peaks(piece);
        let count = |channel: usize| {
            let kev = offset_kev + channel as f64 * gain_kev;
            let lines = peaks
                .iter()
                .map(|(centre, share)| share * self.shape(kev, *centre));
            let mean = total * gain_kev * (lines.sum::<f64>() + self.scatter(kev));
            let counted = Poisson::new(mean).ok().filter(|_| kev > THRESHOLD_KEV);
            counted.map_or(0.0, |counts| random.sample(counts) as f32)
        };
        Spectrum {
            counts: (0..self.channels).map(count).collect(),
            gain_kev: Some(self.gain_kev),
            offset_kev: self.offset_kev,
            live_time_s: Some(self.live_time_s),
            ..Spectrum::default()
        }
    }

    /// Each peak's energy, and its share of the counts.
    fn peaks(&self, piece: Option<&Steel>) -> Vec<(f64, f64)> {
        let mut contents = piece.map_or([0.0; ELEMENTS.len()], |piece| piece.0);
        contents[0] += self.own_titanium_wt;
        let mut lines = Vec::new();
        for ((_, alpha, beta, sensitivity), wt) in ELEMENTS.into_iter().zip(contents) {
            let share = if beta < self.tube_kv {
                wt * sensitivity / 100.0
            } else {
                0.0
            };
            lines.extend([
                (alpha, share * (1.0 - BETA_SHARE)),
                (beta, share * BETA_SHARE),
            ]);
        }
        let escape =
            |(kev, share): &(f64, f64)| (kev - ESCAPE_KEV, share * 0.003 * (6.4 / kev).powf(2.6));
        let strong = || lines.iter().filter(|(_, share)| *share > 0.05);
        let sums = strong().flat_map(|a| strong().map(|b| (a.0 + b.0, PILE_UP_SHARE * a.1 * b.1)));
        lines
            .iter()
            .copied()
            .chain(lines.iter().map(escape))
            .chain(sums)
            .collect()
    }

    /// A Gaussian, with a wider one on its low side for the tail.
    fn shape(&self, kev: f64, centre: f64) -> f64 {
        if (kev - centre).abs() > 1.5 {
            return 0.0;
        }
        let sigma = ((self.fwhm_kev / 2.355).powi(2) + 0.000_42 * (centre - 5.9))
            .max(9e-4)
            .sqrt();
        let bell = |at: f64, sigma: f64| {
            (-0.5 * ((kev - at) / sigma).powi(2)).exp() / (sigma * TAU.sqrt())
        };
        bell(centre, sigma) + TAIL_SHARE * bell(centre - 2.0 * sigma, 2.0 * sigma)
    }

    /// The tube's continuum as it comes back: Kramers' law, less what the path absorbs.
    fn scatter(&self, kev: f64) -> f64 {
        let kramers = (self.tube_kv / kev.max(0.1) - 1.0).max(0.0) / self.tube_kv;
        SCATTER_SHARE * (kramers * (-(4.5 / kev.max(0.1)).powi(2)).exp() + 0.005)
    }
}

/// A spectrum as Amptek's software saves it.
pub fn mca_file(spectrum: &Spectrum) -> String {
    let mut text = format!(
        "<<PMCA SPECTRUM>>\nTAG - {}\nLIVE_TIME - {}\n",
        spectrum.sample,
        spectrum.live_time_s.unwrap_or_default()
    );
    if let Some(gain_kev) = spectrum.gain_kev {
        let [low, high] = [0.0, 1000.0].map(|channel| spectrum.offset_kev + channel * gain_kev);
        text += &format!("<<CALIBRATION>>\nLABEL - keV\n0 {low}\n1000 {high}\n");
    }
    text += "<<DATA>>\n";
    for count in &spectrum.counts {
        writeln!(text, "{count}").expect("a string takes any text");
    }
    text + "<<END>>\n"
}
