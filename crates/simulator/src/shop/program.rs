//! Part programs, as the moves that they come down to.

use std::sync::Arc;

use super::dice::Dice;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Process {
    Facing,
    Roughing,
    Finishing,
    Grooving,
    Threading,
    Pocketing,
    Drilling,
    Pecking,
    Tapping,
    /// With a drill so thin that its load is lost in the meter's noise.
    FineDrilling,
}

impl Process {
    /// The share of a part's extra stock that shows in the load. The others feel only hardness.
    pub(super) fn feels_stock(self) -> f64 {
        match self {
            Self::Facing | Self::Roughing | Self::Pocketing => 1.0,
            _ => 0.35,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    /// The turret or the changer brings the tool.
    Change,
    /// A dwell or an M code. It also waits for the spindle's speed.
    Wait,
    Rapid,
    Feed,
    /// Geared to the spindle, so neither an override nor a hold has a say.
    Thread,
}

#[derive(Clone, Debug)]
pub struct Move {
    pub block: Arc<str>,
    /// The subprogram that it is in.
    pub inside: Option<Arc<str>>,
    pub motion: Motion,
    pub seconds: f64,
    /// The speed that the spindle is told, from this move on.
    pub rpm: Option<f64>,
    /// The cutting load where the tool enters and at the move's end, in percent.
    pub load: (f64, f64),
    /// The time in air before the tool enters, and that in which the load builds up and falls.
    pub lead_s: f64,
    pub entry_s: f64,
    pub exit_s: f64,
}

impl Move {
    /// One that cuts nothing.
    pub fn new(block: &str, motion: Motion, seconds: f64) -> Self {
        Self {
            block: block.into(),
            inside: None,
            motion,
            seconds,
            rpm: None,
            load: (0.0, 0.0),
            lead_s: 0.0,
            entry_s: 0.0,
            exit_s: 0.0,
        }
    }

    pub fn cutting_s(&self) -> f64 {
        if self.load == (0.0, 0.0) {
            0.0
        } else {
            self.seconds - self.lead_s
        }
    }

    /// How far the tool is in the cut, from 0 to 1, and the load if it were fully in.
    pub(super) fn cut(&self, done_s: f64, stock: f64) -> (f64, f64) {
        // More stock is met sooner.
        let lead_s = self.lead_s * (2.0 - stock).powi(2);
        let ramp = |distance: f64, length: f64| (distance / length.max(1e-9)).clamp(0.0, 1.0);
        let entered = ramp(done_s - lead_s, self.entry_s);
        let engaged = entered.min(ramp(self.seconds - done_s, self.exit_s));
        let along = ramp(done_s - lead_s, self.seconds - lead_s);
        let load = self.load.0 + (self.load.1 - self.load.0) * along;
        (if load > 0.0 { engaged } else { 0.0 }, load)
    }
}

/// The time of one tool.
#[derive(Clone, Debug)]
pub struct Operation {
    pub tool: u32,
    pub process: Process,
    /// 0 is the main spindle, 1 the sub-spindle.
    pub spindle: usize,
    /// The load goes with the feed to this power, which is Kienzle's 1 - mc.
    pub feed_exponent: f64,
    /// How much the load wanders with the part's skin and the chips, as a share.
    pub roughness: f64,
    pub moves: Vec<Move>,
}

impl Operation {
    pub fn cutting_s(&self) -> f64 {
        self.moves.iter().map(Move::cutting_s).sum()
    }

    pub fn mean_load(&self) -> f64 {
        let work = |step: &Move| step.cutting_s() * (step.load.0 + step.load.1) / 2.0;
        self.moves.iter().map(work).sum::<f64>() / self.cutting_s().max(1e-9)
    }

    /// As a programmer would: another feed, and with it another depth of cut.
    pub(super) fn edit(&mut self, dice: &mut Dice) {
        let (lower, higher) = (dice.within(0.55, 0.75), dice.within(1.3, 1.6));
        let (feed, depth) = (dice.pick(&[lower, higher]), dice.about(0.2));
        let factor = depth * feed.powf(self.feed_exponent);
        for step in self.moves.iter_mut() {
            let changed = |word: &str| match word.strip_prefix('F').map(str::parse::<f64>) {
                Some(Ok(old)) => format!("F{:.3}", old * feed),
                _ => word.into(),
            };
            let words: Vec<_> = step.block.split(' ').map(changed).collect();
            step.block = words.join(" ").into();
            if matches!(step.motion, Motion::Feed | Motion::Thread) {
                step.load = (step.load.0 * factor, step.load.1 * factor);
                step.seconds /= feed;
                step.lead_s /= feed;
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: Arc<str>,
    pub operations: Vec<Operation>,
}
