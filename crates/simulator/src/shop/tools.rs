//! A cutting tool's life: it grows blunt, and may be damaged.

use super::Fault;
use super::dice::Dice;

const CRASH_S: f64 = 0.4;

pub(super) struct Tool {
    parts: u32,
    life: u32,
    /// The share by which its load has grown at the end of its life.
    blunting: f64,
    /// No two inserts cut quite alike.
    keenness: f64,
    /// The fault, and the seconds and the parts since it began.
    pub damage: Option<(Fault, f64, i32)>,
    crash_load: f64,
}

impl Tool {
    pub fn fresh(wears: bool, dice: &mut Dice) -> Self {
        Self {
            parts: 0,
            life: if wears { dice.count(25, 80) } else { u32::MAX },
            blunting: dice.within(0.08, 0.3),
            keenness: dice.about(if wears { 0.03 } else { 0.0 }),
            damage: None,
            crash_load: dice.within(150.0, 250.0),
        }
    }

    /// One that is found in the machine, anywhere in its life.
    pub fn used(wears: bool, dice: &mut Dice) -> Self {
        let fresh = Self::fresh(wears, dice);
        let parts = if wears { dice.count(0, fresh.life) } else { 0 };
        Self { parts, ..fresh }
    }

    pub fn count_part(&mut self) {
        self.parts = self.parts.saturating_add(1);
        if let Some((_, _, parts)) = &mut self.damage {
            *parts += 1;
        }
    }

    pub fn is_spent(&self) -> bool {
        self.parts > self.life && self.damage.is_none()
    }

    /// It cannot make a good part.
    pub fn is_ruined(&self) -> bool {
        !matches!(self.damage, None | Some((Fault::Overload(_), ..)))
    }

    /// The load that it takes where a sharp tool would take `sharp`.
    pub fn load(&mut self, sharp: f64, seconds: f64) -> f64 {
        // Flank wear runs in quickly, grows steadily, and speeds up at the end.
        let age = (f64::from(self.parts) / f64::from(self.life)).min(1.0);
        let wear = 0.2 * (10.0 * age).min(1.0) + 0.5 * age + 0.3 * age.powi(4);
        let load = sharp * self.keenness * (1.0 + self.blunting * wear);
        let Some((fault, since_s, parts)) = &mut self.damage else {
            return load;
        };
        *since_s += seconds;
        match *fault {
            Fault::Break { spike, spike_s, .. } if *since_s <= spike_s + 1e-9 => load * spike,
            Fault::Break { rest, .. } => load * rest,
            Fault::Chip(factor) => load * factor,
            Fault::Overload(share) => load * (1.0 + share).powi(*parts + 1),
            Fault::Collision => load * 0.1,
            Fault::MissingTool | Fault::NoPart | Fault::DryRun(_) => 0.0,
        }
    }

    /// What a collision adds to the spindle and the axes just now.
    pub fn crash(&self) -> f64 {
        match self.damage {
            Some((Fault::Collision, since_s, _)) if since_s <= CRASH_S => self.crash_load,
            _ => 0.0,
        }
    }

    /// How much less smoothly it cuts than a sound tool.
    pub fn chatter(&self) -> f64 {
        match self.damage {
            Some((Fault::Chip(_), ..)) => 2.0,
            _ => 1.0,
        }
    }
}
