//! Says which rows end a period.
//!
//! The row nearest to a period's end closes it, so nothing waits for a later one. The grid follows
//! the rows, so neither jitter nor a publisher that runs a little slow loses periods.

use serde::{Deserialize, Serialize};

/// The end of a period.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Close {
    pub time_ns: i64,
    /// Samples up to here count: tags of one period are seldom stamped quite alike.
    pub until_ns: i64,
    /// The periods since the close before; 0 for the first.
    pub periods: u32,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Clock {
    pub newest_ns: Option<i64>,
    grid_ns: i64,
}

impl Clock {
    pub fn advance(&mut self, time_ns: i64, period_ns: i64) -> Option<Close> {
        let (spacing_ns, periods) = match self.newest_ns {
            Some(newest_ns) if time_ns <= newest_ns => return None,
            Some(newest_ns) => {
                let spacing_ns = (time_ns - newest_ns).min(period_ns);
                let elapsed_ns = time_ns - self.grid_ns;
                let periods = (elapsed_ns + spacing_ns * 3 / 4 >= period_ns)
                    .then(|| ((elapsed_ns + period_ns / 3) / period_ns).max(1));
                (spacing_ns, periods)
            }
            None => {
                self.grid_ns = time_ns;
                (period_ns, Some(0))
            }
        };
        self.newest_ns = Some(time_ns);
        let periods = periods?;
        self.grid_ns += periods * period_ns;
        self.grid_ns += (time_ns - self.grid_ns) / 2;
        Some(Close {
            time_ns,
            until_ns: time_ns + spacing_ns / 4,
            periods: u32::try_from(periods).unwrap_or(u32::MAX),
        })
    }
}
