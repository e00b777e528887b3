//! What only the archive still has: older alarms and commands, and what lies behind such an alarm.

use takt_archive::{Archive, Error, Only, Selection, Table};
use takt_telemetry::clock;
use takt_wire::time;
use tokio_util::sync::CancellationToken;

use crate::board::{Act, Alarm, Asset, When};
use crate::dossier::Dossier;
use crate::readings::MOST_SAMPLES;
use crate::{Console, lock};

const DAYS: f64 = 31.0;
/// Alarms come with their evidence, so only this many are held at once.
const PAGE: usize = 250;
/// How long after an alarm the machine's answer is looked for.
const ANSWER_NS: i64 = 10 * time::SECOND;

impl Console {
    pub(crate) fn recall_archive(&self, stop: &CancellationToken) -> Result<(), Error> {
        let (settings, archive) = (
            &self.plant.archive,
            Archive::open(&self.plant.archive.store)?,
        );
        // An alarm whose acknowledgement is gone would look open.
        let kept_days = [Table::Commands, Table::Answers].map(|table| settings.keep_days(table));
        let days = kept_days.into_iter().fold(DAYS, f64::min);
        let since_ns = clock() - time::from_seconds(days * 86_400.0);
        let (names, capacity) = {
            let board = lock(&self.board);
            (Vec::from_iter(board.assets.keys().cloned()), board.capacity)
        };
        for name in names.iter().take_while(|_| !stop.is_cancelled()) {
            let change = |change: &mut dyn FnMut(&mut Asset)| {
                lock(&self.board).assets.get_mut(name).map(change)
            };
            let recent = |until_ns| Selection::of(name).during(since_ns..until_ns);
            for found in archive.commands(&recent(i64::MAX))? {
                let (Some(answer), mut command) = (found.answer, found.command) else {
                    continue;
                };
                command.refused = answer.reason.unwrap_or_default();
                let when = When::new(found.time_ns, found.offset);
                change(&mut |asset| asset.add_act(Act::new(when, command.clone()), capacity));
            }
            let mut until_ns = i64::MAX;
            for _ in 0..capacity.div_ceil(PAGE) {
                let page = archive.latest_verdicts(&recent(until_ns), Only::Alarms, PAGE)?;
                for found in &page {
                    let when = When::new(found.born_ns, found.offset);
                    if let Some(alarm) = Alarm::of(name, when, found.mode, &found.verdict) {
                        change(&mut |asset| asset.add_alarm(alarm.clone(), capacity));
                    }
                }
                match page.get(PAGE - 1).and_then(|last| last.verdict.time) {
                    // Pages overlap, since alarms may share a time.
                    Some(last) => until_ns = time::from_timestamp(last) + 1,
                    None => break,
                }
            }
        }
        Ok(())
    }

    /// Fills in what the log could not give.
    pub(crate) fn complete(&self, alarm: &Alarm, dossier: &mut Dossier) -> Result<(), Error> {
        let (archive, asset) = (Archive::open(&self.plant.archive.store)?, &alarm.asset);
        if dossier.evidence.is_none()
            && let Some(found) = archive.verdict(asset, &alarm.id, alarm.time_ns())?
        {
            dossier.evidence = found.evidence;
        }
        if dossier.is_whole {
            return Ok(());
        }
        let When { born_ns, origin } = alarm.when;
        if alarm.result.is_none() {
            let around =
                Selection::of(asset).during(born_ns - ANSWER_NS..born_ns + 360 * ANSWER_NS);
            let found = archive.setpoints(&around.offsets(origin..origin + 1))?;
            let own = found.into_iter().filter(|it| it.job == alarm.verdict.job);
            dossier.setpoints = own.map(|it| (it.setpoint, None)).collect();
        }
        if !dossier.setpoints.is_empty() {
            for logged in archive.inputs(asset, born_ns..born_ns + ANSWER_NS)? {
                dossier.note(&logged?.input);
            }
        }
        if !dossier.is_spent() {
            let readings = &mut dossier.readings;
            let tags = archive.readings(asset, &[], readings.window.clone(), MOST_SAMPLES)?;
            tags.values().for_each(|samples| readings.add(samples));
        }
        Ok(())
    }
}
