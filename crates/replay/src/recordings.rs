//! Files through the steps, one after the other as takt-edge would play them: once as the settings
//! file has it, and once revised.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use takt_formats::{Labels, Recording, Timing, image, spectrum};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{
    Delivery, Image, Input, Link, Moment, Reading, Samples, Setup, Spectrum, Tick, time,
};

use crate::steps::{Steps, Tallies, notice};
use crate::truth::Truths;
use crate::{Error, Outcome, Replay};

const MAX_ROWS: usize = 4096;
/// Of a longer gap in a recording, only this many seconds are lived through.
const MAX_TICKS: i64 = 600;

/// Recordings, spectra or images, with what is known of them.
#[derive(Default)]
pub struct Recordings {
    files: Vec<PathBuf>,
    timing: Timing,
    truths: Truths,
    /// How long after a file's start its fault came.
    onsets_ns: BTreeMap<String, i64>,
}

impl Recordings {
    pub fn unlabelled(files: Vec<PathBuf>, timing: Timing) -> Self {
        Self {
            files,
            timing,
            ..Self::default()
        }
    }

    /// The table has the columns `file`, and any of `label`, `value` and `fault_s`.
    pub fn labelled(table: &Path, timing: Timing) -> Result<Self, Error> {
        let labels = Labels::read(table)?;
        let mut recordings = Self::unlabelled(labels.files().into(), timing);
        let numbers = |name| labels.has(name).then(|| labels.numbers(name)).transpose();
        let (values, onsets) = (numbers("value")?, numbers("fault_s")?);
        let words = labels
            .has("label")
            .then(|| labels.texts("label"))
            .transpose()?;
        if words.is_none() && values.is_none() && onsets.is_none() {
            let table = table.display();
            return Err(
                format!("{table}: there is no column `label`, `value` or `fault_s`").into(),
            );
        }
        for (row, file) in labels.files().iter().enumerate() {
            let name = file.display().to_string();
            if recordings.truths.contains_key(&name) {
                return Err(labels.error(row, "the file is named twice").into());
            }
            let truth = recordings.truths.entry(name.clone()).or_default();
            if let Some(onset_s) = onsets.as_ref().and_then(|onsets| onsets[row]) {
                if !(0.0..1e8).contains(&onset_s) {
                    return Err(labels
                        .error(row, "fault_s must be the seconds since the file's start")
                        .into());
                }
                truth.faulty = Some(true);
                recordings
                    .onsets_ns
                    .insert(name, time::from_seconds(onset_s));
            }
            let word = words.as_ref().and_then(|words| words[row].as_deref());
            truth.take(word, values.as_ref().and_then(|values| values[row]));
        }
        Ok(recordings)
    }

    /// The readings of one file, which begins at `start_ns`, each with the time of its arrival.
    fn read(&self, path: &Path, start_ns: i64) -> Result<Vec<(i64, Reading)>, Error> {
        let (file, mut reading) = (path.display().to_string(), Reading::default());
        let blame = |cause: &dyn std::fmt::Display| takt_formats::Error::new(path, cause);
        let mut head = Vec::new();
        let opened = std::fs::File::open(path).map_err(|error| blame(&error))?;
        std::io::Read::read_to_end(
            &mut std::io::Read::take(opened, spectrum::HEAD_BYTES as u64),
            &mut head,
        )
        .map_err(|error| blame(&error))?;
        let time_ns = start_ns;
        if image::is_image(&head) {
            let image = image::read(path).map_err(|error| blame(&error))?;
            reading.images.push(Image {
                time_ns,
                file,
                ..image
            });
        } else if self.timing == Timing::default() && spectrum::is_spectrum(&head) {
            let spectrum = spectrum::read_file(path).map_err(|error| blame(&error))?;
            reading.spectra.push(Spectrum {
                time_ns,
                ..spectrum
            });
        } else {
            let mut samples = Recording::read(path, &self.timing)?.samples;
            let shift_ns = start_ns - samples.time_ns[0];
            samples
                .time_ns
                .iter_mut()
                .for_each(|ns| *ns = (*ns + shift_ns).max(0));
            return Ok(in_seconds(&file, &samples));
        }
        Ok(vec![(time_ns, reading)])
    }
}

/// A reading for each second, so that ticks can come between them.
fn in_seconds(name: &str, samples: &Samples) -> Vec<(i64, Reading)> {
    let (mut readings, mut start) = (Vec::new(), 0);
    let seconds = samples
        .time_ns
        .chunk_by(|a, b| a / time::SECOND == b / time::SECOND);
    for times in seconds.flat_map(|times| times.chunks(MAX_ROWS)) {
        let end = start + times.len();
        let reading = Reading {
            begins: if start == 0 { name } else { "" }.into(),
            ends: end == samples.rows(),
            ..samples.slice(start..end).into()
        };
        readings.push((times[times.len() - 1], reading));
        start = end;
    }
    readings
}

impl Replay<'_> {
    /// There is an outcome for each job of `setup`. Times count from the first file's start.
    pub fn recordings(
        &self,
        setup: &Setup,
        recordings: &Recordings,
    ) -> Result<Vec<Outcome>, Error> {
        let mut runs = vec![Steps::new(self, None)];
        runs.extend(
            self.revision
                .map(|revision| Steps::new(self, Some(revision))),
        );
        let mut tallies = Tallies::new(self, &recordings.truths);
        let mut count = 0;
        let mut play = |input: Input, file: Option<&str>, tallies: &mut Tallies<'_>| {
            count += 1;
            let before = runs[0].take(input.clone())?;
            let after = match runs.get_mut(1) {
                Some(revised) => revised.take(input)?,
                None => before.clone(),
            };
            for (run, decision) in [before, after].into_iter().enumerate() {
                decision
                    .into_iter()
                    .for_each(|it| tallies.take(run, count, it, file));
            }
            Ok::<_, Error>(())
        };
        let tick = |second: i64| notice(Kind::Tick(Tick::default()), second * time::SECOND);
        play(notice(Kind::Setup(setup.clone()), 0), None, &mut tallies)?;
        play(tick(0), None, &mut tallies)?;
        let (mut now_ns, mut number) = (-time::SECOND, 0);
        for (done, path) in recordings.files.iter().enumerate() {
            (self.progress)(done as f64 / recordings.files.len() as f64);
            let (name, start_ns) = (path.display().to_string(), now_ns + time::SECOND);
            tallies.set_onset(recordings.onsets_ns.get(&name).map(|ns| start_ns + ns));
            for (arrival_ns, reading) in recordings.read(path, start_ns)? {
                let last = now_ns.max(0) / time::SECOND;
                now_ns = now_ns.max(arrival_ns);
                for second in last + 1..=(now_ns / time::SECOND).min(last + MAX_TICKS) {
                    play(tick(second), Some(&name), &mut tallies)?;
                }
                number += 1;
                let delivery = Delivery {
                    source: "replay".into(),
                    reading: Some(reading),
                    link: Some(Link {
                        number,
                        previous: number - 1,
                    }),
                    ..Delivery::default()
                };
                let input = Input {
                    moment: Some(Moment::fresh(now_ns)),
                    body: Some(Body::Delivery(delivery)),
                };
                play(input, Some(&name), &mut tallies)?;
            }
            tallies.settle(true);
        }
        let notes: Vec<_> = runs.pop().into_iter().flat_map(|run| run.notes).collect();
        Ok(tallies.finish(&notes))
    }
}
