//! One connection to a control, and the order in which it is asked.
//!
//! Every sweep reads the loads. The other items share the time that is left, the most overdue first
//! and at least one a sweep, so a slow control gives evenly spaced loads and starves nothing.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use takt_vendor::focas::{Control, Error, Library, Remedy, System};
use takt_wire::Cell;

use super::Settings;
use super::address::Writer;
use super::item::{Item, Pace};
use crate::sources::held::Held;

const CONTEXT_PERIOD: Duration = Duration::from_millis(100);
/// After this many failures in a row, a slow item's last value no longer stands.
const MAX_FAILURES: u32 = 3;
/// The achieved rate is measured over this time.
const RATE_SPAN: Duration = Duration::from_secs(1);
const LATHE_OFFSET_DIGITS: u32 = 2;

struct Task {
    path: i16,
    item: Item,
    period: Duration,
    due: Instant,
    tags: Vec<String>,
    failures: u32,
    given_up: bool,
}

pub(super) struct Poller {
    control: Control,
    paths: Vec<i16>,
    tasks: Vec<Task>,
    /// Since when sweeps have been counted, and how many.
    counted: (Instant, u32),
    pub systems: Vec<System>,
    pub held: Held,
    /// What the control will not tell, and why.
    pub missing: Vec<String>,
}

/// The tags of the first path go by their plain names.
fn tag_of(paths: &[i16], path: i16, tag: &str) -> String {
    match paths.first() == Some(&path) {
        true => tag.into(),
        false => format!("path{path}_{tag}"),
    }
}

impl Poller {
    pub fn connect(settings: &Settings, log: &Path) -> anyhow::Result<Self> {
        let Settings {
            host, port, paths, ..
        } = settings;
        let library = Library::open(&settings.library, log)?;
        let control = Control::connect(library, host, *port, settings.timeout_s)?;
        let (mut tasks, mut systems) = (Vec::new(), Vec::new());
        for &path in paths {
            // A control with one path may lack the function.
            if paths != &[1] {
                control
                    .set_path(path)
                    .with_context(|| format!("path {path}"))?;
            }
            let system = control.system()?;
            let usual = if system.kind.starts_with('T') {
                LATHE_OFFSET_DIGITS
            } else {
                0
            };
            let standard = Item::standard(settings.offset_digits.map_or(usual, u32::from));
            let standard = standard
                .into_iter()
                .filter(|item| !settings.read.contains_key(&tag_of(paths, path, item.tag())));
            let own = settings.read.iter().filter(|_| path == paths[0]);
            let own = own.map(|(tag, address)| Item::Own(tag.clone(), *address));
            tasks.extend(standard.chain(own).map(|item| Task {
                period: match item.pace() {
                    Pace::Load => Duration::ZERO,
                    Pace::Context => CONTEXT_PERIOD,
                    Pace::Slow => Duration::from_secs_f64(1.0 / settings.slow_hz),
                },
                due: Instant::now(),
                tags: Vec::new(),
                failures: 0,
                given_up: false,
                path,
                item,
            }));
            systems.push(system);
        }
        let mut poller = Self {
            control,
            paths: paths.clone(),
            tasks,
            counted: (Instant::now(), 0),
            systems,
            held: Held::default(),
            missing: Vec::new(),
        };
        // The first row is to have every tag.
        (0..poller.tasks.len()).try_for_each(|place| poller.poll(place))?;
        poller.counted.0 = Instant::now();
        Ok(poller)
    }

    pub fn paths_of_the_control(self, most: i16) -> Vec<i16> {
        let further = (2..=most).take_while(|path| self.control.set_path(*path).is_ok());
        [1].into_iter().chain(further).collect()
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer {
            control: &self.control,
            path: (self.paths.len() > 1).then(|| self.paths[0]),
        }
    }

    fn alive(&self) -> impl Iterator<Item = (usize, &Task)> {
        self.tasks
            .iter()
            .enumerate()
            .filter(|(_, task)| !task.given_up)
    }

    /// Reads the loads. `between` runs after each call.
    pub fn read_loads(&mut self, mut between: impl FnMut(&Self)) -> Result<(), Error> {
        let loads = self.alive().filter(|(_, task)| task.period.is_zero());
        for place in loads.map(|(place, _)| place).collect::<Vec<_>>() {
            self.poll(place)?;
            between(self);
        }
        self.count_sweep();
        Ok(())
    }

    /// Reads the other item that has waited longest. False if none is due.
    pub fn read_another(&mut self) -> Result<bool, Error> {
        let now = Instant::now();
        let due = self
            .alive()
            .filter(|(_, task)| !task.period.is_zero() && task.due <= now);
        match due.min_by_key(|(_, task)| task.due) {
            Some((place, _)) => self.poll(place).map(|()| true),
            None => Ok(false),
        }
    }

    /// Fails only if the connection is lost.
    fn poll(&mut self, place: usize) -> Result<(), Error> {
        let (control, task) = (&self.control, &mut self.tasks[place]);
        let started = Instant::now();
        let turned = match self.paths.len() {
            1 => Ok(()),
            _ => control.set_path(task.path),
        };
        let error = match turned.and_then(|()| task.item.read(control, task.path)) {
            Ok(cells) => {
                task.tags.clear();
                for (tag, cell) in cells {
                    let tag = tag_of(&self.paths, task.path, &tag);
                    self.held.0.insert(tag.clone(), cell);
                    task.tags.push(tag);
                }
                (task.failures, task.due) = (0, (task.due + task.period).max(started));
                return Ok(());
            }
            Err(error) if error.remedy() == Remedy::Reconnect => return Err(error),
            Err(error) => error,
        };
        task.failures = task.failures.saturating_add(1);
        task.due = started + task.period.min(CONTEXT_PERIOD);
        task.given_up = error.remedy() == Remedy::DoWithout;
        if task.given_up || task.period.is_zero() || task.failures >= MAX_FAILURES {
            let spoilt = task.tags.iter().map(|tag| (tag.clone(), Cell::Bad));
            self.held.0.extend(spoilt);
        }
        if task.given_up {
            let tag = tag_of(&self.paths, task.path, task.item.tag());
            self.missing.push(format!("{tag}: {error}"));
        }
        Ok(())
    }

    /// Keeps the tag `poll_hz` at the rate of sweeps that is really achieved.
    fn count_sweep(&mut self) {
        let (since, sweeps) = &mut self.counted;
        *sweeps += 1;
        if since.elapsed() >= RATE_SPAN {
            let rate_hz = f64::from(*sweeps) / since.elapsed().as_secs_f64();
            let rounded = Cell::Number((10.0 * rate_hz).round() / 10.0);
            self.held.0.insert("poll_hz".into(), rounded);
            self.counted = (Instant::now(), 0);
        }
    }
}
