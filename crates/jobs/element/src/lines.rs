//! The X-ray lines that a fit looks for. They come from XrayDB once, and are kept in the model.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use xraydb::{CrossSectionKind, XrayDb};

/// An escape peak lies this far below its line: the mean energy of silicon's K lines.
pub const ESCAPE_KEV: f64 = 1.742;

/// From aluminium to tin. Softer lines do not reach the detector, and a tube excites no harder ones.
const USABLE_KEV: RangeInclusive<f64> = 1.45..=25.5;
/// Elements of alloys, of dirt on them and of the air. A rare one would only add noise.
const COMMON: [&str; 21] = [
    "Al", "Si", "P", "S", "Cl", "Ar", "K", "Ca", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Cu",
    "Zn", "Zr", "Nb", "Mo", "Sn",
];
/// Anodes, whose K lines come back by scattering.
const ANODES: [&str; 2] = ["Rh", "Ag"];
/// Anodes and heavy alloying elements, whose L lines fall among the K lines of the others.
const HEAVY: [&str; 5] = ["Mo", "Rh", "Ag", "W", "Pb"];
/// No detector of this kind resolves lines that are closer.
const UNRESOLVED_KEV: f64 = 0.045;
const FAINTEST_WEIGHT: f64 = 0.01;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub kev: f64,
    /// Its counts for each count of the family's main line.
    pub weight: f64,
    /// The counts of its escape peak for each of its own.
    pub escape: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shell {
    K,
    L,
}

/// The lines of one shell of one element, strongest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Family {
    pub symbol: String,
    pub shell: Shell,
    pub lines: Vec<Line>,
}

impl Family {
    /// The energy of the main line: K-alpha or L-alpha.
    pub fn kev(&self) -> f64 {
        self.lines[0].kev
    }

    /// The energy of the second line: K-beta, for a K family that has one.
    pub fn beta_kev(&self) -> f64 {
        self.lines.get(1).map_or(self.kev(), |line| line.kev)
    }
}

/// All that may show between the lines of the element sought and those of the alloy's base metal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Atlas {
    /// The element sought comes first, and the base metal second.
    pub families: Vec<Family>,
    pub from_kev: f64,
    pub to_kev: f64,
}

impl Atlas {
    pub const ELEMENT: usize = 0;
    pub const BASE: usize = 1;

    pub fn new(element: &str, base: &str) -> Result<Self, String> {
        let tables = XrayDb::try_new().map_err(|error| error.to_string())?;
        let symbol = |name: &str| {
            let found = tables.symbol(name.trim());
            found.map_err(|_| format!("{name:?} is not a chemical element"))
        };
        let (element, base) = (symbol(element)?, symbol(base)?);
        let usable = |symbol| {
            let family = family(&tables, symbol, Shell::K, base);
            family
                .filter(|f| USABLE_KEV.contains(&f.kev()))
                .ok_or_else(|| {
                    format!("ED-XRF sees no K lines of {symbol}: it sees those of Al to Sn")
                })
        };
        let mut families = vec![usable(element)?, usable(base)?];
        let (sought, metal) = (&families[Self::ELEMENT], &families[Self::BASE]);
        if element == base {
            return Err(format!(
                "{base} is the base metal, which the rest is measured against"
            ));
        }
        if metal.kev() < 4.0 {
            return Err(format!(
                "{base} cannot be the base metal: its K lines are not resolved"
            ));
        }
        let from_kev = (metal.kev() - 3.1).min(sought.kev() - 1.0).max(1.0);
        let to_kev = (metal.kev() + 2.8).max(sought.beta_kev() + 0.7);
        let light = COMMON
            .iter()
            .chain(&ANODES)
            .filter(|s| ![element, base].contains(s));
        let others = light.map(|symbol| (symbol, Shell::K));
        let others = others.chain(HEAVY.iter().map(|symbol| (symbol, Shell::L)));
        let shows = |line: &Line| line.weight > 0.1 && (from_kev..to_kev).contains(&line.kev);
        families.extend(
            others
                .filter_map(|(symbol, shell)| family(&tables, symbol, shell, base))
                .filter(|family| family.lines.iter().any(shows)),
        );
        Ok(Self {
            families,
            from_kev,
            to_kev,
        })
    }

    pub fn element(&self) -> &Family {
        &self.families[Self::ELEMENT]
    }

    pub fn base(&self) -> &Family {
        &self.families[Self::BASE]
    }

    /// Whether a family is the base metal's or a near neighbour's. Their lines are excited alike, so
    /// their sum is a yardstick that hardly depends on the instrument.
    pub fn is_yardstick(&self, family: usize) -> bool {
        let family = &self.families[family];
        family.shell == Shell::K && (family.kev() - self.base().kev()).abs() < 2.3
    }
}

/// A family as it leaves a thick piece of the base metal, which absorbs some lines more than others.
fn family(tables: &XrayDb, symbol: &str, shell: Shell, base: &str) -> Option<Family> {
    let absorption = |absorber, kev: f64| {
        tables
            .mu_elam_at(absorber, kev * 1e3, CrossSectionKind::Total)
            .ok()
    };
    // How often each level is ionised, against the first.
    let levels: &[(&str, f64)] = match shell {
        Shell::K => &[("K", 1.0)],
        Shell::L => &[("L3", 1.0), ("L2", 0.5), ("L1", 0.15)],
    };
    let mut emitted = Vec::new();
    for (level, share) in levels {
        let lines = tables.xray_lines(symbol, Some(level), None).ok()?;
        emitted.extend(
            lines
                .values()
                .map(|line| (line.energy / 1e3, line.intensity * share)),
        );
    }
    emitted.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.total_cmp(&b.0)));
    let mut resolved: Vec<(f64, f64)> = Vec::new();
    for (kev, rate) in emitted.into_iter().filter(|(_, rate)| *rate > 0.0) {
        match resolved
            .iter_mut()
            .find(|(near, _)| (near - kev).abs() < UNRESOLVED_KEV)
        {
            Some((mean, sum)) => {
                *sum += rate;
                *mean += (kev - *mean) * rate / *sum;
            }
            None => resolved.push((kev, rate)),
        }
    }
    let &(main_kev, main_rate) = resolved.first()?;
    let incoming = absorption(base, 2.0 * main_kev)?;
    let path = |kev| Some(incoming + absorption(base, kev)?);
    let silicon = tables.xray_edge("Si", "K").ok()?;
    let line = |(kev, rate): (f64, f64)| {
        // Reed and Ware's share of silicon K photons that leave through the detector's face.
        let depth = absorption("Si", ESCAPE_KEV)? / absorption("Si", kev)?;
        let excited = silicon.fluorescence_yield * (1.0 - 1.0 / silicon.jump_ratio);
        let escape = 0.5 * excited * (1.0 - depth * depth.recip().ln_1p());
        Some(Line {
            kev,
            weight: rate / main_rate * path(main_kev)? / path(kev)?,
            escape: if kev * 1e3 > silicon.energy {
                escape
            } else {
                0.0
            },
        })
    };
    resolved.retain(|(_, rate)| *rate >= FAINTEST_WEIGHT * main_rate);
    Some(Family {
        symbol: symbol.into(),
        shell,
        lines: resolved.into_iter().map(line).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_match_the_published_lines() {
        let atlas = Atlas::new("titanium", "Fe").unwrap();
        assert!((atlas.element().kev() - 4.510).abs() < 0.002);
        assert!((atlas.base().beta_kev() - 7.059).abs() < 0.003);
        assert!((0.14..0.18).contains(&atlas.element().lines[1].weight));
        assert!((0.002..0.004).contains(&atlas.base().lines[0].escape));
    }

    #[test]
    fn an_element_that_the_instrument_cannot_see_is_refused() {
        for (element, cause) in [
            ("C", "no K lines of C"),
            ("Pb", "no K lines of Pb"),
            ("Fe", "base metal"),
            ("Tt", "not a chemical element"),
        ] {
            assert!(Atlas::new(element, "Fe").unwrap_err().contains(cause));
        }
    }
}
